//! What the damper answers: how many pods may be created, and why not more.

use std::fmt;

use crate::controller::{Difference, Event, Failure, REPLICA_FAILURE};
use crate::object::{Conditions, Time};

/// How a pod can be of no help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodTrouble {
    /// The kubelet refused it.
    Rejected,
    /// It failed before it was ever ready.
    Failing,
    /// It ended, or was deleted by someone else, soon after it was created.
    ShortLived,
    /// It exists, but does not count towards the owner's goal.
    NotCounted,
}

/// Why creation is slowed. It displays as a hold.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Damping {
    /// What became of the pods.
    pub trouble: PodTrouble,
    /// What happened to the latest. It is the message of the owner's condition.
    pub cause: String,
    /// For a fixed place that waits, its pod's name and how often in a row that has failed.
    pub(super) repeats: Option<(String, u32)>,
}

/// How many pods may be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowance {
    /// This many now.
    pub pods: usize,
    /// When there may be more, if some have to wait.
    pub more_at: Option<Time>,
}

impl PodTrouble {
    const ALL: [Self; 4] = [Self::Rejected, Self::Failing, Self::ShortLived, Self::NotCounted];

    /// What a shadow calls a wait for pods that are short-lived or do not count.
    pub const DIFFERENCE: Difference = Difference::new(
        "wasted-pods",
        "while new pods end at once or never count, the next ones wait ever longer, and a condition says why",
    );

    /// The reason of its condition and its event.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Rejected => "PodsRejected",
            Self::Failing => "PodsFailing",
            Self::ShortLived => "PodsShortLived",
            Self::NotCounted => "PodsNotCounted",
        }
    }

    /// The one that has this reason.
    pub fn of_reason(reason: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|trouble| trouble.reason() == reason)
    }
}

impl Damping {
    pub(super) fn new(trouble: PodTrouble, cause: impl Into<String>) -> Self {
        Self {
            trouble,
            cause: cause.into(),
            repeats: None,
        }
    }

    /// The damping that a running controller has put into these conditions.
    pub fn stored(conditions: &Conditions) -> Option<Self> {
        let condition = conditions.get_true(REPLICA_FAILURE)?;
        Some(Self::new(PodTrouble::of_reason(&condition.reason)?, &condition.message))
    }
}

impl From<Damping> for Failure {
    fn from(damping: Damping) -> Self {
        let reason = damping.trouble.reason();
        let slowed = Damping::new(damping.trouble, &damping.cause);
        let mut failure = Self::new(reason, damping.cause);
        failure.announcement = Some(Event::warning(reason, format!("Creation is slowed, {slowed}")).vital());
        failure
    }
}

impl fmt::Display for Damping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((pod, times)) = &self.repeats {
            let cause = &self.cause;
            return write!(
                f,
                "waiting before replacing pod {pod}, which failed {times} times in a row: {cause}"
            );
        }
        let wait = match self.trouble {
            PodTrouble::Rejected => "waiting between single probes, since the kubelet rejects the pods",
            PodTrouble::Failing => "waiting before replacing pods that keep failing",
            PodTrouble::ShortLived => "waiting before replacing pods that end soon after they start",
            PodTrouble::NotCounted => "waiting between single probes, since new pods do not count",
        };
        write!(f, "{wait}: {}", self.cause)
    }
}

impl Allowance {
    pub(super) const ANY: Self = Self::up_to(usize::MAX);

    pub(super) const fn up_to(pods: usize) -> Self {
        Self { pods, more_at: None }
    }

    pub(super) fn none_until(time: Time) -> Self {
        Self {
            pods: 0,
            more_at: Some(time),
        }
    }

    /// What both allow.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            pods: self.pods.min(other.pods),
            more_at: self.more_at.into_iter().chain(other.more_at).min(),
        }
    }
}
