//! `oarsman/claim-size` (68737).

use super::*;
use crate::statefulset::running;

scenarios![
    every_claim_grows_and_no_pod_restarts,
    a_claim_that_cannot_grow_holds_back_nothing,
    a_claim_that_another_set_derives_is_left_alone,
];

async fn ask_for(w: &World<'_>, size: impl Into<Value>) -> Result<()> {
    let set = w.read(|v| v.w().clone());
    w.patch(&set, annotated(json!({}), json!({CLAIM_SIZE: size.into()})))
        .await
        .map(drop)
}

async fn sizes_are(w: &World<'_>, sizes: &[&str]) -> Result<()> {
    let claims_have = |v: &crate::View| v.all("PersistentVolumeClaim").map(requested).eq(sizes.iter().copied());
    w.within(90, &format!("claims of {sizes:?}"), claims_have).await
}

async fn growth_says(w: &World<'_>, reason: &str, words: &str) -> Result<()> {
    w.until(&format!("{reason}: {words}"), |v| {
        let mut conditions = v.w().items("/status/conditions").iter();
        conditions.any(|one| one["reason"] == reason && one.text("/message").contains(words))
    })
    .await
}

/// Returns its claims, in a class that is named after the namespace.
async fn run_set(w: &World<'_>, replicas: u32, expands: bool) -> Result<Vec<Value>> {
    w.kubelet(|_| Fate::Ready);
    w.create(storage_class(&w.namespace, expands)).await?;
    w.start(stateful_set(replicas, claims_in(&w.namespace))).await?;
    running(w, &vec!["v1"; replicas as usize]).await?;
    sizes_are(w, &vec!["1Gi"; replicas as usize]).await?;
    Ok(w.read(|v| v.all("PersistentVolumeClaim").cloned().collect()))
}

async fn every_claim_grows_and_no_pod_restarts(w: &World<'_>) -> Result<()> {
    let claims = run_set(w, 3, true).await?;
    for claim in &claims {
        bind(w, claim).await?;
    }
    let larger = json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}});
    w.patch(&claims[1], larger).await?;
    w.scale(2).await?;
    running(w, &["v1"; 2]).await?;
    ask_for(w, "2Gi").await?;
    sizes_are(w, &["2Gi", "5Gi", "2Gi"]).await?;
    growth_says(w, "WaitingForDriver", "0 of 3").await?;

    let pending = json!({"conditions": [{"type": "FileSystemResizePending", "status": "True"}]});
    w.patch_status(&claims[0], pending).await?;
    growth_says(w, "FileSystemResizePending", "restart: claim data-w-0").await?;
    for claim in &claims {
        w.patch_status(claim, json!({"conditions": null, "capacity": {"storage": "2Gi"}}))
            .await?;
    }
    growth_says(w, "AllGrown", "3 of 3").await?;
    w.scale(4).await?;
    running(w, &["v1"; 4]).await?;
    ask_for(w, "2GB").await?;
    w.event("InvalidAnnotation", "is not a size").await?;
    ask_for(w, Value::Null).await?;
    w.until("the condition goes", |v| !v.w().has("ClaimsGrown")).await?;
    sizes_are(w, &["2Gi", "5Gi", "2Gi", "2Gi"]).await?;
    ensure!(w.read(|v| v.deleted() == ["w-2"]));
    Ok(())
}

async fn a_claim_that_cannot_grow_holds_back_nothing(w: &World<'_>) -> Result<()> {
    let claims = run_set(w, 2, false).await?;
    bind(w, &claims[1]).await?;
    ask_for(w, "2Gi").await?;
    w.event("FailedGrowClaim", "data-w-0 cannot grow: it is not bound")
        .await?;
    w.event("FailedGrowClaim", "must support resize").await?;
    growth_says(w, "CannotGrow", "data-w-0, data-w-1").await?;
    w.edit(image("v2")).await?;
    running(w, &["v2"; 2]).await?;
    let tries = w.writes(CLAIM).into_iter().filter(|one| one.error.is_some()).count();
    ensure!(tries == 1 && !w.read(|v| v.w().has("ReplicaFailure")), "{tries} tries");

    // The server's own cache of classes can be behind, which costs a minute.
    w.patch(
        &storage_class(&w.namespace, true),
        json!({"allowVolumeExpansion": true}),
    )
    .await?;
    ask_for(w, "3Gi").await?;
    bind(w, &claims[0]).await?;
    sizes_are(w, &["3Gi"; 2]).await
}

async fn a_claim_that_another_set_derives_is_left_alone(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.create(storage_class(&w.namespace, true)).await?;
    let mut other = named(stateful_set(0, claims_in(&w.namespace)), "db-w");
    other["spec"]["selector"]["matchLabels"]["app"] = json!("other");
    other["spec"]["template"]["metadata"]["labels"]["app"] = json!("other");
    w.start(other).await?;
    let mut spec = claims_in(&w.namespace);
    spec["volumeClaimTemplates"][0]["metadata"]["name"] = json!("data-db");
    let set = w.create(stateful_set(1, spec)).await?;
    sizes_are(w, &["1Gi"]).await?;
    bind(w, &w.read(|v| v.get("PersistentVolumeClaim", "data-db-w-0").clone())).await?;
    w.patch(&set, annotated(json!({}), json!({"oarsman/claim-size.data-db": "2Gi"})))
        .await?;
    growth_says(w, "AllGrown", "0 of 0").await?;
    sizes_are(w, &["1Gi"]).await
}
