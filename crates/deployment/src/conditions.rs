//! The conditions of a Deployment, in upstream's words, since kubectl and many tools read them.

use oarsman_core::object::{Condition, ConditionStatus, Conditions, Time};

pub const AVAILABLE: &str = "Available";
pub const PROGRESSING: &str = "Progressing";

/// What `Progressing` can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Created,
    CreateFailed,
    Found,
    Advancing,
    Complete,
    TimedOut,
    Paused,
    Resumed,
}

impl Progress {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Created => "NewReplicaSetCreated",
            Self::CreateFailed => "ReplicaSetCreateError",
            Self::Found => "FoundNewReplicaSet",
            Self::Advancing => "ReplicaSetUpdated",
            Self::Complete => "NewReplicaSetAvailable",
            Self::TimedOut => "ProgressDeadlineExceeded",
            Self::Paused => "DeploymentPaused",
            Self::Resumed => "DeploymentResumed",
        }
    }

    pub fn is_in(self, conditions: &Conditions) -> bool {
        conditions
            .get(PROGRESSING)
            .is_some_and(|condition| condition.reason == self.reason())
    }

    /// Makes `Progressing` say this, unless it does already.
    pub fn set(self, conditions: &mut Conditions, message: String, now: Time) {
        set(conditions, self.condition(message, now));
    }

    /// The same, and in any case the progress deadline counts from `now`.
    pub fn renew(self, conditions: &mut Conditions, message: String, now: Time) {
        replace(conditions, self.condition(message, now));
    }

    fn condition(self, message: String, now: Time) -> Condition {
        let status = match self {
            Self::CreateFailed | Self::TimedOut => ConditionStatus::False,
            Self::Paused | Self::Resumed => ConditionStatus::Other("Unknown".into()),
            Self::Created | Self::Found | Self::Advancing | Self::Complete => ConditionStatus::True,
        };
        Condition::new(PROGRESSING, status, self.reason(), message, now)
    }
}

pub fn set_available(conditions: &mut Conditions, is_available: bool, now: Time) {
    let condition = if is_available {
        let message = "Deployment has minimum availability.";
        Condition::new(
            AVAILABLE,
            ConditionStatus::True,
            "MinimumReplicasAvailable",
            message,
            now,
        )
    } else {
        let message = "Deployment does not have minimum availability.";
        Condition::new(
            AVAILABLE,
            ConditionStatus::False,
            "MinimumReplicasUnavailable",
            message,
            now,
        )
    };
    set(conditions, condition);
}

/// A condition with the same status and reason stays as it is, even if its message differs.
pub fn set(conditions: &mut Conditions, new: Condition) {
    let stored = conditions.get(&new.kind);
    if stored.is_none_or(|stored| (&stored.status, &stored.reason) != (&new.status, &new.reason)) {
        replace(conditions, new);
    }
}

/// A condition that changes moves to the end of the list.
fn replace(conditions: &mut Conditions, mut new: Condition) {
    new.last_update_time = new.last_transition_time;
    if let Some(stored) = conditions.get(&new.kind).filter(|stored| stored.status == new.status) {
        new.last_transition_time = stored.last_transition_time;
    }
    conditions.remove(&new.kind);
    conditions.set(new);
}
