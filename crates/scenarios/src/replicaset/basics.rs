//! Scaling, ownership and status.

use std::time::Duration;

use crate::prelude::*;

scenarios![
    the_set_follows_its_replicas_and_leaves_pods_alone_on_a_new_template,
    orphans_are_adopted_and_other_owners_kept,
    a_relabelled_pod_is_released_and_adopted_again,
    surplus_orphans_are_adopted_and_then_deleted,
    terminating_and_failed_pods_are_replaced_and_remain,
    cost_outranks_restarts_in_a_scale_down,
    a_deployments_crowded_node_is_thinned_first,
    sets_with_one_selector_keep_their_own_pods,
    ready_pods_become_available_with_no_further_event,
    terminating_pods_are_counted.needs(Need::Gates),
    deleting_the_set_deletes_its_pods,
    a_takeover_of_a_settled_set_writes_nothing,
];

/// `TestSpecReplicasChange`, `TestRSScaleSubresource`, `TestFullyLabeledReplicas`, and the conformance tests of scaling,
/// patching and `/status`.
async fn the_set_follows_its_replicas_and_leaves_pods_alone_on_a_new_template(w: &World<'_>) -> Result<()> {
    let set = w.start(replica_set(2, json!({}))).await?;
    w.status(json!({"replicas": 2})).await?;
    w.patch_status(&set, json!({"conditions": [{"type": "Custom", "status": "True"}]}))
        .await?;
    for replicas in [3, 0, 2] {
        w.scale(replicas).await?;
        w.status(json!({"replicas": replicas, "fullyLabeledReplicas": replicas}))
            .await?;
        w.active(replicas as usize).await?;
    }
    w.event("SuccessfulDelete", "Deleted pod: w-").await?;
    w.edit(merged(
        image("v2"),
        json!({"template": {"metadata": {"labels": {"extra": "1"}}}}),
    ))
    .await?;
    w.status(json!({"observedGeneration": 5, "replicas": 2, "fullyLabeledReplicas": 0}))
        .await?;
    w.stays(2, "the pods and the condition stay", |v| {
        v.created().len() == 5 && v.w().has("Custom")
    })
    .await
}

/// `TestAdoption`, `TestGeneralPodAdoption`, and the conformance test of adoption.
async fn orphans_are_adopted_and_other_owners_kept(w: &World<'_>) -> Result<()> {
    let other = w
        .create(object(
            &ResourceType::namespaced("v1", "ConfigMap", "configmaps"),
            "other",
            json!({}),
        ))
        .await?;
    let set = w.create(replica_set(4, json!({}))).await?;
    let owners = [
        json!([]),
        json!([reference(&set, false)]),
        json!([reference(&other, false)]),
        json!([reference(&set, true)]),
        json!([reference(&other, true)]),
    ];
    for (number, owners) in owners.into_iter().enumerate() {
        w.create(bare_pod(&format!("p{number}"), json!({"ownerReferences": owners})))
            .await?;
    }
    w.restart().await?;
    w.status(json!({"replicas": 4})).await?;
    let owners = |pod: &Value| {
        json!([
            pod.controller().map(|owner| &owner["name"]),
            pod.items("/metadata/ownerReferences").len()
        ])
    };
    w.until("the owners", |v| {
        v.pods().map(owners).collect::<Value>() == json!([["w", 1], ["w", 1], ["w", 2], ["w", 1], ["other", 1]])
    })
    .await?;
    ensure!(w.writes(POD).iter().all(|write| write.request.key.name() < "p3"));
    Ok(())
}

/// `TestPodOrphaningAndAdoptionWhenLabelsChange`.
async fn a_relabelled_pod_is_released_and_adopted_again(w: &World<'_>) -> Result<()> {
    w.start(replica_set(1, json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    w.report(&pod, PodState::Ready).await?;
    w.patch(&pod, json!({"metadata": {"labels": {"app": "debug"}}})).await?;
    w.until("release and replacement", |v| {
        v.pod(pod.name()).controller().is_none() && v.active().count() == 2
    })
    .await?;
    w.patch(&pod, json!({"metadata": {"labels": {"app": "w"}}})).await?;
    w.until("adoption", |v| {
        v.pod(pod.name()).controller().is_some() && v.names("Pod") == [pod.name()]
    })
    .await
}

/// `TestExtraPodsAdoptionAndDeletion`.
async fn surplus_orphans_are_adopted_and_then_deleted(w: &World<'_>) -> Result<()> {
    for name in ["a", "b", "c", "ended"] {
        w.create(bare_pod(name, json!({}))).await?;
    }
    w.report(&w.pod("ended").await?, PodState::Succeeded).await?;
    w.start(replica_set(2, json!({}))).await?;
    w.active(2).await?;
    w.status(json!({"replicas": 2})).await?;
    w.stays(2, "nothing new, and the ended pod is not adopted", |v| {
        v.created().len() == 4 && v.pod("ended").controller().is_none()
    })
    .await
}

/// `TestDeletingAndFailedPods`.
async fn terminating_and_failed_pods_are_replaced_and_remain(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(replica_set(2, json!({}))).await?;
    let pods = w.active(2).await?;
    w.delete(&pods[0]).await?;
    w.report(&pods[1], PodState::Evicted).await?;
    w.active(2).await?;
    w.stays(2, "four pods", |v| v.pods().count() == 4).await
}

/// `TestPodDeletionCost`.
async fn cost_outranks_restarts_in_a_scale_down(w: &World<'_>) -> Result<()> {
    w.start(replica_set(3, json!({}))).await?;
    let pods = w.active(3).await?;
    w.kill();
    for (pod, restarts) in pods.iter().zip([0, 5, 1]) {
        w.report(pod, PodState::Restarted(restarts)).await?;
    }
    w.patch(
        &pods[0],
        annotated(json!({}), json!({"controller.kubernetes.io/pod-deletion-cost": "-1"})),
    )
    .await?;
    w.restart().await?;
    for replicas in [2, 1] {
        w.scale(replicas).await?;
        w.active(replicas as usize).await?;
    }
    ensure!(w.read(|v| v.deleted() == [pods[0].name(), pods[1].name()]));
    Ok(())
}

async fn a_deployments_crowded_node_is_thinned_first(w: &World<'_>) -> Result<()> {
    let parent = w
        .create(object(
            &ResourceType::namespaced("v1", "ConfigMap", "configmaps"),
            "parent",
            json!({}),
        ))
        .await?;
    let owned = |set| {
        merged(
            set,
            json!({"metadata": {"ownerReferences": [reference(&parent, true)]}}),
        )
    };
    for (name, node) in [("a", "quiet"), ("b", "scripted"), ("c", "calm")] {
        w.create(merged(bare_pod(name, json!({})), json!({"spec": {"nodeName": node}})))
            .await?;
    }
    let labels = json!({"app": "new"});
    w.start(owned(named(
        replica_set(
            2,
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}),
        ),
        "new",
    )))
    .await?;
    w.until("the sibling's pods are seen", |v| {
        v.get("ReplicaSet", "new").count("replicas") == 2
    })
    .await?;
    w.create(owned(replica_set(2, json!({})))).await?;
    w.until("the pod beside the sibling's goes", |v| v.deleted() == ["b"])
        .await
}

/// `TestOverlappingRSs`.
async fn sets_with_one_selector_keep_their_own_pods(w: &World<'_>) -> Result<()> {
    w.start(replica_set(1, json!({}))).await?;
    w.create(named(replica_set(2, json!({})), "twin")).await?;
    w.until("both are full", |v| {
        v.all("ReplicaSet").map(|set| set.count("replicas")).eq([2, 1])
    })
    .await?;
    w.stays(2, "no fight", |v| v.created().len() <= 3 && v.deleted().is_empty())
        .await
}

/// `TestReadyAndAvailableReplicas`.
async fn ready_pods_become_available_with_no_further_event(w: &World<'_>) -> Result<()> {
    w.start(replica_set(3, json!({"minReadySeconds": 10}))).await?;
    let pods = w.active(3).await?;
    w.send(PodState::Ready.request(&pods[0], w.clock.now() - Duration::from_secs(60)))
        .await?;
    w.report(&pods[1], PodState::Ready).await?;
    w.status(json!({"replicas": 3, "readyReplicas": 2, "availableReplicas": 1}))
        .await?;
    w.status(json!({"availableReplicas": 2})).await
}

/// `TestTerminatingReplicas`.
async fn terminating_pods_are_counted(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    w.start(replica_set(2, json!({}))).await?;
    let pod = w.active(2).await?.remove(0);
    w.delete(&pod).await?;
    w.status(json!({"replicas": 2, "terminatingReplicas": 1})).await?;
    w.finish_stopping(&pod, PodState::Failed(143)).await?;
    w.until("it is written at 0 too", |v| {
        v.w()["status"]["terminatingReplicas"] == 0
    })
    .await
}

/// `TestReplicaSetsAppsV1DefaultGCPolicy`, and the conformance test of deletion.
async fn deleting_the_set_deletes_its_pods(w: &World<'_>) -> Result<()> {
    let set = w.start(replica_set(2, json!({}))).await?;
    w.active(2).await?;
    w.send(Request::new(
        Verb::Delete,
        &ResourceType::REPLICA_SET,
        &w.key(&set),
        "{}",
    ))
    .await?;
    w.until("all is gone", |v| v.w().is_null() && v.pods().count() == 0)
        .await?;
    ensure!(w.read(|v| v.history.iter().all(|set| set.items("/metadata/finalizers").is_empty())));
    Ok(())
}

/// Also `TestTerminatingReplicas` with the gate off, where the server drops that field.
async fn a_takeover_of_a_settled_set_writes_nothing(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.start(replica_set(3, json!({}))).await?;
    w.status(json!({"availableReplicas": 3})).await?;
    w.stays(2, "settled", |v| v.created().len() == 3).await?;
    let writes = || w.writes(&ResourceType::REPLICA_SET).len() + w.writes(POD).len();
    let before = writes();
    w.restart().await?;
    w.stays(5, "no write", |_| writes() == before).await
}
