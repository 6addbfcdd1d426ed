//! Counting exactly once, whatever fails or lags.

use crate::prelude::*;

scenarios![
    one_refused_pod_holds_up_no_other.upstream_fails("event FailedRemoveFinalizer", "it only logs the refusal"),
    a_late_pod_event_counts_nothing_twice,
    a_listed_success_stays_a_success.upstream_fails("status", "it lists the pod twice, and the server refuses that"),
    a_listed_failure_stays_a_failure.upstream_fails("no verdict", "it counts the pod both ways, and completes"),
    running_pods_are_reported_during_a_back_off
        .upstream_fails("status", "it reports active: 0, which the server refuses"),
    late_job_events_start_no_second_pod,
    a_pod_watch_stalled_for_minutes_starts_no_second_pod
        .needs(Need::Slow)
        .upstream_fails("one pod, ever", "its expectations expire"),
    the_limit_comes_from_pods_and_not_from_retries,
    the_back_off_survives_a_restart.upstream_fails("the delay holds", "it keeps the delay in memory alone"),
    one_failure_among_successes_fails_the_job_after_a_restart,
    an_early_failure_among_many_pods_leaves_no_finalizer,
];

/// 127917.
async fn one_refused_pod_holds_up_no_other(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 3, "completions": 3}))).await?;
    let pods = w.active(3).await?;
    let name = pods[0].name().to_owned();
    let refusal = w.refuse(move |request| request.key.name() == name && request.is_write());
    w.report_all(&pods, PodState::Succeeded).await?;
    w.status(json!({"succeeded": 2})).await?;
    let refused = || w.writes(POD).iter().filter(|write| write.error.is_some()).count();
    w.stays(8, "retries are paced", |v| refused() < 10 && !v.w().has("Complete"))
        .await?;
    w.event(
        "FailedRemoveFinalizer",
        &format!("{}: denied by policy", pods[0].name()),
    )
    .await?;
    drop(refusal);
    w.condition("Complete", "CompletionsReached").await?;
    w.status(json!({"succeeded": 3})).await
}

/// 105200.
async fn a_late_pod_event_counts_nothing_twice(w: &World<'_>) -> Result<()> {
    let job = w.start(job(json!({"parallelism": 2, "completions": 2}))).await?;
    let pods = w.active(2).await?;
    let refusal = w.refuse_pod_patches();
    w.report(&pods[0], PodState::Succeeded).await?;
    w.status(json!({"uncountedTerminatedPods": {"succeeded": [pods[0].uid()]}}))
        .await?;
    let stall = w.faults.stall_watches(POD);
    drop(refusal);
    w.until("the finalizer goes", |v| !v.pod(pods[0].name()).is_tracked())
        .await?;
    w.patch(&job, json!({"spec": {"backoffLimit": 9}})).await?;
    w.stays(3, "one success", |v| {
        v.w().count("succeeded") <= 1 && !v.w().has("SuccessCriteriaMet")
    })
    .await?;
    drop(stall);
    w.status(json!({"succeeded": 1, "active": 1, "uncountedTerminatedPods": {}}))
        .await
}

/// 125410.
async fn a_listed_success_stays_a_success(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 2, "completions": 2, "backoffLimit": 1})))
        .await?;
    let pods = w.active(2).await?;
    let refusal = w.refuse_pod_patches();
    w.report(&pods[0], PodState::Succeeded).await?;
    w.status(json!({"uncountedTerminatedPods": {"succeeded": [pods[0].uid()]}}))
        .await?;
    w.patch_status(&pods[0], json!({"phase": "Failed"})).await?;
    w.stays(3, "one list", |v| {
        v.w().items("/status/uncountedTerminatedPods/failed").is_empty()
    })
    .await?;
    drop(refusal);
    w.report(&pods[1], PodState::Succeeded).await?;
    w.status(json!({"succeeded": 2, "failed": 0})).await?;
    w.condition("Complete", "CompletionsReached").await.map(drop)
}

/// 125410, the other way round.
async fn a_listed_failure_stays_a_failure(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(job(json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    let refusal = w.refuse_pod_patches();
    w.delete(&pod).await?;
    w.status(json!({"uncountedTerminatedPods": {"failed": [pod.uid()]}}))
        .await?;
    w.finish_stopping(&pod, PodState::Succeeded).await?;
    w.stays(5, "no verdict", |v| !v.w().has("SuccessCriteriaMet")).await?;
    drop(refusal);
    w.status(json!({"failed": 1, "succeeded": 0, "active": 1})).await
}

/// 139428.
async fn running_pods_are_reported_during_a_back_off(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 3}))).await?;
    let pods = w.active(3).await?;
    w.report_all(&pods, PodState::Ready).await?;
    w.status(json!({"ready": 3})).await?;
    w.report(&pods[0], PodState::Failed(1)).await?;
    w.status(json!({"active": 2, "ready": 2, "failed": 1})).await
}

/// 130683 and `TestDelayedJobUpdateEvent`.
async fn late_job_events_start_no_second_pod(w: &World<'_>) -> Result<()> {
    w.start(job(json!({}))).await?;
    w.status(json!({"active": 1})).await?;
    w.stays(2, "the controller catches up", |v| v.w().count("active") == 1)
        .await?;
    let stall = w.faults.stall_watches(&ResourceType::JOB);
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.stays(5, "one pod, ever", |v| v.created().len() == 1).await?;
    drop(stall);
    w.condition("Complete", "CompletionsReached").await?;
    w.stays(2, "one pod, ever", |v| v.created().len() == 1).await
}

/// 130683.
async fn a_pod_watch_stalled_for_minutes_starts_no_second_pod(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"suspend": true}))).await?;
    w.condition("Suspended", "JobSuspended").await?;
    let stall = w.faults.stall_watches(POD);
    w.edit(json!({"suspend": false})).await?;
    let pods = w.active(1).await?;
    for limit in [7, 8] {
        w.stays(155, "one pod, ever", |v| v.created().len() == 1).await?;
        w.edit(json!({"backoffLimit": limit})).await?;
    }
    w.stays(5, "one pod, ever", |v| v.created().len() == 1).await?;
    drop(stall);
    w.report_all(&pods, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await.map(drop)
}

/// 70251.
async fn the_limit_comes_from_pods_and_not_from_retries(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 11, "completions": 20, "backoffLimit": 10})))
        .await?;
    let pods = w.active(11).await?;
    w.report_all(&pods[..10], PodState::Failed(1)).await?;
    w.status(json!({"failed": 10})).await?;
    w.stays(5, "at the limit, and backing off", |v| {
        !v.w().has("FailureTarget") && v.created().len() == 11
    })
    .await?;
    w.kill();
    w.report(&pods[10], PodState::Failed(1)).await?;
    w.restart().await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.status(json!({"failed": 11})).await
}

/// 114516.
async fn the_back_off_survives_a_restart(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 3}))).await?;
    let pods = w.active(3).await?;
    let failed = w.clock.now();
    w.report_all(&pods, PodState::Failed(1)).await?;
    w.status(json!({"failed": 3})).await?;
    w.restart().await?;
    let left = 38_u64.saturating_sub(w.clock.now().since(failed).as_secs());
    w.stays(left, "the delay holds", |v| v.created().len() == 3).await?;
    w.active(3).await.map(drop)
}

/// `TestJobFailedWithInterrupts`.
async fn one_failure_among_successes_fails_the_job_after_a_restart(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 10, "completions": 10, "backoffLimit": 0})))
        .await?;
    let pods = w.active(10).await?;
    w.report_all(&pods[1..], PodState::Succeeded).await?;
    w.report(&pods[0], PodState::Failed(1)).await?;
    w.restart().await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.status(json!({"failed": 1, "succeeded": 9})).await
}

/// `TestFinalizersClearedWhenBackoffLimitExceeded`.
async fn an_early_failure_among_many_pods_leaves_no_finalizer(w: &World<'_>) -> Result<()> {
    w.kubelet(|pod| {
        if pod.index() == Some(0) {
            Fate::Fail(1)
        } else {
            Fate::Manual
        }
    });
    w.start(indexed_job(100, json!({"backoffLimit": 0}))).await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.until("every pod is counted and let go", |v| {
        v.pods().count() == 1 && v.w().count("failed") == v.created().len() as i64
    })
    .await?;
    w.no_finalizers().await
}
