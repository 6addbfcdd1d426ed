//! Faults that users have reported (63371, 130838, 121594, 111223, 120181, 126384, 120649, 86647).

use super::*;

scenarios![
    a_fixed_hour_runs_once_when_summer_time_ends.needs(Need::Fake("it takes the right day")),
    a_slot_lost_to_the_deadline_is_named.upstream_fails("MissSchedule", "it says nothing"),
    another_owners_job_is_left_alone.upstream_fails("it is left alone", "it goes by the owner's name"),
    a_manual_run_is_no_surprise.upstream_fails("no warning", "it calls the Job unexpected"),
    a_job_whose_status_write_was_lost_is_recorded
        .upstream_fails("the run is recorded", "it reads the Job in no namespace"),
    a_job_that_deletes_itself_stays_until_its_run_is_recorded.ours(),
    a_slot_that_the_last_release_had_noted_runs.ours(),
    a_refused_run_is_tried_until_its_deadline
        .needs(Need::Slow)
        .upstream_fails("it runs", "its delay outlasts the deadline"),
    a_last_run_in_the_future_gets_a_warning.upstream_fails("a warning", "it says nothing"),
    a_job_with_a_small_number_is_no_slot,
    a_slot_lost_to_forbid_names_the_job.ours(),
];

async fn a_fixed_hour_runs_once_when_summer_time_ends(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    w.start(cron_job("0 2 27 10 *", json!({"timeZone": "Europe/Berlin"})))
        .await?;
    w.stays(310 * 24 * 3600, "one run at most", |v| v.all("Job").count() <= 1)
        .await?;
    w.status(json!({"lastScheduleTime": "2030-10-27T00:00:00Z"})).await
}

async fn a_slot_lost_to_the_deadline_is_named(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"startingDeadlineSeconds": 20})).await?;
    resume(w).await?;
    w.within(10, "MissSchedule", |v| has_event(v, "MissSchedule")).await?;
    w.event("MissSchedule", &format!(":{:02}:00 +0000", minute_of(past.later)))
        .await?;
    w.edit(json!({"failedJobsHistoryLimit": 2})).await?;
    w.stays(3, "no Job, and one event", |v| {
        let misses = v.all("Event").filter(|event| event["reason"] == "MissSchedule");
        v.names("Job").is_empty() && misses.map(|event| &event["count"]).eq([&json!(1)])
    })
    .await
}

async fn another_owners_job_is_left_alone(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    Past::create(w, json!({"successfulJobsHistoryLimit": 0})).await?;
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "w"}});
    let owners = [reference(&w.create(other).await?, true)];
    let metadata = json!({"name": "theirs", "ownerReferences": owners});
    w.create(merged(job(json!({})), json!({"metadata": metadata}))).await?;
    w.until("it runs", |v| !v.created().is_empty()).await?;
    for limit in [2, 3] {
        w.edit(json!({"failedJobsHistoryLimit": limit})).await?;
        w.stays(3, "it is left alone", |v| {
            let is_counted = v.w()["status"]["lastSuccessfulTime"].is_string();
            v.names("Job") == ["theirs"] && !is_counted && !has_event(v, "UnexpectedJob")
        })
        .await?;
    }
    Ok(())
}

async fn a_manual_run_is_no_surprise(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"concurrencyPolicy": "Forbid"})).await?;
    let manual = json!({"cronjob.kubernetes.io/instantiate": "manual"});
    past.plant_job(w, "w-20300101", manual).await?;
    w.stays(3, "no warning", |v| !has_event(v, "UnexpectedJob")).await?;
    resume(w).await?;
    recorded(w, past.later).await?;
    ensure!(
        w.faults
            .log()
            .iter()
            .all(|one| one.request.verb != Verb::Get || one.request.resource != *CRON_JOB)
    );
    Ok(())
}

/// The writes that record a run.
fn refuse_recording(w: &World<'_>) -> FaultHandle {
    w.refuse(|request| request.resource == *CRON_JOB && String::from_utf8_lossy(&request.body).contains(r#""active""#))
}

async fn a_job_whose_status_write_was_lost_is_recorded(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"concurrencyPolicy": "Forbid"})).await?;
    let refusal = refuse_recording(w);
    resume(w).await?;
    w.active(1).await?;
    w.kill();
    drop(refusal);
    w.restart().await?;
    recorded(w, past.later).await?;
    ensure!(w.read(|v| v.created().len()) == 1);
    Ok(())
}

fn deleting_itself() -> Value {
    json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}})
}

fn refuse_jobs(w: &World<'_>) -> FaultHandle {
    w.refuse(|request| request.resource == *JOB && request.verb == Verb::Create)
}

async fn a_job_that_deletes_itself_stays_until_its_run_is_recorded(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, deleting_itself()).await?;
    let ttl = |v: &View| v.get("Job", &job_name(past.later))["spec"]["ttlSecondsAfterFinished"].as_i64();
    let refusal = refuse_recording(w);
    resume(w).await?;
    w.active(1).await?;
    w.stays(3, "it cannot go", |v| ttl(v) > Some(3600)).await?;
    w.kill();
    drop(refusal);
    w.restart().await?;
    recorded(w, past.later).await?;
    w.until("it has the template's TTL", |v| ttl(v) == Some(0)).await?;
    ensure!(w.read(|v| v.created().len()) == 1);
    Ok(())
}

async fn a_slot_that_the_last_release_had_noted_runs(w: &World<'_>) -> Result<()> {
    const NOTE: &str = "oarsman/starting";
    let past = Past::create(w, deleting_itself()).await?;
    w.kill();
    let note = json!({"slot": past.later, "written": past.later}).to_string();
    w.patch(
        &past.cron_job,
        annotated(json!({"spec": {"suspend": false}}), json!({NOTE: note})),
    )
    .await?;
    w.restart().await?;
    recorded(w, past.later).await?;
    w.until("the note is gone", |v| v.w()["metadata"]["annotations"][NOTE].is_null())
        .await
}

async fn a_refused_run_is_tried_until_its_deadline(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({})).await?;
    let refusal = refuse_jobs(w);
    let deadline = w.clock.now().since(past.later).as_secs() + 150;
    w.edit(json!({"suspend": false, "startingDeadlineSeconds": deadline}))
        .await?;
    w.stays(95, "no Job", |v| v.names("Job").is_empty()).await?;
    drop(refusal);
    w.within(15, "it runs", |v| v.names("Job") == [job_name(past.later)])
        .await
}

async fn a_last_run_in_the_future_gets_a_warning(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({})).await?;
    w.patch_status(&past.cron_job, json!({"lastScheduleTime": past.later + 1440 * MINUTE}))
        .await?;
    resume(w).await?;
    w.within(5, "a warning", |v| has_event(v, "LastScheduleTimeAhead"))
        .await
}

async fn a_job_with_a_small_number_is_no_slot(w: &World<'_>) -> Result<()> {
    let cron_job = w.start(cron_job("0 0 29 2 *", json!({}))).await?;
    let metadata = json!({"name": "w-1", "ownerReferences": [reference(&cron_job, true)]});
    w.create(merged(job(json!({})), json!({"metadata": metadata}))).await?;
    w.stays(3, "no run", |v| {
        v.names("Job") == ["w-1"] && v.w()["status"]["lastScheduleTime"].is_null()
    })
    .await
}

async fn a_slot_lost_to_forbid_names_the_job(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 20})).await?;
    let job = past.plant_active_job(w).await?;
    resume(w).await?;
    w.event("MissSchedule", &format!("Forbid and Job {}", job.name())).await
}
