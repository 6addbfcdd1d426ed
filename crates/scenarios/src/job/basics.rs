//! Running Jobs to their end.

use crate::prelude::*;

scenarios![
    a_failed_pod_is_replaced_across_restarts,
    a_work_queue_stops_replacing_after_the_first_success,
    changing_parallelism_records_no_failure,
    more_pods_than_one_sync_takes_are_counted_exactly,
    indexed_pods_know_their_index_and_a_failed_one_runs_again,
    an_elastic_job_follows_its_completions,
    a_deadline_fails_the_job_and_stops_its_pods,
    containers_may_restart_in_place_up_to_the_limit,
    orphans_are_adopted_and_relabelled_pods_released,
    a_condition_written_by_someone_else_is_kept,
    delays_double_with_each_failure,
    a_successor_of_the_same_name_inherits_nothing.ours(),
];

/// `TestNonParallelJob`.
async fn a_failed_pod_is_replaced_across_restarts(w: &World<'_>) -> Result<()> {
    let created = w
        .start(job(json!({"template": {"metadata": {"finalizers": [HOLD]}}})))
        .await?;
    let pod = w.active(1).await?.remove(0);
    ensure!(
        pod["metadata"]["finalizers"] == json!([HOLD, "batch.kubernetes.io/job-tracking"])
            && pod["metadata"]["generateName"] == "w-"
    );
    ensure!(
        pod["metadata"]["ownerReferences"]
            == json!([merged(reference(&created, true), json!({"blockOwnerDeletion": true}))])
    );
    w.status(json!({"active": 1, "ready": 0, "terminating": 0, "uncountedTerminatedPods": {}}))
        .await?;
    w.event("SuccessfulCreate", &format!("Created pod: {}", pod.name()))
        .await?;
    w.restart().await?;
    w.report(&pod, PodState::Failed(1)).await?;
    w.status(json!({"active": 1, "failed": 1})).await?;
    w.restart().await?;
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    ensure!(w.condition("Complete", "CompletionsReached").await? == "Reached expected number of succeeded pods");
    w.status(json!({"active": 0, "succeeded": 1, "failed": 1})).await?;
    w.event("Completed", "Job completed").await?;
    w.no_finalizers().await?;
    w.stays(2, "two pods in all", |v| v.created().len() == 2).await
}

/// `TestParallelJob`.
async fn a_work_queue_stops_replacing_after_the_first_success(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 3}))).await?;
    w.report(&w.active(3).await?[0], PodState::Failed(1)).await?;
    let pods = w.active(3).await?;
    w.report(&pods[0], PodState::Succeeded).await?;
    w.report(&pods[1], PodState::Failed(1)).await?;
    w.status(json!({"active": 1, "succeeded": 1, "failed": 2})).await?;
    w.stays(12, "nothing more starts", |v| {
        v.created().len() == 4 && !v.w().has("SuccessCriteriaMet")
    })
    .await?;
    w.report(&pods[2], PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await.map(drop)
}

/// `TestParallelJobChangingParallelism`.
async fn changing_parallelism_records_no_failure(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 5, "backoffLimit": 0}))).await?;
    let ready = w.active(5).await?.split_off(3);
    w.report_all(&ready, PodState::Ready).await?;
    w.status(json!({"ready": 2})).await?;
    w.edit(json!({"parallelism": 2})).await?;
    w.until("the ready pods stay", |v| {
        v.pods().map(Object::name).eq(ready.iter().map(Object::name))
    })
    .await?;
    w.edit(json!({"parallelism": 4})).await?;
    w.report_all(&w.active(4).await?, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await?;
    w.status(json!({"succeeded": 4, "failed": 0})).await
}

/// `TestParallelJobWithCompletions`, with the real cap of 500.
async fn more_pods_than_one_sync_takes_are_counted_exactly(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 510, "completions": 512}))).await?;
    w.within(180, "the first wave", |v| v.w().count("active") == 510)
        .await?;
    let pods = w.active(510).await?;
    w.kill();
    w.report_all(&pods, PodState::Succeeded).await?;
    w.kubelet(|_| Fate::Succeed);
    w.restart().await?;
    w.within(180, "completion", |v| v.w().has("Complete")).await?;
    w.status(json!({"succeeded": 512, "failed": 0})).await?;
    w.no_finalizers().await?;
    ensure!(w.read(|v| {
        v.created().len() == 512
            && v.history
                .iter()
                .all(|job| job.items("/status/uncountedTerminatedPods/succeeded").len() <= 500)
    }));
    Ok(())
}

/// `TestIndexedJob`, and the conformance test of indexes and hostnames.
async fn indexed_pods_know_their_index_and_a_failed_one_runs_again(w: &World<'_>) -> Result<()> {
    w.start(indexed_job(4, json!({"parallelism": 3}))).await?;
    let pods = w.active(3).await?;
    for (index, pod) in pods.iter().enumerate() {
        ensure!(
            pod["spec"]["hostname"] == format!("w-{index}") && pod["metadata"]["generateName"] == format!("w-{index}-")
        );
        ensure!(pod.index() == Some(index as u32) && pod["metadata"]["labels"][INDEX] == json!(index.to_string()));
        ensure!(
            pod.text("/spec/containers/0/env/0/valueFrom/fieldRef/fieldPath") == format!("metadata.labels['{INDEX}']")
        );
    }
    w.report(&pods[1], PodState::Succeeded).await?;
    w.status(json!({"completedIndexes": "1", "active": 3})).await?;
    w.report(&pods[2], PodState::Failed(1)).await?;
    let pods = w.active(3).await?;
    ensure!(pods.iter().map(Object::index).eq([0, 2, 3].map(Some)));
    w.report(&pods[0], PodState::Succeeded).await?;
    w.status(json!({"completedIndexes": "0,1"})).await?;
    w.report_all(&pods[1..], PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await?;
    w.status(json!({"completedIndexes": "0-3", "succeeded": 4, "failed": 1}))
        .await
}

/// `TestElasticIndexedJob`.
async fn an_elastic_job_follows_its_completions(w: &World<'_>) -> Result<()> {
    let resize = |size: u32| w.edit(json!({"completions": size, "parallelism": size}));
    w.start(indexed_job(3, json!({}))).await?;
    w.report(&w.active(3).await?[2], PodState::Succeeded).await?;
    resize(4).await?;
    w.status(json!({"active": 3, "completedIndexes": "2"})).await?;
    w.until("index 2 is released", |v| {
        v.pods().filter(|pod| pod.is_tracked()).count() == 3
    })
    .await?;
    resize(1).await?;
    w.status(json!({"active": 1, "succeeded": 0, "failed": 0})).await?;
    w.active(1).await?;
    resize(3).await?;
    ensure!(w.active(3).await?.iter().map(Object::index).eq([0, 1, 2].map(Some)));
    resize(0).await?;
    w.condition("Complete", "CompletionsReached").await?;
    w.status(json!({"failed": 0})).await
}

async fn a_deadline_fails_the_job_and_stops_its_pods(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 2, "activeDeadlineSeconds": i32::MAX})))
        .await?;
    w.active(2).await?;
    w.edit(json!({"activeDeadlineSeconds": 4})).await?;
    ensure!(w.condition("Failed", "DeadlineExceeded").await? == "Job was active longer than specified deadline");
    w.status(json!({"failed": 2, "active": 0, "completionTime": null}))
        .await?;
    w.until("the pods are gone", |v| v.pods().count() == 0).await
}

/// The conformance test of local restarts.
async fn containers_may_restart_in_place_up_to_the_limit(w: &World<'_>) -> Result<()> {
    w.start(job(
        json!({"completions": 2, "backoffLimit": 3, "template": {"spec": {"restartPolicy": "OnFailure"}}}),
    ))
    .await?;
    let pod = w.active(1).await?.remove(0);
    w.report(&pod, PodState::Restarted(2)).await?;
    w.stays(2, "below the limit", |v| !v.w().has("FailureTarget")).await?;
    w.report(&pod, PodState::Succeeded).await?;
    w.report_all(&w.active(1).await?, PodState::Restarted(3)).await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.status(json!({"succeeded": 1, "failed": 1})).await
}

/// The conformance test of adoption and release.
async fn orphans_are_adopted_and_relabelled_pods_released(w: &World<'_>) -> Result<()> {
    w.start(job(json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    w.status(json!({"active": 1})).await?;
    w.patch(&pod, json!({"metadata": {"ownerReferences": null, "finalizers": null}}))
        .await?;
    w.until("adoption", |v| {
        v.pod(pod.name()).controller().is_some() && v.pod(pod.name()).is_tracked()
    })
    .await?;
    w.patch(&pod, json!({"metadata": {"labels": null}})).await?;
    w.until("release", |v| {
        v.pod(pod.name()).controller().is_none() && !v.pod(pod.name()).is_tracked()
    })
    .await?;
    w.active(2).await.map(drop)
}

/// The conformance test of `/status`.
async fn a_condition_written_by_someone_else_is_kept(w: &World<'_>) -> Result<()> {
    let job = w.start(annotated(job(json!({})), json!({"note": "kept"}))).await?;
    w.status(json!({"active": 1})).await?;
    w.patch_status(
        &job,
        json!({"conditions": [{"type": "Custom", "status": "True", "reason": "Mine"}]}),
    )
    .await?;
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await?;
    w.until("theirs is kept", |v| {
        v.w().has("Custom") && v.w()["metadata"]["annotations"]["note"] == "kept"
    })
    .await
}

/// `TestJobPodsCreatedWithExponentialBackoff`.
async fn delays_double_with_each_failure(w: &World<'_>) -> Result<()> {
    w.start(job(json!({}))).await?;
    super::policies::expect_delays(w, &[10, 20]).await
}

/// `TestImmediateJobRecreation` and `TestJobRecreationClearsPodExpectations`.
/// Upstream, whose expectations are keyed by name, fails this unless it happens to sync between the delete and the create.
async fn a_successor_of_the_same_name_inherits_nothing(w: &World<'_>) -> Result<()> {
    let first = w.start(job(json!({"parallelism": 3}))).await?;
    w.report_all(&w.active(3).await?, PodState::Failed(1)).await?;
    w.status(json!({"failed": 3})).await?;
    let _stall = w.faults.stall_watches(POD);
    let mut last = first;
    // The first successor is not held by the back-off of 40 s, nor the second by a create that was never seen.
    for _ in 0..2 {
        w.until("the status is written", |v| v.w()["status"]["ready"] == 0)
            .await?;
        let hidden = w.faults.stall_watches(&ResourceType::JOB);
        w.delete(&last).await?;
        last = w.create(job(json!({}))).await?;
        drop(hidden);
        let started = |v: &View| {
            v.pods()
                .any(|pod| pod.controller().is_some_and(|owner| owner["uid"] == last.uid()))
        };
        w.within(25, "the successor starts", started).await?;
    }
    Ok(())
}
