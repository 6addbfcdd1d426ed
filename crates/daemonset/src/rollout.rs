//! Which old pods a rolling update replaces next.
//!
//! A pod that is not ready costs nothing to replace, and waits only for its turn under `oarsman/max-updating`. A ready one
//! is replaced within the strategy's limit, and one that is not yet available before one that is.

use std::sync::Arc;

use oarsman_core::object::Str;
use oarsman_core::pods::Pod;

use crate::set::{Limits, Status};
use crate::work::{OldPod, Planner, Reason};

/// `max_updating` is the value of that annotation.
pub fn roll(planner: &mut Planner, limits: &Limits, max_updating: Option<usize>, status: &Status) {
    let progress = std::mem::take(&mut planner.work.progress);
    let wanted = status.desired_number_scheduled;
    let as_count = |limit: i64| usize::try_from(limit).unwrap_or(usize::MAX).max(1);
    let mut rollout = Rollout {
        turns: max_updating.map_or(usize::MAX, |most| most.saturating_sub(progress.updating)),
        surges: planner.set.spec.surges(),
        planner,
    };
    let budget = if rollout.surges {
        as_count(limits.max_surge.rounded_up(wanted)).saturating_sub(progress.surging)
    } else {
        as_count(limits.max_unavailable.rounded_up(wanted)).saturating_sub(progress.down)
    };
    let steady = rollout.planner.table.old_pods().iter();
    let available = by_node(&progress.available).chain(steady);
    rollout.replace(by_node(&progress.unready), usize::MAX);
    rollout.replace(by_node(&progress.ready), budget);
    let left = budget.saturating_sub(progress.ready.len());
    let left = left - rollout.replace(available, left);

    // These nodes get no new pod. Under surge theirs go only as far as more nodes are served than are wanted.
    let lacking = usize::try_from(status.number_unavailable).unwrap_or(0);
    let spare = if rollout.surges {
        progress.serving_unwanted.saturating_sub(lacking)
    } else {
        left
    };
    let (ready, unready): (Vec<_>, Vec<_>) = progress.kept.iter().map(|(_, pod)| pod).partition(|pod| pod.ready);
    for pod in unready.into_iter().chain(ready.into_iter().take(spare)) {
        if planner.work.deletes.iter().all(|(other, _)| !Arc::ptr_eq(other, pod)) {
            planner.delete(pod, Reason::Outdated);
        }
    }
    planner.work.progress = progress;
}

struct Rollout<'a, 'b> {
    planner: &'a mut Planner<'b>,
    surges: bool,
    /// How many more nodes may begin to change their pod.
    turns: usize,
}

impl Rollout<'_, '_> {
    /// Begins to replace the first of these, up to `budget`, and returns how many. One that has to wait keeps its place.
    fn replace<'a>(&mut self, pods: impl Iterator<Item = (&'a Str, &'a Arc<Pod>)>, budget: usize) -> usize {
        let mut taken = 0;
        for (node, pod) in pods.take(budget.min(self.turns)) {
            taken += 1;
            if self.planner.must_wait(node) {
                continue;
            }
            if self.surges {
                self.planner.work.creates.push(node.clone());
            } else {
                self.planner.delete(pod, Reason::Outdated);
            }
        }
        self.turns -= taken;
        taken
    }
}

fn by_node(pods: &[OldPod]) -> impl Iterator<Item = (&Str, &Arc<Pod>)> {
    pods.iter().map(|(node, pod)| (node, pod))
}
