//! The fields of a Job that the controller reads and writes.

use std::time::Duration;

use oarsman_core::controller::{Event, Owner};
use oarsman_core::object::{
    Condition, ConditionStatus, Conditions, Selector, Str, Template, Time, doubled, is_zero, parse_duration,
};
use oarsman_core::pods::{Phase, Pod};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::policy::{FailurePolicy, SuccessPolicy};
use crate::tracking::JobPod;

pub type Job = Owner<Spec, Status>;

/// The `managedBy` of a Job that has none.
pub const BUILT_IN: &str = "kubernetes.io/job-controller";
pub const SUSPENDED: &str = "Suspended";
pub const BACKOFF_BASE: &str = "oarsman/backoff-base";
pub const BACKOFF_MAX: &str = "oarsman/backoff-max";
pub const PENDING_TIMEOUT: &str = "oarsman/pending-timeout";
const TERMINATING_TIMEOUT: &str = "oarsman/terminating-timeout";
pub const OPTIONS: &[&str] = &[BACKOFF_BASE, BACKOFF_MAX, PENDING_TIMEOUT, TERMINATING_TIMEOUT];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    pub template: Template,
    pub parallelism: i32,
    pub completions: Option<i32>,
    #[serde(default)]
    pub completion_mode: Mode,
    pub backoff_limit: i32,
    pub backoff_limit_per_index: Option<u32>,
    pub max_failed_indexes: Option<u32>,
    pub active_deadline_seconds: Option<i64>,
    #[serde(default)]
    pub suspend: bool,
    pub pod_failure_policy: Option<FailurePolicy>,
    pub success_policy: Option<SuccessPolicy>,
    pod_replacement_policy: Option<Replacement>,
    managed_by: Option<String>,
    scheduling: Option<Box<Map<String, Value>>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Mode {
    #[default]
    NonIndexed,
    Indexed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Replacement {
    Failed,
    #[serde(other)]
    TerminatingOrFailed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    #[serde(skip_serializing_if = "is_zero")]
    pub active: i32,
    pub ready: Option<i32>,
    pub terminating: Option<i32>,
    #[serde(skip_serializing_if = "is_zero")]
    pub succeeded: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub failed: i32,
    #[serde(skip_serializing_if = "is_zero")]
    pub completed_indexes: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_indexes: Option<String>,
    pub uncounted_terminated_pods: Option<Uncounted>,
}

/// Pods that are recorded as finished but may still hold the finalizer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uncounted {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<Str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Str>,
}

/// What the Job's `oarsman/…` annotations ask for.
pub struct Options {
    pub backoff_base: Duration,
    pub backoff_max: Duration,
    pub pending_timeout: Option<Duration>,
    pub terminating_timeout: Option<Duration>,
}

impl Spec {
    pub fn is_indexed(&self) -> bool {
        self.completion_mode == Mode::Indexed
    }

    /// One above the highest index; 0 if the Job is not Indexed.
    pub fn index_limit(&self) -> u32 {
        if !self.is_indexed() {
            return 0;
        }
        self.completions.unwrap_or(0).max(0).unsigned_abs()
    }

    pub fn index_of(&self, pod: &Pod) -> Option<u32> {
        pod.index().filter(|index| *index < self.index_limit())
    }

    /// Whether the pod's end can count at all.
    pub fn recognises(&self, pod: &Pod) -> bool {
        !self.is_indexed() || self.index_of(pod).is_some()
    }

    pub fn replacement(&self) -> Replacement {
        let default = if self.pod_failure_policy.is_some() {
            Replacement::Failed
        } else {
            Replacement::TerminatingOrFailed
        };
        self.pod_replacement_policy.unwrap_or(default)
    }

    pub fn counts_as_failed(&self, pod: &Pod) -> bool {
        pod.phase == Phase::Failed || pod.is_terminating() && self.replacement() == Replacement::TerminatingOrFailed
    }

    /// Whether the pod was disrupted, and the failure policy ignores that. Such an end earns no back-off.
    pub fn excuses(&self, pod: &Pod) -> bool {
        let policy = self.pod_failure_policy.as_ref();
        pod.phase != Phase::Succeeded && policy.is_some_and(|policy| policy.ignores_as_disrupted(pod))
    }

    pub fn manager(&self) -> &str {
        self.managed_by.as_deref().unwrap_or(BUILT_IN)
    }

    pub fn restarts_on_failure(&self) -> bool {
        #[derive(Deserialize)]
        struct Template {
            spec: PodSpec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct PodSpec {
            restart_policy: String,
        }
        serde_json::from_str(self.template.json())
            .is_ok_and(|template: Template| template.spec.restart_policy == "OnFailure")
    }

    /// Whether `scheduling` asks for more than pods that are scheduled one by one.
    pub fn asks_for_gang_scheduling(&self) -> bool {
        let Some(scheduling) = &self.scheduling else {
            return false;
        };
        // The field is alpha, and the name of the policy's parent is not settled.
        let is_basic = |part: &Value| {
            part.as_object()
                .is_some_and(|policy| policy.keys().all(|name| name == "basic"))
        };
        !scheduling.values().all(is_basic)
    }
}

impl Status {
    /// `Complete` or `Failed`.
    pub fn final_condition(&self) -> Option<&Condition> {
        self.conditions
            .get_true("Complete")
            .or(self.conditions.get_true("Failed"))
    }

    pub fn is_suspended(&self) -> bool {
        self.conditions.get_true(SUSPENDED).is_some()
    }

    pub fn set_condition(&mut self, kind: &str, status: ConditionStatus, reason: &str, message: &str, now: Time) {
        let mut condition = Condition::new(kind, status, reason, message, now);
        condition.last_probe_time = condition.last_transition_time;
        self.conditions.set(condition);
    }
}

impl Options {
    pub fn of(job: &Job, warnings: &mut Vec<Event>) -> Self {
        let mut duration = |name| job.option(name, parse_duration, warnings);
        let backoff_base = duration(BACKOFF_BASE).unwrap_or(Duration::from_secs(10));
        let backoff_max = duration(BACKOFF_MAX).unwrap_or(backoff_base.max(Duration::from_secs(600)));
        let terminating_timeout = duration(TERMINATING_TIMEOUT);
        let positive = |text: &str| {
            Some(parse_duration(text)?)
                .filter(|limit| !limit.is_zero())
                .ok_or("it must be above 0".into())
        };
        let pending_timeout = job.option(PENDING_TIMEOUT, positive, warnings);
        Self {
            backoff_base,
            backoff_max,
            pending_timeout,
            terminating_timeout,
        }
    }

    /// The wait after the latest of `failures` in a row.
    pub fn backoff(&self, failures: u32) -> Duration {
        doubled(self.backoff_base, failures.saturating_sub(1), self.backoff_max)
    }
}
