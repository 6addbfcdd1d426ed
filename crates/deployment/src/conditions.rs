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
    const ALL: [Self; 8] = [
        Self::Created,
        Self::CreateFailed,
        Self::Found,
        Self::Advancing,
        Self::Complete,
        Self::TimedOut,
        Self::Paused,
        Self::Resumed,
    ];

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
        Self::stored(conditions) == Some(self)
    }

    /// What the condition says, if its message is about this set.
    pub fn about(conditions: &Conditions, set: &str) -> Option<Self> {
        let names_set = conditions.get(PROGRESSING)?.message.contains(&format!("{set:?}"));
        Self::stored(conditions).filter(|_| names_set)
    }

    /// Makes `Progressing` say this. `updated` is the time from which the progress deadline counts.
    pub fn set(self, conditions: &mut Conditions, message: String, updated: Time, now: Time) {
        let mut new = self.condition(message, now);
        new.last_update_time = Some(updated.whole_seconds());
        let is_stored = conditions
            .get(PROGRESSING)
            .is_some_and(|stored| says_the_same(stored, &new) && stored.last_update_time == new.last_update_time);
        if !is_stored {
            replace(conditions, new);
        }
    }

    fn stored(conditions: &Conditions) -> Option<Self> {
        let reason = &conditions.get(PROGRESSING)?.reason;
        Self::ALL.into_iter().find(|progress| progress.reason() == reason)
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

/// Leaves a condition that says the same as it is.
pub fn set(conditions: &mut Conditions, mut new: Condition) {
    if !conditions
        .get(&new.kind)
        .is_some_and(|stored| says_the_same(stored, &new))
    {
        new.last_update_time = new.last_transition_time;
        replace(conditions, new);
    }
}

fn says_the_same(a: &Condition, b: &Condition) -> bool {
    a.status == b.status && a.reason == b.reason && a.message == b.message
}

/// A condition that changes moves to the end of the list.
fn replace(conditions: &mut Conditions, mut new: Condition) {
    if let Some(stored) = conditions.get(&new.kind).filter(|stored| stored.status == new.status) {
        new.last_transition_time = stored.last_transition_time;
    }
    conditions.remove(&new.kind);
    conditions.set(new);
}
