//! The server's rules for resizing a pod and for growing a claim.

use oarsman_core::Subresource;

use super::{expect, patch};
use crate::prelude::*;
use crate::sizes::{bind, claims_in, storage_class};

scenarios![
    a_pod_is_resized_only_within_its_class,
    a_claim_grows_only_if_bound_and_allowed
];

async fn a_pod_is_resized_only_within_its_class(w: &World<'_>) -> Result<()> {
    let with =
        |resources: Value| json!({"spec": {"containers": [{"name": "main", "image": "v1", "resources": resources}]}});
    let limits = json!({"limits": {"cpu": "1", "memory": "2Gi"}, "requests": {"memory": "1Gi"}});
    let pod = w.create(merged(bare_pod("p", json!({})), with(limits))).await?;
    ensure!(pod.text("/spec/containers/0/resources/requests/cpu") == "1");
    let change = |patch: &Value| Request::strategic_patch(POD, &w.key(&pod), patch);
    let resize = |patch: &Value| change(patch).on(Subresource::Resize);
    let larger = with(json!({"limits": {"memory": "3Gi"}}));
    let locked = merged(larger.clone(), json!({"metadata": {"resourceVersion": "1"}}));
    for (request, expected) in [
        (change(&larger), "422 Invalid"),
        (resize(&locked), "409 Conflict"),
        (resize(&with(json!({"requests": {"memory": "2Gi"}}))), "422 Invalid"),
        (resize(&with(json!({"requests": {"memory": "9Gi"}}))), "422 Invalid"),
        (resize(&with(json!({"limits": {"memory": null}}))), "422 Invalid"),
    ] {
        expect(w, request, expected).await?;
    }
    let labelled = merged(larger, json!({"metadata": {"labels": {"app": "other"}}}));
    let resized = w.send(resize(&labelled)).await?;
    ensure!(resized.text("/spec/containers/0/resources/limits/memory") == "3Gi");
    ensure!(
        resized["metadata"]["labels"] == pod["metadata"]["labels"],
        "the labels have changed"
    );
    Ok(())
}

async fn a_claim_grows_only_if_bound_and_allowed(w: &World<'_>) -> Result<()> {
    w.create(storage_class(&w.namespace, true)).await?;
    let size = |size: &str| json!({"spec": {"resources": {"requests": {"storage": size}}}});
    for (name, class, once_bound) in [("fixed", "absent", "403 Forbidden"), ("growing", &*w.namespace, "ok")] {
        let spec = claims_in(class)["volumeClaimTemplates"][0]["spec"].take();
        let claim = w.create(object(CLAIM, name, json!({"spec": spec}))).await?;
        expect(w, patch(w, &claim, size("2Gi")), "422 Invalid").await?;
        bind(w, &claim).await?;
        expect(w, patch(w, &claim, size("512Mi")), "422 Invalid").await?;
        expect(w, patch(w, &claim, size("2Gi")), once_bound).await?;
    }
    Ok(())
}
