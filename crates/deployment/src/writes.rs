//! A decision as a list of writes. The status follows only if they all succeed, since it says that they were made.

use oarsman_core::controller::{Action, Event, OnFailure, Plan, Sent, SyncError, Write};
use oarsman_core::object::Time;
use oarsman_core::pods::Pod;
use oarsman_core::{ErrorClass, Request, ResourceType};
use serde_json::json;

use crate::annotations::REVISION;
use crate::conditions::Progress;
use crate::decision::{Decision, Memory, Path};
use crate::deployment::{Deployment, Status};
use crate::differences;
use crate::history::Rollback;
use crate::set::{ReplicaSet, revision};
use crate::set_changes::{NewSet, SetUpdate, rollback_patch};
use crate::sets::{Sets, SizedSet};

const SET: &ResourceType = &ResourceType::REPLICA_SET;

pub fn plan(deployment: &Deployment, decision: Decision) -> Plan<Status, Decision> {
    let mut plan = Plan::new(decision.status.clone());
    plan.events
        .extend(alteration(&decision.sets).map(|message| Event::warning_once("TemplateAltered", message)));
    plan.own(SET, &decision.ownership);

    let mut writes = Vec::new();
    if let Path::Rollback(rollback) = &decision.path {
        writes.push(roll_back(deployment, rollback));
    }
    let upstream = differences::of_resizes(deployment, &decision);
    writes.extend(
        decision
            .create
            .iter()
            .map(|new| create(deployment, new).upstream(upstream)),
    );
    for change in &decision.updates {
        writes.push(update(change).upstream(differences::of_update(change, upstream)));
    }
    // The new set's write is the first.
    if decision.starts_new_version(deployment) && !writes.is_empty() {
        writes[0] = once_old_pods_are_gone(writes[0].clone(), deployment, &decision.sets);
    }
    plan.send_or(OnFailure::GiveUp, writes.into_iter().reduce(Write::then));

    plan.annotations
        .extend(decision.revision.map(|revision| (REVISION, Some(revision.to_string()))));
    plan.store_status();
    plan.send(decision.expired.iter().map(|set| delete(set)));

    // Outside a rollout, a pod that is down holds nothing up.
    let is_under_way = decision.sets.new.is_none()
        || decision.sets.old.iter().any(SizedSet::is_active)
        || !Progress::Complete.is_in(&decision.status.conditions) && !deployment.spec.paused;
    if is_under_way {
        plan.holding(decision.hold.as_ref());
    }
    plan.wake_at = decision.wake_at;
    plan.with_decision(decision)
}

pub fn fold(
    deployment: &Deployment,
    plan: &mut Plan<Status, Decision>,
    sent: &mut [Sent],
    memory: &mut Memory,
    now: Time,
) {
    let create = sent.iter_mut().find(|one| one.write.action() == Action::Create);
    let (Some(create), Some(new)) = (create, &plan.decision.create) else {
        return;
    };
    let Some(error) = &mut create.error else {
        memory.unconfirmed_set = Some(new.name.clone());
        return;
    };
    match error.class() {
        // Another name would fare no better.
        ErrorClass::NameTaken if memory.unconfirmed_set.as_ref() == Some(&new.name) => {
            let cause =
                "it was stored without the labels or the owner that it was given; see to admission, and delete it";
            *error = SyncError::declined(cause);
            plan.events.push(Event::warning(
                Progress::CreateFailed.reason(),
                format!("{}{error}", refusal_lead(new)),
            ));
        }
        ErrorClass::NameTaken => {
            memory.taken_name = Some(new.name.clone());
            *error = SyncError::Overtaken("the new set's name is taken");
        }
        _ => {}
    }
    let class = error.class();
    if !class.is_transient()
        && class != ErrorClass::NamespaceTerminating
        && deployment.spec.progress_deadline().is_some()
    {
        Progress::CreateFailed.set(
            &mut plan.status.conditions,
            format!("{}{error}", refusal_lead(new)),
            now,
        );
    }
}

/// The cache of pods can be behind that of sets, and lack a pod that is stopping.
fn once_old_pods_are_gone(write: Write, deployment: &Deployment, sets: &Sets) -> Write {
    let old: Vec<_> = sets.old.iter().map(|old| old.set.meta.uid.clone()).collect();
    let is_left = move |pod: &Pod| {
        let controller = pod.meta.controller.as_ref();
        !pod.is_terminal() && controller.is_some_and(|set| old.contains(&set.uid))
    };
    write.confirmed_without(ResourceType::POD, &deployment.spec.selector, is_left)
}

fn create(deployment: &Deployment, new: &NewSet) -> Write {
    let body = new.body(deployment).map_err(SyncError::from);
    let write = Write::create(
        SET.clone(),
        deployment.meta.key.sibling(new.name.as_str()),
        move |_, owner| {
            let mut set = body.clone()?;
            set["metadata"]["ownerReferences"] = json!([owner]);
            Ok(set.to_string())
        },
    );
    announcing_size(write, &new.name, 0, new.size)
        .because(format!("of size {}", new.size))
        .on_failure(Progress::CreateFailed.reason(), refusal_lead(new))
        .known_as(differences::for_revision(new.revision))
}

fn refusal_lead(new: &NewSet) -> String {
    format!("Failed to create new replica set {:?}: ", new.name)
}

fn update(update: &SetUpdate) -> Write {
    let set = &update.set;
    let write = Write::change(&set.meta, update.request());
    let Some(size) = update.size else {
        return write.called("update the annotations and minReadySeconds of");
    };
    let before = set.spec.replicas.into();
    announcing_size(write, set.meta.name(), before, size)
        .called("scale")
        .logged_as("scaled")
        .because(format!("from {before} to {size}"))
}

fn announcing_size(write: Write, set: &str, before: i64, after: i64) -> Write {
    if before == after {
        return write;
    }
    let direction = if after > before { "up" } else { "down" };
    let message = format!("Scaled {direction} replica set {set} from {before} to {after}");
    write.on_success(Event::normal("ScalingReplicaSet", message))
}

fn delete(set: &ReplicaSet) -> Write {
    Write::change(&set.meta, Request::delete_if_unchanged(SET, &set.meta))
        .confirmed()
        .called("delete the old")
}

fn roll_back(deployment: &Deployment, rollback: &Rollback) -> Write {
    const NO_TARGET: &str = "remove the rollback annotation, which names no earlier revision";
    let name = deployment.meta.name();
    let (target, words, event) = match rollback {
        Rollback::To(set) => {
            let revision = revision(set);
            let message = format!("Rolled back deployment {name:?} to revision {revision}");
            (
                Some(&**set),
                format!("roll back to revision {revision}"),
                Event::normal("DeploymentRollback", message),
            )
        }
        Rollback::Unchanged(revision) => {
            let message = format!("Revision {revision} has the template that deployment {name:?} has now");
            (
                None,
                NO_TARGET.into(),
                Event::warning("DeploymentRollbackTemplateUnchanged", message),
            )
        }
        Rollback::NotFound => {
            let message = "There is no such revision to roll back to";
            (
                None,
                NO_TARGET.into(),
                Event::warning("DeploymentRollbackRevisionNotFound", message),
            )
        }
    };
    match rollback_patch(deployment, target) {
        Ok(patch) => Write::patch_owner(patch).called(words).on_success(event),
        Err(error) => Write::impossible(Action::UpdateOwner, SyncError::from(error).to_string()),
    }
}

fn alteration(sets: &Sets) -> Option<String> {
    let field = sets.alteration.as_ref()?;
    let set = sets.new.as_ref()?.name();
    Some(format!(
        "The server changed {field} when ReplicaSet {set} was created, as a webhook or a disabled feature gate does; \
         the set is used as it is"
    ))
}
