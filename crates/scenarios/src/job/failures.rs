//! A Job's evidence, its back-off, and its pods on lost nodes (46497, 74848, 130881, jobset 576).

use crate::damping::ignoring_disruptions;
use crate::explaining::explain;
use crate::prelude::*;

scenarios![
    a_success_before_the_deadline_counts_however_late_it_is_seen
        .upstream_fails("it completes", "it goes by its own clock"),
    the_last_crash_outlives_its_pod.upstream_fails("event ContainerFailed", "it deletes the evidence with the pod"),
    ignored_disruptions_earn_no_back_off.upstream_fails("replaced at once", "it waits 40 s"),
    ignored_disruptions_earn_no_back_off_for_an_index.ours(),
    a_pod_that_stays_terminating_is_named.upstream_fails("event PodStuckTerminating", "it waits in silence"),
    a_pod_that_stays_terminating_can_be_given_up.ours(),
    a_stateful_set_names_a_pod_that_stays_terminating.ours(),
];

async fn the_last_crash_outlives_its_pod(w: &World<'_>) -> Result<()> {
    let spec = json!({"backoffLimit": 1, "template": {"spec": {"restartPolicy": "OnFailure"}}});
    let job = w.start(job(spec)).await?;
    let pod = w.active(1).await?.remove(0);
    let message = format!("cannot start\u{1b}[2J\n{}\nthe disk is full", "é".repeat(1500));
    let container = json!({
        "name": "main", "image": "v1", "imageID": "", "ready": false, "restartCount": 1,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 3, "reason": "OOMKilled", "message": message}},
    });
    w.patch_status(&pod, json!({"phase": "Running", "containerStatuses": [container]}))
        .await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.until("the pod has gone", |v| v.pods().count() == 0).await?;
    w.event("ContainerFailed", "exited with 3 (OOMKilled): cannot start")
        .await?;

    let failures = explain(&w.client, w.clock, &job).await?.failures.join("; ");
    let is_whole = failures.contains("exited with 3 (OOMKilled)") && failures.contains("the disk is full");
    ensure!(
        is_whole && failures.len() < 600 && !failures.contains('\u{1b}'),
        "{failures}"
    );
    Ok(())
}

async fn evict_three_of_five(w: &World<'_>, job: Value) -> Result<()> {
    w.start(job).await?;
    w.report_all(&w.active(5).await?[..3], PodState::Evicted).await?;
    w.within(7, "replaced at once", |v| v.created().len() == 8).await?;
    w.status(json!({"active": 5, "failed": 0})).await
}

async fn ignored_disruptions_earn_no_back_off(w: &World<'_>) -> Result<()> {
    let spec = merged(ignoring_disruptions(), json!({"parallelism": 5, "completions": 5}));
    evict_three_of_five(w, job(spec)).await
}

async fn ignored_disruptions_earn_no_back_off_for_an_index(w: &World<'_>) -> Result<()> {
    let spec = merged(ignoring_disruptions(), json!({"backoffLimitPerIndex": 0}));
    evict_three_of_five(w, indexed_job(5, spec)).await
}

/// Part of a spec.
fn short_grace() -> Value {
    json!({"template": {"spec": {"terminationGracePeriodSeconds": 1}}})
}

fn patient_job() -> Value {
    job(merged(short_grace(), json!({"podReplacementPolicy": "Failed"})))
}

/// Deletes the workload's one pod, which then never stops.
async fn lose_the_node(w: &World<'_>, workload: Value) -> Result<Value> {
    w.slow_stopping(Fate::Ready);
    w.start(workload).await?;
    w.until("it is ready", |v| v.pods().any(|pod| pod.has("Ready"))).await?;
    let pod = w.active(1).await?.remove(0);
    w.delete(&pod).await?;
    Ok(pod)
}

async fn a_pod_that_stays_terminating_is_named(w: &World<'_>) -> Result<()> {
    let pod = lose_the_node(w, patient_job()).await?;
    w.event("PodStuckTerminating", pod.name()).await?;
    ensure!(w.read(|v| v.created().len() == 1 && v.w().count("failed") == 0));
    Ok(())
}

async fn a_pod_that_stays_terminating_can_be_given_up(w: &World<'_>) -> Result<()> {
    let pod = lose_the_node(
        w,
        annotated(patient_job(), json!({"oarsman/terminating-timeout": "5s"})),
    )
    .await?;
    w.stays(3, "it waits", |v| v.w().count("failed") == 0).await?;
    w.status(json!({"failed": 1, "active": 1, "terminating": 0})).await?;
    w.event("TerminatingTimeout", pod.name()).await?;
    w.restart().await?;
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await?;
    ensure!(w.read(|v| v.created().len() == 2 && v.w().count("failed") == 1));
    Ok(())
}

async fn a_stateful_set_names_a_pod_that_stays_terminating(w: &World<'_>) -> Result<()> {
    lose_the_node(w, stateful_set(1, short_grace())).await?;
    w.event("PodStuckTerminating", "w-0").await
}

async fn a_success_before_the_deadline_counts_however_late_it_is_seen(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"activeDeadlineSeconds": 8}))).await?;
    w.status(json!({"active": 1})).await?;
    w.kill();
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.stays(9, "nothing runs it", |v| !v.w().has("Complete")).await?;
    w.restart().await?;
    w.until("it ends", |v| v.w().has("Complete") || v.w().has("Failed"))
        .await?;
    ensure!(w.read(|v| v.w().has("Complete")), "it completes no more");
    Ok(())
}
