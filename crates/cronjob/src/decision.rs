//! What one sync of a CronJob should do. `writes` then puts that in order.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::{Candidates, Ownership};
use oarsman_core::cron::{Slots, Zone};
use oarsman_core::events::StoredEvent;
use oarsman_core::object::{Time, seconds};

use crate::cron_job::{Concurrency, CronJob};
use crate::due::{Cause, Miss, Rules};
use crate::edits::{EditTimes, SeenTiming};
use crate::hold::Hold;
use crate::job::{self, Job, name_for};
use crate::record::{CLOCK_SKEW, Record, Unstored, record};

/// A timer is set this long after a slot, so that a Job is not older than its slot by the server's clock.
const MARGIN: Duration = Duration::from_millis(100);
/// While a slot's Job is refused, the retries are no further apart than this.
const TRY_INTERVAL: Duration = Duration::from_secs(10);
/// The last of them comes this long before the starting deadline.
const LAST_TRY: Duration = Duration::from_secs(2);

pub struct Snapshot {
    pub jobs: Candidates<Job>,
    /// The Jobs that `status.active` names.
    pub listed: Vec<Arc<Job>>,
    /// Others' Jobs whose names could be those of this CronJob's slots.
    pub namesakes: Vec<Arc<Job>>,
    pub default_zone: Zone,
    pub edit_times: EditTimes,
    /// About the CronJob. Only `explain` has any.
    pub events: Vec<Arc<StoredEvent>>,
}

#[derive(Default)]
pub struct Memory {
    pub unstored: Unstored,
    /// It outranks the annotation, which `kubectl replace` drops and a saved manifest takes back.
    seen: Option<SeenTiming>,
    /// Misses up to this slot have been reported.
    reported: Option<Time>,
}

pub struct Decision {
    pub jobs: Vec<Arc<Job>>,
    pub record: Record,
    pub seen: SeenTiming,
    /// `None` if the schedule or its zone cannot be read.
    pub slots: Option<Slots>,
    pub start: Option<Start>,
    /// Why the latest slot that has come will never start.
    pub skipped: Option<Cause>,
    /// A slot that will never start, the first time that it is found.
    pub miss: Option<Miss>,
    pub hold: Option<Hold>,
    pub next_slot: Option<Time>,
    pub wake_at: Option<Time>,
}

pub struct Start {
    pub slot: Time,
    pub name: String,
    /// Under `Replace`, the Jobs to delete first.
    pub replaces: Vec<Arc<Job>>,
}

pub fn decide(cron_job: &CronJob, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let jobs = Ownership::plan(&cron_job.meta, &snapshot.jobs, |job| job::membership(cron_job, job));
    let Snapshot {
        default_zone,
        edit_times,
        ..
    } = snapshot;
    let slots = cron_job.spec.timing().slots(default_zone);
    let seen = match memory.seen.take().or_else(|| SeenTiming::stored(cron_job)) {
        Some(earlier) => earlier.followed_by(cron_job, *edit_times, default_zone, now),
        None => SeenTiming::first(cron_job, *edit_times, default_zone),
    };
    memory.seen = Some(seen.clone());
    let mut decision = Decision {
        record: record(cron_job, &jobs, &snapshot.listed, &mut memory.unstored),
        jobs: jobs.members,
        seen,
        slots: slots.clone().ok(),
        start: None,
        skipped: None,
        miss: None,
        hold: None,
        next_slot: None,
        wake_at: None,
    };
    match slots {
        _ if cron_job.meta.deleted.is_some() => decision.hold = Some(Hold::Deleted),
        Err(unknown @ Hold::UnknownZone(_)) => decision.hold = Some(unknown),
        _ if cron_job.spec.suspend => decision.hold = Some(Hold::Suspended),
        Err(unreadable) => decision.hold = Some(unreadable),
        Ok(slots) => decision.schedule(cron_job, snapshot, &slots, memory.reported, now),
    }
    if let Some(miss) = &decision.miss {
        memory.reported = Some(miss.slot);
    }
    decision
}

impl Decision {
    /// Only `@every` can have such slots.
    pub fn has_slots_that_share_a_minute(&self) -> bool {
        let Some((slots, next)) = self.slots.as_ref().zip(self.next_slot) else {
            return false;
        };
        slots.schedule.is_periodic()
            && slots
                .first_after(next, next)
                .is_some_and(|later| later < next + seconds(60))
    }

    fn schedule(&mut self, cron_job: &CronJob, snapshot: &Snapshot, slots: &Slots, reported: Option<Time>, now: Time) {
        let status = &self.record.status;
        let base = status.last_schedule_time.unwrap_or(cron_job.meta.created);
        let forbids = cron_job.spec.concurrency_policy == Concurrency::Forbid;
        let rules = Rules {
            slots,
            base,
            edited: self.seen.edited,
            deadline: cron_job.spec.starting_deadline_seconds,
            blocker: status.active.first().filter(|_| forbids).map(|job| &job.name),
        };
        let due = rules.due(reported, now);
        self.skipped = due.obstacle;
        self.miss = due.miss;
        self.next_slot = slots.first_after(now.max(base), base);
        self.wake_at = self.next_slot.map(|slot| slot + MARGIN);

        let Some(slot) = due.slot else {
            if status.last_schedule_time > Some(now + CLOCK_SKEW) {
                self.hold = Some(Hold::LastRunAhead(base));
            } else if self.next_slot.is_none() {
                self.hold = Some(Hold::NoSlot(cron_job.spec.schedule.clone()));
            }
            return;
        };
        self.start_or_hold(cron_job, snapshot, slot);
        if let Some(deadline) = cron_job.spec.starting_deadline_seconds {
            let expiry = slot + seconds(deadline);
            let last_try = expiry - LAST_TRY;
            self.wake_no_later_than(if now < last_try { last_try } else { expiry });
        }
        if self.start.is_some() {
            self.wake_no_later_than(now + TRY_INTERVAL);
        }
    }

    fn wake_no_later_than(&mut self, time: Time) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    fn start_or_hold(&mut self, cron_job: &CronJob, snapshot: &Snapshot, slot: Time) {
        let name = name_for(cron_job, slot);
        let has_the_name = |job: &Arc<Job>| job.meta.name() == name;
        let status = &mut self.record.status;
        // The slots of one minute share a name, and so a Job.
        if self.jobs.iter().any(has_the_name) {
            status.last_schedule_time = Some(slot);
            return;
        }
        if snapshot.namesakes.iter().any(has_the_name) {
            self.hold = Some(Hold::NameTaken(name));
            return;
        }
        let mut replaces = Vec::new();
        match (cron_job.spec.concurrency_policy, status.active.first()) {
            (Concurrency::Forbid, Some(active)) => {
                self.hold = Some(Hold::Forbidden(active.name.to_string()));
                return;
            }
            (Concurrency::Replace, _) => {
                let unrecorded = self.jobs.iter().filter(|job| !cron_job.status.lists(&job.meta));
                let known = snapshot.listed.iter().chain(unrecorded);
                replaces.extend(known.filter(|job| status.lists(&job.meta)).cloned());
            }
            _ => {}
        }
        self.start = Some(Start { slot, name, replaces });
    }
}

#[cfg(test)]
mod tests;
