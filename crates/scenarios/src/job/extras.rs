//! What upstream does not offer.

use crate::prelude::*;

scenarios![
    a_pod_that_stays_pending_is_counted_as_failed.ours(),
    time_behind_a_gate_does_not_count_as_pending.ours(),
    a_pod_that_started_unseen_does_not_time_out.ours(),
    a_pod_that_has_run_does_not_time_out.ours(),
    a_restart_does_not_count_a_sidecars_start_as_pending.ours(),
    a_refused_removal_is_reported_on_suspension.ours(),
    the_back_off_follows_its_annotations.ours(),
    a_bad_annotation_gets_one_warning_and_the_default.ours(),
    a_quiet_job_reacts_at_once_and_a_busy_one_in_batches.needs(Need::Fake("it measures virtual time")),
];

async fn a_pod_that_stays_pending_is_counted_as_failed(w: &World<'_>) -> Result<()> {
    w.kubelet(|pod| {
        if pod.index() == Some(0) {
            Fate::Pending
        } else {
            Fate::Ready
        }
    });
    let spec = json!({"backoffLimitPerIndex": 0, "podReplacementPolicy": "Failed"});
    w.start(annotated(
        indexed_job(2, spec),
        json!({"oarsman/pending-timeout": "8s"}),
    ))
    .await?;
    w.event("PendingTimeout", "was Pending for 8s: ImagePullBackOff")
        .await?;
    w.status(json!({"failed": 1, "failedIndexes": "0", "ready": 1})).await?;
    w.stays(3, "the running pod stays", |v| v.deleted().len() == 1).await
}

async fn time_behind_a_gate_does_not_count_as_pending(w: &World<'_>) -> Result<()> {
    let pod = json!({"nodeName": null, "schedulerName": "none", "schedulingGates": [{"name": HOLD}]});
    w.start(impatient(pod, "5s")).await?;
    let pod = w.active(1).await?.remove(0);
    w.stays(7, "gated", |v| v.deleted().is_empty()).await?;
    w.patch(&pod, json!({"spec": {"schedulingGates": null}})).await?;
    w.stays(2, "its time has only begun", |v| v.deleted().is_empty())
        .await?;
    w.condition("FailureTarget", "BackoffLimitExceeded").await.map(drop)
}

fn impatient(pod: Value, timeout: &str) -> Value {
    annotated(
        job(json!({"backoffLimit": 0, "template": {"spec": pod}})),
        json!({"oarsman/pending-timeout": timeout}),
    )
}

fn container(name: &str, status: Value) -> Value {
    json!([merged(
        json!({"name": name, "image": "v1", "imageID": "", "ready": false, "restartCount": 0}),
        status
    )])
}

fn scheduled(pod: &Value) -> Value {
    json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": pod["metadata"]["creationTimestamp"]}])
}

async fn a_pod_that_started_unseen_does_not_time_out(w: &World<'_>) -> Result<()> {
    w.start(impatient(json!({}), "8s")).await?;
    let pod = w.active(1).await?.remove(0);
    w.status(json!({"active": 1})).await?;
    w.stays(2, "the controller has time to see it Pending", |v| {
        v.deleted().is_empty()
    })
    .await?;
    let stall = w.faults.stall_watches(POD);
    w.report(&pod, PodState::Ready).await?;
    w.until("it tries", |_| {
        w.writes(POD).iter().any(|write| write.request.verb == Verb::Delete)
    })
    .await?;
    drop(stall);
    w.stays(2, "the running pod stays", |v| v.deleted().is_empty()).await?;
    w.status(json!({"ready": 1, "failed": 0})).await
}

/// A kubelet reports this while it runs the init containers again, after its node has rebooted.
async fn a_pod_that_has_run_does_not_time_out(w: &World<'_>) -> Result<()> {
    w.start(impatient(json!({}), "5s")).await?;
    let pod = w.active(1).await?.remove(0);
    w.report(&pod, PodState::Ready).await?;
    let ended = json!({"terminated": {"exitCode": 255, "startedAt": pod["metadata"]["creationTimestamp"]}});
    let waiting = container(
        "main",
        json!({"state": {"waiting": {"reason": "PodInitializing"}}, "lastState": ended}),
    );
    w.patch_status(
        &pod,
        json!({"phase": "Pending", "conditions": scheduled(&pod), "containerStatuses": waiting}),
    )
    .await?;
    w.stays(8, "the pod stays", |v| v.deleted().is_empty()).await
}

async fn a_restart_does_not_count_a_sidecars_start_as_pending(w: &World<'_>) -> Result<()> {
    w.start(impatient(
        json!({"initContainers": [{"name": "side", "image": "v1", "restartPolicy": "Always"}]}),
        "6s",
    ))
    .await?;
    let pod = w.active(1).await?.remove(0);
    let sidecar = |started| container("side", json!({"state": {"running": {}}, "started": started}));
    w.patch_status(
        &pod,
        json!({"conditions": scheduled(&pod), "initContainerStatuses": sidecar(false)}),
    )
    .await?;
    w.stays(8, "the sidecar is starting", |v| v.deleted().is_empty())
        .await?;
    w.kill();
    w.patch_status(&pod, json!({"initContainerStatuses": sidecar(true)}))
        .await?;
    w.restart().await?;
    w.stays(3, "its time has only begun", |v| v.deleted().is_empty())
        .await?;
    w.condition("FailureTarget", "BackoffLimitExceeded").await.map(drop)
}

async fn a_refused_removal_is_reported_on_suspension(w: &World<'_>) -> Result<()> {
    w.start(job(json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    let _refusal = w.refuse_pod_patches();
    w.edit(json!({"suspend": true})).await?;
    w.event("FailedRemoveFinalizer", pod.name()).await
}

async fn the_back_off_follows_its_annotations(w: &World<'_>) -> Result<()> {
    w.start(annotated(
        job(json!({"backoffLimit": 9})),
        json!({"oarsman/backoff-base": "2s", "oarsman/backoff-max": "3s"}),
    ))
    .await?;
    // Without the maximum the last delay would be 64 s, which is longer than the wait for a pod.
    super::policies::expect_delays(w, &[2, 3, 3, 3, 3, 3]).await
}

async fn a_bad_annotation_gets_one_warning_and_the_default(w: &World<'_>) -> Result<()> {
    w.start(annotated(job(json!({})), json!({"oarsman/backoff-base": "soon"})))
        .await?;
    w.event("InvalidAnnotation", r#"oarsman/backoff-base: "soon""#).await?;
    super::policies::expect_delays(w, &[10]).await?;
    ensure!(w.read(|v| {
        v.all("Event")
            .filter(|event| event["type"] == "Warning")
            .map(|event| &event["count"])
            .eq([1].iter())
    }));
    Ok(())
}

async fn a_quiet_job_reacts_at_once_and_a_busy_one_in_batches(w: &World<'_>) -> Result<()> {
    let small = w.start(job(json!({}))).await?;
    let pods = w.active(1).await?;
    let start = w.clock.now();
    w.report_all(&pods, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await?;
    ensure!(w.clock.now().since(start).as_millis() < 20);
    w.delete(&small).await?;

    w.kubelet(|pod| {
        let mut script = oarsman_backend_fake::PodScript::from(Fate::Succeed);
        script.run = std::time::Duration::from_millis(20) * (1 + pod.index().unwrap_or(0));
        script
    });
    w.create(indexed_job(500, json!({}))).await?;
    w.condition("Complete", "CompletionsReached").await?;
    let writes = w.writes(&ResourceType::JOB).len();
    ensure!(writes < 30, "{writes} status writes in ten seconds");
    Ok(())
}
