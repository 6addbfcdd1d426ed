//! Identity, order and scaling.

use std::time::Duration;

use super::{by_image, running};
use crate::prelude::*;

scenarios![
    pods_have_an_identity_that_is_repaired,
    the_set_follows_its_replicas,
    an_ordered_set_halts_at_an_unready_pod,
    an_ordered_scale_down_waits_for_a_lower_pod_that_has_ended,
    a_parallel_set_waits_for_nothing,
    ended_pods_are_replaced_and_a_terminating_one_once_gone,
    ready_pods_become_available_with_no_further_event,
    status_is_written_although_pods_are_refused,
    ordinals_follow_their_start,
    only_pods_with_the_sets_name_are_adopted,
    a_parallel_scale_down_frees_the_quota_first.upstream_fails("pod 2 is deleted", "the failed create ends its sync"),
    a_refused_ordinal_starves_no_other,
];

/// `TestStatefulSetPodSubdomain`.
async fn pods_have_an_identity_that_is_repaired(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({"template": {"spec": {"hostname": "other"}}})))
        .await?;
    running(w, &["v1"]).await?;
    let pod = w.pod("w-0").await?;
    let revision = w.read(|v| v.w()["status"]["updateRevision"].clone());
    ensure!(
        pod["spec"]["hostname"] == "w-0"
            && pod["spec"]["subdomain"] == "svc"
            && pod["metadata"]["generateName"] == "w-"
    );
    let labels = json!({"app": "w", "statefulset.kubernetes.io/pod-name": "w-0", "apps.kubernetes.io/pod-index": "0", "controller-revision-hash": revision});
    ensure!(pod["metadata"]["labels"] == labels);
    w.event("SuccessfulCreate", "create Pod w-0 in StatefulSet w successful")
        .await?;
    w.patch(&pod, json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null, "apps.kubernetes.io/pod-index": null}}})).await?;
    w.until("the labels are restored", |v| {
        v.pod("w-0")["metadata"]["labels"] == labels
    })
    .await
}

/// `TestSpecReplicasChange`, and the conformance tests of `/scale` and of patching and deleting.
async fn the_set_follows_its_replicas(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let set = w.start(stateful_set(2, json!({}))).await?;
    running(w, &["v1"; 2]).await?;
    for replicas in [3, 0, 2] {
        w.scale(replicas).await?;
        w.status(json!({"replicas": replicas, "readyReplicas": replicas, "currentReplicas": replicas, "updatedReplicas": replicas})).await?;
    }
    w.edit(image("v2")).await?;
    w.status(json!({"observedGeneration": 5, "collisionCount": 0})).await?;
    w.delete(&set).await?;
    w.until("all is gone", |v| {
        v.pods().count() + v.all("ControllerRevision").count() == 0
    })
    .await
}

/// The conformance test of predictable order.
async fn an_ordered_set_halts_at_an_unready_pod(w: &World<'_>) -> Result<()> {
    w.start(stateful_set(3, json!({}))).await?;
    for (count, name) in (1..).zip(["w-0", "w-1", "w-2"]) {
        let pod = w.pod(name).await?;
        w.stays(2, "the next one waits", |v| v.created().len() == count).await?;
        w.report(&pod, PodState::Ready).await?;
    }
    w.status(json!({"readyReplicas": 3})).await?;
    let first = w.pod("w-0").await?;
    w.report(&first, PodState::Unready).await?;
    w.status(json!({"readyReplicas": 2})).await?;
    w.scale(0).await?;
    w.until("they go from the top", |v| v.deleted() == ["w-2", "w-1", "w-0"])
        .await?;
    w.scale(2).await?;
    w.report(&w.pod("w-0").await?, PodState::Ready).await?;
    w.pod("w-1").await?;
    w.report(&w.pod("w-0").await?, PodState::Unready).await?;
    w.status(json!({"replicas": 2, "readyReplicas": 0})).await?;
    w.scale(1).await?;
    w.stays(2, "the scale-down waits", |v| v.deleted().len() == 3).await
}

async fn an_ordered_scale_down_waits_for_a_lower_pod_that_has_ended(w: &World<'_>) -> Result<()> {
    w.start(stateful_set(3, json!({}))).await?;
    for name in ["w-0", "w-1", "w-2"] {
        w.report(&w.pod(name).await?, PodState::Ready).await?;
    }
    w.status(json!({"readyReplicas": 3})).await?;
    // While the first pod is unready, the others are not replaced.
    for (name, state) in [
        ("w-0", PodState::Unready),
        ("w-1", PodState::Evicted),
        ("w-2", PodState::Evicted),
    ] {
        w.report(&w.pod(name).await?, state).await?;
    }
    w.scale(1).await?;
    w.status(json!({"observedGeneration": 2, "readyReplicas": 0})).await?;
    w.report(&w.pod("w-0").await?, PodState::Ready).await?;
    w.stays(3, "both stay", |v| v.deleted().is_empty()).await?;
    w.delete(&w.read(|v| v.pod("w-1").clone())).await?;
    w.until("the top one follows", |v| v.names("Pod") == ["w-0"]).await
}

/// The conformance test of burst scaling.
async fn a_parallel_set_waits_for_nothing(w: &World<'_>) -> Result<()> {
    w.start(parallel_set(5, json!({}))).await?;
    w.active(5).await?;
    w.scale(1).await?;
    w.until("one is left", |v| v.names("Pod") == ["w-0"]).await
}

/// `TestDeletingAndTerminatingPods`, and the conformance test of an evicted pod.
async fn ended_pods_are_replaced_and_a_terminating_one_once_gone(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(parallel_set(3, json!({}))).await?;
    let pods = w.active(3).await?;
    w.report(&pods[0], PodState::Evicted).await?;
    w.report(&pods[1], PodState::Succeeded).await?;
    w.delete(&pods[2]).await?;
    w.active(2).await?;
    w.stays(2, "the third waits", |v| v.created().len() == 5).await?;
    w.finish_stopping(&pods[2], PodState::Failed(143)).await?;
    w.active(3).await.map(drop)
}

/// `TestStatefulSetAvailable`.
async fn ready_pods_become_available_with_no_further_event(w: &World<'_>) -> Result<()> {
    w.start(parallel_set(4, json!({"minReadySeconds": 10}))).await?;
    for (pod, ago) in w.active(4).await?.iter().zip([60, 60, 0]) {
        w.send(PodState::Ready.request(pod, w.clock.now() - Duration::from_secs(ago)))
            .await?;
    }
    w.status(json!({"replicas": 4, "readyReplicas": 3, "availableReplicas": 2}))
        .await?;
    w.status(json!({"availableReplicas": 3})).await
}

/// `TestStatefulSetStatusWithPodFail`.
async fn status_is_written_although_pods_are_refused(w: &World<'_>) -> Result<()> {
    w.limit_pods(2).await?;
    w.start(parallel_set(4, json!({}))).await?;
    w.status(json!({"replicas": 2, "observedGeneration": 1})).await?;
    w.event("FailedCreate", "exceeded quota").await
}

/// `TestStatefulSetStartOrdinal`.
async fn ordinals_follow_their_start(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(3, json!({"ordinals": {"start": 5}}))).await?;
    ensure!(w.pod("w-7").await?["metadata"]["labels"]["apps.kubernetes.io/pod-index"] == "7");
    w.scale(2).await?;
    w.until("the lowest stay", |v| v.names("Pod") == ["w-5", "w-6"]).await?;
    w.edit(json!({"ordinals": {"start": 6}})).await?;
    w.until("the range moves", |v| v.names("Pod") == ["w-6", "w-7"]).await
}

async fn only_pods_with_the_sets_name_are_adopted(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let first = w.start(stateful_set(2, json!({}))).await?;
    running(w, &["v1"; 2]).await?;
    w.delete_with(&first, Propagation::Orphan).await?;
    w.until("the set is gone", |v| {
        v.w().is_null() && v.pods().all(|pod| pod.controller().is_none())
    })
    .await?;
    w.create(bare_pod("w-x", json!({}))).await?;
    let second = w.create(stateful_set(2, json!({}))).await?;
    let adopted = |object: &Value| object.controller().is_some_and(|owner| owner["uid"] == second.uid());
    w.until("adoption", |v| {
        v.pods()
            .chain(v.all("ControllerRevision"))
            .map(adopted)
            .eq([true, true, false, true])
    })
    .await?;
    w.stays(2, "no restart", |v| v.deleted().is_empty()).await
}

/// 140858.
async fn a_parallel_scale_down_frees_the_quota_first(w: &World<'_>) -> Result<()> {
    w.start(parallel_set(3, json!({}))).await?;
    let pods = w.active(3).await?;
    w.limit_pods(2).await?;
    w.delete(&pods[1]).await?;
    w.event("FailedCreate", "exceeded quota").await?;
    w.scale(2).await?;
    w.within(30, "pod 2 is deleted", |v| v.pod("w-2").is_null()).await?;
    w.pod("w-1").await.map(drop)
}

async fn a_refused_ordinal_starves_no_other(w: &World<'_>) -> Result<()> {
    w.create(bare_pod("w-1", json!({"labels": {"app": "squatter"}})))
        .await?;
    w.start(parallel_set(3, json!({}))).await?;
    w.report(&w.pod("w-2").await?, PodState::Evicted).await?;
    w.pod("w-2").await.map(drop)
}
