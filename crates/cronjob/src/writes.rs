//! A decision as a list of writes, in an order that survives a crash between any two, and what follows from them.

use oarsman_core::controller::{Action, Event, OnFailure, Plan, Sent, SyncError, Upstream, Write};
use oarsman_core::object::Time;
use oarsman_core::{ErrorClass, Propagation, Request, ResourceType, Verb};
use serde_json::json;

use crate::cron_job::{CronJob, Status};
use crate::decision::{Decision, Memory, Start};
use crate::job::{Job, body_for};
use crate::record::Missing;
use crate::starting::{Note, STARTING, time_to_live};
use crate::{differences, events};

pub fn plan(cron_job: &CronJob, decision: Decision, now: Time) -> Plan<Status, Decision> {
    let mut plan = Plan::new(decision.record.status.clone());
    plan.events = events::obstacles(cron_job, &decision);
    // Another process may have listed a Job that our cache has yet to show. Unlisted, that would pass for a second run.
    let confirm_gone = |job: &Missing| {
        let key = cron_job.meta.key.sibling(job.name.clone());
        Write::confirm_gone(ResourceType::JOB, key, job.uid.clone())
    };
    plan.send_or(OnFailure::GiveUp, decision.record.missing.iter().map(confirm_gone));
    plan.send(decision.record.late.iter().map(|job| delete_late(job)));
    plan.send(
        decision
            .start
            .iter()
            .map(|start| start_job(cron_job, &decision, start, now)),
    );

    // A note goes with the write that records its run, or a later one.
    let last_slot = plan.status.last_schedule_time;
    let records_a_run = last_slot != cron_job.status.last_schedule_time;
    if decision.start.is_none() && records_a_run && Note::of(cron_job).is_some_and(|note| last_slot >= Some(note.slot))
    {
        plan.annotations.push((STARTING, None));
    }
    // History goes only once the status is stored, since until then a Job is the proof that its slot has run.
    plan.store_status();
    plan.send(
        decision
            .record
            .expired
            .iter()
            .map(|job| delete(job).called("delete the old")),
    );

    plan.holding(decision.hold.as_ref());
    plan.wake_at = decision.wake_at;
    plan.with_decision(decision)
}

fn start_job(cron_job: &CronJob, decision: &Decision, start: &Start, now: Time) -> Write {
    let upstream = differences::of_start(cron_job, decision);
    let mut before: Vec<_> = start.replaces.iter().map(|job| replace(job, upstream)).collect();
    if time_to_live(cron_job).is_some() {
        let note = Note {
            slot: start.slot,
            written: now,
        };
        before.push(Write::annotate_owner(STARTING, json!(note).to_string()));
    }
    let slot = decision
        .slots
        .as_ref()
        .map(|slots| slots.zone.in_words(start.slot))
        .unwrap_or_default();
    let key = cron_job.meta.key.sibling(start.name.as_str());
    Write::create(ResourceType::JOB, key, body_for(cron_job, start.slot))
        .because(format!(", for {slot}"))
        .on_success(Event::normal("SuccessfulCreate", format!("Created job {}", start.name)))
        .on_failure("FailedCreate", "Error creating job: ")
        .upstream(upstream)
        .after(before)
}

fn replace(job: &Job, upstream: Upstream) -> Write {
    delete(job).because(", as Replace asks").upstream(upstream)
}

/// It is locked by its version, since the cache may show the slot's first Job as unfinished when it is not.
fn delete_late(job: &Job) -> Write {
    let preconditions = json!({"uid": job.meta.uid, "resourceVersion": job.meta.version.to_string()});
    let options = json!({"preconditions": preconditions, "propagationPolicy": Propagation::Background});
    let request = Request::new(Verb::Delete, &ResourceType::JOB, &job.meta.key, options.to_string());
    Write::change(&job.meta, request)
        .because(", since its slot has run")
        .upstream(Upstream::MayNot(&differences::LATE_RUN))
}

/// A Job's default would leave its pods behind.
fn delete(job: &Job) -> Write {
    let meta = &job.meta;
    Write::change(
        meta,
        Request::delete(&ResourceType::JOB, &meta.key, &meta.uid, Propagation::Background),
    )
    .confirmed()
    .on_success(Event::normal(
        "SuccessfulDelete",
        format!("Deleted job {}", meta.name()),
    ))
    .on_failure("FailedDelete", "Deleted job: ")
}

pub fn fold(cron_job: &CronJob, plan: &mut Plan<Status, Decision>, sent: &[Sent], memory: &mut Memory) {
    for one in sent.iter().filter(|one| one.did(Action::Delete)) {
        if let Some(job) = one.write.object() {
            plan.status.remove_active(job);
        }
    }
    let create = sent.iter().find(|one| one.write.action() == Action::Create);
    let (Some(create), Some(start)) = (create, &plan.decision.start) else {
        return;
    };
    let is_refused = create.error.as_ref().is_some_and(is_certain);
    memory.slots.refused = is_refused.then_some(start.slot);
    if let Some(job) = &create.created {
        memory.unstored.last_slot = Some(start.slot);
        plan.status.last_schedule_time = Some(start.slot);
        plan.status.add_active(job);
    }
    // A Job that has the name may be this slot's, and the note is then still needed.
    let is_name_free = create
        .error
        .as_ref()
        .is_some_and(|error| !matches!(error.class(), ErrorClass::NameTaken | ErrorClass::Stale));
    let has_note = time_to_live(cron_job).is_some() || Note::of(cron_job).is_some();
    if has_note && (create.created.is_some() || is_refused && is_name_free) {
        plan.annotations.push((STARTING, None));
    }
}

/// Whether this create has certainly made no Job.
fn is_certain(error: &SyncError) -> bool {
    !matches!(error, SyncError::Api(error) if error.may_have_applied())
}
