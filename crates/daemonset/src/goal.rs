//! What the damper needs to know of a set's pods. A place is a node.

use oarsman_core::object::Str;
use oarsman_core::pods::{Contribution, Goal, Places, Pod};

use crate::node_table::NodeTable;
use crate::set::{DaemonSet, GENERATION_LABEL, HASH_LABEL, node_of};

pub struct SetGoal<'a> {
    pub set: &'a DaemonSet,
    pub table: &'a NodeTable,
}

impl Goal<Str> for SetGoal<'_> {
    fn template_hash(&self) -> u64 {
        self.set.spec.template.raw.fingerprint()
    }

    fn contribution(&self, pod: &Pod) -> Contribution {
        let labels = &pod.meta.labels;
        if !self.set.spec.selector.matches(labels) {
            return Contribution::UNSELECTED;
        }
        // A rollout would replace it for ever.
        if labels.get(HASH_LABEL).or(labels.get(GENERATION_LABEL)).is_none() {
            return Contribution::Never("lacks the label that names its revision");
        }
        if pod.pinned_node.is_none() {
            return Contribution::Never("is not pinned to its node");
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

    fn place_of(&self, pod: &Pod) -> Option<Str> {
        node_of(pod).cloned()
    }

    fn wants(&self, node: &Str) -> bool {
        self.table.node(node).is_some_and(|state| state.fit.keeps_pods())
    }
}
