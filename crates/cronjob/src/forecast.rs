//! A plan's writes in the common form, and where they depart from upstream's on purpose.

use std::time::Duration;

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, Write};
use oarsman_core::object::{Time, length};

use crate::cron_job::CronJob;
use crate::due::Cause;
use crate::job::first_pods;
use crate::plan::Plan;

const JOB: &ResourceType = &ResourceType::JOB;
const MINUTE: Duration = Duration::from_secs(60);

const NO_RUN_FROM_BEFORE_AN_EDIT: Difference = Difference::new(
    "no-run-from-before-an-edit",
    "a changed schedule starts no Job for a time that lay before the change",
);
const REPEATED_HOUR: Difference = Difference::new(
    "repeated-hour",
    "a schedule with a fixed hour runs once when summer time ends, and not twice",
);
const LOST_RUNS_START: Difference = Difference::new(
    "lost-runs-start",
    "a run is started that upstream loses after a gap, or to a deadline on @every",
);
const LOST_JOBS_RECORDED: Difference = Difference::new(
    "lost-jobs-recorded",
    "a Job whose status write was lost is recorded, so that Forbid and Replace see it",
);

pub fn forecast(cron_job: &CronJob, plan: &Plan, now: Time) -> Forecast {
    let mut forecast = Forecast::default();
    forecast.wake_at = plan.wake_at;
    if let Some(start) = &plan.start {
        let is_every = plan.slots.as_ref().is_some_and(|slots| slots.schedule.is_periodic());
        let may_be_lost = plan.miss.is_some() || is_every && cron_job.spec.starting_deadline_seconds.is_some();
        let upstream = if may_be_lost {
            Upstream::Unless(&LOST_RUNS_START)
        } else {
            Upstream::Tries
        };
        forecast.add(Write::to_child(Action::Create, JOB, &start.name), upstream);
        forecast.add_each(Action::Delete, JOB, &start.replaces, upstream);
        forecast.later_creates = first_pods(cron_job);
        forecast.later_deletes = start.replaces.iter().map(|job| length(job.active)).sum();
    }
    forecast.add_each(Action::Delete, JOB, &plan.record.expired, Upstream::Tries);
    add_status(&mut forecast, cron_job, plan);

    let Some(slots) = &plan.slots else {
        return forecast;
    };
    // Upstream's timer and ours go off together, so its Job can show before our plan for that slot.
    if let Some(slot) = plan.next_slot {
        forecast.accept(Write::to_child(
            Action::Create,
            JOB,
            crate::job::name_for(cron_job, slot),
        ));
    }
    if plan.skipped == Some(Cause::BeforeEdit) {
        forecast.depart(&NO_RUN_FROM_BEFORE_AN_EDIT);
    }
    if plan.record.status.active.len() > cron_job.status.active.len() {
        forecast.depart(&LOST_JOBS_RECORDED);
    }
    // The clocks go back by two hours at most, and each repeat follows a slot that has run.
    let last_slot = cron_job
        .status
        .last_schedule_time
        .filter(|slot| now < *slot + 121 * MINUTE);
    if last_slot.is_some_and(|slot| {
        [30, 60, 120]
            .iter()
            .any(|shift| slots.repeats_at(slot + *shift * MINUTE))
    }) {
        forecast.depart(&REPEATED_HOUR);
    }
    forecast
}

fn add_status(forecast: &mut Forecast, cron_job: &CronJob, plan: &Plan) {
    let stored = &cron_job.status;
    let planned = &plan.record.status;
    // Upstream writes this much even when the rest of its sync fails.
    let upstream = if plan.record.finished.is_empty() {
        Upstream::Tries
    } else {
        Upstream::Always
    };
    forecast.add_status("active", stored.active.len(), planned.active.len(), upstream);
    let text = |time: Option<Time>| time.map(|time| time.to_string()).unwrap_or_default();
    forecast.add_status(
        "lastSuccessfulTime",
        text(stored.last_successful_time),
        text(planned.last_successful_time),
        Upstream::Tries,
    );
    forecast.add_status(
        "lastScheduleTime",
        text(stored.last_schedule_time),
        text(planned.last_schedule_time),
        Upstream::MayNot(&LOST_JOBS_RECORDED),
    );
}
