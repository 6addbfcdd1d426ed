//! Where a plan departs from upstream's on purpose, and which of its status upstream would write too.

use std::time::Duration;

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, WriteKey};
use oarsman_core::object::{Time, length};

use crate::cron_job::CronJob;
use crate::decision::Decision;
use crate::due::Cause;
use crate::job::first_pods;

const JOB: &ResourceType = &ResourceType::JOB;
const MINUTE: Duration = Duration::from_secs(60);

pub const LATE_RUN: Difference = Difference::new("late-run", "a second Job for a slot that has run is deleted");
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
pub const LOST_JOBS_RECORDED: Difference = Difference::new(
    "lost-jobs-recorded",
    "a Job whose status write was lost is recorded, so that Forbid and Replace see it",
);

/// Whether upstream would start the slot that is due.
pub fn of_start(cron_job: &CronJob, decision: &Decision) -> Upstream {
    let is_every = decision
        .slots
        .as_ref()
        .is_some_and(|slots| slots.schedule.is_periodic());
    let may_be_lost = decision.miss.is_some() || is_every && cron_job.spec.starting_deadline_seconds.is_some();
    if may_be_lost {
        Upstream::MayNot(&LOST_RUNS_START)
    } else {
        Upstream::Tries
    }
}

pub fn compare(cron_job: &CronJob, decision: &Decision, forecast: &mut Forecast, now: Time) {
    if let Some(start) = &decision.start {
        forecast.later_creates = first_pods(cron_job);
        forecast.later_deletes = start.replaces.iter().map(|job| length(job.active)).sum();
    }
    add_status(forecast, cron_job, decision);
    let Some(slots) = &decision.slots else {
        return;
    };
    // Upstream's timer and ours go off together, so its Job can show before our plan for that slot.
    if let Some(slot) = decision.next_slot {
        forecast.accepted.push(WriteKey::to_child(
            Action::Create,
            JOB,
            crate::job::name_for(cron_job, slot),
        ));
    }
    if decision.skipped == Some(Cause::BeforeEdit) {
        forecast.depart(&NO_RUN_FROM_BEFORE_AN_EDIT);
    }
    if decision.record.status.active.len() > cron_job.status.active.len() {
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
}

fn add_status(forecast: &mut Forecast, cron_job: &CronJob, decision: &Decision) {
    let stored = &cron_job.status;
    let planned = &decision.record.status;
    // Upstream writes this much even when the rest of its sync fails.
    let upstream = if decision.record.finished.is_empty() {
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
