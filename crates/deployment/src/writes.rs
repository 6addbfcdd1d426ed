//! A decision as a list of writes. The status follows whichever of them fails, and tells of those that were made.

use oarsman_core::controller::{Action, Event, OnFailure, OwnershipPatches, Plan, Sent, SyncError, Write};
use oarsman_core::object::{Str, Time};
use oarsman_core::pods::Pod;
use oarsman_core::{ErrorClass, Request, ResourceType};
use serde_json::json;

use crate::annotations::{REVISION, number};
use crate::conditions::Progress;
use crate::decision::{Decision, Memory, Path};
use crate::deployment::{Deployment, Status};
use crate::history::Rollback;
use crate::hold::Hold;
use crate::progress::SetState;
use crate::set::{ReplicaSet, revision};
use crate::set_changes::{NewSet, SetUpdate, rollback_patch};
use crate::sets::{Sets, SizedSet};
use crate::{differences, labels, status};

const SET: &ResourceType = &ResourceType::REPLICA_SET;

pub fn plan(deployment: &Deployment, decision: Decision, now: Time) -> Plan<Status, Decision> {
    let (status, times_out_at) = status::of(deployment, &decision, now);
    let mut plan = Plan::new(status);
    plan.wake_at = times_out_at;
    plan.events
        .extend(alteration(&decision.sets).map(|message| Event::warning_once("TemplateAltered", message)));
    plan.send_or(OnFailure::GiveUp, ownership(&decision));

    let mut writes = Vec::new();
    if let Path::Rollback(rollback) = &decision.path {
        writes.push(roll_back(deployment, rollback));
    }
    let upstream = differences::of_resizes(deployment, &decision);
    if let Some(new) = &decision.create {
        let write = create(deployment, new).upstream(upstream);
        writes.push(starting(write, &new.name, deployment, &decision.sets));
    }
    for change in &decision.updates {
        let mut write = update(change).upstream(differences::of_update(change, upstream));
        if change.size.is_some() && change.set.spec.replicas == 0 {
            write = starting(write, change.set.meta.name(), deployment, &decision.sets);
        }
        writes.push(write);
    }
    plan.send(writes.into_iter().reduce(Write::then));

    if let Some(revision) = decision.revision(deployment)
        && number(&deployment.annotations, REVISION) != Some(revision)
    {
        plan.annotations.push((REVISION, Some(revision.to_string())));
    }
    plan.store_status();
    let upstream = differences::of_expiry(deployment, &decision);
    plan.send(
        decision
            .expired
            .iter()
            .map(|set| delete(set, deployment).upstream(upstream)),
    );

    // Outside a rollout, a pod that is down holds nothing up.
    let is_unfinished = !Progress::Complete.is_in(&plan.status.conditions) && !deployment.spec.paused;
    if is_unfinished || decision.hold == Some(Hold::Paused) || decision.sets.old.iter().any(SizedSet::is_active) {
        plan.holding(decision.hold.as_ref());
    }
    plan.with_decision(decision)
}

/// The plan's status takes its writes for made. If one has failed, that is worked out again.
pub fn fold(
    deployment: &Deployment,
    plan: &mut Plan<Status, Decision>,
    sent: &mut [Sent],
    memory: &mut Memory,
    now: Time,
) {
    let create = sent.iter_mut().find(|one| one.write.action() == Action::Create);
    if let Some(create) = create {
        fold_create(plan, create, memory);
    }
    let has_failed = |one: &&Sent| one.error.is_some() && one.write.action() != Action::Delete;
    let Some(failed) = sent.iter().find(has_failed) else {
        return;
    };
    let goal = &mut plan.decision.goal;
    if failed.write.name() == Some(&goal.name) {
        plan.annotations.clear();
    }
    if goal.state == SetState::Created && !sent.iter().any(|one| one.did(Action::Create)) {
        goal.state = SetState::Missing;
    }
    for one in plan.decision.sets.all_mut() {
        let is_written = |sent: &Sent| sent.error.is_none() && sent.write.name() == Some(one.name());
        if !sent.iter().any(is_written) {
            one.keep_stored_size();
        }
    }
    (plan.status, plan.wake_at) = status::of(deployment, &plan.decision, now);
}

fn fold_create(plan: &mut Plan<Status, Decision>, create: &mut Sent, memory: &mut Memory) {
    let goal = &mut plan.decision.goal;
    let Some(error) = &mut create.error else {
        memory.unconfirmed_set = Some(goal.name.clone());
        return;
    };
    let lead = refusal_lead(&goal.name);
    match error.class() {
        // Another name would fare no better.
        ErrorClass::NameTaken if memory.unconfirmed_set.as_ref() == Some(&goal.name) => {
            let cause =
                "it was stored without the labels or the owner that it was given; see to admission, and delete it";
            *error = SyncError::declined(cause);
            let event = Event::warning(Progress::CreateFailed.reason(), format!("{lead}{error}"));
            plan.events.push(event);
        }
        ErrorClass::NameTaken => {
            memory.taken_name = Some(goal.name.clone());
            *error = SyncError::Overtaken("the new set's name is taken");
        }
        _ => {}
    }
    let class = error.class();
    goal.state = if class.is_transient() || class == ErrorClass::NamespaceTerminating {
        SetState::Missing
    } else {
        SetState::Refused(format!("{lead}{error}"))
    };
}

/// Admission can alter a set under its adoption too.
fn ownership(decision: &Decision) -> Vec<Write> {
    let label = |write: Write| {
        let Some(one) = decision.sets.all().find(|one| write.name() == Some(one.name())) else {
            return write;
        };
        let template = labels::template_label(one.template, one.set.meta.generation);
        write.labelling(labels::TEMPLATE, template)
    };
    let writes = decision.ownership.writes(SET, &OwnershipPatches::default());
    writes.into_iter().map(label).collect()
}

/// For the write that gives `set` its first pods. Under `Recreate` no other may have any, and the cache of pods can be
/// behind that of sets, and lack one that is stopping.
fn starting(write: Write, set: &str, deployment: &Deployment, sets: &Sets) -> Write {
    let others = sets.all().filter(|other| other.name() != set);
    let others: Vec<_> = others.map(|other| other.set.meta.uid.clone()).collect();
    if !deployment.spec.is_recreate() || others.is_empty() {
        return write;
    }
    without_pods_of(write, others, deployment)
}

fn without_pods_of(write: Write, sets: Vec<Str>, deployment: &Deployment) -> Write {
    let is_left = move |pod: &Pod| {
        let controller = pod.meta.controller.as_ref();
        !pod.is_terminal() && controller.is_some_and(|set| sets.contains(&set.uid))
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
        .on_failure(Progress::CreateFailed.reason(), refusal_lead(&new.name))
        .known_as(differences::for_revision(new.revision))
}

pub fn refusal_lead(set: &str) -> String {
    format!("Failed to create new replica set {set:?}: ")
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

/// Under `Recreate` a pod that is stopping holds back the next version only for as long as its set exists.
fn delete(set: &ReplicaSet, deployment: &Deployment) -> Write {
    let write = Write::change(&set.meta, Request::delete_if_unchanged(SET, &set.meta)).called("delete the old");
    if deployment.spec.is_recreate() {
        return without_pods_of(write, vec![set.meta.uid.clone()], deployment);
    }
    write.confirmed()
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
        "The server changed {field} of ReplicaSet {set}, as a webhook or a disabled feature gate does; \
         the set is used as it is"
    ))
}
