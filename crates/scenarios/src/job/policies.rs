//! Failure, success and replacement policies, and limits per index.

use std::time::Duration;

use crate::prelude::*;

scenarios![
    a_matching_exit_code_fails_the_job,
    ignored_failures_do_not_count_and_others_do,
    a_verdict_outlives_its_pod_and_the_controller,
    a_success_policy_ends_the_job_once_the_other_pods_have_stopped,
    a_success_policy_can_count_or_ask_for_all,
    a_job_fails_only_once_every_pod_has_stopped,
    a_deleted_pod_is_replaced_while_it_stops,
    under_the_failed_policy_a_replacement_waits,
    every_index_runs_although_some_fail,
    too_many_failed_indexes_stop_the_job,
    the_job_wide_limit_still_applies_per_index,
    a_deleted_pod_passes_on_its_failure_count,
    delays_double_for_each_index,
];

fn on_exit(action: &str, code: i32) -> Value {
    json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}})
}

fn rules(rules: impl Into<Value>) -> Value {
    json!({"podFailurePolicy": {"rules": rules.into()}})
}

/// Fails the only pod again and again. Finish times are stored to the second, so a delay can be a second short.
pub async fn expect_delays(w: &World<'_>, delays: &[u64]) -> Result<()> {
    for delay in delays {
        let pods = w.active(1).await?;
        let failed = w.clock.now();
        w.report_all(&pods, PodState::Failed(1)).await?;
        w.active(1).await?;
        let waited = w.clock.now().since(failed);
        ensure!(
            waited >= Duration::from_secs(delay - 1),
            "waited {waited:?} of {delay} s"
        );
    }
    Ok(())
}

/// `TestJobPodFailurePolicy`, and the conformance test of exit codes.
async fn a_matching_exit_code_fails_the_job(w: &World<'_>) -> Result<()> {
    w.start(job(merged(
        rules([on_exit("Ignore", 1), on_exit("FailJob", -7)]),
        json!({"parallelism": 2}),
    )))
    .await?;
    let pod = w.active(2).await?.remove(0);
    w.report(&pod, PodState::Failed(-7)).await?;
    let expected = format!(
        "Container main for pod {}/{} failed with exit code -7 matching FailJob rule at index 1",
        w.namespace,
        pod.name()
    );
    ensure!(w.condition("Failed", "PodFailurePolicy").await? == expected);
    w.event("PodFailurePolicy", &expected).await?;
    w.status(json!({"failed": 2})).await?;
    w.metric(
        r#"job_controller_pod_failures_handled_by_failure_policy_total{action="FailJob"}"#,
        1,
    )
    .await
}

/// `TestJobPodFailurePolicy`, and the conformance test of `DisruptionTarget`.
async fn ignored_failures_do_not_count_and_others_do(w: &World<'_>) -> Result<()> {
    let disrupted = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    w.start(job(merged(
        rules([disrupted, on_exit("Count", 2)]),
        json!({"parallelism": 4, "backoffLimit": 2}),
    )))
    .await?;
    let pods = w.active(4).await?;
    for (pod, state) in pods.iter().zip([
        PodState::Failed(2),
        PodState::Failed(3),
        // The back-off from those two keeps this one from being replaced.
        PodState::Evicted,
        PodState::Succeeded,
    ]) {
        w.report(pod, state).await?;
    }
    w.condition("Complete", "CompletionsReached").await?;
    w.status(json!({"failed": 2, "succeeded": 1})).await
}

/// `TestJobPodFailurePolicyWithFailedPodDeletedDuringControllerRestart`.
async fn a_verdict_outlives_its_pod_and_the_controller(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(job(merged(rules([on_exit("FailJob", 7)]), json!({"parallelism": 2}))))
        .await?;
    let pods = w.active(2).await?;
    w.report(&pods[0], PodState::Failed(7)).await?;
    w.condition("FailureTarget", "PodFailurePolicy").await?;
    w.no_finalizers().await?;
    w.active(0).await?;
    w.kill();
    w.delete(&pods[0]).await?;
    w.finish_stopping(&pods[1], PodState::Succeeded).await?;
    w.restart().await?;
    w.condition("Failed", "PodFailurePolicy").await?;
    w.status(json!({"failed": 2, "succeeded": 0})).await
}

/// `TestSuccessPolicy`, `TestDelayTerminalPhaseCondition`, and the conformance test of `succeededIndexes`.
async fn a_success_policy_ends_the_job_once_the_other_pods_have_stopped(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(indexed_job(
        3,
        json!({"successPolicy": {"rules": [{"succeededCount": 3}, {"succeededIndexes": "0"}]}}),
    ))
    .await?;
    let pods = w.active(3).await?;
    w.report(&pods[0], PodState::Succeeded).await?;
    ensure!(w.condition("SuccessCriteriaMet", "SuccessPolicy").await? == "Matched rules at index 1");
    w.status(json!({"active": 0, "terminating": 2})).await?;
    w.finish_stopping(&pods[1], PodState::Failed(143)).await?;
    w.stays(3, "not complete while a pod runs", |v| !v.w().has("Complete"))
        .await?;
    w.finish_stopping(&pods[2], PodState::Failed(143)).await?;
    w.condition("Complete", "SuccessPolicy").await?;
    w.status(json!({"succeeded": 1, "failed": 0, "terminating": 0})).await
}

/// The conformance tests of `succeededCount` and of all indexes succeeding.
async fn a_success_policy_can_count_or_ask_for_all(w: &World<'_>) -> Result<()> {
    w.kubelet(|pod| {
        if pod.index() < Some(2) {
            Fate::Succeed
        } else {
            Fate::Pending
        }
    });
    for completions in [4, 2] {
        let job = w
            .start(indexed_job(
                completions,
                json!({"successPolicy": {"rules": [{"succeededCount": 2}]}}),
            ))
            .await?;
        w.condition("Complete", "SuccessPolicy").await?;
        w.status(json!({"completedIndexes": "0,1", "failed": 0})).await?;
        w.delete(&job).await?;
    }
    Ok(())
}

/// `TestDelayTerminalPhaseCondition`.
async fn a_job_fails_only_once_every_pod_has_stopped(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(indexed_job(
        4,
        json!({"backoffLimit": 0, "podReplacementPolicy": "Failed"}),
    ))
    .await?;
    w.status(json!({"ready": 4})).await?;
    let pods = w.active(4).await?;
    w.delete(&pods[0]).await?;
    w.status(json!({"active": 3, "terminating": 1, "failed": 0})).await?;
    w.finish_stopping(&pods[0], PodState::Failed(143)).await?;
    w.condition("FailureTarget", "BackoffLimitExceeded").await?;
    w.status(json!({"active": 0, "ready": 0, "terminating": 3, "failed": 4}))
        .await?;
    for pod in &pods[1..] {
        w.stays(2, "not failed while a pod runs", |v| !v.w().has("Failed"))
            .await?;
        w.finish_stopping(pod, PodState::Failed(143)).await?;
    }
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.status(json!({"terminating": 0, "failed": 4})).await
}

/// `TestJobPodReplacementPolicy`.
async fn a_deleted_pod_is_replaced_while_it_stops(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(job(json!({}))).await?;
    w.delete(&w.active(1).await?[0]).await?;
    w.status(json!({"active": 1, "terminating": 1, "failed": 1})).await?;
    w.metric(
        r#"job_controller_job_pods_creation_total{reason="recreate_terminating_or_failed",status="succeeded"}"#,
        1,
    )
    .await
}

/// `TestJobPodReplacementPolicy`.
async fn under_the_failed_policy_a_replacement_waits(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(job(json!({"podReplacementPolicy": "Failed"}))).await?;
    let pod = w.active(1).await?.remove(0);
    w.delete(&pod).await?;
    w.status(json!({"active": 0, "terminating": 1, "failed": 0})).await?;
    w.stays(12, "no replacement yet", |v| v.created().len() == 1).await?;
    w.finish_stopping(&pod, PodState::Failed(143)).await?;
    w.status(json!({"active": 1, "terminating": 0, "failed": 1})).await?;
    w.metric(
        r#"job_controller_job_pods_creation_total{reason="recreate_failed",status="succeeded"}"#,
        1,
    )
    .await
}

/// `TestBackoffLimitPerIndex`, and the conformance tests of failing indexes and `FailIndex`.
async fn every_index_runs_although_some_fail(w: &World<'_>) -> Result<()> {
    w.kubelet(|pod| [Fate::Succeed, Fate::Fail(1), Fate::Fail(42), Fate::Succeed][pod.index().unwrap_or(0) as usize]);
    w.start(indexed_job(
        4,
        merged(
            rules([on_exit("FailIndex", 42)]),
            json!({"backoffLimitPerIndex": 1, "parallelism": 2}),
        ),
    ))
    .await?;
    w.condition("Failed", "FailedIndexes").await?;
    w.status(json!({"completedIndexes": "0,3", "failedIndexes": "1,2", "failed": 3, "succeeded": 2}))
        .await?;
    w.metric(
        r#"job_controller_job_finished_indexes_total{backoffLimit="perIndex",status="failed"}"#,
        2,
    )
    .await?;
    w.no_finalizers().await
}

/// The conformance test of `maxFailedIndexes`.
async fn too_many_failed_indexes_stop_the_job(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Fail(1));
    w.start(indexed_job(
        4,
        json!({"parallelism": 1, "backoffLimitPerIndex": 0, "maxFailedIndexes": 1}),
    ))
    .await?;
    w.condition("Failed", "MaxFailedIndexesExceeded").await?;
    w.status(json!({"failedIndexes": "0,1", "failed": 2})).await
}

/// `TestBackoffLimitPerIndex`.
async fn the_job_wide_limit_still_applies_per_index(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Fail(1));
    w.start(indexed_job(2, json!({"backoffLimitPerIndex": 5, "backoffLimit": 1})))
        .await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.status(json!({"failedIndexes": "", "failed": 2})).await
}

/// `TestBackoffLimitPerIndex_DelayedPodDeletion`.
async fn a_deleted_pod_passes_on_its_failure_count(w: &World<'_>) -> Result<()> {
    w.start(indexed_job(
        2,
        merged(rules([on_exit("Ignore", 9)]), json!({"backoffLimitPerIndex": 1})),
    ))
    .await?;
    for (pod, code) in w.active(2).await?.iter().zip([1, 9]) {
        w.report(pod, PodState::Failed(code)).await?;
        w.delete(pod).await?;
    }
    w.restart().await?;
    let counts = |pod: &Value| {
        ["failure", "ignored-failure"]
            .map(|kind| pod["metadata"]["annotations"][format!("batch.kubernetes.io/job-index-{kind}-count")].clone())
    };
    ensure!(json!(w.active(2).await?.iter().map(counts).collect::<Vec<_>>()) == json!([["1", null], ["0", "1"]]));
    w.status(json!({"failed": 1})).await?;
    w.until("the failed pods go", |v| v.pods().count() == 2).await
}

/// `TestBackoffLimitPerIndex_JobPodsCreatedWithExponentialBackoff`.
async fn delays_double_for_each_index(w: &World<'_>) -> Result<()> {
    w.start(indexed_job(1, json!({"backoffLimitPerIndex": 3}))).await?;
    expect_delays(w, &[10, 20]).await
}
