//! Where a set stands, in plain words.

use oarsman_core::controller::{Explanation, Plan, REPLICA_FAILURE};
use oarsman_core::pods::Damping;

use crate::decision::{Decision, Snapshot};
use crate::growth::{self, CANNOT_GROW, CLAIMS_GROWN};
use crate::hold::Hold;
use crate::set::{StatefulSet, Status, pod_name};
use crate::step::Action;
use crate::work::PodWork;
use oarsman_core::pods::revisions::RevisionStep;

pub fn explain(set: &StatefulSet, snapshot: &Snapshot, plan: &Plan<Status, Decision>) -> Explanation {
    let Decision {
        pods,
        history,
        work,
        status,
        ..
    } = &plan.decision;
    let mut explanation = Explanation::new(format!(
        "{} of {} ready, {} on revision {}",
        status.ready_replicas, set.spec.replicas, status.updated_replicas, status.update_revision
    ));
    let condition = set.status.conditions.get_true(REPLICA_FAILURE);
    let damping = Damping::stored(&set.status.conditions).map(|damping| damping.to_string());
    let failure = condition.map(|failure| format!("waiting to try again: {}", failure.message));
    let hold = plan.hold.clone();
    // With writes to make, what stands in the way is their refusal.
    let has_writes =
        plan.writes().any(|write| write.kind().is_some()) || matches!(history.stored.step, RevisionStep::Ask(_));
    let reason = if has_writes { failure.or(hold) } else { hold.or(failure) };
    let unrepairable = unrepairable_pod(set, work);
    explanation.stuck = unrepairable.is_some()
        || condition.is_some()
        || matches!(work.hold, Some(Hold::Ended(_) | Hold::Damped(_)))
        || pods.members.iter().any(|pod| pod.is_stuck());
    explanation.waiting = unrepairable.or(damping).or(reason);
    if matches!(history.stored.step, RevisionStep::Ask(_)) {
        explanation.caveat = Some("If the server says that the template has changed, a rollout follows".into());
    } else if condition.is_some() || work.steps.iter().any(|step| matches!(step.action, Action::Delete(_))) {
        explanation.caveat = Some("Only a running controller knows how long repeated failures make it wait".into());
    }
    explain_growth(set, snapshot, &plan.decision, &mut explanation);
    explanation
}

fn explain_growth(set: &StatefulSet, snapshot: &Snapshot, decision: &Decision, explanation: &mut Explanation) {
    let advice = growth::advice(set, &snapshot.claims, &snapshot.namesakes, &decision.growth);
    explanation.warnings.extend(advice);
    // Only a running controller has heard the server refuse.
    let stored = set.status.conditions.get(CLAIMS_GROWN);
    let refused = stored.filter(|stored| stored.reason == CANNOT_GROW && !decision.growth.raise.is_empty());
    if let Some(condition) = refused.or(decision.status.conditions.get(CLAIMS_GROWN)) {
        explanation.state += &format!("; {}", condition.message.replacen('C', "c", 1));
        explanation.stuck |= condition.reason == CANNOT_GROW;
    }
}

fn unrepairable_pod(set: &StatefulSet, work: &PodWork) -> Option<String> {
    work.steps.iter().find_map(|step| {
        let Action::CannotRepair { volume } = &step.action else {
            return None;
        };
        Some(format!(
            "waiting for someone to delete pod {}, which lacks volume {volume}",
            pod_name(set, step.ordinal)
        ))
    })
}
