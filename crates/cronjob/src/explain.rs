//! Where a CronJob stands, in plain words.

use oarsman_core::controller::{Explanation, StuckReason, Trouble};
use oarsman_core::cron::Zone;
use oarsman_core::object::Time;

use crate::cron_job::{Concurrency, CronJob};
use crate::decision::{Decision, Snapshot};
use crate::events::MISS_SCHEDULE;
use crate::hold::Hold;
use crate::job::Outcome;
use crate::ttl;

/// A run that is merely late holds back fewer.
const BLOCKED_RUNS: usize = 3;

pub fn explain(cron_job: &CronJob, snapshot: &Snapshot, decision: &Decision) -> Explanation {
    let zone = decision
        .slots
        .as_ref()
        .map_or(&snapshot.default_zone, |slots| &slots.zone);
    let mut explanation = Explanation::new(state(decision, zone));
    // A release does not wait for a run.
    explanation.done = decision.hold.as_ref().and_then(Hold::warning).is_none();
    explanation.failures.extend(last_failure(cron_job, decision));
    explanation.failures.extend(last_miss(snapshot, decision, zone));
    explanation.doubts.extend(zone_doubt(cron_job, decision));
    explanation.warnings.clone_from(&explanation.doubts);
    explanation
}

pub fn troubles(cron_job: &CronJob, decision: &Decision, now: Time) -> Vec<Trouble> {
    let explain_job = |name: &str| format!("oarsman explain job/{name} -n {}", cron_job.meta.key.namespace());
    if let Some(hold) = &decision.hold
        && let Some((_, message)) = hold.warning()
    {
        let reason = if matches!(hold, Hold::NameTaken(_)) {
            StuckReason::Refused
        } else {
            StuckReason::InvalidSchedule
        };
        return vec![Trouble::new(reason, message)];
    }
    let Some(slots) = decision.slots.as_ref().filter(|_| !cron_job.spec.suspend) else {
        return Vec::new();
    };
    let status = &decision.record.status;
    let created = cron_job.meta.created;
    let base = status.last_schedule_time.unwrap_or(created);
    let mut troubles = Vec::new();
    if let Some(active) = status.active.first()
        && cron_job.spec.concurrency_policy == Concurrency::Forbid
        && slots.count_between(base, now, base, BLOCKED_RUNS) == BLOCKED_RUNS
    {
        let message = format!("Job {} has kept {BLOCKED_RUNS} or more runs from starting", active.name);
        troubles.push(Trouble::new(StuckReason::RunsBlocked, message).mended_by(explain_job(&active.name)));
    }
    let ended = decision.jobs.iter().filter(|job| job.outcome.is_some());
    let last = ended
        .filter_map(|job| Some((job.slot(cron_job)?, job)))
        .max_by_key(|(slot, _)| *slot);
    if let Some((slot, job)) = last
        && let Some(Outcome::Failed(why)) = &job.outcome
        && slots.count_between(status.last_successful_time.unwrap_or(created), slot, base, 1) > 0
    {
        let name = job.meta.name();
        let message = format!("Job {name} failed, and the run before it did not succeed either: {why}");
        troubles.push(Trouble::new(StuckReason::RunsFailing, message).mended_by(explain_job(name)));
    } else if status.active.is_empty()
        && last.is_none_or(|(slot, _)| slot < base)
        && slots.count_between(status.last_successful_time.unwrap_or(created), base, base, 1) > 0
        && !ttl::is_zero(&cron_job.spec.job_template)
    {
        let message = "its last two runs have not succeeded, and their Jobs are gone";
        troubles.push(Trouble::new(StuckReason::RunsFailing, message));
    }
    troubles
}

fn state(decision: &Decision, zone: &Zone) -> String {
    let status = &decision.record.status;
    let mut parts = vec![match status.last_schedule_time {
        Some(slot) => format!("last run {}", zone.in_words(slot)),
        None => "no run yet".into(),
    }];
    parts.extend(
        decision
            .next_slot
            .map(|slot| format!("next {} ({zone})", zone.in_words(slot))),
    );
    parts.push(match &status.active[..] {
        [] => "no Job active".into(),
        [one] => format!("Job {} active", one.name),
        several => format!("{} Jobs active", several.len()),
    });
    parts.join(", ")
}

fn last_miss(snapshot: &Snapshot, decision: &Decision, zone: &Zone) -> Option<String> {
    if let Some(miss) = &decision.miss {
        return Some(format!(
            "the run of {} is skipped, since {miss}",
            zone.in_words(miss.slot)
        ));
    }
    // Once a later slot has run, only an event remembers.
    let misses = snapshot.events.iter().filter(|event| event.reason == MISS_SCHEDULE);
    let event = misses.max_by_key(|event| event.time)?;
    Some(event.message.replacen("Missed", "it missed a", 1))
}

fn last_failure(cron_job: &CronJob, decision: &Decision) -> Option<String> {
    let last_slot = decision.record.status.last_schedule_time?;
    let job = decision.jobs.iter().find(|job| job.slot(cron_job) == Some(last_slot))?;
    let Some(Outcome::Failed(why)) = &job.outcome else {
        return None;
    };
    Some(format!("Job {} failed: {why}", job.meta.name()))
}

/// No API shows the zone in which upstream reads a schedule that names none, but its past runs do.
fn zone_doubt(cron_job: &CronJob, decision: &Decision) -> Option<String> {
    let slots = decision.slots.as_ref()?;
    let last_slot = cron_job.status.last_schedule_time?;
    if cron_job.spec.timing().zone_name().is_some() || slots.includes(last_slot) || slots.repeats_at(last_slot) {
        return None;
    }
    Some(format!(
        "Its last run, at {}, does not fit {:?} in {}. Unless the schedule has changed since, set spec.timeZone or \
         --cron-time-zone to the zone in which it ran",
        slots.zone.in_words(last_slot),
        cron_job.spec.schedule,
        slots.zone
    ))
}
