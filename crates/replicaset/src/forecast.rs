//! A plan's writes in the common form, and where they depart from upstream's on purpose.

use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, Write};
use oarsman_core::pods::{Pod, Waste};

use crate::hold::Hold;
use crate::plan::{Plan, Scaling};
use crate::ranking::standing;
use crate::set::{ReplicaSet, Status};

const POD: &ResourceType = &ResourceType::POD;

const REJECTED_PODS: Difference = Difference::new(
    "rejected-pods",
    "while the kubelet rejects a set's pods, single probes take the place of a flood, and a condition says why",
);
const KEEP_FAILED_PODS: Difference = Difference::new(
    "keep-failed-pods",
    "ended pods are deleted, as oarsman/keep-failed-pods asks",
);

pub fn forecast(set: &ReplicaSet, plan: &Plan) -> Forecast {
    let mut forecast = Forecast::default();
    plan.pods.foretell(&mut forecast, POD);
    if plan.pods.is_adopting() {
        return forecast;
    }
    forecast.wake_at = plan.wake_at;
    let difference = match &plan.hold {
        Some(Hold::Damped(damping)) if damping.waste != Waste::Rejected => Some(&Waste::DIFFERENCE),
        Some(Hold::Damped(_)) => Some(&REJECTED_PODS),
        _ => (plan.held_back > 0).then_some(&REJECTED_PODS),
    };
    if let Some(difference) = difference {
        forecast.forgo(Action::Create, difference);
    }
    match &plan.scaling {
        Scaling::Create(count) if difference.is_none() => {
            forecast.add_many(Write::to_child(Action::Create, POD, ""), *count, Upstream::Tries);
        }
        // A probe is due only because none has been sent.
        Scaling::Create(_) | Scaling::Nothing => {}
        Scaling::Delete { pods, .. } => add_deletes(&mut forecast, pods, &plan.pods.members),
    }
    forecast.add_each(Action::Delete, POD, &plan.prune, Upstream::MayNot(&KEEP_FAILED_PODS));
    add_counters(&mut forecast, &set.status, &plan.status);
    forecast
}

fn add_deletes(forecast: &mut Forecast, chosen: &[Arc<Pod>], members: &[Arc<Pod>]) {
    forecast.add_each(Action::Delete, POD, chosen, Upstream::Tries);
    let best_chosen = chosen.iter().map(|pod| standing(pod)).max();
    for pod in members {
        if pod.is_active() && Some(standing(pod)) == best_chosen {
            forecast.accept(Write::to_child(Action::Delete, POD, pod.name()));
        }
    }
}

fn add_counters(forecast: &mut Forecast, stored: &Status, planned: &Status) {
    forecast.add_status(
        "observedGeneration",
        stored.observed_generation,
        planned.observed_generation,
        Upstream::Always,
    );
    forecast.add_status("replicas", stored.replicas, planned.replicas, Upstream::Always);
    forecast.add_status(
        "readyReplicas",
        stored.ready_replicas,
        planned.ready_replicas,
        Upstream::Always,
    );
    forecast.add_status(
        "availableReplicas",
        stored.available_replicas,
        planned.available_replicas,
        Upstream::Tries,
    );
    forecast.add_status(
        "fullyLabeledReplicas",
        stored.fully_labeled_replicas,
        planned.fully_labeled_replicas,
        Upstream::Tries,
    );
    // Only a server that serves the field has stored one.
    if let (Some(stored), Some(planned)) = (stored.terminating_replicas, planned.terminating_replicas) {
        forecast.add_status("terminatingReplicas", stored, planned, Upstream::Tries);
    }
}
