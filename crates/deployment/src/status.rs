//! A Deployment's status. It is worked out here alone, from the sets as this sync's writes leave them.

use oarsman_core::controller::REPLICA_FAILURE;
use oarsman_core::object::{Conditions, Time};

use crate::conditions::{self, AVAILABLE, PROGRESSING, Progress};
use crate::decision::{Decision, Path};
use crate::deployment::{Deployment, Status};
use crate::progress::{self, SetState};
use crate::set::{self, ReplicaSet};
use crate::sets::Sets;

/// With the time at which the rollout will have timed out.
pub fn of(deployment: &Deployment, decision: &Decision, now: Time) -> (Status, Option<Time>) {
    let Decision { sets, goal, .. } = decision;
    let mut status = deployment.status.clone();
    let created = decision.create.as_ref().filter(|_| goal.state == SetState::Created);
    let total = sets.total() + created.map_or(0, |new| new.size);
    count(deployment, sets, total, &mut status, now);
    copy_failure(sets, &mut status);
    match decision.path {
        Path::Deleted => return (status, None),
        Path::Collision => status.collision_count = Some(status.collision_count.unwrap_or(0).saturating_add(1)),
        _ => {}
    }
    let due = progress::judge(deployment, sets, goal, &mut status, now);
    (status, due)
}

/// Sets the counters and `Available`. `total` is the size of all sets.
fn count(deployment: &Deployment, sets: &Sets, total: i64, status: &mut Status, now: Time) {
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

    let is_available = available >= sets.bounds.least_available;
    conditions::set_available(&mut status.conditions, is_available, now);
}

/// Takes over the new set's `ReplicaFailure`, or else an old one's.
fn copy_failure(sets: &Sets, status: &mut Status) {
    match sets
        .all()
        .find_map(|one| one.set.status.conditions.get(REPLICA_FAILURE))
    {
        Some(failure) => conditions::set(&mut status.conditions, failure.clone()),
        None => status.conditions.remove(REPLICA_FAILURE),
    }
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
