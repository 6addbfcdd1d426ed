//! A decision as a list of writes, in an order that survives a crash between any two, and what follows from them.

use oarsman_core::controller::{Action, Event, OnFailure, Plan, Sent, Upstream, Write};
use oarsman_core::{Propagation, Request, ResourceType, Verb};
use serde_json::json;

use crate::cron_job::{CronJob, Status};
use crate::decision::{Decision, Memory, Start};
use crate::edits::{SEEN_TIMING, SeenTiming};
use crate::job::{Job, body_for};
use crate::record::Missing;
use crate::{differences, events, ttl};

/// What 0.1.0 noted on a CronJob as it started a Job.
const STARTING: &str = "oarsman/starting";

pub fn plan(cron_job: &CronJob, decision: Decision) -> Plan<Status, Decision> {
    let mut plan = Plan::new(decision.record.status.clone());
    plan.events = events::obstacles(cron_job, &decision);
    // Another process may have listed a Job that our cache has yet to show. Unlisted, that would pass for a second run.
    let confirm_gone = |job: &Missing| {
        let key = cron_job.meta.key.sibling(job.name.clone());
        Write::confirm_gone(ResourceType::JOB, key, job.uid.clone())
    };
    plan.send_or(OnFailure::GiveUp, decision.record.missing.iter().map(confirm_gone));
    plan.send(decision.record.late.iter().map(|job| delete_late(job)));
    plan.send(decision.start.iter().map(|start| start_job(cron_job, &decision, start)));

    if SeenTiming::stored(cron_job).as_ref() != Some(&decision.seen) {
        plan.annotations
            .push((SEEN_TIMING, Some(json!(decision.seen).to_string())));
    }
    if cron_job.annotations.get(STARTING).is_some() {
        plan.annotations.push((STARTING, None));
    }
    // A Job may go only once the status is stored, since until then it is the proof that its slot has run.
    plan.store_status();
    let deleted: Vec<_> = plan
        .writes()
        .filter_map(Write::object)
        .map(|job| job.uid.clone())
        .collect();
    let staying = decision.jobs.iter().filter(|job| !deleted.contains(&job.meta.uid));
    let restorations = staying.filter_map(|job| Some(ttl::restore(&job.meta, job.ttl, job.own_ttl?)));
    plan.send(restorations.map(|write| write.upstream(Upstream::MayNot(&differences::LOST_JOBS_RECORDED))));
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

fn start_job(cron_job: &CronJob, decision: &Decision, start: &Start) -> Write {
    let upstream = differences::of_start(cron_job, decision);
    let before = start.replaces.iter().map(|job| replace(job, upstream));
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

pub fn fold(plan: &mut Plan<Status, Decision>, sent: &[Sent], memory: &mut Memory) {
    for one in sent.iter().filter(|one| one.did(Action::Delete)) {
        if let Some(job) = one.write.object() {
            plan.status.remove_active(job);
        }
    }
    let created = sent.iter().find_map(|one| one.created.as_ref());
    if let (Some(job), Some(start)) = (created, &plan.decision.start) {
        memory.unstored.last_slot = Some(start.slot);
        plan.status.last_schedule_time = Some(start.slot);
        plan.status.add_active(job);
    }
}
