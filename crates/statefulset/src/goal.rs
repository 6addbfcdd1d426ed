//! What the damper needs to know of a set's pods.

use oarsman_core::object::fnv1;
use oarsman_core::pods::{Contribution, Goal, Places, Pod};

use crate::revision::Revisions;
use crate::set::{StatefulSet, ordinal_of, revision_of};

pub struct SetGoal<'a> {
    pub set: &'a StatefulSet,
    pub revisions: &'a Revisions,
}

impl Goal<u32> for SetGoal<'_> {
    fn template_hash(&self) -> u64 {
        fnv1(self.revisions.update.name.bytes()).into()
    }

    fn contribution(&self, pod: &Pod) -> Contribution {
        if !self.set.spec.selector.matches(&pod.meta.labels) {
            return Contribution::UNSELECTED;
        }
        // A rollout would replace it for ever.
        if !self.revisions.names.iter().any(|name| name == revision_of(pod)) {
            return Contribution::Never("lacks the label that names its revision");
        }
        if pod.is_active() {
            Contribution::Counts
        } else {
            Contribution::Lost
        }
    }

    fn places(&self) -> Places {
        Places::Fixed
    }

    fn place_of(&self, pod: &Pod) -> Option<u32> {
        ordinal_of(pod)
    }

    fn wants(&self, ordinal: &u32) -> bool {
        self.set.spec.range().contains(ordinal)
    }
}
