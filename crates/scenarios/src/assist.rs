//! `oarsman assist`, while upstream is in charge. Two of it run at once, and one is killed on the way.

use crate::Program;
use crate::prelude::*;
use crate::sizes::{CLAIM_SIZE, IN_PLACE, bind, claims_in, memory, requested, settled_at, storage_class};
use crate::statefulset::{by_image, running};

scenarios![
    claims_grow_once_they_are_bound.ours(),
    pods_are_resized_under_on_delete.ours(),
    daemons_are_resized_under_on_delete
        .ours()
        .needs(Need::AllSix)
        .needs(Need::MadeUpNodes),
    a_rolling_update_is_left_to_upstream_with_a_warning.ours(),
    a_stuck_pod_is_deleted_once.ours(),
    a_pod_that_upstream_would_make_anew_as_it_was_is_not_deleted.ours(),
    a_resize_by_the_oarsman_in_charge_is_left_alone.ours(),
    a_pending_pod_is_counted_as_failed.ours(),
    failed_pods_are_pruned.ours(),
    an_option_that_needs_oarsman_in_charge_gets_one_warning.ours(),
    without_upstream_nothing_is_written.ours(),
];

async fn start(w: &World<'_>, workload: Value) -> Result<Value> {
    for program in [Program::Upstream, Program::Assist, Program::Assist] {
        w.launch(program).await?;
    }
    w.create(workload).await
}

async fn restart_one(w: &World<'_>) -> Result<()> {
    w.kill_newest();
    w.launch(Program::Assist).await
}

fn on_delete() -> Value {
    json!({"updateStrategy": {"type": "OnDelete"}})
}

async fn claims_grow_once_they_are_bound(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.create(storage_class(&w.namespace, true)).await?;
    start(
        w,
        annotated(stateful_set(2, claims_in(&w.namespace)), json!({CLAIM_SIZE: "5Gi"})),
    )
    .await?;
    running(w, &["v1"; 2]).await?;
    for name in ["data-w-0", "data-w-1"] {
        let claim = w.read(|v| v.get("PersistentVolumeClaim", name).clone());
        ensure!(requested(&claim) == "1Gi", "upstream has not made {name}");
        bind(w, &claim).await?;
        restart_one(w).await?;
        w.until("it has grown", |v| {
            requested(v.get("PersistentVolumeClaim", name)) == "5Gi"
        })
        .await?;
    }
    ensure!(w.read(|v| v.deleted().is_empty()), "a pod was replaced");
    Ok(())
}

async fn resize_three(w: &World<'_>, workload: Value) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    start(w, annotated(workload, json!({IN_PLACE: "true"}))).await?;
    settled_at(w, &["1Gi"; 3]).await?;
    w.edit(memory("2Gi")).await?;
    restart_one(w).await?;
    settled_at(w, &["2Gi"; 3]).await?;
    w.until("upstream counts them as updated", |v| {
        v.w().count("updatedReplicas") + v.w().count("updatedNumberScheduled") == 3
    })
    .await?;
    // Were any label wrong, upstream would now replace that pod.
    w.edit(json!({"updateStrategy": {"type": "RollingUpdate"}})).await?;
    w.stays(3, "no pod is replaced", |v| v.deleted().is_empty()).await
}

async fn pods_are_resized_under_on_delete(w: &World<'_>) -> Result<()> {
    resize_three(w, stateful_set(3, merged(memory("1Gi"), on_delete()))).await
}

async fn daemons_are_resized_under_on_delete(w: &World<'_>) -> Result<()> {
    w.add_nodes(3).await?;
    resize_three(w, daemon_set(&w.namespace, merged(memory("1Gi"), on_delete()))).await
}

async fn a_rolling_update_is_left_to_upstream_with_a_warning(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    start(w, annotated(stateful_set(2, memory("1Gi")), json!({IN_PLACE: "true"}))).await?;
    settled_at(w, &["1Gi"; 2]).await?;
    w.event("NotInCharge", "must be OnDelete").await?;
    w.edit(memory("2Gi")).await?;
    settled_at(w, &["2Gi"; 2]).await?;
    ensure!(w.read(|v| v.deleted() == ["w-1", "w-0"]));
    Ok(())
}

async fn a_stuck_pod_is_deleted_once(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.annotate_namespace(json!({"oarsman/replace-stuck-pods-after": "2s"}))
        .await?;
    start(w, stateful_set(2, json!({}))).await?;
    running(w, &["v1"; 2]).await?;
    w.edit(image("broken")).await?;
    w.until("the rollout is stuck", |v| v.pod("w-1").image() == "broken")
        .await?;
    w.edit(image("v2")).await?;
    restart_one(w).await?;
    running(w, &["v2"; 2]).await?;
    ensure!(w.read(|v| v.deleted() == ["w-1", "w-1", "w-0"]));
    Ok(())
}

async fn a_pod_that_upstream_would_make_anew_as_it_was_is_not_deleted(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    let set = stateful_set(2, json!({"updateStrategy": {"type": "RollingUpdate"}}));
    start(w, annotated(set, json!({"oarsman/replace-stuck-pods-after": "0s"}))).await?;
    running(w, &["v1"; 2]).await?;
    w.report(&w.pod("w-0").await?, PodState::Unready).await?;
    w.edit(image("v2")).await?;
    w.event("NotInCharge", "partition: 0").await?;
    w.stays(2, "it is not deleted", |v| v.deleted().is_empty()).await?;
    w.edit(crate::statefulset::partition(0)).await?;
    running(w, &["v2"; 2]).await
}

async fn a_resize_by_the_oarsman_in_charge_is_left_alone(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.launch(Program::Assist).await?;
    w.launch(Program::Subject).await?;
    w.create(annotated(stateful_set(1, memory("1Gi")), json!({IN_PLACE: "true"})))
        .await?;
    settled_at(w, &["1Gi"]).await?;
    let refusal = w.refuse(|request| request.subresource == Some(oarsman_core::Subresource::Resize));
    w.edit(memory("2Gi")).await?;
    let is_marked = |v: &View| v.pod("w-0")["metadata"]["labels"][crate::sizes::MARK].is_string();
    w.until("the pod is marked", is_marked).await?;
    w.stays(2, "it keeps its mark", is_marked).await?;
    drop(refusal);
    settled_at(w, &["2Gi"]).await
}

async fn a_pending_pod_is_counted_as_failed(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Pending);
    let impatient = json!({"oarsman/pending-timeout": "4s"});
    start(w, annotated(job(json!({"backoffLimit": 0})), impatient)).await?;
    w.event("PendingTimeout", "was Pending for 4s: ImagePullBackOff")
        .await?;
    restart_one(w).await?;
    w.condition("Failed", "BackoffLimitExceeded").await?;
    w.status(json!({"failed": 1})).await?;
    w.until("the pod has gone", |v| v.pods().count() == 0).await?;
    let failures = crate::explaining::explain(&w.client, w.clock, &w.read(|v| v.w().clone()))
        .await?
        .failures;
    ensure!(
        failures.iter().any(|line| line.contains("ImagePullBackOff")),
        "{failures:?}"
    );
    Ok(())
}

async fn failed_pods_are_pruned(w: &World<'_>) -> Result<()> {
    start(
        w,
        annotated(replica_set(3, json!({})), json!({"oarsman/keep-failed-pods": "1"})),
    )
    .await?;
    w.report_all(&w.active(3).await?, PodState::Evicted).await?;
    restart_one(w).await?;
    let is_pruned = |v: &View| v.active().count() == 3 && v.pods().count() == 4;
    w.until("one failed pod is left", is_pruned).await?;
    w.stays(2, "it stays", is_pruned).await
}

async fn an_option_that_needs_oarsman_in_charge_gets_one_warning(w: &World<'_>) -> Result<()> {
    w.launch(Program::Upstream).await?;
    w.launch(Program::Assist).await?;
    w.create(annotated(job(json!({})), json!({"oarsman/backoff-base": "1s"})))
        .await?;
    w.event("NotInCharge", "oarsman/backoff-base has no effect").await?;
    w.report_all(&w.active(1).await?, PodState::Ready).await?;
    w.status(json!({"ready": 1})).await?;
    w.stays(2, "there is one", |v| {
        let warnings = v.all("Event").filter(|event| event["reason"] == "NotInCharge");
        warnings.map(|event| event["count"].as_u64().unwrap_or(1)).sum::<u64>() == 1
    })
    .await
}

async fn without_upstream_nothing_is_written(w: &World<'_>) -> Result<()> {
    w.launch(Program::Assist).await?;
    let abandoned = json!({"finalizers": ["batch.kubernetes.io/job-tracking"]});
    w.report(&w.create(bare_pod("orphan", abandoned)).await?, PodState::Succeeded)
        .await?;
    w.create(bare_pod("stray", json!({}))).await?;
    for workload in [
        job(json!({})),
        replica_set(2, json!({})),
        stateful_set(2, with_claims("Delete", "Delete")),
    ] {
        w.create(workload).await?;
    }
    w.stays(5, "it only reads", |_| {
        !w.faults
            .log()
            .iter()
            .any(|one| one.request.is_write() && one.request.resource.is_namespaced())
    })
    .await
}
