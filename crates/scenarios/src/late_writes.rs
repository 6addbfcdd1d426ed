//! A create that lands after another process has done the same work.

use anyhow::Context;
use oarsman_core::ApiClient;

use crate::prelude::*;

scenarios![
    a_late_create_collides_with_the_next_leaders_pod.ours(),
    a_late_create_for_an_index_collides_too.ours(),
    a_pod_that_arrives_after_its_job_has_finished_is_deleted.ours(),
    a_late_pod_for_a_completed_index_is_deleted_uncounted.ours(),
    no_name_comes_back_although_pods_go_and_the_controller_restarts.ours(),
    an_index_gets_a_new_name_after_its_pod_has_gone.ours(),
    a_pod_that_admission_renames_is_not_made_again_when_its_reply_is_lost.ours(),
    pods_that_admission_always_renames_alike_keep_coming.ours(),
    a_job_that_another_process_has_listed_is_kept_although_its_watch_lags.ours(),
    a_late_job_for_a_slot_that_has_run_is_deleted
        .ours()
        .needs(Need::Fake("it waits for a slot")),
];

fn is_create(request: &Request) -> bool {
    request.verb == Verb::Create && request.resource == *POD
}

/// Starts `workload` under a process whose creates are all held, and kills that. Returns its first create.
async fn hold_a_create(w: &World<'_>, workload: Value) -> Result<Request> {
    let _held = w
        .faults
        .inject(|request| is_create(request).then_some(Fault::LoseRequest));
    w.start(workload).await?;
    let held = || w.faults.log().into_iter().map(|one| one.request).find(is_create);
    w.until("a create is sent", |_| held().is_some()).await?;
    w.kill();
    let request = held().context("no create was sent")?;
    let pod: Value = serde_json::from_slice(&request.body)?;
    Ok(Request::create(POD, &w.key(&pod), request.body))
}

async fn expect_collision(w: &World<'_>, workload: Value) -> Result<()> {
    let late = hold_a_create(w, workload).await?;
    w.restart().await?;
    w.active(1).await?;
    let landed = w.client.send(late).await;
    ensure!(
        matches!(landed, Err(ApiError::AlreadyExists(_))),
        "the late create gives {landed:?}"
    );
    Ok(())
}

async fn a_late_create_collides_with_the_next_leaders_pod(w: &World<'_>) -> Result<()> {
    expect_collision(w, replica_set(1, json!({}))).await
}

async fn a_late_create_for_an_index_collides_too(w: &World<'_>) -> Result<()> {
    expect_collision(w, indexed_job(1, json!({}))).await
}

/// Lets the first pod succeed and go, and then the held create land.
async fn land_after_the_first_has_gone(w: &World<'_>, job: Value) -> Result<()> {
    let late = hold_a_create(w, job).await?;
    let name = late.key.name().to_owned();
    w.restart().await?;
    w.until("the same pod is made", |v| !v.pod(&name).is_null()).await?;
    let first = w.pod(&name).await?;
    w.report_all(std::slice::from_ref(&first), PodState::Succeeded).await?;
    w.status(json!({"succeeded": 1})).await?;
    w.delete(&first).await?;
    w.until("the first pod has gone", |v| v.pod(&name).is_null()).await?;
    w.client.send(late).await?;
    w.until("the late pod is deleted", |v| {
        v.created().iter().filter(|created| created.name() == name).count() == 2
            && (v.pod(&name).is_null() || v.pod(&name).is_deleted() && !v.pod(&name).is_tracked())
    })
    .await?;
    w.stays(1, "it is not counted", |v| {
        (v.w().count("succeeded"), v.w().count("failed")) == (1, 0)
    })
    .await
}

async fn a_pod_that_arrives_after_its_job_has_finished_is_deleted(w: &World<'_>) -> Result<()> {
    land_after_the_first_has_gone(w, job(json!({}))).await
}

async fn a_late_pod_for_a_completed_index_is_deleted_uncounted(w: &World<'_>) -> Result<()> {
    land_after_the_first_has_gone(w, indexed_job(3, json!({"parallelism": 2}))).await
}

/// Deletes the one pod twice, each time while no controller runs, once its loss would show nowhere but in the owner.
async fn no_name_comes_back_although_pods_go_and_the_controller_restarts(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.start(replica_set(1, json!({}))).await?;
    for made in 1..3 {
        w.until("a ready pod", |v| {
            v.created().len() == made && v.pods().all(|pod| pod.has("Ready"))
        })
        .await?;
        w.until("the floor", |v| {
            v.w()
                .text("/metadata/labels/oarsman~1name-floor")
                .starts_with(&format!("{made}-"))
        })
        .await?;
        w.kill();
        w.delete(&w.active(1).await?[0]).await?;
        w.until("it has gone", |v| v.pods().count() == 0).await?;
        w.restart().await?;
    }
    expect_new_names(w, 3).await
}

async fn an_index_gets_a_new_name_after_its_pod_has_gone(w: &World<'_>) -> Result<()> {
    let job = indexed_job(1, json!({"podReplacementPolicy": "Failed"}));
    w.kubelet(|_| Fate::Ready);
    w.start(annotated(job, json!({"oarsman/backoff-base": "2s"}))).await?;
    w.status(json!({"ready": 1})).await?;
    w.delete(&w.active(1).await?[0]).await?;
    expect_new_names(w, 2).await
}

async fn expect_new_names(w: &World<'_>, count: usize) -> Result<()> {
    w.until("the last pod", |v| v.created().len() == count).await?;
    let names: std::collections::BTreeSet<_> =
        w.read(|v| v.created().iter().map(|pod| pod.name().to_owned()).collect());
    ensure!(names.len() == count, "a name has come back: {names:?}");
    Ok(())
}

async fn a_pod_that_admission_renames_is_not_made_again_when_its_reply_is_lost(w: &World<'_>) -> Result<()> {
    let mut once = Some(Fault::LoseRequest);
    let _lost = w.faults.inject(move |request| once.take_if(|_| is_create(request)));
    let slow_reads = w.faults.inject(|request| {
        (request.verb == Verb::Get && request.resource == *POD)
            .then_some(Fault::Delay(std::time::Duration::from_secs(2)))
    });
    w.start(replica_set(0, json!({}))).await?;
    w.status(json!({"observedGeneration": 1})).await?;
    let lag = w.faults.stall_watches(POD);
    w.scale(1).await?;
    let lost = || w.faults.log().into_iter().map(|one| one.request).find(is_create);
    w.until("a create is sent", |_| lost().is_some()).await?;
    let pod: Value = serde_json::from_slice(&lost().context("no create was sent")?.body)?;
    w.create(named(pod, "renamed")).await?;
    w.stays(4, "one pod", |v| v.created().len() <= 1).await?;
    drop((slow_reads, lag));
    w.status(json!({"replicas": 1})).await
}

async fn a_late_job_for_a_slot_that_has_run_is_deleted(w: &World<'_>) -> Result<()> {
    let is_run = |request: &Request| request.verb == Verb::Create && request.resource == ResourceType::JOB;
    w.start(cron_job("* * * * *", json!({"successfulJobsHistoryLimit": 0})))
        .await?;
    w.within(70, "a run", |v| v.pods().count() == 1).await?;
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.until("its Job has gone", |v| v.names("Job").is_empty()).await?;
    let first = w
        .faults
        .log()
        .into_iter()
        .map(|one| one.request)
        .find(is_run)
        .context("no Job was created")?;
    let late: Value = w
        .client
        .call(Request::create(&first.resource, &first.key, first.body))
        .await?;
    let deleted = |one: &Exchange| {
        one.request.verb == Verb::Delete && String::from_utf8_lossy(&one.request.body).contains(late.uid())
    };
    w.within(5, "the second is deleted", |_| w.faults.log().iter().any(deleted))
        .await
}

async fn pods_that_admission_always_renames_alike_keep_coming(w: &World<'_>) -> Result<()> {
    let _webhook = w.faults.inject(|request| {
        let pod: Value = serde_json::from_slice(&request.body)
            .ok()
            .filter(|_| is_create(request))?;
        let name = format!("team-{}", pod.name());
        Some(Fault::Rewrite(named(pod, &name).to_string().into()))
    });
    let job = indexed_job(1, json!({}));
    w.start(annotated(job, json!({"oarsman/backoff-base": "1s"}))).await?;
    w.report_all(&w.active(1).await?, PodState::Failed(1)).await?;
    expect_new_names(w, 2).await?;
    w.kill();
    w.report_all(&w.active(1).await?, PodState::Failed(1)).await?;
    w.restart().await?;
    expect_new_names(w, 3).await
}

async fn a_job_that_another_process_has_listed_is_kept_although_its_watch_lags(w: &World<'_>) -> Result<()> {
    let owner = w.start(cron_job("* * * * *", json!({"suspend": true}))).await?;
    w.stays(1, "nothing runs", |v| v.names("Job").is_empty()).await?;
    let lag = w.faults.stall_watches(&ResourceType::JOB);
    let minute = w.clock.now().unix_seconds() / 60 + 1;
    let mut run = named(job(json!({})), &format!("w-{minute}"));
    run["metadata"]["ownerReferences"] = json!([reference(&owner, true)]);
    let run = w.create(run).await?;
    let slot = oarsman_core::object::Time::from_seconds(minute * 60);
    let entry = json!({"kind": "Job", "name": run.name(), "uid": run.uid()});
    w.patch_status(&owner, json!({"active": [entry], "lastScheduleTime": slot}))
        .await?;
    let is_listed = |v: &View| v.w().items("/status/active").len() == 1;
    w.until("it is listed", is_listed).await?;
    w.stays(2, "it stays listed", is_listed).await?;
    drop(lag);
    w.stays(2, "it is kept", |v| v.names("Job").len() == 1).await
}
