//! CronJobs. On a real server time cannot be moved, so most scenarios move the last run into the past.

mod edits;
mod missed_runs;
mod runs;

use std::time::Duration;

use oarsman_core::object::Time;

use crate::prelude::*;

pub const JOB: &ResourceType = &ResourceType::JOB;
pub const CRON_JOB: &ResourceType = &ResourceType::CRON_JOB;
const MINUTE: Duration = Duration::from_secs(60);

pub fn all() -> Vec<crate::Scenario> {
    let all = [runs::all(), edits::all(), missed_runs::all()].into_iter().flatten();
    all.map(|scenario| scenario.needs(Need::AllSix)).collect()
}

/// A suspended CronJob with two slots in the last ten minutes, and no other for long.
struct Past {
    cron_job: Value,
    earlier: Time,
    later: Time,
}

impl Past {
    /// Its status says that it last ran at the earlier slot.
    async fn create(w: &World<'_>, spec: Value) -> Result<Self> {
        let this_minute = Time::from_seconds(w.clock.now().unix_seconds() / 60 * 60);
        let earlier = this_minute - 8 * MINUTE;
        let later = this_minute - 4 * MINUTE;
        let schedule = format!("{},{} * * * *", minute_of(earlier), minute_of(later));
        let suspended = cron_job(&schedule, merged(spec, json!({"suspend": true})));
        let cron_job = w.start(suspended).await?;
        w.patch_status(&cron_job, json!({"lastScheduleTime": earlier})).await?;
        Ok(Self {
            cron_job,
            earlier,
            later,
        })
    }

    /// Gives the earlier slot a Job that is still running.
    async fn plant_active_job(&self, w: &World<'_>) -> Result<Value> {
        w.kill();
        let job = self.plant_job(w, &job_name(self.earlier), json!({})).await?;
        let entry = json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": w.namespace, "name": job.name(), "uid": job.uid()});
        w.patch_status(&self.cron_job, json!({"active": [entry]})).await?;
        w.restart().await?;
        Ok(job)
    }

    async fn plant_job(&self, w: &World<'_>, name: &str, annotations: Value) -> Result<Value> {
        let owners = [reference(&self.cron_job, true)];
        let metadata = json!({"name": name, "annotations": annotations, "ownerReferences": owners});
        w.create(merged(job(json!({})), json!({"metadata": metadata}))).await
    }
}

/// A change of the spec. It names a field manager, as kubectl does, since the fake dates no other.
pub fn dated_edit(key: &oarsman_core::ObjectKey, spec: &Value) -> Request {
    let mut request = Request::merge_patch(CRON_JOB, key, &json!({"spec": spec}));
    request.field_manager = Some("kubectl".into());
    request
}

fn minute_of(time: Time) -> i64 {
    time.unix_seconds() / 60 % 60
}

fn job_name(slot: Time) -> String {
    format!("w-{}", slot.unix_seconds() / 60)
}

async fn resume(w: &World<'_>) -> Result<()> {
    w.edit(json!({"suspend": false})).await.map(drop)
}

fn active_names(view: &View) -> Vec<&str> {
    let active = view.w().items("/status/active").iter();
    active.map(|entry| entry.text("/name")).collect()
}

/// Waits until the status has this slot as the last, and its Job alone as active.
async fn recorded(w: &World<'_>, slot: Time) -> Result<()> {
    w.within(20, "the run is recorded", |v| {
        v.w()["status"]["lastScheduleTime"] == json!(slot) && active_names(v) == [job_name(slot)]
    })
    .await
}

fn has_event(view: &View, reason: &str) -> bool {
    view.all("Event").any(|event| event["reason"] == reason)
}
