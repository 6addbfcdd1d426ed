//! Which old pods go next, and whether they are resized or replaced.
//!
//! A pod that is not ready costs nothing to replace, and waits only for its turn under `oarsman/max-updating`. A ready one
//! is replaced within the strategy's limit, and one that is not yet available before one that is. A resize spends that
//! limit as a replacement does.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_core::object::Str;
use oarsman_core::pods::Pod;
use oarsman_core::pods::resize::{Permitted, Resizer, Step, Way};

use crate::set::{Limits, RESIZE, Status, Strategy};
use crate::work::{OldPod, Planner, Progress, Reason};

pub struct Rollout<'a, 'b> {
    pub planner: &'a mut Planner<'b>,
    pub resizer: Resizer<'a>,
    pub permitted: Permitted,
    /// How often each node's write has been refused. Those nodes go last.
    pub refusals: &'a BTreeMap<Str, u32>,
    /// How many more nodes may begin to change their pod.
    pub turns: usize,
}

type Candidate<'a> = (&'a Str, &'a Arc<Pod>);

impl Rollout<'_, '_> {
    pub fn plan(mut self, status: &Status) {
        let progress = std::mem::take(&mut self.planner.work.progress);
        self.turns = self.turns.saturating_sub(progress.updating);
        for (_, pod) in progress.old_pods().filter(|(_, pod)| RESIZE.is_marked(pod)) {
            if let Way::InPlace(step) = self.resizer.way_of(pod) {
                self.planner.work.resizes.extend((!step.needs_turn()).then_some(step));
            }
        }
        match &self.planner.set.spec.update_strategy {
            Strategy::RollingUpdate { limits } => self.roll(&progress, limits, status),
            Strategy::OnDelete if self.permitted == Permitted::Nothing => {}
            Strategy::OnDelete => self.resize_one(&progress),
        }
        self.planner.work.progress = progress;
    }

    fn roll(&mut self, progress: &Progress, limits: &Limits, status: &Status) {
        let wanted = status.desired_number_scheduled;
        let as_count = |limit: i64| usize::try_from(limit).unwrap_or(usize::MAX).max(1);
        let surges = self.planner.set.spec.surges();
        let mut budget = if surges {
            as_count(limits.max_surge.rounded_up(wanted)).saturating_sub(progress.surging)
        } else {
            as_count(limits.max_unavailable.rounded_up(wanted)).saturating_sub(progress.down)
        };
        let steady = self.planner.table.old_pods().iter();
        self.take(by_node(&progress.unready), usize::MAX);
        budget -= self.take(by_node(&progress.resizing), budget);
        budget -= self.take(by_node(&progress.ready), budget);
        budget -= self.take(by_node(&progress.available).chain(steady), budget);

        // These nodes get no new pod. Under surge theirs go only as far as more nodes are served than are wanted.
        if surges {
            let lacking = usize::try_from(status.number_unavailable).unwrap_or(0);
            budget = progress.serving_unwanted.saturating_sub(lacking);
        } else {
            budget = budget.saturating_sub(progress.stopping_kept);
        }
        let (ready, unready): (Vec<_>, Vec<_>) = progress.kept.iter().map(|(_, pod)| pod).partition(|pod| pod.ready);
        for pod in unready
            .into_iter()
            .chain(ready.into_iter().take(budget))
            .take(self.turns.saturating_sub(progress.stopping_kept))
        {
            let is_going = self
                .planner
                .work
                .deletes
                .iter()
                .any(|(other, _)| Arc::ptr_eq(other, pod));
            if !is_going && !self.resize(pod) {
                self.planner.delete(pod, Reason::Outdated);
            }
        }
    }

    /// For `OnDelete`. A pod that the server refuses is passed over, and one that its kubelet refuses holds up the rest.
    fn resize_one(&mut self, progress: &Progress) {
        let steady = self.planner.table.old_pods().iter();
        let mut pods: Vec<_> = progress.old_pods().chain(steady).map(|(_, pod)| pod).collect();
        pods.sort_by_key(|pod| (!RESIZE.is_marked(pod), pod.ready));
        for pod in pods {
            let must_wait = progress.updating > 0 || pod.ready && progress.down > 0;
            if must_wait || self.resize(pod) || RESIZE.is_marked(pod) {
                return;
            }
        }
    }

    /// Begins with the first of these, up to `budget`, and returns how many. One that has to wait keeps its place.
    fn take<'a>(&mut self, pods: impl Iterator<Item = Candidate<'a>>, budget: usize) -> usize {
        let most = budget.min(self.turns);
        let mut chosen: Vec<_> = pods.take(most.saturating_add(self.refusals.len())).collect();
        chosen.sort_by_key(|(node, _)| self.refusals.get(*node));
        chosen.truncate(most);
        for (node, pod) in &chosen {
            if self.resize(pod) || self.planner.must_wait(node) {
                continue;
            }
            if self.planner.set.spec.surges() {
                self.planner.work.creates.push(Str::clone(node));
            } else {
                self.planner.delete(pod, Reason::Outdated);
            }
        }
        self.turns -= chosen.len();
        chosen.len()
    }

    /// For a pod whose turn it is. Says whether it is updated in place.
    fn resize(&mut self, pod: &Arc<Pod>) -> bool {
        let work = &mut self.planner.work;
        match self.resizer.way_of(pod) {
            Way::InPlace(step) => {
                work.resizes.extend(step.needs_turn().then_some(step));
                true
            }
            Way::Replacement(obstacle) => {
                work.warnings.extend(obstacle.map(|why| Step::failure(pod, &why)));
                false
            }
        }
    }
}

fn by_node(pods: &[OldPod]) -> impl Iterator<Item = Candidate<'_>> {
    pods.iter().map(|(node, pod)| (node, pod))
}
