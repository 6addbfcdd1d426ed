//! Where a Deployment stands, in plain words.

use oarsman_core::controller::{Explanation, REPLICA_FAILURE, StuckReason, Trouble};
use oarsman_core::pods;

use crate::conditions::{PROGRESSING, Progress};
use crate::decision::{Decision, Path, Snapshot};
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
    if let Some(message) = refused_set(deployment, decision) {
        explanation.waiting = Some(format!("waiting to try again: {message}"));
    }
    if Progress::TimedOut.is_in(&status.conditions) {
        explanation.state += ", past its progress deadline";
    }
    let wanted = deployment.spec.replicas;
    // A pause is as far as the spec lets a rollout go.
    let has_got_there = |status: &Status| {
        let is_updated = status.updated_replicas == wanted && status.replicas == wanted;
        status.available_replicas >= wanted && (is_updated || deployment.spec.paused)
    };
    let is_observed = deployment.status.observed_generation >= deployment.meta.generation;
    explanation.done = is_observed && has_got_there(&deployment.status) && has_got_there(status);
    explanation
}

/// Once there is a new set, the pods of the others are on their way out.
pub fn troubles(deployment: &Deployment, snapshot: &Snapshot, decision: &Decision, status: &Status) -> Vec<Trouble> {
    let key = &deployment.meta.key;
    let mut sets: Vec<_> = decision.sets.all().collect();
    if let Some(new) = decision.sets.new.as_ref().filter(|_| !deployment.spec.paused) {
        sets = vec![new];
    }
    let mut troubles = match &decision.hold {
        Some(Hold::OldPods(stopping)) => pods::troubles(stopping.iter().filter(|pod| pod.is_terminating())),
        _ => pods::troubles(
            sets.iter()
                .flat_map(|one| snapshot.pods_of(&one.set))
                .filter(|pod| pod.is_active()),
        ),
    };
    let failure = sets
        .iter()
        .find_map(|one| one.set.status.conditions.get_true(REPLICA_FAILURE));
    troubles.extend(failure.map(|failure| Trouble::of_failure(&failure.reason, &failure.message, &deployment.meta)));
    troubles.extend(refused_set(deployment, decision).map(|message| Trouble::refusal(message, key.namespace())));
    let is_current = deployment.status.observed_generation >= deployment.meta.generation;
    if is_current && Progress::TimedOut.is_in(&status.conditions) {
        let mut timed_out = Trouble::new(StuckReason::DeadlineExceeded, "past its progress deadline");
        if let Some(time) = status.conditions.get(PROGRESSING).and_then(|one| one.last_update_time) {
            timed_out.stuck_from = Some(time);
        }
        if !decision.sets.old.is_empty() {
            timed_out.command = Some(format!(
                "kubectl rollout undo deployment/{} -n {}",
                key.name(),
                key.namespace()
            ));
        }
        troubles.push(timed_out);
    }
    troubles
}

fn refused_set<'a>(deployment: &'a Deployment, decision: &Decision) -> Option<&'a str> {
    let stored = &deployment.status.conditions;
    let message = &stored.get(PROGRESSING)?.message;
    let is_refusal = Progress::CreateFailed.is_in(stored) || message.contains(&refusal_lead(&decision.goal.name));
    (is_refusal && decision.create.is_some()).then_some(message)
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
