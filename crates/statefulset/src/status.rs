//! The set's counters and conditions.

use std::time::Duration;

use oarsman_core::controller::{SyncError, Urgency};
use oarsman_core::object::{Condition, ConditionStatus, Time, counter};
use oarsman_core::pods::Pod;

use crate::failures::Failures;
use crate::ordinals::PodsByOrdinal;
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

/// What `ReplicaFailure` says.
#[derive(Clone)]
pub struct FailureCause {
    reason: &'static str,
    message: String,
}

/// A pod or claim write that failed.
pub struct Setback {
    /// One of the `Failed…` reasons.
    pub reason: &'static str,
    pub error: SyncError,
}

impl Setback {
    pub fn new(reason: &'static str, error: impl Into<SyncError>) -> Self {
        Self {
            reason,
            error: error.into(),
        }
    }
}

/// Counts the pods as they are before this sync's writes.
pub fn status(pods: &PodsByOrdinal) -> Status {
    let PodsByOrdinal {
        set, revisions, now, ..
    } = *pods;
    let count = |holds: &dyn Fn(&Pod) -> bool| counter(pods.all().filter(|pod| holds(pod)).count());
    let on = |revision: &str| count(&|pod| pod.meta.deleted.is_none() && revision_of(pod) == revision);
    let mut status = Status {
        observed_generation: set.meta.generation,
        replicas: count(&|_| true),
        ready_replicas: count(&PodsByOrdinal::is_ready),
        available_replicas: count(&|pod| PodsByOrdinal::is_ready(pod) && pod.is_available(set.spec.min_ready(), now)),
        current_replicas: on(&revisions.current.name),
        updated_replicas: on(&revisions.update.name),
        current_revision: revisions.current.name.clone(),
        update_revision: revisions.update.name.clone(),
        collision_count: Some(revisions.collisions),
        conditions: set.status.conditions.clone(),
    };
    if [status.replicas, status.ready_replicas, status.updated_replicas] == [set.spec.replicas; 3] {
        status.current_revision = status.update_revision.clone();
        status.current_replicas = status.updated_replicas;
    }
    status
        .conditions
        .set(if pods.unavailable() == 0 && set.spec.ordinal_overflow().is_none() {
            Condition::new(
                AVAILABLE,
                ConditionStatus::True,
                "AllReplicasAvailable",
                "Every replica is available",
                now,
            )
        } else {
            Condition::new(
                AVAILABLE,
                ConditionStatus::False,
                "ReplicasUnavailable",
                "Not every replica is available",
                now,
            )
        });
    if set.spec.update_strategy.kind == Strategy::Recreate {
        let progress = |message| Condition::new(PROGRESSING, ConditionStatus::True, "RecreateInProgress", message, now);
        if pods.all().any(|pod| pods.is_outdated(pod)) {
            status.conditions.set(progress("Deleting old revision pods"));
        } else if status.current_revision != status.update_revision {
            status
                .conditions
                .set(progress("Waiting for new-revision pods to be created"));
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

/// What is wrong even if every write succeeds: pods that keep failing, or ordinals that cannot be had.
pub fn failure_cause(pods: &PodsByOrdinal, failures: &Failures) -> Option<FailureCause> {
    let has_recovered = |ordinal| {
        pods.in_range
            .get(&ordinal)
            .is_some_and(|pod| pod.has_run && !pod.is_terminal())
    };
    for (ordinal, failure) in failures.repeated() {
        let was_rejected = failure.pod.is_rejected();
        if was_rejected && has_recovered(ordinal) {
            continue;
        }
        let reason = if was_rejected { "PodsRejected" } else { "PodsFailing" };
        return Some(FailureCause {
            reason,
            message: format!("pod {}: {}", failure.pod.name(), failure.cause()),
        });
    }
    pods.set.spec.ordinal_overflow().map(|message| FailureCause {
        reason: "FailedCreate",
        message,
    })
}

/// Makes `ReplicaFailure` tell of the setback, or else of `planned`. `described` is when it last got a new message.
pub fn set_failure(
    status: &mut Status,
    setback: Option<&Setback>,
    planned: Option<FailureCause>,
    described: &mut Time,
    now: Time,
) {
    if setback.is_some_and(|setback| setback.error.is_transient()) {
        return;
    }
    let refused = setback.map(|setback| FailureCause {
        reason: setback.reason,
        message: setback.error.to_string(),
    });
    let stored = status.conditions.get(REPLICA_FAILURE);
    let Some(FailureCause { reason, message }) = refused.or(planned) else {
        if stored.is_some_and(|stored| OUR_REASONS.contains(&stored.reason.as_str())) {
            status.conditions.remove(REPLICA_FAILURE);
        }
        return;
    };
    let may_be_reworded = now.since(*described) >= MESSAGE_LIFETIME;
    if stored.is_none_or(|stored| stored.reason != reason || may_be_reworded && stored.message != message) {
        *described = now;
        status.conditions.set(Condition::new(
            REPLICA_FAILURE,
            ConditionStatus::True,
            reason,
            message,
            now,
        ));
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
        && counters(old)
            .into_iter()
            .zip(counters(new))
            .all(|(old, new)| old <= new)
        && new.available_replicas < set.spec.replicas;
    if progress { Urgency::Soon } else { Urgency::Now }
}
