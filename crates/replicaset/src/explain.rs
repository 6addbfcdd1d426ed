//! A plan in plain words.

use std::sync::Arc;

use oarsman_core::controller::Explanation;
use oarsman_core::object::plural;
use oarsman_core::pods::{FailureCondition, Pod, first_reason, name_some};

use crate::hold::Hold;
use crate::plan::{Plan, Scaling};
use crate::set::{KEEP_FAILED_PODS, ReplicaSet};

pub fn explain(set: &ReplicaSet, plan: Plan) -> Explanation {
    let mut explanation = Explanation::new(format!(
        "{} of {} ready, {} available",
        plan.status.ready_replicas, set.spec.replicas, plan.status.available_replicas
    ));
    explanation.next = plan.pods.describe("pod");
    match &plan.scaling {
        Scaling::Create(count) => explanation.next.push(format!("create {}", plural(*count, "pod"))),
        Scaling::Delete { pods, .. } => explanation.next.push(format!("delete {}", name_some(pods))),
        Scaling::Nothing => {}
    }
    if !plan.prune.is_empty() {
        explanation
            .next
            .push(format!("delete the ended {}", name_some(&plan.prune)));
    }

    explanation.waiting = plan
        .hold
        .as_ref()
        .map(Hold::to_string)
        .or_else(|| unready_pods(&plan.pods.members));
    let is_damped = matches!(plan.hold, Some(Hold::Damped(_)));
    explanation.stuck = is_damped || plan.pods.members.iter().any(|pod| pod.is_stuck());
    FailureCondition::explain(&set.status.conditions, &mut explanation);
    if is_damped {
        let caveat = "Only a running oarsman knows when the next probe is due; upstream replaces each pod at once";
        explanation.caveat = Some(caveat.into());
    }
    explanation.until = plan.wake_at;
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
