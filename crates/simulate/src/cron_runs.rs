//! A CronJob's slots, and what became of the Jobs that they got.

use std::time::Duration;

use oarsman_core::cron::{Schedule, Slots, Zone};
use oarsman_core::object::{Time, plural};
use serde::Deserialize;

use crate::run::{Runs, Standing};

#[derive(Default)]
pub struct CronRuns {
    runs: Runs,
    pub active: usize,
    /// When a run last got further, or one started with no other active.
    pub progressed: Time,
    last_failure: Option<String>,
    /// `None` while it is suspended.
    slots: Option<Slots>,
    /// The last slot that ran, or else its creation.
    pub base: Time,
    /// The slots up to `counted_until`.
    slots_passed: usize,
    counted_until: Time,
}

/// What is read of a stored CronJob.
#[derive(Deserialize)]
pub struct StoredCronJob {
    spec: Spec,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    schedule: String,
    time_zone: Option<String>,
    suspend: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    last_schedule_time: Option<Time>,
}

impl CronRuns {
    pub fn created_at(now: Time) -> Self {
        Self {
            base: now.whole_seconds(),
            counted_until: now,
            ..Self::default()
        }
    }

    pub fn follow(&mut self, stored: &StoredCronJob, default_zone: &Zone, now: Time) {
        self.count_slots(now);
        self.base = stored.status.last_schedule_time.unwrap_or(self.base);
        let zone = stored.spec.time_zone.as_ref().and_then(|name| name.parse().ok());
        self.slots = match Schedule::parse(&stored.spec.schedule) {
            Ok(schedule) if !stored.spec.suspend => Some(Slots::new(schedule, zone.unwrap_or(default_zone.clone()))),
            _ => None,
        };
    }

    pub fn count_slots(&mut self, now: Time) {
        if let Some(slots) = &self.slots {
            self.slots_passed += slots.count_between(self.counted_until, now, self.base, usize::MAX);
        }
        // That count leaves out both its ends, so the next must begin just before this one's end.
        self.counted_until = self.counted_until.max(now - Duration::from_micros(1));
    }

    /// The slots after `now`.
    pub fn coming(&self, now: Time) -> impl Iterator<Item = Time> {
        let after = |time| self.slots.as_ref()?.first_after(time, self.base);
        std::iter::successors(after(now), move |slot| after(*slot))
    }

    pub fn is_suspended(&self) -> bool {
        self.slots.is_none()
    }

    /// Returns the time in words.
    pub fn job_started(&mut self, now: Time) -> String {
        self.runs.started += 1;
        self.runs.overlaps += usize::from(self.active > 0);
        if self.active == 0 {
            self.progressed = now;
        }
        self.active += 1;
        let zone = self.slots.as_ref().map_or(Zone::UTC, |slots| slots.zone.clone());
        zone.in_words(now)
    }

    pub fn job_completed(&mut self) {
        self.active = self.active.saturating_sub(1);
        self.runs.complete += 1;
    }

    pub fn job_failed(&mut self, job: &str, why: &str) {
        self.active = self.active.saturating_sub(1);
        self.runs.failed += 1;
        self.last_failure = Some(format!("Job {job}: {why}"));
    }

    pub fn job_replaced(&mut self) {
        self.active = self.active.saturating_sub(1);
        self.runs.replaced += 1;
    }

    pub fn runs(&self) -> Runs {
        Runs {
            skips: self.slots_passed.saturating_sub(self.runs.started),
            ..self.runs
        }
    }

    /// With the reason, unless it is `Complete`. `None` if that depends on a Job that is still running.
    pub fn standing(&self, now: Time) -> Option<(Standing, Option<String>)> {
        let runs = self.runs();
        if let Some(failure) = &self.last_failure {
            return Some((Standing::Failed, Some(failure.clone())));
        }
        if runs.replaced > 0 {
            let reason = format!(
                "{} did not finish before the next, and got replaced",
                plural(runs.replaced, "run")
            );
            return Some((Standing::Failed, Some(reason)));
        }
        if runs.started == 0 && runs.skips > 0 {
            return Some((Standing::Stuck, Some("every run was skipped".into())));
        }
        if !self.is_suspended() && self.coming(now).next().is_none() {
            return Some((
                Standing::Stuck,
                Some("its schedule names no time that will come".into()),
            ));
        }
        (self.active == 0 || runs.complete > 0).then_some((Standing::Complete, None))
    }
}
