//! The set's counters and conditions.

use oarsman_core::object::{Condition, ConditionStatus, counter};
use oarsman_core::pods::Pod;

use crate::ordinals::PodsByOrdinal;
use crate::set::{StatefulSet, Status, Strategy, revision_of};

pub const AVAILABLE: &str = "Available";
pub const ALL_AVAILABLE: &str = "AllReplicasAvailable";
pub const SOME_UNAVAILABLE: &str = "ReplicasUnavailable";
const PROGRESSING: &str = "Progressing";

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
        updated_replicas: count(&|pod| pod.meta.deleted.is_none() && !pods.is_outdated(pod)),
        current_revision: revisions.current.name.clone(),
        update_revision: revisions.update.name.clone(),
        collision_count: Some(revisions.collisions),
        conditions: set.status.conditions.clone(),
    };
    let is_rolled_out = [status.replicas, status.updated_replicas] == [set.spec.replicas; 2] && pods.unavailable() == 0;
    // A set with no pods shows nothing, and its partition must still hold those that return.
    let is_held = set.spec.replicas == 0 && !set.spec.held_range().is_empty();
    if is_rolled_out && !is_held {
        status.current_revision = status.update_revision.clone();
        status.current_replicas = status.updated_replicas;
    }
    status
        .conditions
        .set(if pods.unavailable() == 0 && set.spec.ordinal_overflow().is_none() {
            Condition::new(
                AVAILABLE,
                ConditionStatus::True,
                ALL_AVAILABLE,
                "Every replica is available",
                now,
            )
        } else {
            Condition::new(
                AVAILABLE,
                ConditionStatus::False,
                SOME_UNAVAILABLE,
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

/// Only growth that is still short of the goal may wait.
pub fn is_mere_progress(set: &StatefulSet, old: &Status, new: &Status) -> bool {
    let counters = |status: &Status| {
        [
            status.replicas,
            status.ready_replicas,
            status.available_replicas,
            status.current_replicas,
            status.updated_replicas,
        ]
    };
    (old.observed_generation, &old.conditions) == (new.observed_generation, &new.conditions)
        && (&old.current_revision, &old.update_revision) == (&new.current_revision, &new.update_revision)
        && counters(old)
            .into_iter()
            .zip(counters(new))
            .all(|(old, new)| old <= new)
        && new.available_replicas < set.spec.replicas
}
