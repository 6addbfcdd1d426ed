//! The condition `ReplicaFailure`, which says why an owner cannot have its children.

use std::time::Duration;

use super::event::Event;
use crate::api::{ConditionChange, ErrorClass};
use crate::controller::runtime::forecast::Action;
use crate::controller::sync::synced::SyncError;
use crate::object::{Condition, ConditionStatus, Conditions, Time};

/// The type of the condition that says why an owner cannot have its children.
pub const REPLICA_FAILURE: &str = "ReplicaFailure";
/// Each status write wakes the owner, so a message that followed every failure could make it spin.
const MESSAGE_LIFETIME: Duration = Duration::from_secs(15);
/// Those of failed writes. The damper's begin with `Pods`.
const WRITE_REASONS: [&str; 4] = ["FailedCreate", "FailedUpdate", "FailedDelete", "FailedSync"];

/// A lasting obstacle that a plan knows of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// `FailedCreate`, `FailedUpdate`, `FailedDelete`, `FailedSync`, or that of a [`PodTrouble`](crate::pods::PodTrouble).
    pub reason: &'static str,
    /// For people.
    pub message: String,
    /// Recorded once the condition has been stored with this reason.
    pub(crate) announcement: Option<Event>,
}

/// The write whose failure a sync tells of.
#[derive(Clone)]
pub(crate) struct FailedWrite {
    /// `None` if the whole plan was given up for it.
    pub action: Option<Action>,
    pub error: SyncError,
}

impl Failure {
    /// What the condition is to say.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            announcement: None,
        }
    }

    /// Removes the condition, unless it has a reason that only someone else could have given it.
    pub fn remove_from(conditions: &mut Conditions) {
        let stored = conditions.get(REPLICA_FAILURE);
        if stored
            .is_some_and(|stored| WRITE_REASONS.contains(&stored.reason.as_str()) || stored.reason.starts_with("Pods"))
        {
            conditions.remove(REPLICA_FAILURE);
        }
    }
}

impl FailedWrite {
    /// Of several failures, a quota's is told of, since the owner is woken when that gains room. Then a create's.
    pub fn outranks(&self, earlier: &Self) -> bool {
        self.rank() > earlier.rank()
    }

    fn rank(&self) -> (bool, bool) {
        (
            self.error.class() == ErrorClass::Quota,
            self.action == Some(Action::Create),
        )
    }

    fn reason(&self) -> &'static str {
        match self.action {
            Some(Action::Create) => "FailedCreate",
            Some(Action::Delete) => "FailedDelete",
            Some(Action::Update | Action::RemoveFinalizer) => "FailedUpdate",
            _ => "FailedSync",
        }
    }

    /// A plan may know already why its write is refused, or that children of its own have taken the name.
    fn is_explained_by(&self, planned: &Failure) -> bool {
        planned.reason == self.reason() || self.error.class() == ErrorClass::NameTaken
    }
}

/// Makes the condition tell of the `failed` write, or else of the `planned` failure, or removes it. `worded` is when it
/// last got a new message. Returns the event that is due if the condition is then stored.
pub(crate) fn update_condition(
    conditions: &mut Conditions,
    failed: Option<&FailedWrite>,
    planned: Option<Failure>,
    worded: &mut Time,
    now: Time,
) -> Option<Event> {
    let unexplained = failed.filter(|failed| !planned.as_ref().is_some_and(|planned| failed.is_explained_by(planned)));
    let failure = match unexplained.map(|failed| (failed, failed.error.class().handling().condition)) {
        Some((_, ConditionChange::Keep)) => return None,
        Some((failed, ConditionChange::TellOfIt)) => Some(Failure::new(failed.reason(), failed.error.to_string())),
        Some((_, ConditionChange::AsIfNoneFailed)) | None => planned,
    };
    let Some(Failure {
        reason,
        message,
        announcement,
    }) = failure
    else {
        Failure::remove_from(conditions);
        return None;
    };
    let stored = conditions.get(REPLICA_FAILURE);
    let has_new_reason = stored.is_none_or(|stored| stored.reason != reason);
    let has_new_message = stored.is_some_and(|stored| stored.message != message);
    if has_new_reason || has_new_message && now.since(*worded) >= MESSAGE_LIFETIME {
        *worded = now;
        conditions.set(Condition::new(
            REPLICA_FAILURE,
            ConditionStatus::True,
            reason,
            message,
            now,
        ));
    }
    announcement.filter(|_| has_new_reason)
}
