//! What the simulation reads of a stored workload of any kind, and whether it has settled.

use oarsman_core::object::{Condition, ConditionStatus};
use serde::Deserialize;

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
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i64>,
    completions: Option<i64>,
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
    succeeded: i64,
    failed: i64,
    replicas: i64,
    ready_replicas: i64,
    available_replicas: i64,
    updated_replicas: i64,
    current_revision: String,
    update_revision: String,
}

/// The counters whose change shows that a workload is getting somewhere.
pub type Milestone = [i64; 5];

impl WorkloadState {
    /// `None` while the workload is still on its way.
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
        let replicas = self.spec.replicas.unwrap_or(0);
        let to_update = match &self.spec.update_strategy {
            Some(strategy) if strategy.r#type != "OnDelete" => replicas - strategy.rolling_update.partition,
            _ => 0,
        };
        let status = &self.status;
        let is_ready = status.observed_generation == self.metadata.generation
            && status.replicas == replicas
            && status.available_replicas == replicas
            && status.updated_replicas >= to_update;
        is_ready.then_some(Standing::Ready)
    }

    pub fn true_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.status
            .conditions
            .iter()
            .filter(|condition| condition.status == ConditionStatus::True)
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
            wanted: self.spec.replicas.or(self.spec.completions).unwrap_or(1),
            current: self.status.replicas,
            ready: self.status.ready_replicas,
            updated: self.status.updated_replicas,
            succeeded: self.status.succeeded,
            failed: self.status.failed,
        }
    }
}
