//! No pod is left holding the tracking finalizer, and other controllers' Jobs are left alone.

use crate::Program;
use crate::prelude::*;

scenarios![
    failed_removals_are_retried_pod_by_pod
        .upstream_fails("each pod is retried", "it forgets the pods whose patch failed"),
    finalizers_go_under_every_propagation_policy,
    finalizers_go_when_the_namespace_is_deleted,
    finalizers_go_after_a_deletion_while_the_controller_was_down,
    a_relabelled_pod_does_not_hang_a_foreground_deletion
        .upstream_fails("the Job and its pod go", "it neither releases nor frees the pod"),
    a_release_that_a_policy_refuses_is_retried.ours(),
    another_controllers_job_is_left_alone,
    managed_by_runs_exactly_its_own_jobs.ours(),
    managed_by_runs_beside_upstream.ours().needs(Need::Upstream),
];

/// 141346.
async fn failed_removals_are_retried_pod_by_pod(w: &World<'_>) -> Result<()> {
    let job = w.start(job(json!({"parallelism": 3}))).await?;
    let pods = w.active(3).await?;
    let refusal = w.refuse_pod_patches();
    w.status(json!({"active": 3})).await?;
    // The pods are deleted first, so that the Job's deletion is the last event.
    let stall = w.faults.stall_watches(&ResourceType::JOB);
    w.delete(&job).await?;
    w.until("only the finalizer holds them", |v| {
        v.pods().all(|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0)
    })
    .await?;
    w.stays(3, "they are held", |v| v.pods().count() >= 3).await?;
    let before = w.writes(POD).len();
    drop(stall);
    let patches = |pod: &Value| {
        w.writes(POD)
            .into_iter()
            .skip(before)
            .filter(|write| write.request.key.name() == pod.name())
            .collect::<Vec<_>>()
    };
    w.until("the sweep", |_| pods.iter().all(|pod| !patches(pod).is_empty()))
        .await?;
    drop(refusal);
    w.within(30, "each pod is retried", |v| v.pods().count() == 0).await?;
    w.until("the patches are logged", |_| {
        pods.iter()
            .all(|pod| patches(pod).last().is_some_and(|last| last.error.is_none()))
    })
    .await?;
    for patches in pods.iter().map(patches) {
        let first = &patches[0];
        let last = &patches[patches.len() - 1];
        let body: Value = serde_json::from_slice(&last.request.body)?;
        ensure!(body["metadata"]["$deleteFromPrimitiveList/finalizers"] == json!(["batch.kubernetes.io/job-tracking"]));
        ensure!((last.time - first.time).as_millis() >= 900, "retried before its delay");
    }
    Ok(())
}

/// 109429, `TestOrphanPodsFinalizersClearedWithGC`, and the conformance test of deletion.
async fn finalizers_go_under_every_propagation_policy(w: &World<'_>) -> Result<()> {
    for (propagation, left) in [
        (Propagation::Background, 0),
        (Propagation::Foreground, 0),
        (Propagation::Orphan, 2),
    ] {
        let job = w.start(job(json!({"parallelism": 2}))).await?;
        w.active(2).await?;
        w.delete_with(&job, propagation).await?;
        w.until(&format!("{propagation:?} deletion"), |v| {
            v.w().is_null() && v.pods().count() == left
        })
        .await?;
        w.no_finalizers().await?;
    }
    Ok(())
}

/// 109429.
async fn finalizers_go_when_the_namespace_is_deleted(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 2}))).await?;
    w.active(2).await?;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": w.namespace}});
    w.send(Request::new(
        Verb::Delete,
        &resource_of(&namespace),
        &w.key(&namespace),
        "{}",
    ))
    .await?;
    w.within(120, "the pods go", |v| v.pods().count() == 0).await
}

/// 109429 and `TestOrphanPodsFinalizersClearedOnRestart`.
async fn finalizers_go_after_a_deletion_while_the_controller_was_down(w: &World<'_>) -> Result<()> {
    let job = w.start(job(json!({"parallelism": 2}))).await?;
    w.active(2).await?;
    w.kill();
    w.delete(&job).await?;
    w.active(0).await?;
    w.restart().await?;
    w.until("the pods go", |v| v.pods().count() == 0).await
}

async fn a_relabelled_pod_does_not_hang_a_foreground_deletion(w: &World<'_>) -> Result<()> {
    let job = w.start(job(json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    w.kill();
    w.patch(&pod, json!({"metadata": {"labels": null}})).await?;
    w.delete_with(&job, Propagation::Foreground).await?;
    w.restart().await?;
    w.until("the Job and its pod go", |v| v.w().is_null() && v.pods().count() == 0)
        .await
}

/// A ValidatingAdmissionPolicy refuses with the same code as a pod that has been replaced by a namesake.
async fn a_release_that_a_policy_refuses_is_retried(w: &World<'_>) -> Result<()> {
    w.start(job(json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    let refusal = w.faults.inject(|request| {
        let is_patch = request.resource == *POD && matches!(request.verb, Verb::Patch(_));
        is_patch.then(|| Fault::Refuse(ApiError::new(422, "Invalid", "denied by policy")))
    });
    w.patch(&pod, json!({"metadata": {"labels": null}})).await?;
    w.active(2).await?;
    w.stays(3, "it is not released", |v| v.pod(pod.name()).is_tracked())
        .await?;
    drop(refusal);
    w.until("it is released", |v| !v.pod(pod.name()).is_tracked()).await
}

/// `TestManagedBy`, `TestManagedBy_Reenabling`, `TestManagedBy_RecreatedJob` and `TestManagedBy_UsingReservedJobFinalizers`.
async fn another_controllers_job_is_left_alone(w: &World<'_>) -> Result<()> {
    let ours = w
        .start(job(json!({"managedBy": "kubernetes.io/job-controller"})))
        .await?;
    w.status(json!({"active": 1})).await?;
    w.delete(&ours).await?;
    let theirs = w.create(job(json!({"managedBy": "example.com/other"}))).await?;
    w.until("the first Job's pod goes", |v| v.pods().count() == 0).await?;
    let labels = &theirs["spec"]["template"]["metadata"]["labels"];
    let metadata = json!({"labels": labels, "ownerReferences": [reference(&theirs, true)], "finalizers": ["batch.kubernetes.io/job-tracking"]});
    w.report(&w.create(bare_pod("theirs", metadata)).await?, PodState::Succeeded)
        .await?;
    let untouched = |v: &View| v.pod("theirs").is_tracked() && v.w()["status"] == json!({}) && v.created().len() == 2;
    w.stays(3, "untouched", untouched).await?;
    w.metric(
        r#"job_controller_jobs_by_external_controller_total{controller_name="example.com/other"}"#,
        1,
    )
    .await?;
    w.restart().await?;
    w.stays(3, "untouched", untouched).await
}

async fn managed_by_runs_exactly_its_own_jobs(w: &World<'_>) -> Result<()> {
    w.launch(Program::ManagedBy("oarsman/job")).await?;
    w.create(named(job(json!({})), "plain")).await?;
    w.create(bare_pod(
        "stray",
        json!({"finalizers": ["batch.kubernetes.io/job-tracking"]}),
    ))
    .await?;
    let job = w.create(job(json!({"managedBy": "oarsman/job"}))).await?;
    ensure!(w.active(2).await?[1]["metadata"]["annotations"]["oarsman/managed-by"] == "oarsman/job");
    w.delete(&job).await?;
    w.until("its own orphan goes", |v| v.names("Pod") == ["stray"]).await?;
    w.stays(3, "the rest is untouched", |v| {
        v.pod("stray").is_tracked() && v.get("Job", "plain")["status"] == json!({})
    })
    .await
}

async fn managed_by_runs_beside_upstream(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    w.launch(Program::Upstream).await?;
    w.launch(Program::ManagedBy("oarsman/job")).await?;
    let spec = json!({"parallelism": 3, "completions": 9});
    w.create(named(job(spec.clone()), "plain")).await?;
    w.create(job(merged(spec, json!({"managedBy": "oarsman/job"})))).await?;
    w.until("both complete", |v| {
        v.all("Job")
            .all(|job| job.has("Complete") && job.count("succeeded") == 9)
    })
    .await?;
    w.no_finalizers().await?;
    let marked = |v: &View| {
        v.pods()
            .filter(|pod| !pod["metadata"]["annotations"]["oarsman/managed-by"].is_null())
            .count()
    };
    w.stays(2, "nine pods each", |v| v.created().len() == 18 && marked(v) == 9)
        .await
}
