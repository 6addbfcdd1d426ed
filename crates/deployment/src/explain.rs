//! A plan in plain words.

use oarsman_core::controller::Explanation;

use crate::conditions::{PROGRESSING, Progress};
use crate::deployment::Deployment;
use crate::history::Rollback;
use crate::hold::Hold;
use crate::lineup::Lineup;
use crate::plan::{Path, Plan};
use crate::set::revision;

pub fn explain(deployment: &Deployment, plan: Plan) -> Explanation {
    let mut explanation = Explanation::new(state(deployment, &plan));
    explanation.next = plan.sets.describe("ReplicaSet");
    if !plan.sets.is_adopting() {
        explanation.next.extend(steps(&plan));
    }
    explanation.waiting = plan.hold.as_ref().map(Hold::to_string);
    explanation.stuck = match &plan.hold {
        Some(Hold::SetFails { .. }) => true,
        Some(Hold::Unready { pods, .. }) => pods.iter().any(|pod| pod.is_stuck()),
        _ => false,
    };
    let stored = &deployment.status.conditions;
    if let Some(refusal) = stored.get(PROGRESSING)
        && Progress::CreateFailed.is_in(stored)
        && plan.create.is_some()
    {
        explanation.waiting = Some(format!("waiting to try again: {}", refusal.message));
        explanation.stuck = true;
    }
    if Progress::TimedOut.is_in(&plan.status.conditions) {
        explanation.state += ", past its progress deadline";
        explanation.stuck = true;
    }
    explanation.until = plan.wake_at;
    explanation.warnings.extend(alteration(&plan.lineup));
    explanation
}

pub fn alteration(lineup: &Lineup) -> Option<String> {
    let field = lineup.alteration.as_ref()?;
    let set = lineup.new.as_ref()?.name();
    Some(format!(
        "The server changed {field} when ReplicaSet {set} was created, as a webhook or a disabled feature gate does; \
         the set is used as it is"
    ))
}

fn state(deployment: &Deployment, plan: &Plan) -> String {
    let status = &plan.status;
    let counts = format!(
        "{} of {} available, {} up to date",
        status.available_replicas, deployment.spec.replicas, status.updated_replicas
    );
    let Some(new) = plan.new_set_name() else {
        return counts;
    };
    let revision = plan.lineup.new_revision();
    let old = plan.lineup.old.iter().filter(|old| old.set.spec.replicas > 0);
    let old: Vec<_> = old.map(|old| old.name()).collect();
    if old.is_empty() {
        return format!("{counts}, on ReplicaSet {new} (revision {revision})");
    }
    format!(
        "{counts}, rolling to ReplicaSet {new} (revision {revision}) from {}",
        old.join(", ")
    )
}

fn steps(plan: &Plan) -> Vec<String> {
    let mut steps = Vec::new();
    match &plan.path {
        Path::Resuming => steps.push("resume the rollout".into()),
        Path::Rollback(Rollback::To(set)) => steps.push(format!("roll back to revision {}", revision(set))),
        Path::Rollback(_) => steps.push("remove the rollback annotation, which names no earlier revision".into()),
        Path::Collision(name) => steps.push(format!("choose another name for the new set, since {name} is taken")),
        Path::Deleted | Path::Scaling | Path::Rollout => {}
    }
    if let Some(new) = &plan.create {
        steps.push(format!("create ReplicaSet {} of size {}", new.name, new.size));
    }
    for update in &plan.updates {
        let name = update.set.meta.name();
        steps.push(match update.size {
            Some(size) => format!("scale ReplicaSet {name} from {} to {size}", update.set.spec.replicas),
            None => format!("bring the annotations and minReadySeconds of ReplicaSet {name} up to date"),
        });
    }
    for set in &plan.expired {
        steps.push(format!("delete the old ReplicaSet {}", set.meta.name()));
    }
    steps
}
