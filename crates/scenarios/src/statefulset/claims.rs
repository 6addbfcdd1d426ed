//! PersistentVolumeClaims and their retention.

use super::{by_image, running};
use crate::prelude::*;

scenarios![
    claims_come_before_their_pod_and_outlive_it,
    claim_owners_follow_the_retention_policy,
    a_foreign_controllers_claim_is_left_alone,
    a_pending_pods_lost_claim_is_made_again.upstream_fails("the claim returns", "claim events wake nothing"),
    a_pod_returns_as_soon_as_its_old_claim_has_gone.upstream_fails("the pod returns", "claim events wake nothing"),
    undoing_a_parallel_scale_down_in_time_keeps_the_claim,
    claim_templates_of_one_name_make_one_volume,
    a_claim_that_quota_refuses_holds_back_no_other_ordinal,
    a_claim_that_is_going_holds_back_no_other_ordinal.ours(),
    a_set_whose_pods_are_refused_makes_one_claim,
    a_refused_pod_holds_back_no_lower_ordinal,
    a_condemned_claim_that_cannot_be_freed_lets_a_lower_pod_return.ours(),
    a_claim_that_cannot_be_freed_holds_back_no_rollout,
    changing_to_retain_protects_the_claims_of_a_blocked_scale_down.ours(),
    changing_to_retain_protects_claims_without_a_pod
        .upstream_fails("no claim is owned", "it looks only at pods' claims"),
];

const KIND: &str = "PersistentVolumeClaim";

fn owners(view: &View) -> Vec<&str> {
    view.all(KIND)
        .map(|claim| claim.text("/metadata/ownerReferences/0/name"))
        .collect()
}

/// Also `TestVolumeTemplateNoopUpdate`.
async fn claims_come_before_their_pod_and_outlive_it(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let volumes =
        json!({"template": {"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]}}});
    let set = w
        .start(stateful_set(2, merged(with_claims("Retain", "Retain"), volumes)))
        .await?;
    running(w, &["v1"; 2]).await?;
    let expected = [
        json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-w-1"}}),
        json!({"name": "tmp", "emptyDir": {}}),
    ];
    ensure!(w.pod("w-1").await?.items("/spec/volumes").starts_with(&expected));
    w.event(
        "SuccessfulCreate",
        "create Claim data-w-1 Pod w-1 in StatefulSet w success",
    )
    .await?;
    let creates = w
        .faults
        .log()
        .into_iter()
        .filter(|one| one.request.verb == Verb::Create && [POD, CLAIM].contains(&&one.request.resource));
    ensure!(
        creates
            .map(|one| one.request.resource == *CLAIM)
            .eq([true, false, true, false])
    );
    w.edit(with_claims("Retain", "Retain")).await?;
    w.delete(&set).await?;
    w.until("the pods go", |v| v.pods().count() == 0).await?;
    let kept = |claim: &Value| {
        claim["metadata"]["labels"]["app"] == "w"
            && claim["metadata"]["annotations"]["note"] == "kept"
            && !claim.is_deleted()
    };
    w.stays(2, "the claims stay", |v| {
        v.all(KIND).filter(|claim| kept(claim)).count() == 2
    })
    .await
}

/// `TestAutodeleteOwnerRefs`.
async fn claim_owners_follow_the_retention_policy(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    let set = w.start(stateful_set(2, with_claims("Delete", "Retain"))).await?;
    for (deleted, scaled, owner) in [
        ("Delete", "Retain", "w"),
        ("Retain", "Retain", ""),
        ("Delete", "Delete", "w"),
        ("Retain", "Delete", ""),
    ] {
        w.edit(with_claims(deleted, scaled)).await?;
        w.until(&format!("owners under {deleted} and {scaled}"), |v| {
            owners(v) == [owner; 2]
        })
        .await?;
    }
    running(w, &["v1"; 2]).await?;
    let pods = w.active(2).await?;
    w.edit(merged(with_claims("Delete", "Delete"), json!({"replicas": 1})))
        .await?;
    w.until("the condemned pod owns its claim", |v| {
        owners(v) == ["w", "w-1"] && v.pod("w-1").is_deleted()
    })
    .await?;
    w.finish_stopping(&pods[1], PodState::Failed(143)).await?;
    w.until("its claim follows", |v| v.names(KIND) == ["data-w-0"]).await?;
    w.delete(&set).await?;
    w.until("the last claim follows the set", |v| {
        v.all(KIND).all(Object::is_deleted)
    })
    .await
}

async fn a_foreign_controllers_claim_is_left_alone(w: &World<'_>) -> Result<()> {
    let other = w
        .create(object(
            &ResourceType::namespaced("v1", "ConfigMap", "configmaps"),
            "other",
            json!({}),
        ))
        .await?;
    let spec = with_claims("Delete", "Delete");
    let metadata = json!({"ownerReferences": [reference(&other, true)]});
    w.create(object(
        CLAIM,
        "data-w-0",
        json!({"metadata": metadata, "spec": spec["volumeClaimTemplates"][0]["spec"]}),
    ))
    .await?;
    w.start(stateful_set(1, spec)).await?;
    w.event(
        "ConflictingController",
        "PersistentVolumeClaim data-w-0 has a conflicting OwnerReference",
    )
    .await?;
    ensure!(w.writes(CLAIM).is_empty());
    Ok(())
}

/// 74374.
async fn a_pending_pods_lost_claim_is_made_again(w: &World<'_>) -> Result<()> {
    let unscheduled = json!({"spec": {"template": {"spec": {"nodeName": null, "schedulerName": "none"}}}});
    w.start(merged(stateful_set(1, with_claims("Retain", "Retain")), unscheduled))
        .await?;
    w.status(json!({"replicas": 1})).await?;
    w.until("the claim", |v| v.all(KIND).count() == 1).await?;
    w.stays(3, "all is quiet", |v| v.all(KIND).count() == 1).await?;
    let old = w.read(|v| v.get(KIND, "data-w-0").clone());
    w.delete(&old).await?;
    w.within(30, "the claim returns", |v| {
        v.all(KIND).any(|claim| claim.uid() != old.uid())
    })
    .await
}

async fn a_pod_returns_as_soon_as_its_old_claim_has_gone(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(1, with_claims("Retain", "Delete"))).await?;
    running(w, &["v1"]).await?;
    let old = w
        .patch(
            &object(CLAIM, "data-w-0", json!({})),
            json!({"metadata": {"finalizers": [HOLD]}}),
        )
        .await?;
    w.scale(0).await?;
    w.until("the claim is going", |v| v.get(KIND, "data-w-0").is_deleted())
        .await?;
    w.scale(1).await?;
    w.status(json!({"observedGeneration": 3})).await?;
    w.stays(3, "the pod waits", |v| v.pods().count() == 0).await?;
    w.patch(&old, json!({"metadata": {"finalizers": null}})).await?;
    w.within(30, "the pod returns", |v| {
        v.active().count() == 1 && v.all(KIND).any(|claim| claim.uid() != old.uid())
    })
    .await
}

async fn undoing_a_parallel_scale_down_in_time_keeps_the_claim(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(parallel_set(1, with_claims("Retain", "Delete"))).await?;
    running(w, &["v1"]).await?;
    w.scale(0).await?;
    w.until("the pod owns its claim", |v| {
        owners(v) == ["w-0"] && v.pod("w-0").is_deleted()
    })
    .await?;
    w.scale(1).await?;
    w.until("the claim is safe again", |v| owners(v) == [""]).await
}

async fn claim_templates_of_one_name_make_one_volume(w: &World<'_>) -> Result<()> {
    let first = with_claims("Retain", "Retain")["volumeClaimTemplates"][0].clone();
    let last = annotated(first.clone(), json!({"note": "last"}));
    w.start(stateful_set(1, json!({"volumeClaimTemplates": [first, last]})))
        .await?;
    ensure!(
        w.pod("w-0")
            .await?
            .items("/spec/volumes")
            .iter()
            .filter(|volume| volume["name"] == "data")
            .count()
            == 1
    );
    w.until("the last wins", |v| {
        v.get(KIND, "data-w-0")["metadata"]["annotations"]["note"] == "last"
    })
    .await
}

async fn a_claim_that_quota_refuses_holds_back_no_other_ordinal(w: &World<'_>) -> Result<()> {
    let _refusal = w.faults.inject(|request| {
        let refused = request.verb == Verb::Create && request.body.windows(8).any(|word| word == b"data-w-1");
        refused.then(|| Fault::Refuse(ApiError::new(403, "Forbidden", "exceeded quota: q")))
    });
    w.start(parallel_set(3, with_claims("Retain", "Retain"))).await?;
    let pod = w.pod("w-2").await?;
    w.pod("w-0").await?;
    w.delete(&pod).await?;
    w.within(20, "it returns", |v| {
        v.active().any(|new| new.name() == "w-2" && new.uid() != pod.uid())
    })
    .await
}

async fn a_claim_that_is_going_holds_back_no_other_ordinal(w: &World<'_>) -> Result<()> {
    let spec = with_claims("Retain", "Retain");
    let mut claims = Vec::new();
    for name in ["data-w-0", "data-w-1"] {
        let rest = json!({"metadata": {"finalizers": [HOLD]}, "spec": spec["volumeClaimTemplates"][0]["spec"]});
        let claim = w.create(object(CLAIM, name, rest)).await?;
        w.delete(&claim).await?;
        claims.push(claim);
    }
    w.start(parallel_set(2, spec)).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    w.stays(3, "both wait", |v| v.pods().count() == 0).await?;
    w.patch(&claims[1], json!({"metadata": {"finalizers": null}})).await?;
    w.within(20, "the second starts", |v| v.names("Pod") == ["w-1"]).await
}

async fn a_set_whose_pods_are_refused_makes_one_claim(w: &World<'_>) -> Result<()> {
    let _refusal = w.refuse(|request| request.verb == Verb::Create && request.resource == *POD);
    w.start(parallel_set(9, with_claims("Retain", "Retain"))).await?;
    w.event("FailedCreate", "denied by policy").await?;
    w.stays(4, "one claim", |v| v.all(KIND).count() <= 1).await
}

/// The set still owns `data-w-1` afterwards.
async fn leave_a_claim_without_a_pod(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(2, with_claims("Delete", "Retain"))).await?;
    w.until("the set owns its claims", |v| owners(v) == ["w"; 2]).await?;
    w.scale(1).await?;
    running(w, &["v1"]).await
}

async fn changing_to_retain_protects_claims_without_a_pod(w: &World<'_>) -> Result<()> {
    leave_a_claim_without_a_pod(w).await?;
    w.edit(with_claims("Retain", "Retain")).await?;
    w.within(15, "no claim is owned", |v| owners(v) == [""; 2]).await
}

async fn a_refused_pod_holds_back_no_lower_ordinal(w: &World<'_>) -> Result<()> {
    let spec = with_claims("Retain", "Retain");
    w.create(object(
        CLAIM,
        "data-w-1",
        json!({"spec": spec["volumeClaimTemplates"][0]["spec"]}),
    ))
    .await?;
    let is_second = |request: &Request| request.body.windows(5).any(|word| word == b"\"w-1\"");
    let _refusal =
        w.refuse(move |request| request.verb == Verb::Create && request.resource == *POD && is_second(request));
    w.start(parallel_set(2, spec)).await?;
    w.within(20, "the first starts", |v| v.names("Pod") == ["w-0"]).await
}

async fn a_claim_that_cannot_be_freed_holds_back_no_rollout(w: &World<'_>) -> Result<()> {
    leave_a_claim_without_a_pod(w).await?;
    let _refusal = w.refuse(|request| request.is_write() && request.key.name() == "data-w-1");
    w.edit(with_claims("Retain", "Retain")).await?;
    w.edit(image("v2")).await?;
    running(w, &["v2"]).await
}

async fn changing_to_retain_protects_the_claims_of_a_blocked_scale_down(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(2, with_claims("Delete", "Delete"))).await?;
    running(w, &["v1"; 2]).await?;
    w.until("the set owns its claims", |v| owners(v) == ["w"; 2]).await?;
    w.edit(merged(
        with_claims("Retain", "Delete"),
        json!({"replicas": 1, "minReadySeconds": 3600}),
    ))
    .await?;
    w.within(15, "no claim is owned", |v| {
        owners(v) == [""; 2] && v.active().count() == 2
    })
    .await
}

async fn a_condemned_claim_that_cannot_be_freed_lets_a_lower_pod_return(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(2, with_claims("Delete", "Delete"))).await?;
    w.until("the set owns its claims", |v| owners(v) == ["w"; 2]).await?;
    let _refusal = w.refuse(|request| request.is_write() && request.key.name() == "data-w-1");
    w.edit(merged(
        with_claims("Retain", "Delete"),
        json!({"replicas": 1, "minReadySeconds": 3600}),
    ))
    .await?;
    let pod = w.pod("w-0").await?;
    w.delete(&pod).await?;
    w.within(20, "it returns", |v| {
        v.active().any(|new| new.name() == "w-0" && new.uid() != pod.uid())
    })
    .await
}
