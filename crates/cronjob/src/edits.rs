//! When the schedule was last changed. No slot from before that runs.
//!
//! An annotation keeps the schedule that was last seen, so that any leader can tell that it has changed. `managedFields`
//! then say when. They would not do alone, since a manager has one time for all its fields.

use oarsman_core::cache::Cached;
use oarsman_core::cron::Zone;
use oarsman_core::object::{Decoder, Meta, Time};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::cron_job::CronJob;
use crate::timing::Timing;

/// The annotation of the CronJob that holds a [`SeenTiming`], in JSON.
pub const SEEN_TIMING: &str = "oarsman/schedule";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SeenTiming {
    #[serde(flatten)]
    timing: Timing,
    /// The slots up to this are passed over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited: Option<Time>,
}

/// By when each field had its present value, going by the server's clock.
#[derive(Clone, Copy, Default)]
pub struct EditTimes {
    pub schedule: Option<Time>,
    pub time_zone: Option<Time>,
}

/// A CronJob, as far as its `managedFields` go.
pub struct Managed {
    meta: Meta,
    pub times: EditTimes,
}

impl SeenTiming {
    /// `None` if there is none that can be read.
    pub fn stored(cron_job: &CronJob) -> Option<Self> {
        serde_json::from_str(cron_job.annotations.get(SEEN_TIMING)?).ok()
    }

    /// For a CronJob that no oarsman has seen. Only a last run that does not fit shows that it has been changed.
    pub fn first(cron_job: &CronJob, times: EditTimes, default_zone: &Zone) -> Self {
        let timing = cron_job.spec.timing();
        let last_run = cron_job.status.last_schedule_time;
        let is_misfit = match (timing.slots(default_zone), last_run) {
            (Ok(slots), Some(last_run)) => !slots.includes(last_run),
            _ => false,
        };
        let is_edited = is_misfit && cron_job.meta.generation > 1;
        Self {
            timing,
            edited: times.schedule.max(times.time_zone).filter(|_| is_edited),
        }
    }

    pub fn followed_by(self, cron_job: &CronJob, times: EditTimes, default_zone: &Zone, now: Time) -> Self {
        let timing = cron_job.spec.timing();
        if timing == self.timing {
            return self;
        }
        let now = now.whole_seconds();
        let mut edited = Time::default();
        if timing.schedule != self.timing.schedule {
            edited = times.schedule.unwrap_or(now);
        }
        if timing.time_zone != self.timing.time_zone {
            edited = edited.max(times.time_zone.unwrap_or(now));
        }
        edited = edited.min(now);

        let base = cron_job.status.last_schedule_time.unwrap_or(cron_job.meta.created);
        let slots = timing.slots(default_zone).ok();
        let last_before_edit = slots.and_then(|slots| slots.latest(base, edited));
        let was_due_anyway = last_before_edit.is_some_and(|slot| self.names(slot, default_zone));
        Self {
            timing,
            edited: if was_due_anyway { self.edited } else { Some(edited) },
        }
    }

    fn names(&self, slot: Time, default_zone: &Zone) -> bool {
        let slots = self.timing.slots(default_zone);
        slots.is_ok_and(|slots| !slots.schedule.is_periodic() && slots.includes(slot))
    }
}

#[derive(Deserialize)]
struct RawCronJob {
    metadata: RawMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawMetadata {
    managed_fields: Vec<RawEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawEntry {
    time: Option<Time>,
    fields_v1: RawFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawFields {
    #[serde(rename = "f:spec")]
    spec: RawSpecFields,
}

#[derive(Default, Deserialize)]
struct RawSpecFields {
    #[serde(rename = "f:schedule")]
    schedule: Option<IgnoredAny>,
    #[serde(rename = "f:timeZone")]
    time_zone: Option<IgnoredAny>,
}

impl Cached for Managed {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let RawCronJob { metadata } = serde_json::from_slice(json)?;
        let earliest = |owns: fn(&RawSpecFields) -> bool| {
            let owners = metadata
                .managed_fields
                .iter()
                .filter(|entry| owns(&entry.fields_v1.spec));
            owners.filter_map(|entry| entry.time).min()
        };
        Ok(Self {
            meta: decoder.meta(json)?,
            times: EditTimes {
                schedule: earliest(|spec| spec.schedule.is_some()),
                time_zone: earliest(|spec| spec.time_zone.is_some()),
            },
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
