//! Where a CronJob stands, in plain words.

use oarsman_core::controller::Explanation;
use oarsman_core::cron::Zone;
use oarsman_core::events::StoredEvent;
use oarsman_core::object::Time;

use crate::cron_job::CronJob;
use crate::decision::{Decision, Snapshot};
use crate::events::MISS_SCHEDULE;
use crate::hold::Hold;
use crate::job::Outcome;

pub fn explain(cron_job: &CronJob, snapshot: &Snapshot, decision: &Decision) -> Explanation {
    let zone = decision
        .slots
        .as_ref()
        .map_or(&snapshot.default_zone, |slots| &slots.zone);
    let mut explanation = Explanation::new(state(decision, zone));
    explanation.stuck = decision.hold.as_ref().and_then(Hold::warning).is_some();
    if let Some(start) = &decision.start
        && let Some(refusal) = latest(snapshot, "FailedCreate", Some(start.slot))
    {
        explanation.waiting = Some(format!("waiting to try again: {}", refusal.message));
        explanation.stuck = true;
    }

    explanation.failures.extend(last_failure(cron_job, decision));
    explanation.failures.extend(last_miss(snapshot, decision, zone));
    explanation.doubts.extend(zone_doubt(cron_job, decision));
    explanation.warnings.clone_from(&explanation.doubts);
    explanation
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

fn latest<'a>(snapshot: &'a Snapshot, reason: &str, since: Option<Time>) -> Option<&'a StoredEvent> {
    let events = snapshot.events.iter().map(|event| &**event);
    events
        .filter(|event| event.reason == reason && event.time >= since)
        .max_by_key(|event| event.time)
}

fn last_miss(snapshot: &Snapshot, decision: &Decision, zone: &Zone) -> Option<String> {
    if let Some(miss) = &decision.miss {
        return Some(format!(
            "the run of {} is skipped, since {miss}",
            zone.in_words(miss.slot)
        ));
    }
    // Once a later slot has run, only an event remembers.
    let event = latest(snapshot, MISS_SCHEDULE, None)?;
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
