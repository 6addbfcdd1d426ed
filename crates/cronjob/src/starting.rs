//! The note that a Job is about to be created, for Jobs that delete themselves.
//!
//! A Job's name shows that its slot has run until the status does. With `ttlSecondsAfterFinished` the Job can run and
//! go while no controller is there to record it, and the slot would run again. So a note is stored first.

use std::time::Duration;

use oarsman_core::object::{Time, seconds};
use serde::{Deserialize, Serialize};

use crate::cron_job::CronJob;

/// The annotation of the CronJob that holds a [`Note`], in JSON.
pub const STARTING: &str = "oarsman/starting";
/// No Job gets a pod, runs it and is marked finished in less than this.
const SHORTEST_RUN: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub slot: Time,
    pub written: Time,
}

/// How long its Jobs stay once they have finished, unless that is for the CronJob to decide.
pub fn time_to_live(cron_job: &CronJob) -> Option<Duration> {
    #[derive(Deserialize)]
    struct JobTemplate {
        spec: JobSpec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct JobSpec {
        ttl_seconds_after_finished: i64,
    }

    let template: JobTemplate = serde_json::from_str(cron_job.spec.job_template.json()).ok()?;
    Some(seconds(template.spec.ttl_seconds_after_finished))
}

impl Note {
    /// `None` if there is none that can be read.
    pub fn of(cron_job: &CronJob) -> Option<Self> {
        serde_json::from_str(cron_job.annotations.get(STARTING)?).ok()
    }
}

/// Whether a Job for `slot` may have been created, and has had the time to finish and go.
pub fn may_have_run(cron_job: &CronJob, slot: Time, now: Time) -> bool {
    let Some(note) = Note::of(cron_job) else {
        return false;
    };
    note.slot == slot && time_to_live(cron_job).is_some_and(|ttl| now > note.written + SHORTEST_RUN + ttl)
}
