//! Where a plan departs from upstream's on purpose, and which of its status upstream would write too.

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, WriteKey};

use crate::annotations::DESIRED_REPLICAS;
use crate::decision::{Decision, Path};
use crate::deployment::{Deployment, Status};
use crate::history;
use crate::set::{ReplicaSet, revision};
use crate::set_changes::SetUpdate;

const SET: &ResourceType = &ResourceType::REPLICA_SET;

const RECREATE_GOES_ON: Difference = Difference::new(
    "recreate-goes-on",
    "under Recreate the new pods start as soon as the old have ended, and no more old ones are started",
);
const SCALING_ENDS: Difference = Difference::new(
    "scaling-ends",
    "a set that already has the size that the Deployment was scaled to does not block the rollout",
);
const ALTERED_TEMPLATE: Difference = Difference::new(
    "altered-template",
    "a set whose template admission has changed is used as it is, where upstream creates sets without end",
);
const SCALING_KEEPS_AVAILABLE: Difference = Difference::new(
    "scaling-keeps-available",
    "a scale-down in mid-rollout takes pods that are down before those that are needed",
);
const PAUSE_KEEPS_SIZES: Difference = Difference::new(
    "pause-keeps-sizes",
    "a paused Deployment changes only with its replicas, and starts no set that would not run otherwise",
);
const HISTORY_LIMIT_HOLDS: Difference = Difference::new(
    "history-limit-holds",
    "old sets go also while rollouts fail, and the last that worked stays",
);
const STATUS_DESPITE_REFUSALS: Difference = Difference::new(
    "status-despite-refusals",
    "the status follows the pods, and the progress deadline runs, while writes to the sets are refused",
);

/// Upstream's name for a set is not ours, so a new set is told by its revision.
pub fn describe(set: &ReplicaSet) -> String {
    for_revision(revision(set))
}

pub fn for_revision(revision: i64) -> String {
    format!("for revision {revision}")
}

/// Whether upstream would create and resize the sets.
pub fn of_resizes(deployment: &Deployment, decision: &Decision) -> Upstream {
    let sets = &decision.sets;
    let is_mid_rollout = sets.all().filter(|one| one.stored_size() > 0).count() > 1;
    let shrinks = sets.all().any(|one| one.size() < one.stored_size());
    match decision.path {
        Path::Scaling if is_mid_rollout && shrinks => Upstream::MayNot(&SCALING_KEEPS_AVAILABLE),
        Path::Scaling if deployment.spec.paused && !sets.old.is_empty() => Upstream::MayNot(&PAUSE_KEEPS_SIZES),
        _ if is_recreating(deployment, decision) => Upstream::MayNot(&RECREATE_GOES_ON),
        _ => Upstream::Tries,
    }
}

pub fn of_expiry(deployment: &Deployment, decision: &Decision) -> Upstream {
    if history::is_at_rest(deployment, &decision.sets) {
        Upstream::Tries
    } else {
        Upstream::MayNot(&HISTORY_LIMIT_HOLDS)
    }
}

pub fn of_update(update: &SetUpdate, of_resizes: Upstream) -> Upstream {
    let only_ends_scaling = update.size.is_none() && update.annotations.contains_key(DESIRED_REPLICAS);
    if only_ends_scaling {
        Upstream::MayNot(&SCALING_ENDS)
    } else {
        of_resizes
    }
}

fn is_recreating(deployment: &Deployment, decision: &Decision) -> bool {
    deployment.spec.is_recreate() && !decision.sets.old.is_empty()
}

pub fn compare(deployment: &Deployment, decision: &Decision, status: &Status, forecast: &mut Forecast) {
    // Upstream needs no sync of its own to raise a count, and does not wait for a set's generation.
    let may_be_ahead =
        is_recreating(deployment, decision) || matches!(decision.path, Path::Collision | Path::Rollback(_));
    if may_be_ahead && decision.create.is_none() && decision.sets.new.is_none() {
        let revision = for_revision(decision.sets.new_revision());
        forecast
            .accepted
            .push(WriteKey::to_child(Action::Create, SET, revision));
    }
    add_pods(forecast, deployment, decision);
    // Upstream writes no status after a refused resize, but a refused first create shows in a condition.
    let has_writes = decision.create.is_some() || !decision.updates.is_empty() || !decision.expired.is_empty();
    let is_certain = !has_writes || deployment.status == Status::default();
    let upstream = if is_certain {
        Upstream::Always
    } else {
        Upstream::MayNot(&STATUS_DESPITE_REFUSALS)
    };
    add_counters(forecast, &deployment.status, status, upstream);
    if deployment.spec.paused {
        forecast.forgo(Action::Delete, &HISTORY_LIMIT_HOLDS);
    }
    if decision.sets.alteration.is_some() {
        forecast.depart(&ALTERED_TEMPLATE);
    }
}

/// A step of a rollout leads to the next, so it counts with all that the rollout has left to do.
fn add_pods(forecast: &mut Forecast, deployment: &Deployment, decision: &Decision) {
    let resizes = decision.create.is_some() || decision.updates.iter().any(|update| update.size.is_some());
    let mut resize = |from: i32, to: i64| {
        let change = to - i64::from(from);
        forecast.later_creates += usize::try_from(change).unwrap_or(0);
        forecast.later_deletes += usize::try_from(-change).unwrap_or(0);
    };
    if resizes && !deployment.spec.paused {
        let new_size = decision.sets.new.as_ref().map_or(0, |new| new.set.spec.replicas);
        resize(new_size, deployment.spec.bounds().wanted);
        for old in &decision.sets.old {
            resize(old.set.spec.replicas, 0);
        }
    } else {
        for one in decision.sets.all() {
            resize(one.set.spec.replicas, one.size());
        }
    }
}

fn add_counters(forecast: &mut Forecast, stored: &Status, planned: &Status, upstream: Upstream) {
    let counters = |status: &Status| {
        [
            ("observedGeneration", status.observed_generation),
            ("replicas", status.replicas.into()),
            ("updatedReplicas", status.updated_replicas.into()),
            ("readyReplicas", status.ready_replicas.into()),
            ("availableReplicas", status.available_replicas.into()),
            ("unavailableReplicas", status.unavailable_replicas.into()),
        ]
    };
    for ((field, stored), (_, planned)) in counters(stored).into_iter().zip(counters(planned)) {
        forecast.add_status(field, stored, planned, upstream);
    }
}
