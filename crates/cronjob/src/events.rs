//! What a CronJob is told of its schedule, and of the Jobs that leave its status.

use oarsman_core::controller::Event;

use crate::cron_job::CronJob;
use crate::decision::Decision;
use crate::due::{Cause, Miss, TOO_MANY_MISSED};
use crate::hold::Hold;
use crate::job::Outcome;
use crate::record::Missing;
use crate::record::Record;

pub const MISS_SCHEDULE: &str = "MissSchedule";

pub fn obstacles(cron_job: &CronJob, decision: &Decision) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(miss) = &decision.miss {
        events.extend(missed(cron_job, miss));
    }
    if let Some((reason, message)) = decision.hold.as_ref().and_then(Hold::warning) {
        events.push(Event::warning_once(reason, message));
    }
    if matches!(decision.hold, Some(Hold::Forbidden(_))) {
        let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
        events.push(Event::normal("JobAlreadyActive", message));
    }
    if cron_job.spec.timing().zone_prefix().is_some() {
        let message = "A TZ or CRON_TZ prefix in the schedule is not supported by Kubernetes; use spec.timeZone";
        events.push(Event::warning_once("UnsupportedSchedule", message));
    }
    if decision.has_slots_that_share_a_minute() {
        let message = "The schedule has several slots a minute, but those of one minute share a name, and so one Job";
        events.push(Event::warning_once(MISS_SCHEDULE, message));
    }
    for job in &decision.record.unexpected {
        let message = format!(
            "Saw a job that the controller did not create or forgot: {}",
            job.meta.name()
        );
        events.push(Event::warning_once("UnexpectedJob", message));
    }
    events
}

fn missed(cron_job: &CronJob, miss: &Miss) -> Vec<Event> {
    if miss.cause == Cause::BeforeEdit {
        // Nobody expected this one to run.
        return vec![Event::normal("ScheduleChanged", miss.message()).vital().logged()];
    }
    let mut events = vec![Event::warning(MISS_SCHEDULE, miss.message()).vital().logged()];
    if miss.earlier + 1 >= TOO_MANY_MISSED && cron_job.spec.starting_deadline_seconds.is_none() {
        let message = "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        events.push(Event::warning("TooManyMissedTimes", message).vital());
    }
    events
}

pub fn departures(record: &Record) -> Vec<Event> {
    let mut events = Vec::new();
    for job in &record.finished {
        if record.expired.iter().any(|expired| expired.meta.uid == job.meta.uid) {
            continue;
        }
        let condition = match job.outcome {
            Some(Outcome::Failed(_)) => "Failed",
            _ => "Complete",
        };
        let message = format!("Saw completed job: {}, condition: {condition}", job.meta.name());
        events.push(Event::normal("SawCompletedJob", message));
    }
    for Missing { name, .. } in &record.missing {
        events.push(Event::normal("MissingJob", format!("Active job went missing: {name}")).logged());
    }
    events
}
