//! The slim view of a pod: only what some controller reads.

mod decode;
mod wire;

use std::time::Duration;

use serde::Deserialize;

use super::{Labels, Meta, Str, Time};

/// The annotations that controllers read from pods.
pub mod annotation {
    pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
    pub const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
    pub const INDEX_IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
    pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    pub const MANAGED_BY: &str = "oarsman/managed-by";
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub meta: Meta,
    pub annotations: Annotations,
    pub node: Option<Str>,
    /// Volume name to claim name.
    pub claims: Labels,
    pub phase: Phase,
    pub ready: bool,
    /// When the `Ready` condition last changed, whichever way.
    pub ready_changed: Option<Time>,
    pub start_time: Option<Time>,
    /// The best evidence of when it ended.
    pub finished: Time,
    /// Whether any container ever started.
    pub has_run: bool,
    /// The highest restart count among regular containers, then among sidecars.
    pub worst_restarts: (i32, i32),
    pub total_restarts: i32,
    /// Condition type to status. Kept only once the pod has failed or is being deleted.
    pub conditions: Labels,
    /// Containers that ended with a code other than 0: regular ones first, then init containers.
    pub exits: Box<[(Str, i32)]>,
    /// Why it failed, has not started or keeps crashing, in the kubelet's or the scheduler's words.
    pub explanation: Option<Str>,
    /// Not for a pod that has run and is Pending again, as after its node has rebooted.
    pub pending: Option<Box<Pending>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations {
    pub deletion_cost: i32,
    pub job: JobAnnotations,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobAnnotations {
    pub index: Option<u32>,
    pub failures: u32,
    pub ignored_failures: u32,
    pub managed_by: Option<Str>,
}

/// Where a Pending pod's time has gone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pending {
    pub gated: bool,
    pub scheduled: Option<Time>,
    /// An init container is running. A sidecar that has started does not count, since it never ends.
    pub initializing: bool,
    /// How long the ended runs of init containers, sidecars aside, that the pod still records took.
    pub init_time: Duration,
    /// More time than `init_time` has gone into starting: a run is under way or forgotten, or was a sidecar's.
    pub has_unrecorded_runs: bool,
}

/// In the order in which pods are given up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(alias = "")]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

impl Pod {
    pub fn name(&self) -> &str {
        self.meta.name()
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deleted.is_some() && !self.is_terminal()
    }

    pub fn is_active(&self) -> bool {
        self.meta.deleted.is_none() && !self.is_terminal()
    }

    /// Failed without any container having started, as when the kubelet refuses it.
    pub fn is_rejected(&self) -> bool {
        // A Pending pod that is deleted ends as Failed too, but with no reason given.
        self.phase == Phase::Failed && !self.has_run && (self.meta.deleted.is_none() || self.explanation.is_some())
    }

    /// When it is or was first available, if it stays as it is.
    pub fn available_at(&self, min_ready: Duration) -> Option<Time> {
        match (self.ready, min_ready.is_zero()) {
            (false, _) => None,
            (true, true) => Some(Time::default()),
            (true, false) => self.ready_changed.map(|since| since + min_ready),
        }
    }

    pub fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        self.available_at(min_ready).is_some_and(|at| at <= now)
    }

    /// Whether no controller could tell the two apart.
    pub(crate) fn looks_like(&self, other: &Self) -> bool {
        let mut same = other.clone();
        same.meta.version = self.meta.version;
        *self == same
    }
}
