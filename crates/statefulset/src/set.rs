//! The fields of a StatefulSet that the controller reads and writes.

use std::ops::Range;
use std::time::Duration;

use oarsman_core::controller::Owner;
use oarsman_core::object::{Amount, Conditions, Selector, Template, is_zero, length, plural, seconds};
use oarsman_core::pods::Pod;
use serde::{Deserialize, Serialize};

use crate::claims::ClaimTemplate;
use oarsman_core::pods::resize;

pub const REPLACE_STUCK_PODS: &str = "oarsman/replace-stuck-pods-after";
pub const RESIZE: resize::Names = resize::Names {
    option: "oarsman/resize-in-place",
    mark: "oarsman/resizing-to",
};

pub type StatefulSet = Owner<Spec, Status>;

pub const REVISION_LABEL: &str = "controller-revision-hash";
pub const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    pub template: Template,
    pub replicas: i32,
    #[serde(default)]
    pub service_name: String,
    #[serde(default, deserialize_with = "ClaimTemplate::last_of_each_name")]
    pub volume_claim_templates: Vec<ClaimTemplate>,
    #[serde(default)]
    pub pod_management_policy: Management,
    #[serde(default)]
    pub update_strategy: UpdateStrategy,
    #[serde(default, rename = "persistentVolumeClaimRetentionPolicy")]
    pub retention: RetentionPolicy,
    pub revision_history_limit: Option<i32>,
    #[serde(default)]
    min_ready_seconds: i32,
    #[serde(default)]
    ordinals: Ordinals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Management {
    Parallel,
    #[default]
    #[serde(other)]
    OrderedReady,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    #[serde(rename = "type")]
    pub kind: Strategy,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Strategy {
    #[default]
    RollingUpdate,
    Recreate,
    /// Also any strategy that is newer than this code, since deleting nothing is safe.
    #[serde(other)]
    OnDelete,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub partition: u32,
    max_unavailable: Option<Amount>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetentionPolicy {
    pub when_deleted: Retention,
    pub when_scaled: Retention,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Retention {
    Delete,
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i32,
    pub available_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub current_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_replicas: i32,
    pub current_revision: String,
    pub update_revision: String,
    pub collision_count: Option<i32>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Spec {
    /// The ordinals that should have a pod. A pod's name cannot carry one above `i32::MAX`.
    pub fn range(&self) -> Range<u32> {
        let start = self.ordinals.start;
        start..start.saturating_add(self.replicas.max(0).unsigned_abs()).min(1 << 31)
    }

    /// Why some replicas can have no pod, if that is so.
    pub fn ordinal_overflow(&self) -> Option<String> {
        let beyond = length(self.replicas).saturating_sub(self.range().len());
        let most = i32::MAX;
        (beyond > 0).then(|| {
            format!(
                "{} would need an ordinal above {most}; lower ordinals.start",
                plural(beyond, "pod")
            )
        })
    }

    /// The ordinals that an update reaches.
    pub fn updated_range(&self) -> Range<u32> {
        let end = self.range().end;
        self.held_range().end.min(end)..end
    }

    /// The ordinals below the partition, whatever the replicas. It counts from the start of the range.
    pub fn held_range(&self) -> Range<u32> {
        let rolling = self.update_strategy.rolling_update.as_ref();
        let start = self.ordinals.start;
        start..start.saturating_add(rolling.map_or(0, |rolling| rolling.partition))
    }

    pub fn is_ordered(&self) -> bool {
        self.pod_management_policy == Management::OrderedReady
    }

    pub fn min_ready(&self) -> Duration {
        seconds(self.min_ready_seconds)
    }

    /// `None` where the server does not serve the field, or the set lacks it.
    pub fn max_unavailable(&self) -> Option<usize> {
        let amount = self.update_strategy.rolling_update.as_ref()?.max_unavailable.as_ref()?;
        let pods = amount.rounded_down(self.replicas);
        Some(usize::try_from(pods).unwrap_or(usize::MAX).max(1))
    }
}

/// Splits `<prefix>-<digits>` at the last dash.
pub fn split_ordinal(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('-')
        .filter(|(_, digits)| !digits.is_empty() && digits.bytes().all(|c| c.is_ascii_digit()))
}

pub fn ordinal_of(pod: &Pod) -> Option<u32> {
    split_ordinal(pod.name())?.1.parse::<i32>().ok().map(i32::unsigned_abs)
}

pub fn pod_name(set: &StatefulSet, ordinal: u32) -> String {
    format!("{}-{ordinal}", set.meta.name())
}

pub fn revision_of(pod: &Pod) -> &str {
    pod.meta.labels.get(REVISION_LABEL).unwrap_or_default()
}
