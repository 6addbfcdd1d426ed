//! Which of the pods that a rollout would replace are resized in place instead.

use std::sync::Arc;

use oarsman_core::pods::Pod;
use oarsman_core::pods::resize::{Permitted, Refusals, Resizer, Step, Way};
use oarsman_core::pods::revisions::Revision;

use crate::hold::Hold;
use crate::ordinals::PodsByOrdinal;
use crate::set::{RESIZE, Strategy};
use crate::update;
use crate::work::PodWork;

pub struct Resizing<'a> {
    pods: &'a PodsByOrdinal<'a>,
    resizer: Resizer<'a>,
    permitted: Permitted,
}

impl<'a> Resizing<'a> {
    pub fn new(
        pods: &'a PodsByOrdinal,
        stored: &'a [Arc<Revision>],
        refusals: &'a Refusals,
        permitted: Permitted,
    ) -> Self {
        let stored = stored.iter().map(|one| (one.meta.name(), &*one.data));
        let update = &pods.revisions.update;
        let revisions = stored.chain([(&*update.name, &*update.data)]);
        Self {
            pods,
            resizer: Resizer::new(&RESIZE, &update.name, revisions, permitted, refusals, pods.now),
            permitted,
        }
    }

    /// Takes pods out of `work.outdated`, and adds steps for them.
    pub fn plan(&self, work: &mut PodWork) {
        let strategy = self.pods.set.spec.update_strategy.kind;
        if strategy == Strategy::Recreate {
            return;
        }
        work.resizes.extend(self.steps_out_of_turn());
        let mut turns = std::mem::take(&mut work.outdated);
        if turns.is_empty() && self.permitted != Permitted::Nothing {
            // A pod that is down loses nothing by a resize, and more memory may be what it lacks.
            turns.extend(self.turn_of_stuck_pod(work));
        }
        if matches!(work.hold, Some(Hold::OnDelete(_))) && self.pods.unavailable() == 0 {
            turns.extend(self.turn_under_on_delete(work));
        }
        for pod in turns {
            match self.way_of(&pod) {
                Way::InPlace(step) => work.resizes.extend(step.needs_turn().then_some(step)),
                Way::Replacement(obstacle) => {
                    work.warnings.extend(obstacle.map(|why| Step::failure(&pod, &why)));
                    work.outdated.push(pod);
                }
            }
        }
        if !work.resizes.is_empty() {
            work.hold.take_if(|hold| matches!(hold, Hold::OnDelete(_)));
        }
    }

    fn steps_out_of_turn(&self) -> Vec<Step> {
        let reached = self.pods.set.spec.updated_range();
        let mut steps = Vec::new();
        for (ordinal, pod) in &self.pods.in_range {
            if !RESIZE.is_marked(pod) || !pod.is_active() {
                continue;
            }
            if !reached.contains(ordinal) {
                steps.extend(self.resizer.end_of(pod));
            } else if let Way::InPlace(step) = self.way_of(pod) {
                steps.extend((!step.needs_turn()).then_some(step));
            }
        }
        steps
    }

    /// One pod at a time. One that the server refuses is passed over, and one that its kubelet refuses holds up the rest.
    fn turn_under_on_delete(&self, work: &mut PodWork) -> Option<Arc<Pod>> {
        for pod in update::in_order(self.pods) {
            match self.way_of(pod) {
                Way::InPlace(_) => return Some(pod.clone()),
                Way::Replacement(obstacle) => work.warnings.extend(obstacle.map(|why| Step::failure(pod, &why))),
            }
            if RESIZE.is_marked(pod) {
                break;
            }
        }
        None
    }

    fn turn_of_stuck_pod(&self, work: &mut PodWork) -> Option<Arc<Pod>> {
        let stuck = update::stuck(self.pods)?;
        let is_another_marked = |pod: &&Arc<Pod>| RESIZE.is_marked(pod) && !Arc::ptr_eq(pod, stuck);
        if self.pods.set.spec.update_strategy.kind == Strategy::OnDelete
            && self.pods.in_range.values().any(is_another_marked)
        {
            return None;
        }
        match self.way_of(stuck) {
            Way::InPlace(_) => Some(stuck.clone()),
            Way::Replacement(obstacle) => {
                work.warnings.extend(obstacle.map(|why| Step::failure(stuck, &why)));
                None
            }
        }
    }

    fn way_of(&self, pod: &Arc<Pod>) -> Way {
        if self.pods.has_outdated_claims(pod) {
            return Way::Replacement(None);
        }
        self.resizer.way_of(pod)
    }
}
