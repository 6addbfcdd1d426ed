//! What keeps a workload from getting further. `explain`, `wait`, the `Waiting` event and the metric all tell of this.

use std::fmt;

use serde::Serialize;

use crate::object::{Labels, Str, Time, name_some};

/// Why a person must act. Scripts and alerts read these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum StuckReason {
    /// An image cannot be pulled.
    ImagePull,
    /// A container cannot be created, as when a Secret of its environment is missing.
    ContainerConfig,
    /// A container was killed for its memory.
    OutOfMemory,
    /// A container keeps exiting.
    CrashLoop,
    /// A volume cannot be mounted.
    FailedMount,
    /// A claim has no volume.
    UnboundClaim,
    /// No node will take a pod.
    Unschedulable,
    /// A quota has no room.
    Quota,
    /// The server refuses a write for another reason.
    Refused,
    /// New pods are rejected, end at once, or do not count.
    PodsFailing,
    /// A pod's probe fails.
    ProbeFailing,
    /// A node that should have a pod is down.
    NodeDown,
    /// A pod does not get ready, and nothing says why.
    NotReady,
    /// A deleted pod does not go.
    Terminating,
    /// A pod is in the way, and only a person may delete it.
    NeedsDeletion,
    /// A claim cannot get the size that was asked for.
    ClaimCannotGrow,
    /// A schedule will start no run.
    InvalidSchedule,
    /// The last runs have failed.
    RunsFailing,
    /// A run that does not end keeps the later ones from starting.
    RunsBlocked,
    /// No controller is running.
    NoController,
    /// A rollout is past its deadline.
    DeadlineExceeded,
    /// It has failed for good.
    Failed,
}

/// One cause, with all the pods that have it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Trouble {
    /// Its class.
    pub reason: StuckReason,
    /// It may quote a container, so it must not be logged.
    pub message: String,
    /// Their names. The message is about the first.
    pub pods: Vec<Str>,
    /// The next step, if that is plain.
    pub command: Option<String>,
    /// From when it counts as stuck. `None` if it passes by itself.
    #[serde(skip)]
    pub stuck_from: Option<Time>,
    /// Whether something reports an obstacle. Otherwise it is not told of until it counts as stuck.
    #[serde(skip)]
    pub(crate) is_reported: bool,
    #[serde(skip)]
    pub(crate) lead: Option<Lead>,
}

/// Whose events may say more.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Lead {
    Pod(Str),
    /// Those of a pod that has no node, by the names of its volumes.
    Claims(Labels),
    /// The owner's own, since it lacks children.
    Creates(Room),
}

/// Whether a full quota will have room again without anyone's help.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Room {
    Coming,
    NotComing,
}

impl Trouble {
    /// One that needs a person now.
    pub fn new(reason: StuckReason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            pods: Vec::new(),
            command: None,
            stuck_from: Some(Time::default()),
            is_reported: true,
            lead: None,
        }
    }

    /// A write that the server has refused with this message.
    pub fn refusal(message: &str, namespace: &str) -> Self {
        if message.contains("exceeded quota: ") || message.contains("failed quota: ") {
            return Self::new(StuckReason::Quota, message).mended_by(format!("kubectl describe quota -n {namespace}"));
        }
        Self::new(StuckReason::Refused, message)
    }

    /// Gives the next step. Only the names of objects that exist may go into it.
    pub fn mended_by(self, command: String) -> Self {
        Self {
            command: Some(command),
            ..self
        }
    }

    pub(crate) fn given(mut self, room: Room) -> Self {
        if self.reason == StuckReason::Quota && room == Room::Coming {
            self.stuck_from = None;
        }
        self
    }

    pub(crate) fn is_stuck(&self, now: Time) -> bool {
        self.stuck_from.is_some_and(|time| time <= now)
    }

    pub(crate) fn is_worth_telling(&self, now: Time) -> bool {
        self.is_reported || self.is_stuck(now)
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pods.is_empty() {
            write!(
                f,
                "{}: ",
                name_some("pod", self.pods.iter().map(|name| &**name).collect())
            )?;
        }
        f.write_str(&self.message)
    }
}

impl fmt::Display for StuckReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
