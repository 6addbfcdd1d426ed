//! A decision as a list of writes, with upstream's events, and with what is said of a set that cannot go on.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::{Action, Event, OnFailure, OwnershipPatches, Plan, Sent, Upstream, Write};
use oarsman_core::object::{Str, Time, name_some};
use oarsman_core::pods::{self, Overdue, Phase, Pod, resize};
use oarsman_core::{ErrorClass, Request, ResourceType};
use serde_json::json;

use crate::decision::{Decision, Memory, revision_owner};
use crate::hold::Cause;
use crate::set::{DaemonSet, GENERATION_LABEL, HASH_LABEL, Status, Strategy, node_of};
use crate::target::hash_of;
use crate::work::Reason;
use crate::{differences, draft};

const POD: &ResourceType = &ResourceType::POD;
const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;
/// A scheduler has bound a pod by then, if it can.
const TIME_TO_BIND: Duration = Duration::from_secs(20);
/// A refusal ends a sync's creates, and may be about one node alone.
const TIME_TO_NEXT_NODE: Duration = Duration::from_secs(1);

pub fn plan(set: &DaemonSet, decision: Decision, now: Time) -> Plan<Status, Decision> {
    if set.meta.deleted.is_some() {
        let mut plan = Plan::new(set.status.clone());
        plan.holding(Some(
            "waiting for the garbage collector, since the DaemonSet is being deleted",
        ));
        return plan.with_decision(decision);
    }
    let Decision { history, work, .. } = &decision;
    let mut plan = Plan::new(decision.status.clone());
    plan.events.clone_from(&decision.warnings);
    plan.failure.clone_from(&decision.failure);
    plan.wake_at = work.wake_at;
    if let Some((failure, retry_at)) = history.unanswered() {
        plan.failure = Some(failure);
        plan.wake_no_later_than(retry_at);
    }

    plan.send_or(OnFailure::GiveUp, history.adoptions());
    let revision = history.step_writes(&revision_owner(set), &[]).into_iter();
    plan.send_or(OnFailure::GiveUp, revision.map(differences::known_by_content));
    plan.send_or(OnFailure::GiveUp, ownership(&decision));
    // First, since their share of a quota may be what the missing pods need.
    plan.send(work.deletes.iter().map(|(pod, reason)| delete(pod, *reason, &decision)));
    plan.send(creates(set, &decision));
    plan.send(work.relabel.iter().map(|pod| relabel(pod, &decision)));
    if work.creates.is_empty() && work.deletes.is_empty() && work.resizes.is_empty() {
        plan.hold = hold(set, &decision);
    }
    let target = &decision.target;
    let generation_on = |hash: &str| {
        vec![(
            GENERATION_LABEL,
            target.generation.clone().filter(|_| target.has_hash(hash)),
        )]
    };
    let resizes = resize::Step::writes(&work.resizes, &generation_on, &mut plan);
    match set.spec.update_strategy {
        Strategy::OnDelete => plan.send(resizes.into_iter().map(Write::assists)),
        Strategy::RollingUpdate { .. } => plan.send(resizes),
    }
    plan.store_status();
    let expired = decision.expired.iter();
    plan.send(expired.map(|revision| Write::delete(REVISION, &revision.meta).confirmed().unmentioned()));

    warn_of_waits(set, &decision, &mut plan, now);
    plan.with_decision(decision)
}

pub fn fold(plan: &mut Plan<Status, Decision>, sent: &mut [Sent], memory: &mut Memory, now: Time) {
    memory.history.fold(plan, |decision| &decision.history, sent, now);
    if memory.refused_sizes.fold(&plan.decision.target.hash, sent) {
        plan.wake_no_later_than(now);
    }
    for one in sent {
        let Some(error) = one.error.as_ref().filter(|error| !error.class().is_transient()) else {
            continue;
        };
        let mut deleted = plan.decision.work.deletes.iter().map(|(pod, _)| pod);
        let deleted = deleted.find(|pod| one.write.name() == Some(pod.name()));
        let Some(node) = one.write.place().or(deleted.and_then(|pod| node_of(pod))) else {
            continue;
        };
        let refusals = memory.refusals.entry(node.clone()).or_default();
        *refusals += 1;
        if *refusals == 1 && error.class() != ErrorClass::Quota {
            plan.wake_no_later_than(now + TIME_TO_NEXT_NODE);
        }
    }
}

/// An orphan's generation is that of another set. Where its hash names a revision, that says whether it is new,
/// unless the revision may be the template from before an upgrade of the server.
fn ownership(decision: &Decision) -> Vec<Write> {
    let Decision {
        pods, history, target, ..
    } = decision;
    let correct = |write: Write| {
        let hash = write
            .object()
            .and_then(|pod| pod.labels.get(HASH_LABEL))
            .unwrap_or_default();
        let revision = history.revisions.iter().find(|revision| hash_of(revision) == hash);
        let is_known = revision.is_some_and(|revision| target.has_hash(hash) || !history.resembles_template(revision));
        if write.action() != Action::Adopt || !is_known || history.is_in_doubt() {
            return write;
        }
        let generation = target.generation.clone().filter(|_| target.has_hash(hash));
        write.labelling(GENERATION_LABEL, generation)
    };
    pods.writes(POD, &OwnershipPatches::default())
        .into_iter()
        .map(correct)
        .collect()
}

fn creates(set: &DaemonSet, decision: &Decision) -> Vec<Write> {
    if decision.work.creates.is_empty() {
        return Vec::new();
    }
    let mut common = draft::common(set, &decision.target);
    if decision.history.is_in_doubt() {
        // The hash may be that of another template, for which an undo would keep these pods.
        common.labels.remove(HASH_LABEL);
    }
    let common = Arc::new(common);
    let nodes = decision.work.creates.iter().map(|node| &**node);
    let why = format!("for {}", name_some("node", nodes.collect()));
    let create = |node: &Str| {
        let pinned = node.clone();
        pods::create_adjusted(&common, common.generate_name.clone(), move |pod| {
            draft::pin(pod, &pinned);
        })
        .for_place(node.clone())
        .because(why.clone())
        .known_as(differences::for_node(node))
        .upstream(differences::of_creates(decision))
    };
    decision.work.creates.iter().map(create).collect()
}

fn delete(pod: &Pod, reason: Reason, decision: &Decision) -> Write {
    let write = pods::delete(pod).upstream(differences::of_delete(reason, decision));
    match reason {
        Reason::Ended => write.because(", which has ended").on_success(ended(pod)),
        Reason::Surplus => write.because(", since its node has another"),
        Reason::Unwanted => write.because(", which does not belong on its node"),
        Reason::Unschedulable => write.because(", which can never be scheduled"),
        Reason::Outdated => write.because(format!("to move to revision {}", decision.history.update.name)),
    }
}

/// In upstream's words, since alerts may match on them.
fn ended(pod: &Pod) -> Event {
    let place = format!("{} on node {}", pod.meta.key, node_of(pod).map_or("", |node| node));
    if pod.phase == Phase::Failed {
        Event::warning(
            "FailedDaemonPod",
            format!("Found failed daemon pod {place}, will try to kill it"),
        )
    } else {
        Event::normal(
            "SucceededDaemonPod",
            format!("Found succeeded daemon pod {place}, will try to delete it"),
        )
    }
}

fn relabel(pod: &Pod, decision: &Decision) -> Write {
    let patch = json!({"metadata": {"uid": pod.meta.uid, "labels": {GENERATION_LABEL: decision.target.generation}}});
    Write::change(&pod.meta, Request::merge_patch(POD, &pod.meta.key, &patch))
        .called("mark as up to date")
        .logged_as("marked as up to date")
        .upstream(Upstream::MayNot(&pods::revisions::History::REVISION_KEPT))
}

fn hold(set: &DaemonSet, decision: &Decision) -> Option<String> {
    if decision.status.is_rolled_out() && decision.work.progress.kept.is_empty() {
        return None;
    }
    let waits = &decision.work.waits;
    if let Some(wait) = waits.iter().find(|wait| wait.is_stuck()).or(waits.first()) {
        return Some(wait.to_string());
    }
    let outdated: Vec<_> = decision.outdated().map(|pod| pod.name()).collect();
    let is_on_delete = matches!(set.spec.update_strategy, Strategy::OnDelete);
    (is_on_delete && !outdated.is_empty()).then(|| {
        format!(
            "waiting for someone to delete the outdated {}, as OnDelete asks",
            name_some("pod", outdated)
        )
    })
}

/// Names what would otherwise keep a rollout waiting in silence.
fn warn_of_waits(set: &DaemonSet, decision: &Decision, plan: &mut Plan<Status>, now: Time) {
    let status = &decision.status;
    let is_rolling = status.updated_number_scheduled < status.current_number_scheduled
        && matches!(set.spec.update_strategy, Strategy::RollingUpdate { .. });
    let waits = &decision.work.waits;
    if is_rolling
        && plan.hold.is_some()
        && let Some(wait) = waits.iter().find(|wait| wait.is_down)
    {
        plan.events
            .push(Event::warning_once("RolloutBlocked", format!("The rollout is {wait}")));
    }

    let mut terminating = Vec::new();
    let mut unbound = None;
    for wait in waits {
        match &wait.cause {
            Cause::Terminating(pod) => terminating.push(pod.clone()),
            Cause::NotReady(pod) if pod.node.is_none() => unbound = unbound.or(Some((wait, pod))),
            _ => {}
        }
    }
    let overdue = Overdue::among(&terminating, now);
    plan.events.extend(overdue.warnings);
    plan.wake_no_later_than(overdue.next);

    let port = set
        .spec
        .template
        .placement
        .host_port()
        .filter(|_| decision.work.progress.surging > 0);
    let Some((port, (wait, pod))) = port.zip(unbound) else {
        return;
    };
    let due = pod.meta.created + TIME_TO_BIND;
    if now < due {
        return plan.wake_no_later_than(due);
    }
    let message = format!(
        "Pod {} is not scheduled beside the old pod of node {}, and both may need the host's port {port}; set maxSurge to 0",
        pod.name(),
        wait.node
    );
    plan.events.push(Event::warning_once("RolloutBlocked", message));
}
