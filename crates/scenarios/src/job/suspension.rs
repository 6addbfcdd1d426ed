//! Suspending and resuming.

use crate::prelude::*;

scenarios![
    suspending_removes_pods_uncounted_and_resuming_restarts_the_clock,
    a_job_created_suspended_can_be_edited_before_it_starts,
    a_resumed_job_gets_a_fresh_deadline
        .upstream_fails("it runs again", "it tests the deadline against the old start time"),
    a_suspended_job_with_nothing_to_do_completes.needs(Need::Modern),
    suspending_does_not_trip_a_failure_policy.ours(),
];

/// `TestSuspendJob` and `TestStartTimeUpdateOnResume`.
async fn suspending_removes_pods_uncounted_and_resuming_restarts_the_clock(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 2, "completions": 3, "backoffLimit": 0})))
        .await?;
    w.report(&w.active(2).await?[0], PodState::Succeeded).await?;
    w.status(json!({"succeeded": 1, "active": 2})).await?;
    let first_start = w.read(|v| v.w().text("/status/startTime").to_owned());
    w.edit(json!({"suspend": true})).await?;
    w.condition("Suspended", "JobSuspended").await?;
    w.event("Suspended", "Job suspended").await?;
    w.active(0).await?;
    w.stays(2, "no pod runs", |v| v.active().count() == 0).await?;
    w.edit(json!({"suspend": false})).await?;
    w.event("Resumed", "Job resumed").await?;
    w.until("a later start", |v| {
        v.w().text("/status/startTime") > first_start.as_str() && !v.w().has("Suspended")
    })
    .await?;
    w.status(json!({"active": 2, "succeeded": 1, "failed": 0})).await
}

/// `TestSuspendJobControllerRestart`, `TestNodeSelectorUpdate`, `TestMutableSchedulingDirectivesForSuspendedJobsNotYetStarted`,
/// and the conformance test of a Job's life cycle.
async fn a_job_created_suspended_can_be_edited_before_it_starts(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"suspend": true}))).await?;
    w.condition("Suspended", "JobSuspended").await?;
    w.restart().await?;
    w.stays(2, "not started", |v| {
        v.created().is_empty() && v.w()["status"]["startTime"].is_null()
    })
    .await?;
    let zone = |zone| json!({"template": {"spec": {"nodeSelector": {"zone": zone}}}});
    w.edit(merged(zone("a"), json!({"suspend": false}))).await?;
    ensure!(w.active(1).await?[0]["spec"]["nodeSelector"]["zone"] == "a");
    ensure!(w.edit(zone("b")).await.is_err(), "a running Job's template was changed");
    Ok(())
}

/// 134521 and `TestMutableSchedulingDirectivesForSuspendedJobs`.
async fn a_resumed_job_gets_a_fresh_deadline(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"activeDeadlineSeconds": 15}))).await?;
    w.status(json!({"active": 1})).await?;
    w.edit(json!({"suspend": true})).await?;
    w.active(0).await?;
    w.stays(16, "the deadline is paused", |v| !v.w().has("FailureTarget"))
        .await?;
    w.edit(json!({"suspend": false})).await?;
    w.within(20, "it runs again", |v| v.w().count("active") == 1).await?;
    w.edit(json!({"suspend": true})).await?;
    w.status(json!({"active": 0, "startTime": null})).await?;
    w.edit(json!({"suspend": false, "template": {"spec": {"nodeSelector": {"zone": "b"}}}}))
        .await?;
    w.until("the new template is used", |v| {
        v.active().any(|pod| pod["spec"]["nodeSelector"]["zone"] == "b")
    })
    .await?;
    w.condition("Failed", "DeadlineExceeded").await.map(drop)
}

/// `TestSuspendJobWithZeroCompletions`.
async fn a_suspended_job_with_nothing_to_do_completes(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"suspend": true, "completions": 0}))).await?;
    w.condition("Complete", "CompletionsReached").await?;
    ensure!(w.read(|v| !v.w().has("Suspended") && v.w()["status"]["startTime"].is_null()));
    Ok(())
}

/// Upstream passes or fails this by chance, depending on whether its batched sync sees the stopped pod.
async fn suspending_does_not_trip_a_failure_policy(w: &World<'_>) -> Result<()> {
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}});
    w.start(job(
        json!({"podFailurePolicy": {"rules": [rule]}, "template": {"metadata": {"finalizers": [HOLD]}}}),
    ))
    .await?;
    w.active(1).await?;
    w.edit(json!({"suspend": true})).await?;
    w.until("the pod has stopped", |v| v.pods().all(Object::has_ended))
        .await?;
    w.stays(3, "no verdict", |v| !v.w().has("FailureTarget")).await
}
