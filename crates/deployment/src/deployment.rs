//! The fields of a Deployment that the controller reads and writes.

use std::time::Duration;

use oarsman_core::controller::Owner;
use oarsman_core::object::{Conditions, Selector, Template, is_zero, seconds};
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

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Amount {
    Pods(i32),
    /// Such as `25%`.
    Percent(String),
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
            // The surge is rounded up, and the other down.
            surge = (limits.max_surge.hundredths_of(wanted) + 99) / 100;
            unavailable = limits.max_unavailable.hundredths_of(wanted) / 100;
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

impl Amount {
    /// In hundredths of a pod.
    fn hundredths_of(&self, replicas: i64) -> i64 {
        match self {
            Self::Pods(pods) => i64::from((*pods).max(0)) * 100,
            Self::Percent(text) => {
                let percent: u64 = text.trim_end_matches('%').parse().unwrap_or(0);
                i64::from(i32::try_from(percent).unwrap_or(i32::MAX)) * replicas
            }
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
