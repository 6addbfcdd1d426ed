//! The condition `ReplicaFailure`, which says why an owner cannot have its pods.

use std::time::Duration;

use super::damper::{Damping, REPLICA_FAILURE, Waste};
use crate::api::ApiError;
use crate::controller::{Explanation, SyncContext, SyncError};
use crate::events::EventType;
use crate::object::{Condition, ConditionStatus, Conditions, Time};

/// Each status write wakes the owner, so a message that followed every failure could make it spin.
const MESSAGE_LIFETIME: Duration = Duration::from_secs(15);
const SETBACK_REASONS: [&str; 4] = ["FailedCreate", "FailedUpdate", "FailedDelete", "FailedSync"];

/// A write that failed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setback {
    /// `FailedCreate`, `FailedUpdate`, `FailedDelete` or, for anything else, `FailedSync`.
    pub reason: &'static str,
    /// Why.
    pub error: SyncError,
}

/// What `ReplicaFailure` says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// One of a [`Setback`]'s, or of a [`Waste`]'s.
    pub reason: &'static str,
    /// For people.
    pub message: String,
}

/// Keeps an owner's `ReplicaFailure` in step with its cause. It belongs in the workload's memory.
#[derive(Debug, Default)]
pub struct FailureCondition {
    /// When the condition last got a new message.
    described: Time,
}

impl Setback {
    /// A failed write.
    pub fn new(reason: &'static str, error: impl Into<SyncError>) -> Self {
        Self {
            reason,
            error: error.into(),
        }
    }
}

impl Failure {
    /// A lasting obstacle that no write has met in this sync.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}

impl From<Damping> for Failure {
    fn from(damping: Damping) -> Self {
        Self::new(damping.waste.reason(), damping.cause)
    }
}

impl FailureCondition {
    /// Makes the condition tell of the `setback`, or else of the `planned` failure, or removes it. An error that says
    /// nothing about the workload leaves it as it is.
    pub fn update(
        &mut self,
        conditions: &mut Conditions,
        setback: Option<&Setback>,
        planned: Option<Failure>,
        now: Time,
    ) {
        if setback.is_some_and(|setback| setback.error.is_transient()) {
            return;
        }
        let refused = setback
            .filter(|setback| !setback.error.api().is_some_and(ApiError::is_namespace_terminating))
            .map(|setback| Failure::new(setback.reason, setback.error.to_string()));
        let Some(Failure { reason, message }) = refused.or(planned) else {
            return Self::remove(conditions);
        };
        let may_be_reworded = now.since(self.described) >= MESSAGE_LIFETIME;
        let stored = conditions.get(REPLICA_FAILURE);
        if stored.is_none_or(|stored| stored.reason != reason || may_be_reworded && stored.message != message) {
            self.described = now;
            conditions.set(Condition::new(
                REPLICA_FAILURE,
                ConditionStatus::True,
                reason,
                message,
                now,
            ));
        }
    }

    /// Removes the condition, unless it has a reason that only someone else could have given it.
    pub fn remove(conditions: &mut Conditions) {
        let is_ours = |reason: &str| SETBACK_REASONS.contains(&reason) || Waste::of_reason(reason).is_some();
        if conditions
            .get(REPLICA_FAILURE)
            .is_some_and(|stored| is_ours(&stored.reason))
        {
            conditions.remove(REPLICA_FAILURE);
        }
    }

    /// Records a Warning if the conditions that were just `written` tell of a damping that those `before` did not.
    pub fn announce(context: &SyncContext<'_>, before: &Conditions, written: &Conditions) {
        let Some(damping) = Damping::stored(written) else {
            return;
        };
        if Damping::stored(before).is_none_or(|earlier| earlier.waste != damping.waste) {
            let message = format!("Creation is slowed, {damping}");
            context.vital_event(EventType::Warning, damping.waste.reason(), message);
        }
    }

    /// Makes an explanation say what the `stored` condition does, if there is one.
    pub fn explain(stored: &Conditions, explanation: &mut Explanation) {
        let Some(condition) = stored.get_true(REPLICA_FAILURE) else {
            return;
        };
        explanation.stuck = true;
        explanation.caveat = Some("Only a running controller knows when it tries again".into());
        explanation.waiting = Some(match Damping::stored(stored) {
            Some(damping) => damping.to_string(),
            None => format!("waiting for the API server to stop refusing: {}", condition.message),
        });
    }
}
