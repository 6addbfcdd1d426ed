//! What the simulation reads of a stored workload of any kind, and whether it has settled.

use std::time::Duration;

use oarsman_core::object::{Condition, ConditionStatus, plural, seconds};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::kind::Kind;
use crate::run::{Counts, Standing};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorkloadState {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    generation: i64,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "deployment.kubernetes.io/revision")]
    revision: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i64>,
    completions: Option<i64>,
    min_ready_seconds: i64,
    managed_by: Option<String>,
    update_strategy: Option<UpdateStrategy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    conditions: Vec<Condition>,
    active: Active,
    succeeded: i64,
    failed: i64,
    /// A DaemonSet's. It counts nodes, under the second name of each of the next four.
    desired_number_scheduled: Option<i64>,
    #[serde(alias = "currentNumberScheduled")]
    replicas: i64,
    #[serde(alias = "numberReady")]
    ready_replicas: i64,
    #[serde(alias = "numberAvailable")]
    available_replicas: i64,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: i64,
    current_revision: String,
    update_revision: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Active {
    Pods(i64),
    /// A CronJob lists its Jobs under the same name.
    Jobs(IgnoredAny),
}

impl Default for Active {
    fn default() -> Self {
        Self::Pods(0)
    }
}

/// The counters whose change shows that a workload is getting somewhere.
pub type Milestone = [i64; 5];

impl WorkloadState {
    /// `None` while the workload is still on its way. A CronJob's standing is that of its runs.
    pub fn standing(&self, kind: Kind) -> Option<Standing> {
        if kind == Kind::Job {
            return self
                .true_conditions()
                .find_map(|condition| match condition.kind.as_str() {
                    "Complete" => Some(Standing::Complete),
                    "Failed" => Some(Standing::Failed),
                    _ => None,
                });
        }
        let replicas = self.replicas().unwrap_or(0);
        let status = &self.status;
        let is_ready = status.observed_generation == self.metadata.generation
            && status.replicas == replicas
            && status.available_replicas == replicas
            && !self.has_pods_to_update(kind);
        is_ready.then_some(Standing::Ready)
    }

    pub fn has_pods_to_update(&self, kind: Kind) -> bool {
        let replicas = self.replicas().unwrap_or(0);
        let to_update = match &self.spec.update_strategy {
            Some(strategy) if strategy.r#type != "OnDelete" => replicas - strategy.rolling_update.partition,
            None if kind == Kind::Deployment => replicas,
            _ => 0,
        };
        self.status.updated_replicas < to_update
    }

    fn replicas(&self) -> Option<i64> {
        self.spec.replicas.or(self.status.desired_number_scheduled)
    }

    fn true_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.status
            .conditions
            .iter()
            .filter(|condition| condition.status == ConditionStatus::True)
    }

    /// The conditions that are worth a line when they appear.
    pub fn notable_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.status
            .conditions
            .iter()
            .filter(|condition| match condition.kind.as_str() {
                "Progressing" => {
                    ["NewReplicaSetAvailable", "ProgressDeadlineExceeded"].contains(&condition.reason.as_str())
                }
                _ => condition.status == ConditionStatus::True,
            })
    }

    /// The message of the last condition that holds, which for a failed Job is the cause.
    pub fn last_word(&self) -> &str {
        self.true_conditions().last().map_or("", |condition| &condition.message)
    }

    /// Those that have not ended.
    pub fn pods(&self) -> u64 {
        match self.status.active {
            Active::Pods(active) => (self.status.replicas + active).unsigned_abs(),
            Active::Jobs(_) => 0,
        }
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation
    }

    /// That of a Deployment's set.
    pub fn revision(&self) -> &str {
        &self.metadata.annotations.revision
    }

    pub fn min_ready(&self) -> Duration {
        seconds(self.spec.min_ready_seconds)
    }

    /// Why a StatefulSet or a DaemonSet that has settled still has pods of an earlier template.
    pub fn why_outdated(&self) -> Option<String> {
        let outdated = usize::try_from(self.status.replicas - self.status.updated_replicas).ok()?;
        if outdated == 0 {
            return None;
        }
        let strategy = self.spec.update_strategy.as_ref()?;
        let pods = plural(outdated, "pod");
        if strategy.r#type == "OnDelete" {
            return Some(format!(
                "{pods} not updated, since under OnDelete a pod changes only when someone deletes it"
            ));
        }
        Some(format!(
            "{pods} not updated, since the partition is {}",
            strategy.rolling_update.partition
        ))
    }

    pub fn selects_no_node(&self) -> bool {
        self.status.desired_number_scheduled == Some(0)
    }

    pub fn is_rolling(&self) -> bool {
        self.status.current_revision != self.status.update_revision
    }

    pub fn names_a_manager(&self) -> bool {
        self.spec.managed_by.is_some()
    }

    pub fn milestone(&self) -> Milestone {
        let status = &self.status;
        [
            status.succeeded,
            status.failed,
            status.ready_replicas,
            status.available_replicas,
            status.updated_replicas,
        ]
    }

    pub fn counts(&self) -> Counts {
        Counts {
            wanted: self.replicas().or(self.spec.completions).unwrap_or(1),
            current: self.status.replicas,
            ready: self.status.ready_replicas,
            updated: self.status.updated_replicas,
            succeeded: self.status.succeeded,
            failed: self.status.failed,
        }
    }
}
