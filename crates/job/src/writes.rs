//! A decision as a list of writes, in an order that survives a crash between any two.

use std::collections::HashSet;
use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::controller::{Event, OnFailure, OwnershipPatches, Plan, Upstream, Write};
use oarsman_core::object::{Time, format_duration};
use oarsman_core::pods::{self, Pod};

use crate::crashes::{self, CONTAINER_FAILED, TIMED_OUT};
use crate::decision::Decision;
use crate::differences::{self, PENDING_TIMEOUT};
use crate::draft;
use crate::hold::Hold;
use crate::index_names::{INDEX_FLOORS, IndexFloors};
use crate::job::{BUILT_IN, Job, Status};
use crate::memory::Memory;
use crate::outcome::Outcome;
use crate::status::finish_if_counted;
use crate::tracking::{JobPod, MANAGED_BY, TRACKING_FINALIZER};

const POD: &ResourceType = &ResourceType::POD;

pub fn plan(job: &Job, decision: Decision, memory: &mut Memory, now: Time) -> Plan<Status, Decision> {
    let mut plan = Plan::new(job.status.clone());
    plan.events.clone_from(&decision.warnings);
    plan.send_or(OnFailure::GiveUp, decision.pods.writes(POD, &ownership_patches(job)));
    if !decision.is_understood {
        return plan.with_decision(decision);
    }
    plan.status = decision.status.clone();
    memory.started = plan.status.start_time;
    if decision.index_floors != IndexFloors::stored(job) {
        plan.annotations
            .push((INDEX_FLOORS, decision.index_floors.annotation()));
    }

    plan.send(decision.scaling.remove.iter().map(|pod| remove_uncounted(pod)));
    plan.send(decision.timed_out.iter().map(|pod| delete_for_pending(pod, &decision)));
    let new_pods = creates(job, &decision, now).into_iter();
    if memory.doubts_status {
        plan.send(new_pods.map(Write::confirmed_with_status));
    } else {
        plan.send(new_pods);
    }

    let untrack = &decision.recorded.untrack;
    if untrack.is_empty() && decision.stop.is_empty() {
        finish_if_counted(job, &decision, 0, memory, &mut plan.status, now);
    } else {
        // The verdict and the lists are stored first: stopping pods and removing finalizers destroys the evidence.
        plan.store_status();
        let upstream = differences::of_counting(job, &decision, now);
        match decision.verdict.as_ref().map(|verdict| verdict.outcome) {
            Some(Outcome::Success) => plan.send(release_and_stop(&decision, upstream)),
            Some(Outcome::Failure) | None => {
                let crashes = crashes::describe(&decision.stop).into_iter();
                plan.events
                    .extend(crashes.map(|(_, crash)| Event::warning(CONTAINER_FAILED, crash).vital()));
                plan.send(decision.stop.iter().map(|pod| stop(pod)));
                plan.send(untrack.iter().map(|pod| release_counted(pod, upstream)));
            }
        }
        plan.store_status();
    }

    plan.failure = memory.finalizer_failure().or(decision.damping.clone().map(Into::into));
    // A suspended Job says so in a condition, and a queue may hold thousands.
    plan.holding(decision.hold.as_ref().filter(|hold| **hold != Hold::Suspended));
    plan.wake_at = decision.wake_at;
    plan.with_decision(decision)
}

fn ownership_patches(job: &Job) -> OwnershipPatches {
    let mut patches = OwnershipPatches::default();
    patches.finalizers.push(TRACKING_FINALIZER);
    if job.spec.manager() != BUILT_IN {
        patches.annotations.insert(MANAGED_BY, job.spec.manager().into());
    }
    patches
}

fn creates(job: &Job, decision: &Decision, now: Time) -> Vec<Write> {
    let new_pods = &decision.scaling.create;
    if new_pods.is_empty() {
        return Vec::new();
    }
    let upstream = differences::of_creates(job, decision, now);
    let common = draft::common(job);
    if !job.spec.is_indexed() {
        let like_pods = pods::create(common, new_pods.len());
        return like_pods.into_iter().map(|write| write.upstream(upstream)).collect();
    }
    let common = Arc::new(common);
    let mut writes = Vec::new();
    for pod in new_pods {
        let Some(index) = pod.index else { continue };
        let write = draft::create_for_index(job, &common, index, *pod).numbered_from(decision.index_floors.of(index));
        writes.push(write.known_as(differences::for_index(index)).upstream(upstream));
    }
    writes
}

/// It is confirmed, since the pod's work is lost with it.
fn remove_uncounted(pod: &Pod) -> Write {
    let delete = pods::delete(pod).because("without counting a failure");
    if !pod.is_tracked() {
        return delete.confirmed();
    }
    // A pod that has just finished must stay to be counted.
    let untrack = Write::remove_finalizer_if_unchanged(POD, &pod.meta, TRACKING_FINALIZER);
    reporting_refusal(untrack, pod).unmentioned().confirmed().then(delete)
}

/// It keeps the finalizer, so that it counts as failed.
fn delete_for_pending(pod: &Pod, decision: &Decision) -> Write {
    let limit = format_duration(decision.pending_timeout.unwrap_or_default());
    let why = pod.explanation.as_deref().unwrap_or("no reason was reported");
    let message = format!("Pod {} was Pending for {limit}: {why}", pod.name());
    pods::delete_if_unchanged(pod)
        .because("for staying Pending")
        .on_success(Event::warning(TIMED_OUT, message).vital())
        .assists()
        .upstream(Upstream::MayNot(&PENDING_TIMEOUT))
}

/// After a success, a pod is stopped only once it has lost the finalizer. With that, it would count as failed.
fn release_and_stop(decision: &Decision, upstream: Upstream) -> Vec<Write> {
    let running: HashSet<_> = decision.stop.iter().map(|pod| &pod.meta.uid).collect();
    let untracked = decision.stop.iter().filter(|pod| !pod.is_tracked());
    let mut writes: Vec<_> = untracked.map(|pod| stop(pod)).collect();
    for pod in &decision.recorded.untrack {
        let mut write = release_counted(pod, upstream);
        if running.contains(&pod.meta.uid) {
            write = write.then(stop(pod));
        }
        writes.push(write);
    }
    writes
}

fn stop(pod: &Pod) -> Write {
    pods::delete(pod).because("since the Job is over")
}

fn release_counted(pod: &Pod, upstream: Upstream) -> Write {
    let untrack = Write::remove_finalizer(POD, &pod.meta, TRACKING_FINALIZER);
    reporting_refusal(untrack, pod)
        .called("count and release")
        .upstream(upstream)
}

fn reporting_refusal(untrack: Write, pod: &Pod) -> Write {
    let lead = format!("Error removing the tracking finalizer from pod {}: ", pod.name());
    untrack.on_failure("FailedRemoveFinalizer", lead)
}
