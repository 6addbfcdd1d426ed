//! What upgrades, other owners and outages do to a StatefulSet.

use super::{by_image, running};
use crate::prelude::*;

scenarios![
    a_new_server_default_restarts_no_pod.needs(Need::Modern),
    a_new_server_default_restarts_no_pod_without_dry_runs.ours(),
    a_dry_run_that_gets_no_answer_restarts_no_pod.ours(),
    a_field_that_the_user_adds_is_rolled_out,
    a_rollout_waits_for_a_dry_run_and_says_so.ours(),
    a_webhook_that_fails_on_one_dry_run_restarts_no_pod.ours(),
    a_revision_that_may_not_be_deleted_is_retried_with_back_off.ours(),
    a_pods_own_orphan_finalizer_keeps_its_dependents,
    nothing_is_synced_while_the_claim_cache_is_cut_off.ours(),
    ordinals_past_the_largest_are_reported.ours(),
    a_set_deleted_in_mid_sync_leaves_no_gauges.ours().needs(Need::Gates),
    an_undecodable_set_does_not_stop_a_hand_back
        .ours()
        .needs(Need::Fake("a real server stores no such set")),
];

fn is_dry_run(request: &Request) -> bool {
    request.resource == ResourceType::POD_TEMPLATE
}

/// With no controller running, leaves a set of one whose revision lacks a default, and scales it to two.
async fn scale_a_set_from_before_a_default(w: &World<'_>) -> Result<()> {
    let iscsi = json!({"targetPortal": "10.0.0.1:3260", "iqn": "iqn.2001-04.com.example:disk", "lun": 0});
    let container = json!({"name": "main", "image": "v1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let pod_spec = json!({"containers": [container], "volumes": [{"name": "disk", "iscsi": iscsi}]});
    w.kubelet(by_image);
    w.start(stateful_set(
        1,
        merged(with_claims("Retain", "Retain"), json!({"template": {"spec": pod_spec}})),
    ))
    .await?;
    running(w, &["v1"]).await?;
    w.until("a revision", |v| v.names("ControllerRevision").len() == 1)
        .await?;
    w.kill();
    let mut revision = w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default());
    let volume = &mut revision["data"]["spec"]["template"]["spec"]["volumes"][0]["iscsi"];
    ensure!(
        volume
            .as_object_mut()
            .and_then(|fields| fields.remove("iscsiInterface"))
            .is_some()
    );
    crate::hand_over::plant_older_revision(w, revision).await?;
    w.scale(2).await.map(drop)
}

async fn expect_no_restart(w: &World<'_>) -> Result<()> {
    running(w, &["v1"; 2]).await?;
    w.stays(2, "no restart and no revision", |v| {
        v.deleted().is_empty() && v.names("ControllerRevision") == ["w-older"]
    })
    .await
}

async fn a_new_server_default_restarts_no_pod(w: &World<'_>) -> Result<()> {
    scale_a_set_from_before_a_default(w).await?;
    w.restart().await?;
    expect_no_restart(w).await?;
    ensure!(
        w.faults
            .log()
            .iter()
            .all(|one| !is_dry_run(&one.request) || one.error.is_none()),
        "a dry run failed"
    );
    ensure!(
        w.client
            .list::<Value>(&ResourceType::POD_TEMPLATE, &w.namespace, None)
            .await?
            .is_empty()
    );
    Ok(())
}

async fn a_new_server_default_restarts_no_pod_without_dry_runs(w: &World<'_>) -> Result<()> {
    scale_a_set_from_before_a_default(w).await?;
    let policy = w.refuse(is_dry_run);
    w.restart().await?;
    w.status(json!({"readyReplicas": 2})).await?;
    w.condition("ReplicaFailure", "FailedSync").await?;
    drop(policy);
    w.until("an answer", |v| {
        v.w()["status"]["observedGeneration"] == v.w()["metadata"]["generation"]
    })
    .await?;
    expect_no_restart(w).await
}

async fn a_dry_run_that_gets_no_answer_restarts_no_pod(w: &World<'_>) -> Result<()> {
    scale_a_set_from_before_a_default(w).await?;
    let outage = w
        .faults
        .inject(|request| is_dry_run(request).then_some(Fault::LoseRequest));
    w.restart().await?;
    w.stays(3, "no new revision", |v| v.names("ControllerRevision") == ["w-older"])
        .await?;
    drop(outage);
    expect_no_restart(w).await
}

async fn a_field_that_the_user_adds_is_rolled_out(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({}))).await?;
    running(w, &["v1"]).await?;
    w.edit(json!({"template": {"spec": {"nodeSelector": {"zone": "a"}}}}))
        .await?;
    w.until("the pod is replaced", |v| {
        v.pod("w-0").text("/spec/nodeSelector/zone") == "a"
    })
    .await
}

async fn a_rollout_waits_for_a_dry_run_and_says_so(w: &World<'_>) -> Result<()> {
    let policy = w.refuse(is_dry_run);
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({}))).await?;
    running(w, &["v1"]).await?;
    w.edit(json!({"template": {"spec": {"nodeSelector": {"zone": "a"}}}}))
        .await?;
    let message = w.condition("ReplicaFailure", "FailedSync").await?;
    ensure!(
        message.contains("dry run") && message.contains("denied by policy"),
        "{message}"
    );
    ensure!(w.read(|v| v.deleted().is_empty()), "a pod was restarted");
    drop(policy);
    w.until("the pod is replaced", |v| {
        v.pod("w-0").text("/spec/nodeSelector/zone") == "a"
    })
    .await
}

async fn a_pods_own_orphan_finalizer_keeps_its_dependents(w: &World<'_>) -> Result<()> {
    let config_maps = ResourceType::namespaced("v1", "ConfigMap", "configmaps");
    w.kubelet(by_image);
    w.start(stateful_set(
        1,
        json!({"template": {"metadata": {"finalizers": ["orphan"]}}}),
    ))
    .await?;
    let owners = json!({"metadata": {"ownerReferences": [reference(&w.pod("w-0").await?, false)]}});
    let kept = w.create(object(&config_maps, "kept", owners)).await?;
    running(w, &["v1"]).await?;
    w.scale(0).await?;
    w.until("the pod is gone", |v| v.pods().count() == 0).await?;
    let now: Option<Value> = w.client.get(&config_maps, &w.key(&kept)).await?;
    ensure!(
        now.is_some_and(|map| map.items("/metadata/ownerReferences").is_empty()),
        "it was not orphaned"
    );
    Ok(())
}

async fn nothing_is_synced_while_the_claim_cache_is_cut_off(w: &World<'_>) -> Result<()> {
    let lists_claims = |request: &Request| request.resource == *CLAIM && !request.is_write();
    w.kubelet(by_image);
    w.start(parallel_set(2, with_claims("Retain", "Retain"))).await?;
    running(w, &["v1"; 2]).await?;
    let refusal = w.refuse(lists_claims);
    w.faults.break_watches(CLAIM, ApiError::new(410, "Expired", "too old"));
    let is_refused_list = |one: &Exchange| lists_claims(&one.request) && one.error.is_some();
    w.until("the list is refused", |_| w.faults.log().iter().any(is_refused_list))
        .await?;
    w.scale(1).await?;
    w.stays(3, "no pod is deleted", |v| v.deleted().is_empty()).await?;
    drop(refusal);
    running(w, &["v1"]).await
}

async fn ordinals_past_the_largest_are_reported(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(4, json!({"ordinals": {"start": i32::MAX - 1}})))
        .await?;
    w.status(json!({"availableReplicas": 2})).await?;
    ensure!(w.read(|v| !v.w().has("Available")));
    ensure!(
        w.condition("ReplicaFailure", "FailedCreate")
            .await?
            .contains("2 pods would need an ordinal")
    );
    Ok(())
}

async fn a_set_deleted_in_mid_sync_leaves_no_gauges(w: &World<'_>) -> Result<()> {
    let strategy = json!({"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 2}}});
    let _slow = w.faults.inject(move |request| {
        let is_create = request.resource == *REVISION && request.verb == Verb::Create;
        is_create.then_some(Fault::Delay(std::time::Duration::from_secs(3)))
    });
    let set = w.start(stateful_set(0, strategy)).await?;
    w.stays(1, "the revision is on its way", |v| {
        v.names("ControllerRevision").is_empty()
    })
    .await?;
    w.delete(&set).await?;
    w.until("the sync has ended", |_| {
        !w.writes(&ResourceType::STATEFUL_SET).is_empty()
    })
    .await?;
    w.stays(1, "the set stays gone", |v| v.w().is_null()).await?;
    ensure!(!w.metrics().await?.contains("statefulset_name="), "its gauges are left");
    Ok(())
}

async fn an_undecodable_set_does_not_stop_a_hand_back(w: &World<'_>) -> Result<()> {
    w.create(named(stateful_set(0, json!({"ordinals": {"start": "one"}})), "odd"))
        .await?;
    w.start(stateful_set(0, json!({}))).await?;
    w.condition("Available", "AllReplicasAvailable").await?;
    w.kill();
    ensure!(
        oarsman_statefulset::remove_conditions(&w.client, &w.namespace)
            .await?
            .len()
            == 1
    );
    Ok(())
}

async fn a_webhook_that_fails_on_one_dry_run_restarts_no_pod(w: &World<'_>) -> Result<()> {
    scale_a_set_from_before_a_default(w).await?;
    let mut failure = Some(Fault::Refuse(ApiError::new(
        500,
        "InternalError",
        "failed calling webhook: connection refused",
    )));
    let _restarting = w.faults.inject(move |request| failure.take_if(|_| is_dry_run(request)));
    w.restart().await?;
    expect_no_restart(w).await
}

async fn a_revision_that_may_not_be_deleted_is_retried_with_back_off(w: &World<'_>) -> Result<()> {
    let is_pruning =
        |request: &Request| request.resource == ResourceType::CONTROLLER_REVISION && request.verb == Verb::Delete;
    let _policy = w
        .faults
        .inject(move |request| is_pruning(request).then(|| Fault::Refuse(ApiError::new(422, "Invalid", "denied"))));
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({"revisionHistoryLimit": 0}))).await?;
    running(w, &["v1"]).await?;
    w.edit(json!({"template": {"spec": {"containers": [{"name": "main", "image": "v2"}]}}}))
        .await?;
    running(w, &["v2"]).await?;
    w.stays(2, "few tries", |_| {
        w.faults.log().iter().filter(|one| is_pruning(&one.request)).count() < 30
    })
    .await
}
