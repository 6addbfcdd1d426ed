//! The fields of a ReplicaSet that the controller reads and writes.

use oarsman_core::controller::Owner;
use oarsman_core::object::{Conditions, Selector, Template, is_zero};
use oarsman_core::pods::{Contribution, Goal, Pod};
use serde::{Deserialize, Serialize};

pub type ReplicaSet = Owner<Spec, Status>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    pub template: Template,
    pub replicas: i32,
    #[serde(default)]
    pub min_ready_seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub fully_labeled_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub available_replicas: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating_replicas: Option<i32>,
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Goal for Spec {
    fn template_hash(&self) -> u64 {
        self.template.fingerprint()
    }

    fn contribution(&self, pod: &Pod) -> Contribution {
        if !self.selector.matches(&pod.meta.labels) {
            return Contribution::UNSELECTED;
        }
        if pod.is_active() {
            Contribution::Counts
        } else {
            Contribution::Lost
        }
    }
}
