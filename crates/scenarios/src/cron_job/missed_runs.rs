//! Faults that users have reported (63371, 130838, 121594, 111223, 120181, 126384, 120649).

use super::*;

scenarios![
    an_edit_starts_no_run_from_before_it.upstream_fails("no run", "the new schedule applies back to the last run"),
    a_fixed_hour_runs_once_when_summer_time_ends.needs(Need::Fake("it takes the right day")),
    a_slot_lost_to_the_deadline_is_named.upstream_fails("MissSchedule", "it says nothing"),
    another_owners_job_is_left_alone.upstream_fails("it is left alone", "it goes by the owner's name"),
    a_manual_run_is_no_surprise.upstream_fails("no warning", "it calls the Job unexpected"),
    a_job_whose_status_write_was_lost_is_recorded
        .upstream_fails("the run is recorded", "it reads the Job in no namespace"),
    a_job_that_came_and_went_unrecorded_does_not_run_again.ours(),
    recording_an_earlier_run_keeps_the_note_of_a_later_one.ours(),
];

async fn an_edit_starts_no_run_from_before_it(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({})).await?;
    resume(w).await?;
    recorded(w, past.later).await?;
    let schedule = format!("{} * * * *", minute_of(past.later + 2 * MINUTE));
    w.edit(json!({"schedule": schedule})).await?;
    // Upstream waits for any other event.
    w.edit(json!({"failedJobsHistoryLimit": 2})).await?;
    w.stays(3, "no run", |v| v.all("Job").count() == 1).await
}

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

async fn a_job_that_came_and_went_unrecorded_does_not_run_again(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}})).await?;
    let refusal = refuse_recording(w);
    resume(w).await?;
    w.active(1).await?;
    w.stays(3, "it runs", |v| v.names("Job").len() == 1).await?;
    w.kill();
    drop(refusal);
    w.delete(&w.read(|v| v.get("Job", &job_name(past.later)).clone()))
        .await?;
    w.restart().await?;
    w.event("MissSchedule", "may have run").await?;
    ensure!(w.read(|v| v.names("Job").is_empty()));
    Ok(())
}

async fn recording_an_earlier_run_keeps_the_note_of_a_later_one(w: &World<'_>) -> Result<()> {
    let past = Past::create(w, json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}})).await?;
    // Neither run was recorded. The earlier Job is still there, and only the note tells of the later one.
    w.kill();
    w.patch_status(&past.cron_job, json!({"lastScheduleTime": past.earlier - MINUTE}))
        .await?;
    past.plant_job(w, &job_name(past.earlier), json!({})).await?;
    let note = json!({"slot": past.later, "written": past.later}).to_string();
    let noted = json!({"metadata": {"annotations": {"oarsman/starting": note}}, "spec": {"suspend": false}});
    w.patch(&past.cron_job, noted).await?;
    w.restart().await?;
    w.event("MissSchedule", "may have run").await?;
    w.stays(3, "the later slot does not run again", |v| v.all("Job").count() == 1)
        .await?;
    recorded(w, past.earlier).await
}
