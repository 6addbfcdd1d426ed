//! A plan in plain words.

use oarsman_core::controller::Explanation;
use oarsman_core::pods::{Damping, REPLICA_FAILURE, name_some};

use crate::history::{HistoryPlan, RevisionStep};
use crate::hold::Hold;
use crate::plan::{Plan, PodWork};
use crate::set::{REPLACE_STUCK_PODS, StatefulSet, pod_name};
use crate::step::{Action, Step};

/// Steps named one by one before the rest are counted.
const SHOWN: usize = 5;

pub fn explain(set: &StatefulSet, plan: Plan) -> Explanation {
    let Plan {
        pods,
        history,
        work,
        status,
        ..
    } = plan;
    let mut explanation = Explanation::new(format!(
        "{} of {} ready, {} on revision {}",
        status.ready_replicas, set.spec.replicas, status.updated_replicas, status.update_revision
    ));
    explanation.next = pods.describe("pod");
    explanation.next.extend(revision_step(&history));
    explanation.next.extend(pod_steps(set, &work, &status.update_revision));

    let condition = set.status.conditions.get_true(REPLICA_FAILURE);
    let damping = Damping::stored(&set.status.conditions).map(|damping| damping.to_string());
    let failure = condition.map(|failure| format!("waiting to try again: {}", failure.message));
    let hold = work.hold.as_ref().map(Hold::to_string);
    // With writes to make, what stands in the way is their refusal.
    let reason = if explanation.next.is_empty() {
        hold.or(failure)
    } else {
        failure.or(hold)
    };
    let unrepairable = unrepairable_pod(set, &work);
    explanation.stuck = unrepairable.is_some()
        || condition.is_some()
        || matches!(work.hold, Some(Hold::Ended(_) | Hold::Damped(_)))
        || pods.members.iter().any(|pod| pod.is_stuck());
    explanation.waiting = unrepairable.or(damping).or(reason);

    if matches!(history.step, RevisionStep::Ask(_)) {
        explanation.caveat = Some("If the server says that the template has changed, a rollout follows".into());
    } else if condition.is_some() || work.steps.iter().any(|step| matches!(step.action, Action::Delete(_))) {
        explanation.caveat = Some("Only a running controller knows how long repeated failures make it wait".into());
    }
    explanation.until = work.wake_at;
    explanation.warnings.extend(work.shared_claim());
    explanation.warnings.extend(work.overdue);
    explanation.warnings.extend(work.complaints);
    explanation
        .warnings
        .extend(set.misplaced_options(&[REPLACE_STUCK_PODS], &set.spec.template));
    explanation
}

fn revision_step(history: &HistoryPlan) -> Option<String> {
    let name = &history.revisions.update.name;
    match history.step {
        RevisionStep::Keep => None,
        RevisionStep::Renumber(..) => Some(format!("return to revision {name}")),
        RevisionStep::Create { .. } => Some(format!("create revision {name}")),
        RevisionStep::Ask(_) => Some(format!(
            "ask the server whether the template differs from {name} only by defaults"
        )),
    }
}

fn pod_steps(set: &StatefulSet, work: &PodWork, update_revision: &str) -> Vec<String> {
    let mut next = Vec::new();
    for fix in work
        .freed_claims
        .iter()
        .chain(&work.condemned_claims)
        .chain(&work.claims)
        .take(SHOWN)
    {
        next.push(format!(
            "make the owners of claim {} follow the retention policy",
            fix.claim.meta.name()
        ));
    }
    if !work.condemned.is_empty() {
        next.push(format!("delete {} to scale down", name_some(&work.condemned)));
    }
    next.extend(work.steps.iter().take(SHOWN).filter_map(|step| describe(set, step)));
    if work.steps.len() > SHOWN {
        next.push(format!("do likewise for {} more", work.steps.len() - SHOWN));
    }
    if !work.outdated.is_empty() {
        next.push(format!(
            "replace {} with revision {update_revision}",
            name_some(&work.outdated)
        ));
    }
    next
}

fn describe(set: &StatefulSet, step: &Step) -> Option<String> {
    let pod = pod_name(set, step.ordinal);
    match &step.action {
        Action::Create(revision) => Some(format!("create pod {pod} on revision {}", revision.name)),
        Action::Delete(_) => Some(format!("replace pod {pod}, which has ended")),
        Action::OnlyClaims => Some(format!("create the missing claims of pod {pod}")),
        Action::Relabel(_) => Some(format!("restore the labels of pod {pod}")),
        Action::CannotRepair { .. } | Action::CannotCreate { .. } => None,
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
