//! A Deployment's counters, and the judgement of its progress.

use std::time::Duration;

use oarsman_core::controller::REPLICA_FAILURE;
use oarsman_core::object::{Conditions, Time};

use crate::conditions::{self, AVAILABLE, PROGRESSING, Progress};
use crate::deployment::{Deployment, Status};
use crate::set::{self, ReplicaSet};
use crate::sets::Sets;

/// `lastUpdateTime` is stored in whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

/// Sets the counters and `Available`. `total` is the size of all sets once the plan is carried out.
pub fn count(deployment: &Deployment, sets: &Sets, total: i64, status: &mut Status, now: Time) {
    let sum = |counter: fn(&set::Status) -> i32| {
        let counts = sets.all().map(|one| counter(&one.set.status));
        counts.fold(0, i32::saturating_add)
    };
    status.observed_generation = deployment.meta.generation;
    status.replicas = sum(|set| set.replicas);
    status.ready_replicas = sum(|set| set.ready_replicas);
    status.available_replicas = sum(|set| set.available_replicas);
    status.updated_replicas = sets.new.as_ref().map_or(0, |new| new.set.status.replicas);
    let available = i64::from(status.available_replicas);
    status.unavailable_replicas = i32::try_from((total - available).max(0)).unwrap_or(i32::MAX);

    // Only a server that serves the field has stored one, here or on a set.
    let has_count = |set: &ReplicaSet| set.status.terminating_replicas.is_some();
    let is_served = status.terminating_replicas.is_some() || sets.all().any(|one| has_count(&one.set));
    let is_known = sets
        .all()
        .all(|one| has_count(&one.set) || one.set.status.observed_generation == 0);
    status.terminating_replicas = (is_served && is_known).then(|| sum(|set| set.terminating_replicas.unwrap_or(0)));

    let is_available = available >= deployment.spec.bounds().least_available;
    conditions::set_available(&mut status.conditions, is_available, now);
}

/// Takes over the new set's `ReplicaFailure`, or else an old one's.
pub fn copy_failure(sets: &Sets, status: &mut Status) {
    match sets
        .all()
        .find_map(|one| one.set.status.conditions.get(REPLICA_FAILURE))
    {
        Some(failure) => conditions::set(&mut status.conditions, failure.clone()),
        None => status.conditions.remove(REPLICA_FAILURE),
    }
}

/// Brings `Progressing` up to date with the counters. Returns when the rollout will have timed out.
pub fn judge_progress(deployment: &Deployment, new_set: Option<&str>, status: &mut Status, now: Time) -> Option<Time> {
    let Some(deadline) = deployment.spec.progress_deadline() else {
        status.conditions.remove(PROGRESSING);
        return None;
    };
    let was_complete = Progress::Complete.is_in(&status.conditions);
    if was_complete && status.replicas == status.updated_replicas {
        return None;
    }
    let subject = match new_set {
        Some(name) => format!("ReplicaSet {name:?}"),
        None => format!("Deployment {:?}", deployment.meta.name()),
    };
    if status.is_complete(deployment) {
        let message = format!("{subject} has successfully progressed.");
        Progress::Complete.set(&mut status.conditions, message, now);
        return None;
    }
    if has_advanced(&deployment.status, status) {
        Progress::Advancing.renew(&mut status.conditions, format!("{subject} is progressing."), now);
    } else if was_complete || Progress::TimedOut.is_in(&status.conditions) {
        return None;
    }
    let due = status.conditions.get(PROGRESSING)?.last_update_time? + deadline;
    if now <= due {
        return Some(due + ROUNDING);
    }
    let message = format!("{subject} has timed out progressing.");
    Progress::TimedOut.set(&mut status.conditions, message, now);
    None
}

fn has_advanced(before: &Status, after: &Status) -> bool {
    let old_pods = |status: &Status| status.replicas.saturating_sub(status.updated_replicas);
    after.updated_replicas > before.updated_replicas
        || after.ready_replicas > before.ready_replicas
        || after.available_replicas > before.available_replicas
        || old_pods(after) < old_pods(before)
}

/// Counters on their way can wait. What someone acts on is a new generation, a verdict, or the end of a rollout.
pub fn is_mere_progress(old: &Status, new: &Status) -> bool {
    let verdicts = |conditions: &Conditions| {
        let status_of = |kind| conditions.get(kind).map(|condition| condition.status.clone());
        let failure = conditions.get(REPLICA_FAILURE).cloned();
        (status_of(AVAILABLE), status_of(PROGRESSING), failure)
    };
    let is_settled = new.unavailable_replicas == 0 && Progress::Complete.is_in(&new.conditions);
    old.observed_generation == new.observed_generation
        && old.collision_count == new.collision_count
        && verdicts(&old.conditions) == verdicts(&new.conditions)
        && !Progress::Resumed.is_in(&new.conditions)
        && !is_settled
}
