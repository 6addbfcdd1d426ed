//! Where a Deployment stands, in plain words.

use oarsman_core::controller::Explanation;

use crate::conditions::{PROGRESSING, Progress};
use crate::decision::{Decision, Path};
use crate::deployment::{Deployment, Status};
use crate::hold::Hold;
use crate::progress::SetState;
use crate::writes::refusal_lead;

pub fn explain(deployment: &Deployment, decision: &Decision, status: &Status) -> Explanation {
    let mut explanation = Explanation::new(state(deployment, decision, status));
    let name = &decision.goal.name;
    if matches!(decision.path, Path::Collision) {
        let next = format!("choose another name for the new set, since {name} is taken");
        explanation.next.push(next);
    }
    explanation.waiting = decision.hold.as_ref().map(Hold::to_string);
    explanation.stuck = match &decision.hold {
        Some(Hold::SetFails { .. }) => true,
        Some(Hold::Unready { pods, .. }) => pods.iter().any(|pod| pod.is_stuck()),
        _ => false,
    };
    let stored = &deployment.status.conditions;
    if let Some(progress) = stored.get(PROGRESSING)
        && (Progress::CreateFailed.is_in(stored) || progress.message.contains(&refusal_lead(name)))
        && decision.create.is_some()
    {
        explanation.waiting = Some(format!("waiting to try again: {}", progress.message));
        explanation.stuck = true;
    }
    if Progress::TimedOut.is_in(&status.conditions) {
        explanation.state += ", past its progress deadline";
        explanation.stuck = true;
    }
    explanation
}

fn state(deployment: &Deployment, decision: &Decision, status: &Status) -> String {
    let counts = format!(
        "{} of {} available, {} up to date",
        status.available_replicas, deployment.spec.replicas, status.updated_replicas
    );
    if decision.goal.state == SetState::Missing {
        return counts;
    }
    let new = &decision.goal.name;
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
