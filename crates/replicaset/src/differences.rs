//! Where a plan departs from upstream's on purpose, and which of its status upstream would write too.

use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, WriteKey};
use oarsman_core::pods::{Pod, PodTrouble};

use crate::decision::{Decision, Scaling};
use crate::hold::Hold;
use crate::ranking::standing;
use crate::set::{ReplicaSet, Status};

const POD: &ResourceType = &ResourceType::POD;

const REJECTED_PODS: Difference = Difference::new(
    "rejected-pods",
    "while the kubelet rejects a set's pods, single probes take the place of a flood, and a condition says why",
);
pub const KEEP_FAILED_PODS: Difference = Difference::new(
    "keep-failed-pods",
    "ended pods are deleted, as oarsman/keep-failed-pods asks",
);

pub fn compare(set: &ReplicaSet, decision: &Decision, forecast: &mut Forecast) {
    if let Some(difference) = damping(decision) {
        forecast.forgo(Action::Create, difference);
    }
    if let Scaling::Delete { pods, .. } = &decision.scaling {
        accept_equal_pods(forecast, pods, &decision.pods.members);
    }
    add_counters(forecast, &set.status, &decision.status);
}

/// In a dry run a probe stays due, only because none has been sent.
pub fn of_creates(decision: &Decision) -> Upstream {
    damping(decision).map_or(Upstream::Tries, Upstream::MayNot)
}

fn damping(decision: &Decision) -> Option<&'static Difference> {
    match &decision.hold {
        Some(Hold::Damped(damping)) if damping.trouble != PodTrouble::Rejected => Some(&PodTrouble::DIFFERENCE),
        Some(Hold::Damped(_)) => Some(&REJECTED_PODS),
        _ => (decision.held_back > 0).then_some(&REJECTED_PODS),
    }
}

fn accept_equal_pods(forecast: &mut Forecast, chosen: &[Arc<Pod>], members: &[Arc<Pod>]) {
    let best_chosen = chosen.iter().map(|pod| standing(pod)).max();
    for pod in members {
        if pod.is_active() && Some(standing(pod)) == best_chosen {
            forecast
                .accepted
                .push(WriteKey::to_child(Action::Delete, POD, pod.name()));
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
