//! Slots, policies and history.

use oarsman_backend_fake::Fault;
use oarsman_core::ApiError;

use super::*;
use crate::Program;
use crate::explaining::{explain, explains};

scenarios![
    each_slot_starts_on_time.needs(Need::Slow),
    a_due_slot_gets_a_job_made_from_the_template,
    allow_runs_jobs_side_by_side,
    forbid_delays_the_slot_until_the_job_ends,
    replace_deletes_the_job_with_its_pods,
    a_deleted_job_leaves_the_list,
    history_is_trimmed_and_success_remembered,
    a_run_starts_after_more_than_100_missed,
    a_refused_job_is_tried_again,
    a_slot_outlasts_a_webhook_that_is_down_and_a_restart,
    several_slots_a_minute_get_a_warning.ours(),
    a_schedule_with_no_slot_says_so,
    the_latest_of_uneven_slots_starts_after_a_gap.ours(),
    a_cron_job_changes_hands_without_a_second_run
        .ours()
        .needs(Need::Upstream),
];

async fn each_slot_starts_on_time(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    w.start(cron_job("* * * * ?", json!({}))).await?;
    w.within(130, "two runs", |v| v.all("Job").count() == 2).await?;
    for job in w.read(|v| v.all("Job").cloned().collect::<Vec<_>>()) {
        let created: Time = serde_json::from_value(job["metadata"]["creationTimestamp"].clone())?;
        ensure!(job.name() == job_name(created) && created.unix_seconds() % 60 < 10);
    }
    ensure!(w.read(|v| !has_event(v, "MissingJob") && !has_event(v, "UnexpectedJob")));
    Ok(())
}

async fn a_due_slot_gets_a_job_made_from_the_template(w: &World<'_>) -> Result<()> {
    let metadata = json!({"labels": {"team": "a"}, "annotations": {"note": "kept"}});
    let template = json!({"metadata": metadata, "spec": {"backoffLimit": 2}});
    let past = Past::create(w, json!({"timeZone": "Asia/Tokyo", "jobTemplate": template})).await?;
    w.stays(2, "nothing runs while it is suspended", |v| v.names("Job").is_empty())
        .await?;
    resume(w).await?;
    recorded(w, past.later).await?;
    w.active(1).await?;
    let job = w.read(|v| v.get("Job", &job_name(past.later)).clone());
    let in_tokyo = (past.later + 9 * 60 * MINUTE).to_string().replace('Z', "+09:00");
    let annotations = json!({"note": "kept", "batch.kubernetes.io/cronjob-scheduled-timestamp": in_tokyo});
    ensure!(job["metadata"]["annotations"] == annotations, "{}", job["metadata"]);
    ensure!(job.own_labels() == json!({"team": "a"}) && job["spec"]["backoffLimit"] == 2);
    let owner = merged(reference(&past.cron_job, true), json!({"blockOwnerDeletion": true}));
    ensure!(job.items("/metadata/ownerReferences") == [owner]);
    w.event("SuccessfulCreate", &format!("Created job {}", job.name()))
        .await?;
    w.metric("cronjob_controller_job_creation_skew_duration_seconds_count", 1)
        .await
}

async fn allow_runs_jobs_side_by_side(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({})).await?;
    past.plant_active_job(w).await?;
    resume(w).await?;
    w.until("both are active", |v| active_names(v).len() == 2).await
}

async fn forbid_delays_the_slot_until_the_job_ends(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"concurrencyPolicy": "Forbid"})).await?;
    let first = past.plant_active_job(w).await?;
    resume(w).await?;
    w.event("JobAlreadyActive", "Forbid").await?;
    explains(w, first.name()).await?;
    ensure!(w.read(|v| v.all("Job").count()) == 1);
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    recorded(w, past.later).await?;
    w.event("SawCompletedJob", &format!("{}, condition: Complete", first.name()))
        .await
}

async fn replace_deletes_the_job_with_its_pods(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"concurrencyPolicy": "Replace"})).await?;
    past.plant_active_job(w).await?;
    let old = w.active(1).await?;
    resume(w).await?;
    recorded(w, past.later).await?;
    w.until("the old Job and its pod go", |v| {
        v.names("Job") == [job_name(past.later)] && v.deleted() == [old[0].name()]
    })
    .await
}

async fn a_deleted_job_leaves_the_list(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({})).await?;
    let job = past.plant_active_job(w).await?;
    w.active(1).await?;
    w.delete(&job).await?;
    w.event("MissingJob", job.name()).await?;
    w.until("the entry goes", |v| active_names(v).is_empty()).await
}

async fn history_is_trimmed_and_success_remembered(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    let past = Past::create(w, json!({"successfulJobsHistoryLimit": 1})).await?;
    past.plant_active_job(w).await?;
    w.until("the first has succeeded", |v| {
        v.w()["status"]["lastSuccessfulTime"].is_string()
    })
    .await?;
    resume(w).await?;
    w.until("only the last is kept", |v| v.names("Job") == [job_name(past.later)])
        .await?;
    w.edit(json!({"successfulJobsHistoryLimit": 0})).await?;
    w.until("none is kept", |v| v.names("Job").is_empty()).await?;
    w.stays(3, "the slot does not run again", |v| v.created().len() == 2)
        .await
}

async fn a_run_starts_after_more_than_100_missed(w: &World<'_>) -> Result<()> {
    let hourly = format!("{} * * * *", minute_of(w.clock.now() - 5 * MINUTE));
    let cron_job = w.start(cron_job(&hourly, json!({}))).await?;
    w.patch_status(&cron_job, json!({"lastScheduleTime": "2020-01-01T00:00:00Z"}))
        .await?;
    w.event("TooManyMissedTimes", "clock skew").await?;
    w.until("one run", |v| active_names(v).len() == 1).await
}

async fn a_refused_job_is_tried_again(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}})).await?;
    let refusal = w.refuse(|request| request.resource == *JOB && request.verb == Verb::Create);
    resume(w).await?;
    w.event("FailedCreate", "denied by policy").await?;
    explains(w, "denied by policy").await?;
    w.stays(3, "retries are paced", |_| w.writes(JOB).len() < 30).await?;
    drop(refusal);
    recorded(w, past.later).await
}

async fn a_slot_outlasts_a_webhook_that_is_down_and_a_restart(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}})).await?;
    let outage = w.faults.inject(|request| {
        let error = ApiError::new(500, "InternalError", "Internal error occurred: failed calling webhook");
        (request.resource == *JOB && request.verb == Verb::Create).then_some(Fault::Refuse(error))
    });
    resume(w).await?;
    w.event("FailedCreate", "failed calling webhook").await?;
    w.stays(8, "retries are paced", |_| w.writes(JOB).len() < 30).await?;
    w.kill();
    drop(outage);
    w.restart().await?;
    recorded(w, past.later).await
}

async fn several_slots_a_minute_get_a_warning(w: &World<'_>) -> Result<()> {
    w.start(cron_job("@every 10s", json!({}))).await?;
    w.event("MissSchedule", "share a name").await
}

async fn a_schedule_with_no_slot_says_so(w: &World<'_>) -> Result<()> {
    w.start(cron_job("0 0 31 2 *", json!({}))).await?;
    w.event("InvalidSchedule", "0 0 31 2 *").await?;
    explains(w, "no time that will come").await
}

async fn the_latest_of_uneven_slots_starts_after_a_gap(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({})).await?;
    w.patch_status(&past.cron_job, json!({"lastScheduleTime": past.later - 60 * MINUTE}))
        .await?;
    resume(w).await?;
    recorded(w, past.later).await?;
    w.event("MissSchedule", "a later run was due").await?;
    let explanation = explain(&w.client, w.clock, &past.cron_job).await?;
    ensure!(
        explanation.failures.concat().contains("a later run was due"),
        "{explanation:?}"
    );
    Ok(())
}

async fn a_cron_job_changes_hands_without_a_second_run(w: &World<'_>) -> Result<()> {
    for (first, second) in [
        (Program::Upstream, Program::Subject),
        (Program::Subject, Program::Upstream),
    ] {
        w.kill();
        w.launch(first).await?;
        let spec = json!({"concurrencyPolicy": "Forbid", "successfulJobsHistoryLimit": 0});
        let past = Past::create(w, spec).await?;
        resume(w).await?;
        recorded(w, past.later).await?;
        let pods = w.active(1).await?;
        w.kill();
        w.launch(second).await?;
        w.report_all(&pods, PodState::Succeeded).await?;
        w.until("its end is recorded", |v| {
            active_names(v).is_empty() && v.names("Job").is_empty()
        })
        .await?;
        w.stays(3, "no second run", |v| v.names("Job").is_empty()).await?;
        w.delete(&past.cron_job).await?;
    }
    Ok(())
}
