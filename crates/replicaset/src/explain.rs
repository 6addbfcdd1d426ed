//! Where a ReplicaSet stands, in plain words.

use std::sync::Arc;

use oarsman_core::controller::Explanation;
use oarsman_core::pods::{Pod, explain_failure, first_reason, name_some};

use crate::decision::Decision;
use crate::hold::Hold;
use crate::set::{ReplicaSet, Status};

pub fn explain(set: &ReplicaSet, decision: &Decision) -> Explanation {
    let mut explanation = Explanation::new(format!(
        "{} of {} ready, {} available",
        decision.status.ready_replicas, set.spec.replicas, decision.status.available_replicas
    ));
    explanation.waiting = decision
        .hold
        .as_ref()
        .map(Hold::to_string)
        .or_else(|| unready_pods(&decision.pods.members));
    let is_damped = matches!(decision.hold, Some(Hold::Damped(_)));
    let has_its_pods =
        |status: &Status| status.replicas == set.spec.replicas && status.available_replicas == set.spec.replicas;
    let is_observed = set.status.observed_generation >= set.meta.generation;
    explanation.done = is_observed && has_its_pods(&set.status) && has_its_pods(&decision.status);
    explain_failure(&set.status.conditions, &mut explanation);
    if is_damped {
        let caveat = "Only a running oarsman knows when the next probe is due; upstream replaces each pod at once";
        explanation.caveat = Some(caveat.into());
    }
    explanation
}

fn unready_pods(pods: &[Arc<Pod>]) -> Option<String> {
    let unready: Vec<_> = pods
        .iter()
        .filter(|pod| pod.is_active() && !pod.ready)
        .cloned()
        .collect();
    (!unready.is_empty()).then(|| {
        format!(
            "waiting for {} to become ready{}",
            name_some(&unready),
            first_reason(&unready)
        )
    })
}
