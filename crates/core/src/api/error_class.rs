//! The one classification of failures, and the one table of what follows from each class.

/// What a failure means for whoever sent the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorClass {
    /// The server has moved on from what the caches showed.
    Stale,
    /// Another object has the name.
    NameTaken,
    /// The server is overloaded.
    Throttled,
    /// The server cannot be reached, or does not take our credential.
    Outage,
    /// The server took the request and gave up on it.
    TimedOut,
    /// The sender is stopping, or no longer leads.
    Stopping,
    /// The namespace is being deleted.
    NamespaceTerminating,
    /// A ResourceQuota has no room.
    Quota,
    /// Anything else. Someone will have to mend it.
    Refused,
}

/// What follows when a sync fails.
#[derive(Clone, Copy)]
pub(crate) struct Handling {
    pub retry: Retry,
    pub report: Report,
    pub condition: ConditionChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    /// After a growing delay. It is routine, and so logged only if it keeps happening.
    Quietly,
    WithBackoff,
    /// It is no fault of the owner's, and a growing delay would outlast the trouble.
    Steadily,
    Never,
}

/// When the owner gets a Warning event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Report {
    AtOnce,
    IfItLasts,
    Never,
}

/// What becomes of the owner's `ReplicaFailure`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConditionChange {
    TellOfIt,
    /// The failure says nothing about the owner, not even that an earlier one has ended.
    Keep,
    AsIfNoneFailed,
}

impl ErrorClass {
    /// Whether it says nothing about the workload, and so belongs in no condition.
    pub fn is_transient(self) -> bool {
        self.handling().condition == ConditionChange::Keep
    }

    pub(crate) fn handling(self) -> Handling {
        use ConditionChange::{AsIfNoneFailed, Keep, TellOfIt};
        let (retry, report, condition) = match self {
            Self::Stale => (Retry::Quietly, Report::IfItLasts, Keep),
            Self::NameTaken => (Retry::WithBackoff, Report::IfItLasts, TellOfIt),
            Self::Throttled => (Retry::WithBackoff, Report::IfItLasts, Keep),
            Self::Outage => (Retry::Steadily, Report::IfItLasts, Keep),
            Self::TimedOut => (Retry::Steadily, Report::AtOnce, TellOfIt),
            Self::Stopping => (Retry::Quietly, Report::Never, Keep),
            Self::NamespaceTerminating => (Retry::Never, Report::Never, AsIfNoneFailed),
            Self::Quota | Self::Refused => (Retry::WithBackoff, Report::AtOnce, TellOfIt),
        };
        Handling {
            retry,
            report,
            condition,
        }
    }
}
