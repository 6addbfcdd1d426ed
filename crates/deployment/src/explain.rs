//! Where a Deployment stands, in plain words.

use oarsman_core::controller::Explanation;

use crate::conditions::{PROGRESSING, Progress};
use crate::decision::{Decision, Path};
use crate::deployment::Deployment;
use crate::hold::Hold;

pub fn explain(deployment: &Deployment, decision: &Decision) -> Explanation {
    let mut explanation = Explanation::new(state(deployment, decision));
    match &decision.path {
        Path::Resuming => explanation.next.push("resume the rollout".into()),
        Path::Collision(name) => explanation
            .next
            .push(format!("choose another name for the new set, since {name} is taken")),
        _ => {}
    }
    explanation.waiting = decision.hold.as_ref().map(Hold::to_string);
    explanation.stuck = match &decision.hold {
        Some(Hold::SetFails { .. }) => true,
        Some(Hold::Unready { pods, .. }) => pods.iter().any(|pod| pod.is_stuck()),
        _ => false,
    };
    let stored = &deployment.status.conditions;
    if let Some(refusal) = stored.get(PROGRESSING)
        && Progress::CreateFailed.is_in(stored)
        && decision.create.is_some()
    {
        explanation.waiting = Some(format!("waiting to try again: {}", refusal.message));
        explanation.stuck = true;
    }
    if Progress::TimedOut.is_in(&decision.status.conditions) {
        explanation.state += ", past its progress deadline";
        explanation.stuck = true;
    }
    explanation
}

fn state(deployment: &Deployment, decision: &Decision) -> String {
    let status = &decision.status;
    let counts = format!(
        "{} of {} available, {} up to date",
        status.available_replicas, deployment.spec.replicas, status.updated_replicas
    );
    let Some(new) = decision.new_set_name() else {
        return counts;
    };
    let revision = decision.sets.new_revision();
    let old = decision.sets.old.iter().filter(|old| old.set.spec.replicas > 0);
    let old: Vec<_> = old.map(|old| old.name()).collect();
    if old.is_empty() {
        return format!("{counts}, on ReplicaSet {new} (revision {revision})");
    }
    format!(
        "{counts}, rolling to ReplicaSet {new} (revision {revision}) from {}",
        old.join(", ")
    )
}
