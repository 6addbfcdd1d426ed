//! The fields of a DaemonSet that the controller reads and writes.

use std::time::Duration;

use oarsman_core::controller::Owner;
use oarsman_core::object::{Amount, Conditions, Selector, Str, Template, is_zero, seconds};
use oarsman_core::pods::Pod;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::placement::Placement;
use oarsman_core::pods::resize;

pub const RESIZE: resize::Names = resize::Names {
    option: "oarsman/resize-in-place",
    mark: "oarsman/resizing-to",
};

pub type DaemonSet = Owner<Spec, Status>;

/// On a revision, and on the pods that were made from it.
pub const HASH_LABEL: &str = "controller-revision-hash";
pub const GENERATION_LABEL: &str = "pod-template-generation";
/// The server raises it with each change of the template, an undo included.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    pub template: PodTemplate,
    #[serde(default)]
    pub update_strategy: Strategy,
    pub revision_history_limit: Option<i32>,
    #[serde(default)]
    min_ready_seconds: i32,
}

/// A set whose placement cannot be read is not decoded at all, since a guess could delete every pod.
pub struct PodTemplate {
    pub raw: Template,
    pub placement: Placement,
}

#[derive(Default, Deserialize)]
#[serde(tag = "type")]
pub enum Strategy {
    RollingUpdate {
        #[serde(rename = "rollingUpdate")]
        limits: Limits,
    },
    /// Also any strategy that is newer than this code, since deleting nothing is safe.
    #[default]
    #[serde(other)]
    OnDelete,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_unavailable: Amount,
    pub max_surge: Amount,
}

/// Each count is of nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub desired_number_scheduled: i32,
    pub current_number_scheduled: i32,
    pub number_misscheduled: i32,
    pub number_ready: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_number_scheduled: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub number_available: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub number_unavailable: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub collision_count: i32,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Spec {
    pub fn min_ready(&self) -> Duration {
        seconds(self.min_ready_seconds)
    }

    /// Whether a node's new pod starts beside its old one.
    pub fn surges(&self) -> bool {
        matches!(&self.update_strategy, Strategy::RollingUpdate { limits } if limits.max_surge.rounded_up(1) > 0)
    }
}

impl<'de> Deserialize<'de> for PodTemplate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Template::deserialize(deserializer)?;
        let placement = Placement::of(&raw).map_err(|_| D::Error::custom("cannot tell which nodes it selects"))?;
        Ok(Self { raw, placement })
    }
}

impl Status {
    /// As `kubectl rollout status` judges.
    pub fn is_rolled_out(&self) -> bool {
        self.updated_number_scheduled.min(self.number_available) >= self.desired_number_scheduled
    }
}

pub fn template_generation(set: &DaemonSet) -> Option<&str> {
    set.annotations
        .get(TEMPLATE_GENERATION)
        .filter(|text| text.parse::<u64>().is_ok())
}

/// The node that a pod is on, or is meant for.
pub fn node_of(pod: &Pod) -> Option<&Str> {
    pod.node.as_ref().or(pod.pinned_node.as_ref())
}
