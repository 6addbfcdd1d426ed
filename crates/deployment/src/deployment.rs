//! The fields of a Deployment that the controller reads and writes.

use std::time::Duration;

use oarsman_core::controller::Owner;
use oarsman_core::object::{Amount, Conditions, Selector, Template, is_zero, seconds};
use serde::{Deserialize, Serialize};

pub type Deployment = Owner<Spec, Status>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    pub template: Template,
    pub replicas: i32,
    #[serde(default)]
    pub min_ready_seconds: i32,
    #[serde(default)]
    pub paused: bool,
    pub strategy: Strategy,
    pub revision_history_limit: Option<i32>,
    progress_deadline_seconds: Option<i32>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type")]
pub enum Strategy {
    Recreate,
    RollingUpdate {
        #[serde(rename = "rollingUpdate")]
        limits: Limits,
    },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    max_surge: Amount,
    max_unavailable: Amount,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub available_replicas: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub unavailable_replicas: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating_replicas: Option<i32>,
    /// How many names were taken by other sets. It goes into the hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_count: Option<i32>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

/// The numbers of pods that a rollout stays between. They are 64 bits wide, so that no sum of sizes overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub wanted: i64,
    /// `wanted` and the surge.
    pub most: i64,
    pub least_available: i64,
}

impl Spec {
    pub fn is_recreate(&self) -> bool {
        matches!(self.strategy, Strategy::Recreate)
    }

    pub fn progress_deadline(&self) -> Option<Duration> {
        let limit = self.progress_deadline_seconds.filter(|limit| *limit != i32::MAX)?;
        Some(seconds(limit))
    }

    pub fn bounds(&self) -> Bounds {
        let wanted = i64::from(self.replicas.max(0));
        let mut surge = 0;
        let mut unavailable = 0;
        if let Strategy::RollingUpdate { limits } = &self.strategy {
            surge = limits.max_surge.rounded_up(self.replicas);
            unavailable = limits.max_unavailable.rounded_down(self.replicas);
            if surge == 0 && unavailable == 0 {
                unavailable = 1;
            }
        }
        Bounds {
            wanted,
            most: (wanted + surge).min(i32::MAX.into()),
            least_available: (wanted - unavailable).max(0),
        }
    }
}

impl Status {
    /// Whether all pods are new and available, and no other is left.
    pub fn is_complete(&self, deployment: &Deployment) -> bool {
        let counts = [self.updated_replicas, self.replicas, self.available_replicas];
        self.observed_generation >= deployment.meta.generation && counts == [deployment.spec.replicas; 3]
    }
}
