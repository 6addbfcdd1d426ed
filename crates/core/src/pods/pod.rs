//! The slim view of a pod: only what some controller reads.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::resize::unapplied::Unapplied;
use crate::object::size::ContainerSize;
use crate::object::{Labels, Meta, Str, Time};

/// What controllers read of a pod, in under 1 KiB. One whose spec or status cannot be read has the phase `Unknown`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Its metadata.
    pub meta: Meta,
    /// Only those that a controller has asked the cache to [keep](crate::cache::Cache::keep_annotations).
    pub annotations: Labels,
    /// The node that it is bound to.
    pub node: Option<Str>,
    /// The one node that its required affinity names.
    pub pinned_node: Option<Str>,
    /// Volume name to claim name.
    pub claims: Labels,
    /// Where it is in its life.
    pub phase: Phase,
    /// Whether its `Ready` condition holds.
    pub ready: bool,
    /// When the `Ready` condition last changed, whichever way.
    pub ready_changed: Option<Time>,
    /// When the kubelet took it on.
    pub start_time: Option<Time>,
    /// The best evidence of when it ended.
    pub finished: Time,
    /// Whether any container ever started.
    pub has_run: bool,
    /// The highest restart count among regular containers, then among sidecars.
    pub worst_restarts: (i32, i32),
    /// The restarts of all its containers together.
    pub total_restarts: i32,
    /// Condition type to status. Kept only once the pod has failed or is being deleted.
    pub conditions: Labels,
    /// Containers that ended with a code other than 0: regular ones first, then init containers.
    pub exits: Box<[(Str, i32)]>,
    /// Why it failed, has not started or keeps crashing, in the kubelet's or the scheduler's words.
    pub explanation: Option<Str>,
    /// Not for a pod that has run and is Pending again, as after its node has rebooted.
    pub pending: Option<Box<Pending>>,
    /// The latest run of a container that ended badly. A pod that has succeeded has none.
    pub last_crash: Option<Box<Crash>>,
    /// Of the containers that ask for any CPU or memory.
    pub(crate) sizes: Arc<[ContainerSize]>,
    pub(crate) unapplied: Option<Box<Unapplied>>,
}

/// A run of a container that ended with a code other than 0. Its message is the user's, so it must not be logged.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Crash {
    /// The container's name.
    pub container: Str,
    /// Its exit code.
    pub code: i32,
    /// The runtime's word for it, such as `OOMKilled`. It can be empty.
    pub reason: Str,
    /// Its termination message on one line, without its middle if it is long. It can be empty.
    pub message: Str,
    pub(super) role: ContainerRole,
    /// In bytes.
    pub(super) memory_limit: Option<u64>,
    /// Whether the container is down for this, and for no other reason.
    pub(super) is_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ContainerRole {
    Regular,
    Init,
    Sidecar,
}

/// Where a Pending pod's time has gone.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pending {
    /// It has scheduling gates.
    pub gated: bool,
    /// When it got a node.
    pub scheduled: Option<Time>,
    /// An init container is running. A sidecar that has started does not count, since it never ends.
    pub initializing: bool,
    /// How long the ended runs of init containers, sidecars aside, that the pod still records took.
    pub init_time: Duration,
    /// More time than `init_time` has gone into starting: a run is under way or forgotten, or was a sidecar's.
    pub has_unrecorded_runs: bool,
}

/// A pod's `status.phase`, from the least advanced to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Phase {
    /// Not all of its containers have started.
    #[default]
    #[serde(alias = "")]
    Pending,
    /// Its state cannot be told.
    Unknown,
    /// Its containers have started, and not all have ended for good.
    Running,
    /// All its containers have ended well.
    Succeeded,
    /// It has ended, and not well.
    Failed,
}

impl Pod {
    /// Its name.
    pub fn name(&self) -> &str {
        self.meta.name()
    }

    /// Whether it has succeeded or failed.
    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it is being deleted and has not ended yet.
    pub fn is_terminating(&self) -> bool {
        self.meta.deleted.is_some() && !self.is_terminal()
    }

    /// Whether it has neither ended nor been deleted.
    pub fn is_active(&self) -> bool {
        self.meta.deleted.is_none() && !self.is_terminal()
    }

    /// Failed without any container having started, as when the kubelet refuses it.
    pub fn is_rejected(&self) -> bool {
        // A Pending pod that is deleted ends as Failed too, but with no reason given.
        self.phase == Phase::Failed && !self.has_run && (self.meta.deleted.is_none() || self.explanation.is_some())
    }

    /// A running pod that is deleted often ends as Failed too, through no fault of its own.
    pub(super) fn has_failed_by_itself(&self) -> bool {
        self.phase == Phase::Failed && (self.meta.deleted.is_none() || self.is_rejected())
    }

    /// Whether the kubelet or the scheduler reports an obstacle to its running, and not just a step on the way.
    pub fn is_stuck(&self) -> bool {
        let is_starting = |why: &str| {
            ["ContainerCreating", "PodInitializing", "SchedulingGated"]
                .iter()
                .any(|step| why.starts_with(step))
        };
        self.is_active() && self.explanation.as_deref().is_some_and(|why| !is_starting(why))
    }

    /// When it is or was first available, if it stays as it is.
    pub fn available_at(&self, min_ready: Duration) -> Option<Time> {
        if !self.ready {
            return None;
        }
        if min_ready.is_zero() {
            return Some(Time::default());
        }
        self.ready_changed.map(|since| since + min_ready)
    }

    /// Whether it has been ready for `min_ready`.
    pub fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        self.available_at(min_ready).is_some_and(|at| at <= now)
    }
}

impl Crash {
    pub(super) fn is_out_of_memory(&self) -> bool {
        &*self.reason == "OOMKilled"
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = match self.role {
            ContainerRole::Regular => "container",
            ContainerRole::Init => "init container",
            ContainerRole::Sidecar => "sidecar",
        };
        write!(f, "{role} {} last exited with {}", self.container, self.code)?;
        match self.memory_limit.filter(|_| self.is_out_of_memory()) {
            Some(bytes) => write!(f, " (OOMKilled, with a memory limit of {}Mi)", bytes.div_ceil(1 << 20))?,
            None if self.reason.is_empty() => {}
            None => write!(f, " ({})", self.reason)?,
        }
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        Ok(())
    }
}
