//! A plan in plain words.

use std::sync::Arc;

use oarsman_core::controller::Explanation;
use oarsman_core::object::plural;
use oarsman_core::pods::{Pod, first_reason, name_some};

use crate::hold::Hold;
use crate::plan::{Plan, Scaling};
use crate::set::{KEEP_FAILED_PODS, PODS_REJECTED, REPLICA_FAILURE, ReplicaSet};

pub fn explain(set: &ReplicaSet, plan: Plan) -> Explanation {
    let mut explanation = Explanation::new(format!(
        "{} of {} ready, {} available",
        plan.status.ready_replicas, set.spec.replicas, plan.status.available_replicas
    ));
    explanation.next = plan.pods.describe("pod");
    match &plan.scaling {
        Scaling::Create(count) => explanation.next.push(format!("create {}", plural(*count, "pod"))),
        Scaling::Delete { pods, .. } => explanation.next.push(format!("delete {}", name_some(pods))),
        Scaling::Nothing | Scaling::AwaitProbe => {}
    }
    if !plan.prune.is_empty() {
        explanation
            .next
            .push(format!("delete the failed {}", name_some(&plan.prune)));
    }

    explanation.waiting = plan
        .hold
        .as_ref()
        .map(Hold::to_string)
        .or_else(|| unready_pods(&plan.pods.members));
    if let Some(failure) = set.status.conditions.get_true(REPLICA_FAILURE)
        && failure.reason != PODS_REJECTED
    {
        explanation.waiting = Some(format!(
            "waiting for the API server to stop refusing: {}",
            failure.message
        ));
        explanation.caveat = Some("Only a running controller knows when it tries again".into());
    }
    if matches!(plan.hold, Some(Hold::Rejected(_))) {
        let caveat = "Only a running oarsman knows when the next probe is due; upstream replaces each pod at once";
        explanation.caveat = Some(caveat.into());
    }
    explanation.until = plan.wake_at;
    explanation.stuck = set.status.conditions.get_true(REPLICA_FAILURE).is_some()
        || matches!(plan.hold, Some(Hold::Rejected(_)))
        || plan.pods.members.iter().any(|pod| pod.is_stuck());
    explanation.warnings = plan.complaints;
    explanation
        .warnings
        .extend(set.misplaced_options(&[KEEP_FAILED_PODS], &set.spec.template));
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
