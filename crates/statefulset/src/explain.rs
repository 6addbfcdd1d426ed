//! Where a set stands, in plain words.

use oarsman_core::controller::{Explanation, Plan, REPLICA_FAILURE, StuckReason, Trouble};
use oarsman_core::pods::{self, Damping};

use crate::decision::{Decision, Snapshot};
use crate::growth::{self, CANNOT_GROW, CLAIMS_GROWN};
use crate::hold::Hold;
use crate::set::{StatefulSet, Status, pod_name};
use crate::step::Action;
use crate::work::PodWork;
use oarsman_core::pods::revisions::RevisionStep;

pub fn explain(set: &StatefulSet, snapshot: &Snapshot, plan: &Plan<Status, Decision>) -> Explanation {
    let Decision {
        history, work, status, ..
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
    explanation.waiting = unrepairable_pod(set, work)
        .map(|(_, words)| words)
        .or(damping)
        .or(reason);
    explanation.done = is_done(set, &plan.decision);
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
        let has_heard_more = refused.is_some() && decision.growth.failures().next().is_none();
        if has_heard_more {
            explanation.add_stuck(Trouble::new(StuckReason::ClaimCannotGrow, &condition.message));
        }
    }
}

/// Pods that `OnDelete` or a partition leaves on an old revision are not waited for.
fn is_done(set: &StatefulSet, decision: &Decision) -> bool {
    let work = &decision.work;
    let has_work = !work.outdated.is_empty() || !work.resizes.is_empty() || !work.steps.is_empty();
    set.status.observed_generation >= set.meta.generation
        && decision.unavailable == 0
        && decision.status.replicas == set.spec.replicas
        && !has_work
        && matches!(work.hold, None | Some(Hold::OnDelete(_)))
}

pub fn troubles(set: &StatefulSet, decision: &Decision) -> Vec<Trouble> {
    let work = &decision.work;
    let delete = |pod: &str| format!("kubectl delete pod {pod} -n {}", set.meta.key.namespace());
    let mut troubles = pods::troubles(&decision.pods.members);
    let mut in_the_way = unrepairable_pod(set, work);
    match &work.hold {
        Some(hold @ Hold::Ended(pod)) => in_the_way = Some((pod.name().into(), hold.to_string())),
        Some(Hold::Stuck(pod)) => {
            let is_its = |trouble: &&mut Trouble| trouble.pods.iter().any(|name| **name == *pod.name());
            if let Some(trouble) = troubles.iter_mut().find(is_its) {
                trouble.command = Some(delete(pod.name()));
            }
        }
        _ => {}
    }
    if let Some((pod, words)) = in_the_way {
        troubles.push(Trouble::new(StuckReason::NeedsDeletion, words).mended_by(delete(&pod)));
    }
    let refused = decision.growth.failures().next();
    troubles.extend(refused.map(|event| Trouble::new(StuckReason::ClaimCannotGrow, event.message)));
    troubles
}

/// Its name, and a sentence.
fn unrepairable_pod(set: &StatefulSet, work: &PodWork) -> Option<(String, String)> {
    work.steps.iter().find_map(|step| {
        let Action::CannotRepair { volume } = &step.action else {
            return None;
        };
        let pod = pod_name(set, step.ordinal);
        let words = format!("waiting for someone to delete pod {pod}, which lacks volume {volume}");
        Some((pod, words))
    })
}
