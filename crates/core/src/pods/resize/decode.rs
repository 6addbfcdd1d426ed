//! Reading a pod's size, and whether its kubelet has applied that.

use std::sync::Arc;

use super::unapplied::Unapplied;
use crate::object::Decoder;
use crate::object::size::{Amounts, ContainerSize, VALUES};
use crate::pods::Phase;
use crate::pods::decode::short_line;
use crate::pods::wire::{Container, RawPod, Resources};

impl RawPod<'_> {
    pub(in crate::pods) fn sizes(&self, decoder: &mut Decoder) -> Arc<[ContainerSize]> {
        let mut sizes = Vec::new();
        for container in self.containers() {
            let amounts = container.resources.amounts();
            if amounts != Amounts::default() {
                let name = decoder.str(&container.name);
                sizes.push(ContainerSize { name, amounts });
            }
        }
        decoder.sizes(&sizes)
    }

    pub(in crate::pods) fn unapplied(&self, decoder: &mut Decoder) -> Option<Unapplied> {
        // A server that does not track generations leaves them at 0.
        let is_behind = |observed: i64| (1..self.metadata.generation).contains(&observed);
        let current = |kind| {
            self.condition(kind)
                .filter(|condition| &*condition.status == "True" && !is_behind(condition.observed_generation))
        };
        if let Some(pending) = current("PodResizePending") {
            let message = decoder.str(&short_line(&pending.message));
            let since = pending.last_transition_time.unwrap_or_default();
            return Some(match &*pending.reason {
                "Infeasible" => Unapplied::Infeasible(message),
                _ => Unapplied::Deferred { since, message },
            });
        }
        let progress = current("PodResizeInProgress");
        let is_unseen = match self.status.phase {
            Phase::Running => is_behind(self.status.observed_generation),
            // Its kubelet may have admitted it with the old size, and reports no size before it starts.
            Phase::Pending if !self.spec.node_name.is_empty() => {
                self.status.observed_generation.max(1) < self.metadata.generation
            }
            _ => false,
        };
        let error = progress.map_or("", |condition| &condition.message);
        (progress.is_some() || is_unseen || self.reports_another_size())
            .then(|| Unapplied::InProgress(decoder.str(&short_line(error))))
    }

    fn reports_another_size(&self) -> bool {
        self.all_containers().any(|status| {
            let container = self.containers().find(|container| *container.name == *status.name);
            let Some((container, reported)) = container.zip(status.resources.as_ref()) else {
                return false;
            };
            let mut amounts = container.resources.amounts().into_iter().zip(reported.amounts());
            amounts.any(|(asked, reported)| asked.is_some() && asked != reported)
        })
    }

    pub(in crate::pods) fn containers(&self) -> impl Iterator<Item = &Container<'_>> {
        self.spec.containers.iter().chain(&self.spec.init_containers)
    }
}

impl Resources<'_> {
    fn amounts(&self) -> Amounts {
        let Self { requests, limits } = self;
        let quantities = [&requests.cpu, &requests.memory, &limits.cpu, &limits.memory];
        std::array::from_fn(|position| VALUES[position].amount(quantities[position]))
    }
}
