//! No slot runs twice, `Forbid` lets no two Jobs run together, and no slot is lost silently. The schedule is `* * * * *`.

use oarsman_core::object::Time;
use std::collections::BTreeSet;

use super::step::Step;
use crate::prelude::*;

/// Slots are in minutes since the Unix epoch.
#[derive(Clone, Default)]
pub struct SlotLog {
    first: u64,
    /// The last slot that came while it was not suspended.
    last: u64,
    run: BTreeSet<u64>,
    /// The slots that events have named. Each stands for those before it too, back to the last that ran.
    missed: BTreeSet<u64>,
}

impl SlotLog {
    pub fn check(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let Step {
            before, after, store, ..
        } = step;
        let minute = step.write.time.since(Time::default()).as_secs() / 60;
        if after["kind"] == "CronJob" && before.is_null() {
            self.first = minute + 1;
        }
        if before["kind"] == "CronJob" && before["spec"]["suspend"] == false {
            self.last = minute;
        }
        if after["reason"] == "MissSchedule" {
            let (_, time) = after.text("/message").split_once(" 2030 ").unwrap_or_default();
            let (hour, rest) = time.split_once(':').unwrap_or_default();
            let of_day = hour.parse::<u64>()? * 60 + rest.get(..2).unwrap_or_default().parse::<u64>()?;
            self.missed.insert(minute / 1440 * 1440 + of_day);
        }
        let cron_job = store.owner_of(after);
        if !step.is_ours(&Verb::Create, &ResourceType::JOB) {
            return Ok(());
        }
        notes.push("checked:run");
        let slot = after.name().trim_start_matches("w-").parse()?;
        ensure!(slot <= minute, "a run starts early");
        ensure!(self.run.insert(slot), "a slot runs twice");
        if cron_job["spec"]["concurrencyPolicy"] != "Allow" {
            notes.push("checked:forbid");
            let mut jobs = store.0.values().filter(|job| job["kind"] == "Job");
            ensure!(
                jobs.all(|job| job.has("Complete") || job.has("Failed")),
                "two runs overlap"
            );
        }
        Ok(())
    }

    /// Returns how many slots did not run. The last may still be waiting for a Job to end.
    pub fn check_none_is_lost(&self) -> Result<usize> {
        let unrun: Vec<_> = (self.first..self.last)
            .filter(|slot| !self.run.contains(slot))
            .collect();
        for slot in &unrun {
            let next_run = self.run.range(slot..).next().copied().unwrap_or(u64::MAX);
            let is_reported = self.missed.range(*slot..next_run).next().is_some();
            ensure!(is_reported, "slot {} is lost silently", slot - self.first + 1);
        }
        Ok(unrun.len())
    }
}
