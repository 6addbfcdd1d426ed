//! The set's counters and conditions.

use std::time::Duration;

use oarsman_core::internal::{Condition, ConditionStatus, Pod, SyncError, Urgency, counter};

use crate::failures::Failures;
use crate::roster::Roster;
use crate::set::{StatefulSet, Status, Strategy, revision_of};

pub const AVAILABLE: &str = "Available";
pub const REPLICA_FAILURE: &str = "ReplicaFailure";
const PROGRESSING: &str = "Progressing";
/// Each status write wakes the set, so a message that followed every failure could make it spin.
const MESSAGE_LIFETIME: Duration = Duration::from_secs(15);

/// Every reason that our `Available` and `ReplicaFailure` can carry, by which a hand-back knows them from others'.
pub const OUR_REASONS: [&str; 7] = [
    "AllReplicasAvailable",
    "ReplicasUnavailable",
    "FailedCreate",
    "FailedUpdate",
    "FailedDelete",
    "PodsRejected",
    "PodsFailing",
];

/// A pod or claim write that failed.
pub struct Setback {
    /// One of the `Failed…` reasons.
    pub reason: &'static str,
    pub error: SyncError,
}

impl Setback {
    pub fn new(reason: &'static str, error: impl Into<SyncError>) -> Self {
        Self { reason, error: error.into() }
    }
}

/// Counts the pods as they are before this sync's writes.
pub fn status(roster: &Roster) -> Status {
    let Roster { set, revisions, now, .. } = *roster;
    let count = |holds: &dyn Fn(&Pod) -> bool| counter(roster.all().filter(|pod| holds(pod)).count());
    let on = |revision: &str| count(&|pod| pod.meta.deleted.is_none() && revision_of(pod) == revision);
    let mut status = Status {
        observed_generation: set.meta.generation,
        replicas: count(&|_| true),
        ready_replicas: count(&Roster::is_ready),
        available_replicas: count(&|pod| Roster::is_ready(pod) && pod.is_available(set.spec.min_ready(), now)),
        current_replicas: on(&revisions.current.name),
        updated_replicas: on(&revisions.update.name),
        current_revision: revisions.current.name.clone(),
        update_revision: revisions.update.name.clone(),
        collision_count: Some(revisions.collisions),
        conditions: set.status.conditions.clone(),
    };
    if [status.replicas, status.ready_replicas, status.updated_replicas] == [set.spec.replicas; 3] {
        (status.current_revision, status.current_replicas) = (status.update_revision.clone(), status.updated_replicas);
    }
    status.conditions.set(if roster.unavailable() == 0 && set.spec.ordinal_overflow().is_none() {
        Condition::new(AVAILABLE, ConditionStatus::True, "AllReplicasAvailable", "Every replica is available", now)
    } else {
        Condition::new(AVAILABLE, ConditionStatus::False, "ReplicasUnavailable", "Not every replica is available", now)
    });
    if set.spec.update_strategy.kind == Strategy::Recreate {
        let progress = |message| Condition::new(PROGRESSING, ConditionStatus::True, "RecreateInProgress", message, now);
        if roster.all().any(|pod| roster.is_outdated(pod)) {
            status.conditions.set(progress("Deleting old revision pods"));
        } else if status.current_revision != status.update_revision {
            status.conditions.set(progress("Waiting for new-revision pods to be created"));
        } else if status.conditions.get(PROGRESSING).is_some() {
            let message = "All pods recreated successfully";
            status.conditions.set(Condition::new(
                PROGRESSING,
                ConditionStatus::False,
                "RecreateCompleted",
                message,
                now,
            ));
        }
    }
    status
}

pub fn set_failure(status: &mut Status, roster: &Roster, failures: &mut Failures, setback: Option<&Setback>) {
    let recovered = |ordinal| roster.in_range.get(&ordinal).is_some_and(|pod| pod.has_run && !pod.is_terminal());
    let failing = failures.repeated().find(|(ordinal, failure)| !(failure.pod.is_rejected() && recovered(*ordinal)));
    let old = status.conditions.get(REPLICA_FAILURE).map(|condition| condition.reason.as_str());
    let (reason, message) = match (setback, failing) {
        (Some(setback), _) if setback.error.is_transient() => return,
        (Some(setback), _) => (setback.reason, setback.error.to_string()),
        (None, Some((_, failure))) => {
            let reason = if failure.pod.is_rejected() { "PodsRejected" } else { "PodsFailing" };
            (reason, format!("pod {}: {}", failure.pod.name(), failure.cause()))
        }
        (None, None) if let Some(overflow) = roster.set.spec.ordinal_overflow() => ("FailedCreate", overflow),
        (None, None) if old.is_some_and(|reason| OUR_REASONS.contains(&reason)) => {
            return status.conditions.remove(REPLICA_FAILURE);
        }
        (None, None) => return,
    };
    let is_due = roster.now.since(failures.described) >= MESSAGE_LIFETIME;
    if old != Some(reason) || is_due && status.conditions.get(REPLICA_FAILURE).is_some_and(|old| old.message != message)
    {
        failures.described = roster.now;
        status.conditions.set(Condition::new(REPLICA_FAILURE, ConditionStatus::True, reason, message, roster.now));
    }
}

/// Only growth that is still short of the goal may wait.
pub fn urgency(set: &StatefulSet, new: &Status) -> Urgency {
    let counters = |status: &Status| {
        [
            status.replicas,
            status.ready_replicas,
            status.available_replicas,
            status.current_replicas,
            status.updated_replicas,
        ]
    };
    let old = &set.status;
    let progress = (old.observed_generation, &old.conditions) == (new.observed_generation, &new.conditions)
        && (&old.current_revision, &old.update_revision) == (&new.current_revision, &new.update_revision)
        && counters(old).into_iter().zip(counters(new)).all(|(old, new)| old <= new)
        && new.available_replicas < set.spec.replicas;
    if progress { Urgency::Soon } else { Urgency::Now }
}
