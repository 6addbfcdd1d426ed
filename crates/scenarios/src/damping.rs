//! Creating more pods is not helping (kube-rs 943, 93649).

use crate::explaining::explains;
use crate::prelude::*;
use crate::webhook::Mangling;

scenarios![
    a_job_whose_pods_never_match_backs_off.upstream_fails("under 20 pods", "it creates another each second"),
    a_replica_set_whose_pods_never_match_backs_off.upstream_fails("under 20 pods", "it creates another at once"),
    a_large_set_whose_pods_lose_their_owner_too_backs_off.ours(),
    a_parallel_set_whose_pods_never_match_stops_early.ours(),
    a_set_whose_pods_lose_their_revision_is_not_rolled_for_ever.ours(),
    an_indexed_job_whose_pods_lose_their_index_backs_off.ours(),
    a_job_whose_successes_are_never_counted_backs_off.ours(),
    an_indexed_job_whose_pods_all_get_one_index_backs_off.ours(),
    a_job_whose_long_pods_lose_the_finalizer_says_so.ours(),
    a_set_that_is_scaled_back_from_a_spoilt_pod_is_healthy.ours(),
    pods_that_are_evicted_at_once_are_replaced_ever_more_slowly
        .upstream_fails("under 10 pods", "it replaces each evicted pod at once"),
    a_stateful_sets_evicted_pods_are_damped_too.ours(),
    a_jobs_ignored_evictions_are_damped_too.ours(),
    two_drains_slow_nothing,
    a_set_whose_pod_is_ready_again_has_no_failure.ours(),
];

/// Runs `workload` behind the webhook until creation is slowed, and then lets it recover.
async fn survive(w: &World<'_>, mangling: Mangling, workload: Value, cause: &str) -> Result<()> {
    let webhook = w.faults.inject(move |request| mangling.of(request));
    w.start(workload).await?;
    w.stays(30, "under 20 pods", |v| v.created().len() < 20).await?;
    let message = w.condition("ReplicaFailure", "PodsNotCounted").await?;
    ensure!(message.contains(cause), "{message}");
    w.event("PodsNotCounted", cause).await?;
    explains(w, cause).await?;
    drop(webhook);
    w.within(100, "the condition goes", |v| !v.w().has("ReplicaFailure"))
        .await
}

async fn a_job_whose_pods_never_match_backs_off(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    survive(w, Mangling::ReplaceLabels, job(json!({})), "labels").await?;
    w.condition("Complete", "CompletionsReached").await?;
    w.no_finalizers().await
}

async fn a_replica_set_whose_pods_never_match_backs_off(w: &World<'_>) -> Result<()> {
    survive(w, Mangling::ReplaceLabels, replica_set(1, json!({})), "labels").await?;
    w.status(json!({"replicas": 1})).await
}

async fn a_large_set_whose_pods_lose_their_owner_too_backs_off(w: &World<'_>) -> Result<()> {
    survive(w, Mangling::ReplaceLabelsAndOwner, replica_set(40, json!({})), "labels").await?;
    w.status(json!({"replicas": 40})).await
}

async fn a_parallel_set_whose_pods_never_match_stops_early(w: &World<'_>) -> Result<()> {
    let _webhook = w.faults.inject(|request| Mangling::ReplaceLabels.of(request));
    w.start(parallel_set(40, json!({}))).await?;
    w.stays(30, "under 20 pods", |v| v.created().len() < 20).await?;
    w.event("PodsNotCounted", "labels").await?;
    explains(w, "labels").await
}

async fn a_set_whose_pods_lose_their_revision_is_not_rolled_for_ever(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    survive(w, Mangling::DropRevisionLabel, stateful_set(1, json!({})), "revision").await?;
    w.status(json!({"updatedReplicas": 1})).await
}

async fn an_indexed_job_whose_pods_lose_their_index_backs_off(w: &World<'_>) -> Result<()> {
    survive(w, Mangling::DropAnnotations, indexed_job(30, json!({})), "index").await?;
    w.status(json!({"active": 30})).await
}

async fn an_indexed_job_whose_pods_all_get_one_index_backs_off(w: &World<'_>) -> Result<()> {
    survive(w, Mangling::PinIndex, indexed_job(2, json!({})), "index").await
}

async fn a_job_whose_long_pods_lose_the_finalizer_says_so(w: &World<'_>) -> Result<()> {
    let _webhook = w.faults.inject(|request| Mangling::DropFinalizers.of(request));
    w.start(job(json!({}))).await?;
    w.event("PodsNotCounted", "finalizer").await
}

async fn a_set_that_is_scaled_back_from_a_spoilt_pod_is_healthy(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.start(stateful_set(1, json!({}))).await?;
    w.status(json!({"readyReplicas": 1})).await?;
    let _webhook = w.faults.inject(|request| Mangling::ReplaceLabels.of(request));
    w.scale(2).await?;
    w.event("PodsNotCounted", "labels").await?;
    w.scale(1).await?;
    w.until("the condition goes", |v| !v.w().has("ReplicaFailure")).await
}

async fn a_job_whose_successes_are_never_counted_backs_off(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    survive(w, Mangling::DropFinalizers, job(json!({})), "finalizer").await?;
    w.status(json!({"succeeded": 1})).await
}

async fn outlast_evictions(w: &World<'_>, workload: Value) -> Result<()> {
    w.kubelet(|_| evicting());
    w.start(workload).await?;
    w.stays(30, "under 10 pods", |v| v.created().len() < 10).await?;
    w.until("the ninth pod is evicted", |v| {
        v.created().len() == 9 && v.active().count() == 0
    })
    .await?;
    w.stays(15, "a wait of 15 s", |v| v.created().len() == 9).await?;
    let message = w.condition("ReplicaFailure", "PodsShortLived").await?;
    ensure!(message.contains("Evicted"), "{message}");
    w.event("PodsShortLived", "Evicted").await?;
    explains(w, "Evicted").await?;
    w.kubelet(|_| Fate::Ready);
    w.until("a pod has lasted", |v| !v.w().has("ReplicaFailure")).await?;
    w.active(1).await.map(drop)
}

async fn pods_that_are_evicted_at_once_are_replaced_ever_more_slowly(w: &World<'_>) -> Result<()> {
    outlast_evictions(w, replica_set(1, json!({}))).await
}

async fn a_stateful_sets_evicted_pods_are_damped_too(w: &World<'_>) -> Result<()> {
    outlast_evictions(w, stateful_set(1, json!({}))).await
}

async fn a_jobs_ignored_evictions_are_damped_too(w: &World<'_>) -> Result<()> {
    outlast_evictions(w, job(ignoring_disruptions())).await
}

async fn two_drains_slow_nothing(w: &World<'_>) -> Result<()> {
    w.start(replica_set(12, json!({}))).await?;
    for drain in 1..=2 {
        let pods = w.active(12).await?;
        w.report_all(&pods, PodState::Ready).await?;
        w.report_all(&pods, PodState::Evicted).await?;
        w.within(10, "all are replaced", |v| v.created().len() == 12 * (drain + 1))
            .await?;
    }
    ensure!(w.read(|v| v.history.iter().all(|set| !set.has("ReplicaFailure"))));
    Ok(())
}

/// A kubelet under which every pod is ready for a second, and is then evicted.
pub fn evicting() -> oarsman_backend_fake::PodScript {
    let mut script = oarsman_backend_fake::PodScript::from(Fate::Evict);
    script.run = std::time::Duration::from_secs(1);
    script
}

/// Part of a Job's spec.
pub fn ignoring_disruptions() -> Value {
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    json!({"podFailurePolicy": {"rules": [rule]}})
}

async fn a_set_whose_pod_is_ready_again_has_no_failure(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.start(replica_set(1, json!({}))).await?;
    let is_up = |v: &View| v.active().any(|pod| pod.has("Ready"));
    for _ in 0..4 {
        w.until("its pod is ready", is_up).await?;
        w.report_all(&w.active(1).await?, PodState::Evicted).await?;
    }
    w.until("its pod is ready", is_up).await?;
    w.within(3, "no failure", |v| {
        v.w().count("readyReplicas") == 1 && !v.w().has("ReplicaFailure")
    })
    .await?;
    w.metric("oarsman_replicaset_held_syncs_total", 0).await
}
