//! A decision as a list of writes, and how soon its status has to be stored.

use oarsman_core::controller::{Action, Plan, Sent, SyncError, Upstream};
use oarsman_core::pods::{self, PodDraft};
use oarsman_core::{ErrorClass, ResourceType};

use crate::decision::{Decision, Scaling, Snapshot};
use crate::differences::{self, KEEP_FAILED_PODS};
use crate::hold::Hold;
use crate::set::{ReplicaSet, Status};

pub fn plan(set: &ReplicaSet, snapshot: &Snapshot, decision: Decision) -> Plan<Status, Decision> {
    let mut plan = Plan::new(decision.status.clone());
    let without_terminating = Status {
        terminating_replicas: None,
        ..plan.status.clone()
    };
    if !snapshot.serves_terminating && without_terminating == set.status {
        plan.status = without_terminating;
    }
    plan.events.clone_from(&decision.warnings);
    plan.own(&ResourceType::POD, &decision.pods);

    match &decision.scaling {
        Scaling::Nothing => {}
        Scaling::Create(count) => {
            let creates = pods::create(PodDraft::new(&set.spec.template, &set.meta), *count);
            let upstream = differences::of_creates(&decision);
            plan.send(creates.into_iter().map(|write| write.upstream(upstream)));
        }
        Scaling::Delete { pods, .. } => plan.send(pods.iter().map(|pod| pods::delete(pod))),
    }
    // Failed pods go only once the condition is stored: it is what a restart would find in their place.
    plan.store_status();
    let prunes = decision.prune.iter().map(|pod| pods::delete(pod));
    plan.send(prunes.map(|write| {
        write
            .called("delete the ended")
            .assists()
            .upstream(Upstream::MayNot(&KEEP_FAILED_PODS))
    }));

    if let Some(Hold::Damped(damping)) = &decision.hold {
        plan.failure = Some(damping.clone().into());
    }
    // Waiting for `minReadySeconds` is too ordinary to log.
    plan.holding(decision.hold.as_ref().filter(|hold| !matches!(hold, Hold::MinReady(_))));
    plan.wake_at = decision.wake_at;
    plan.with_decision(decision)
}

/// A Deployment acts on these counts, so only growth that is still short of the goal may wait.
pub fn is_mere_progress(set: &ReplicaSet, old: &Status, new: &Status) -> bool {
    old.observed_generation == new.observed_generation
        && old.conditions == new.conditions
        && new.replicas >= old.replicas
        && new.ready_replicas >= old.ready_replicas
        && (old.available_replicas..set.spec.replicas).contains(&new.available_replicas)
}

/// Upstream's condition has these words before the server's.
pub fn word_refused_deletes(sent: &mut [Sent]) {
    let deletes = sent.iter_mut().filter(|one| one.write.action() == Action::Delete);
    for error in deletes.filter_map(|one| one.error.as_mut()) {
        if error.class() == ErrorClass::Refused {
            *error = SyncError::Declined(format!("unable to delete pods: {error}"));
        }
    }
}
