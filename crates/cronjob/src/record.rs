//! Bringing the status up to date with the Jobs, and trimming their history.
//!
//! The Jobs outrank the status: one whose status write was lost is recorded here, before anything is decided.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::Request;
use oarsman_core::controller::Ownership;
use oarsman_core::object::{Str, Time, length};

use crate::cron_job::{CronJob, Status};
use crate::job::{Job, Outcome};

/// How far our clock may be ahead of the server's.
pub const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// The times of the status, as far as they are known. A Job can go before a write of them has succeeded.
#[derive(Default)]
pub struct Unstored {
    pub last_slot: Option<Time>,
    last_success: Option<Time>,
}

pub struct Record {
    pub status: Status,
    /// Jobs that leave `active`.
    pub finished: Vec<Arc<Job>>,
    /// Entries of `active` whose Job the cache lacks.
    pub missing: Vec<Missing>,
    /// Unfinished Jobs that are of no slot, and were not started by hand.
    pub unexpected: Vec<Arc<Job>>,
    /// Second Jobs for a slot that has run, whose create has landed late.
    pub late: Vec<Arc<Job>>,
    /// Finished Jobs beyond the history limits.
    pub expired: Vec<Arc<Job>>,
}

pub struct Missing {
    pub name: Str,
    pub uid: Str,
}

/// `listed` are the Jobs that `status.active` names, whoever controls them now.
pub fn record(cron_job: &CronJob, jobs: &Ownership<Job>, listed: &[Arc<Job>], unstored: &mut Unstored) -> Record {
    let mut record = Record {
        status: cron_job.status.clone(),
        finished: Vec::new(),
        missing: Vec::new(),
        unexpected: Vec::new(),
        late: Vec::new(),
        expired: expired(cron_job, &jobs.members),
    };
    record.status.active.retain(|entry| {
        let Some(job) = listed.iter().find(|job| job.meta.uid == entry.uid) else {
            // One that deletes itself when it ends can go before a sync has seen it finished.
            let departed = jobs.news.iter().find(|job| job.meta.uid == entry.uid);
            match departed.filter(|job| job.outcome.is_some()) {
                Some(job) => record.finished.push(job.clone()),
                None => record.missing.push(Missing {
                    name: entry.name.clone(),
                    uid: entry.uid.clone(),
                }),
            }
            return false;
        };
        if job.outcome.is_some() {
            record.finished.push(job.clone());
        }
        job.outcome.is_none()
    });

    let mut unlisted: Vec<_> = jobs.members.iter().filter(|job| job.outcome.is_none()).collect();
    unlisted.retain(|job| !record.status.lists(&job.meta) && !job.is_manual && job.meta.deleted.is_none());
    unlisted.sort_by(|a, b| a.meta.name().cmp(b.meta.name()));
    for job in unlisted {
        match slot_of(cron_job, job) {
            Some(slot) if is_second_run(cron_job, job, slot) => record.late.push(job.clone()),
            Some(_) => record.status.add_active(&job.meta),
            None => record.unexpected.push(job.clone()),
        }
    }

    let mut last_slot = unstored.last_slot;
    let mut last_success = unstored.last_success;
    for job in jobs.members.iter().chain(&jobs.news) {
        last_slot = last_slot.max(slot_of(cron_job, job));
        if let Some(Outcome::Complete(time)) = job.outcome {
            last_success = last_success.max(time);
        }
    }
    let stored = &cron_job.status;
    unstored.last_slot = last_slot.filter(|slot| Some(*slot) > stored.last_schedule_time);
    unstored.last_success = last_success.filter(|time| Some(*time) > stored.last_successful_time);
    record.status.last_schedule_time = last_slot.max(stored.last_schedule_time);
    record.status.last_successful_time = last_success.max(stored.last_successful_time);
    record
}

/// The write that records a slot also lists its Job, so one that is not listed is another. One that comes much later
/// than a create can take is someone's wish to run the slot again.
fn is_second_run(cron_job: &CronJob, job: &Job, slot: Time) -> bool {
    cron_job.status.last_schedule_time == Some(slot) && job.meta.created <= slot + Request::WRITE_LIFETIME
}

/// A Job is none of ours if it is named for a slot from before the CronJob, or far ahead of its own creation.
fn slot_of(cron_job: &CronJob, job: &Job) -> Option<Time> {
    let created = cron_job.meta.created;
    let earliest = created.min(cron_job.status.last_schedule_time.unwrap_or(created));
    job.slot(cron_job)
        .filter(|slot| (earliest..=job.meta.created + CLOCK_SKEW).contains(slot))
}

fn expired(cron_job: &CronJob, jobs: &[Arc<Job>]) -> Vec<Arc<Job>> {
    // What becomes of them is then for the deletion to say.
    if cron_job.meta.deleted.is_some() {
        return Vec::new();
    }
    let beyond = |limit: Option<i32>, is_chosen: fn(&Outcome) -> bool| {
        let is_of_this_history = |job: &&Arc<Job>| job.outcome.as_ref().is_some_and(is_chosen);
        let mut history: Vec<_> = jobs.iter().filter(is_of_this_history).cloned().collect();
        history.sort_by(|a, b| age(a).cmp(&age(b)));
        history.truncate(history.len().saturating_sub(limit.map_or(usize::MAX, length)));
        history
    };
    let spec = &cron_job.spec;
    let is_complete = |outcome: &Outcome| matches!(outcome, Outcome::Complete(_));
    let is_failed = |outcome: &Outcome| matches!(outcome, Outcome::Failed(_));
    let mut expired = beyond(spec.successful_jobs_history_limit, is_complete);
    expired.extend(beyond(spec.failed_jobs_history_limit, is_failed));
    expired.retain(|job| job.meta.deleted.is_none());
    expired
}

/// The earliest start comes first, and a missing one last.
fn age(job: &Job) -> (bool, Option<Time>, &str) {
    (job.started.is_none(), job.started, job.meta.name())
}
