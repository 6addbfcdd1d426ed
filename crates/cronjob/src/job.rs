//! A Job, as far as its CronJob reads it, and the Job that a slot gets.

use std::collections::BTreeMap;

use oarsman_core::cache::Cached;
use oarsman_core::controller::{Membership, SyncError};
use oarsman_core::cron::Zone;
use oarsman_core::object::{Conditions, Decoder, Meta, ObjectKey, OwnerRef, Time, length};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::cron_job::CronJob;
use crate::ttl::{self, OWN_TTL};

const SCHEDULED: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

#[derive(Debug)]
pub struct Job {
    pub meta: Meta,
    /// From its annotation.
    scheduled: Option<Time>,
    /// Whether `kubectl create job --from` made it.
    pub is_manual: bool,
    /// Its `ttlSecondsAfterFinished`, and the one that it has yet to get.
    pub ttl: Option<i64>,
    pub own_ttl: Option<i64>,
    pub started: Option<Time>,
    /// How many of its pods run.
    pub active: i32,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With its `completionTime`.
    Complete(Option<Time>),
    /// With the condition's message.
    Failed(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawJob {
    metadata: RawMetadata,
    spec: RawSpec,
    status: RawStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawSpec {
    ttl_seconds_after_finished: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawMetadata {
    annotations: RawAnnotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawAnnotations {
    #[serde(rename = "batch.kubernetes.io/cronjob-scheduled-timestamp")]
    scheduled: String,
    #[serde(rename = "cronjob.kubernetes.io/instantiate")]
    instantiate: String,
    #[serde(rename = "oarsman/ttl-seconds-after-finished")]
    own_ttl: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawStatus {
    active: i32,
    start_time: Option<Time>,
    completion_time: Option<Time>,
    conditions: Conditions,
}

impl Cached for Job {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let RawJob { metadata, spec, status } = serde_json::from_slice(json)?;
        let failure = status.conditions.get_true("Failed");
        let outcome = match status.conditions.get_true("Complete") {
            Some(_) => Some(Outcome::Complete(status.completion_time)),
            None => failure.map(|failure| Outcome::Failed(failure.message.clone())),
        };
        Ok(Self {
            meta: decoder.meta(json)?,
            scheduled: serde_json::from_value(metadata.annotations.scheduled.into()).ok(),
            is_manual: metadata.annotations.instantiate == "manual",
            ttl: spec.ttl_seconds_after_finished,
            own_ttl: metadata.annotations.own_ttl.parse().ok(),
            started: status.start_time,
            active: status.active,
            outcome,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn looks_like(&self, earlier: &Self) -> bool {
        self.outcome == earlier.outcome && self.meta.controller == earlier.meta.controller
    }
}

/// Jobs are never adopted or released, and labels play no part.
pub fn membership(_: &CronJob, job: &Job) -> Membership {
    if job.meta.controller.is_some() {
        Membership::Member
    } else {
        Membership::Ignored
    }
}

/// Upstream's name, to the letter: it is what keeps a slot from running twice when the two change places.
pub fn name_for(cron_job: &CronJob, slot: Time) -> String {
    format!("{}-{}", cron_job.meta.name(), slot.unix_seconds().div_euclid(60))
}

impl Job {
    /// The slot that it was started for, if its name says that it is such a Job.
    pub fn slot(&self, cron_job: &CronJob) -> Option<Time> {
        // `kubectl create job --from` may be given any name, such as one that ends in today's date.
        if self.is_manual {
            return None;
        }
        let (_, minutes) = self.meta.name().rsplit_once('-')?;
        let minute = Time::from_seconds(minutes.parse::<i64>().ok()?.saturating_mul(60));
        let fits_name = |slot: &Time| name_for(cron_job, *slot) == self.meta.name();
        self.scheduled.into_iter().chain([minute]).find(fits_name)
    }
}

/// How many pods a new Job starts with.
pub fn first_pods(cron_job: &CronJob) -> usize {
    #[derive(Default, Deserialize)]
    struct JobTemplate {
        spec: JobSpec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct JobSpec {
        parallelism: Option<i32>,
        completions: Option<i32>,
        suspend: bool,
    }
    let JobTemplate { spec } = serde_json::from_str(cron_job.spec.job_template.json()).unwrap_or_default();
    if spec.suspend {
        return 0;
    }
    length(spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX)))
}

/// The JSON of a slot's Job, for its name and its controller.
pub fn body_for(cron_job: &CronJob, slot: Time) -> impl Fn(&ObjectKey, &OwnerRef) -> Result<String, SyncError> + use<> {
    #[derive(Deserialize)]
    struct JobTemplate {
        spec: BTreeMap<String, Box<RawValue>>,
    }

    let template = cron_job.spec.job_template.clone();
    // Only `timeZone` gives the annotation an offset, whatever zone the schedule was read in.
    let zone = cron_job.spec.time_zone.as_ref().and_then(|name| name.parse().ok());
    let mut annotations = template.annotations();
    annotations.insert(SCHEDULED.into(), zone.unwrap_or(Zone::UTC).rfc_3339(slot));
    move |key, owner| {
        let JobTemplate { mut spec } = serde_json::from_str(template.json())?;
        let mut annotations = annotations.clone();
        if let Some(own) = ttl::lengthen(&mut spec)? {
            annotations.insert(OWN_TTL.into(), own.to_string());
        }
        let spec = serde_json::to_string(&spec)?;
        let metadata = json!({
            "name": key.name(), "labels": template.labels(), "annotations": annotations, "ownerReferences": [owner],
        });
        Ok(format!(
            r#"{{"apiVersion":"batch/v1","kind":"Job","metadata":{metadata},"spec":{spec}}}"#
        ))
    }
}
