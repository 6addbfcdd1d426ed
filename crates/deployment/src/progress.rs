//! The condition `Progressing`: when a rollout begins, what counts as progress, and when it has timed out.
//!
//! The condition holds all that this rests on, so it is the same after a restart, and no saved manifest can bring back
//! another. Its message names the rollout's set, and says by how much the counters fall short of the best that they were.

use std::time::Duration;

use oarsman_core::object::Time;

use crate::conditions::{PROGRESSING, Progress};
use crate::deployment::{Deployment, Status};
use crate::set::is_observed;
use crate::sets::{Sets, SizedSet};

/// `lastUpdateTime` is stored in whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);
const SETBACK_LEAD: &str = " It is short of its best by ";

/// The set that the Deployment's template calls for.
pub struct Goal {
    pub name: String,
    pub state: SetState,
}

#[derive(PartialEq)]
pub enum SetState {
    Exists,
    /// By this sync.
    Created,
    Missing,
    /// With the words for that.
    Refused(String),
}

/// How far a rollout has got. Each number rises with progress.
#[derive(Clone, Copy, Default, PartialEq)]
struct Extent {
    updated: i64,
    /// Those of all sets, less the old pods. So taking away an old pod that is ready changes nothing.
    ready: i64,
    available: i64,
    /// The old pods, negated.
    old: i64,
}

/// What the stored condition says of a rollout that is still under way.
struct Ongoing<'a> {
    progress: Progress,
    /// Without the setback.
    message: &'a str,
    since: Time,
    best: Extent,
}

/// Brings `Progressing` up to date with the counters of `status`. Returns when the rollout will have timed out.
pub fn judge(deployment: &Deployment, sets: &Sets, goal: &Goal, status: &mut Status, now: Time) -> Option<Time> {
    let Some(deadline) = deployment.spec.progress_deadline() else {
        status.conditions.remove(PROGRESSING);
        return None;
    };
    let stored = &deployment.status.conditions;
    let earlier = Progress::about(stored, &goal.name);
    if deployment.spec.paused {
        if earlier != Some(Progress::TimedOut) && !Progress::Paused.is_in(stored) {
            Progress::Paused.set(&mut status.conditions, "Deployment is paused".into(), now, now);
        }
        return None;
    }
    if Progress::Paused.is_in(stored) {
        Progress::Resumed.set(&mut status.conditions, "Deployment is resumed".into(), now, now);
        return Some(now + deadline + ROUNDING);
    }
    // Once it is complete, what becomes of the pods is no matter of the rollout.
    if earlier == Some(Progress::Complete)
        && goal.state == SetState::Exists
        && status.replicas == status.updated_replicas
    {
        return None;
    }
    if is_complete(deployment, sets, goal, status) {
        let message = format!("ReplicaSet {:?} has successfully progressed.", goal.name);
        Progress::Complete.set(&mut status.conditions, message, now, now);
        return None;
    }

    let new_size = sets.new.as_ref().map_or(0, SizedSet::size);
    let present = Extent::of(status).within(new_size);
    let ongoing = Ongoing::stored(deployment, goal, now);
    let best_before = ongoing.as_ref().map(|ongoing| ongoing.best.within(new_size));
    let best = best_before.map_or(present, |before| before.or_further(present));
    let (progress, message, since) = match ongoing {
        Some(ongoing) if best_before == Some(best) && goal.state != SetState::Created => {
            ongoing.without_progress(goal, deadline, now)
        }
        Some(_) => with_progress(goal, Progress::Advancing, now),
        None => with_progress(goal, Progress::Found, now),
    };
    progress.set(&mut status.conditions, message + &best.setback_to(present), since, now);
    (progress != Progress::TimedOut).then(|| since + deadline + ROUNDING)
}

/// The counters alone can be those of sets that have yet to see their size.
fn is_complete(deployment: &Deployment, sets: &Sets, goal: &Goal, status: &Status) -> bool {
    let has_set = matches!(goal.state, SetState::Exists | SetState::Created);
    let are_counted = sets
        .all()
        .all(|one| is_observed(&one.set) && one.size() == one.stored_size());
    has_set && are_counted && status.is_complete(deployment)
}

fn with_progress(goal: &Goal, if_set_exists: Progress, now: Time) -> (Progress, String, Time) {
    let name = &goal.name;
    let (progress, message) = match &goal.state {
        SetState::Created => (Progress::Created, format!("Created new replica set {name:?}")),
        SetState::Refused(refusal) => (Progress::CreateFailed, refusal.clone()),
        SetState::Exists if if_set_exists == Progress::Found => {
            (Progress::Found, format!("Found new replica set {name:?}"))
        }
        SetState::Exists | SetState::Missing => (Progress::Advancing, format!("ReplicaSet {name:?} is progressing.")),
    };
    (progress, message, now)
}

impl<'a> Ongoing<'a> {
    /// `None` if a rollout begins now.
    fn stored(deployment: &'a Deployment, goal: &Goal, now: Time) -> Option<Self> {
        let status = &deployment.status;
        let is_observed = status.observed_generation == deployment.meta.generation;
        let progress = match Progress::about(&status.conditions, &goal.name) {
            Some(Progress::Complete) => return None,
            Some(Progress::CreateFailed) if goal.state == SetState::Exists => return None,
            None if is_observed && Progress::Resumed.is_in(&status.conditions) => Progress::Resumed,
            other => other?,
        };
        let condition = status.conditions.get(PROGRESSING)?;
        let whole = condition.message.as_str();
        let (message, setback) = whole.rsplit_once(SETBACK_LEAD).unwrap_or((whole, ""));
        Some(Self {
            progress,
            message,
            since: condition.last_update_time.unwrap_or(now),
            best: Extent::of(status).before_setback(setback),
        })
    }

    /// A refusal keeps its first words, since a message that changed with each try would wake the Deployment for the next.
    fn without_progress(self, goal: &Goal, deadline: Duration, now: Time) -> (Progress, String, Time) {
        if self.progress != Progress::TimedOut && now > self.since + deadline {
            let mut message = format!("ReplicaSet {:?} has timed out progressing.", goal.name);
            if self.progress == Progress::CreateFailed {
                message = format!("{message} {}", self.message);
            }
            return (Progress::TimedOut, message, now);
        }
        match (&goal.state, self.progress) {
            (_, Progress::TimedOut | Progress::CreateFailed) => (self.progress, self.message.into(), self.since),
            (SetState::Refused(refusal), _) => (Progress::CreateFailed, refusal.clone(), self.since),
            _ => (self.progress, self.message.into(), self.since),
        }
    }
}

impl Extent {
    fn of(status: &Status) -> Self {
        let old = i64::from(status.replicas) - i64::from(status.updated_replicas);
        Self {
            updated: status.updated_replicas.into(),
            ready: i64::from(status.ready_replicas) - old,
            available: i64::from(status.available_replicas) - old,
            old: -old,
        }
    }

    /// Ready pods that a scale-down has taken can be gained again.
    fn within(self, new_size: i64) -> Self {
        Self {
            ready: self.ready.min(new_size),
            available: self.available.min(new_size),
            ..self
        }
    }

    fn or_further(self, other: Self) -> Self {
        Self {
            updated: self.updated.max(other.updated),
            ready: self.ready.max(other.ready),
            available: self.available.max(other.available),
            old: self.old.max(other.old),
        }
    }

    /// The end of the message. It is empty if there is no setback.
    fn setback_to(self, present: Self) -> String {
        if self == present {
            return String::new();
        }
        format!(
            "{SETBACK_LEAD}{} updated, {} ready, {} available and {} old pods.",
            self.updated - present.updated,
            self.ready - present.ready,
            self.available - present.available,
            self.old - present.old
        )
    }

    fn before_setback(self, words: &str) -> Self {
        let numbers: Vec<u32> = words.split(' ').filter_map(|word| word.parse().ok()).collect();
        let [updated, ready, available, old] = numbers[..] else {
            return self;
        };
        Self {
            updated: self.updated + i64::from(updated),
            ready: self.ready + i64::from(ready),
            available: self.available + i64::from(available),
            old: self.old + i64::from(old),
        }
    }
}
