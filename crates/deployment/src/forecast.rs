//! A plan's writes in the common form, and where they depart from upstream's on purpose.

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, Write};

use crate::annotations::DESIRED_REPLICAS;
use crate::deployment::{Deployment, Status};
use crate::plan::{Path, Plan};
use crate::set::{ReplicaSet, revision};
use crate::writes::SetUpdate;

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

/// Upstream's name for a set is not ours, so a new set is told by its revision.
pub fn describe(set: &ReplicaSet) -> String {
    for_revision(revision(set))
}

fn for_revision(revision: i64) -> String {
    format!("for revision {revision}")
}

pub fn forecast(deployment: &Deployment, plan: &Plan) -> Forecast {
    let mut forecast = Forecast::default();
    plan.sets.foretell(&mut forecast, SET);
    if plan.sets.is_adopting() {
        return forecast;
    }
    forecast.wake_at = plan.wake_at;
    let is_recreate = deployment.spec.is_recreate() && !plan.lineup.old.is_empty();
    let tries = if is_recreate {
        Upstream::Unless(&RECREATE_GOES_ON)
    } else {
        Upstream::Tries
    };
    if let Some(new) = &plan.create {
        forecast.add(Write::to_child(Action::Create, SET, for_revision(new.revision)), tries);
    } else if plan.lineup.new.is_none() {
        // Upstream needs no sync of its own to resume or to raise a count, and does not wait for a set's generation.
        let revision = plan.lineup.new_revision();
        if is_recreate || matches!(plan.path, Path::Resuming | Path::Collision(_) | Path::Rollback(_)) {
            forecast.accept(Write::to_child(Action::Create, SET, for_revision(revision)));
        }
    }
    for update in &plan.updates {
        let upstream = if only_ends_scaling(update) {
            Upstream::MayNot(&SCALING_ENDS)
        } else {
            tries
        };
        forecast.add(Write::to_child(Action::Update, SET, update.set.meta.name()), upstream);
    }
    forecast.add_each(Action::Delete, SET, &plan.expired, Upstream::Tries);
    add_pods(&mut forecast, deployment, plan);

    // Upstream writes no status after a refused resize, but a refused first create shows in a condition.
    let has_writes = plan.create.is_some() || !plan.updates.is_empty() || !plan.expired.is_empty();
    let is_certain = !has_writes || deployment.status == Status::default();
    let upstream = if is_certain { Upstream::Always } else { tries };
    add_counters(&mut forecast, &deployment.status, &plan.status, upstream);
    if plan.lineup.alteration.is_some() {
        forecast.depart(&ALTERED_TEMPLATE);
    }
    forecast
}

/// A step of a rollout leads to the next, so it counts with all that the rollout has left to do.
fn add_pods(forecast: &mut Forecast, deployment: &Deployment, plan: &Plan) {
    let resizes = plan.create.is_some() || plan.updates.iter().any(|update| update.size.is_some());
    let mut resize = |from: i32, to: i64| {
        let change = to - i64::from(from);
        forecast.later_creates += usize::try_from(change).unwrap_or(0);
        forecast.later_deletes += usize::try_from(-change).unwrap_or(0);
    };
    if resizes && !deployment.spec.paused {
        let new_size = plan.lineup.new.as_ref().map_or(0, |new| new.set.spec.replicas);
        resize(new_size, deployment.spec.bounds().wanted);
        for old in &plan.lineup.old {
            resize(old.set.spec.replicas, 0);
        }
    } else {
        for one in plan.lineup.all() {
            resize(one.set.spec.replicas, one.size);
        }
    }
}

fn only_ends_scaling(update: &SetUpdate) -> bool {
    update.size.is_none() && update.annotations.contains_key(DESIRED_REPLICAS)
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
