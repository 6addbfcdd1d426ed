//! What the damper needs to know of a set's pods.

use oarsman_core::object::fnv1;
use oarsman_core::pods::{Goal, Places, Pod, Worth};

use crate::revision::Revisions;
use crate::set::{StatefulSet, ordinal_of, revision_of};

pub struct SetGoal<'a> {
    pub set: &'a StatefulSet,
    pub revisions: &'a Revisions,
}

impl Goal for SetGoal<'_> {
    fn recipe(&self) -> u64 {
        fnv1(self.revisions.update.name.bytes()).into()
    }

    fn worth(&self, pod: &Pod) -> Worth {
        if !self.set.spec.selector.matches(&pod.meta.labels) {
            return Worth::UNSELECTED;
        }
        // A rollout would replace it for ever.
        if !self.revisions.names.iter().any(|name| name == revision_of(pod)) {
            return Worth::Nothing("lacks the label that names its revision");
        }
        if pod.is_active() { Worth::Counts } else { Worth::Lost }
    }

    fn places(&self) -> Places {
        Places::Numbered(self.set.spec.range())
    }

    fn place_of(&self, pod: &Pod) -> Option<u32> {
        ordinal_of(pod)
    }
}
