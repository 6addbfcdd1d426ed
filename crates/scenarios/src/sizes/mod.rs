//! Growing claims, and resizing pods in place.

mod claims;
mod pods;

pub use self::pods::settled_at;
use crate::prelude::*;

pub const IN_PLACE: &str = "oarsman/resize-in-place";
pub const CLAIM_SIZE: &str = "oarsman/claim-size.data";
pub const MARK: &str = "oarsman/resizing-to";

pub fn all() -> Vec<crate::Scenario> {
    let all = claims::all().into_iter().chain(pods::all());
    all.map(crate::Scenario::ours).collect()
}

/// Part of a workload's spec: one container with this limit, which restarts for a change of it if `policy` says so.
pub fn sized(memory: &str, policy: &str) -> Value {
    let container = json!({
        "name": "main", "image": "v1", "resources": {"limits": {"cpu": "1", "memory": memory}},
        "resizePolicy": [{"resourceName": "memory", "restartPolicy": policy}],
    });
    json!({"template": {"spec": {"containers": [container]}}})
}

pub fn memory(memory: &str) -> Value {
    sized(memory, "NotRequired")
}

pub fn storage_class(name: &str, expands: bool) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": "example.com/none", "allowVolumeExpansion": expands,
    })
}

/// Part of a StatefulSet's spec: a claim template `data` of 1Gi in this class.
pub fn claims_in(class: &str) -> Value {
    let mut spec = with_claims("Retain", "Retain");
    spec["volumeClaimTemplates"][0]["spec"]["storageClassName"] = json!(class);
    spec
}

pub fn requested(claim: &Value) -> &str {
    claim.text("/spec/resources/requests/storage")
}

/// As a driver would.
pub async fn bind(w: &World<'_>, claim: &Value) -> Result<Value> {
    w.patch(claim, json!({"spec": {"volumeName": "somewhere"}})).await?;
    let status = json!({"phase": "Bound", "capacity": {"storage": requested(claim)}});
    w.patch_status(claim, status).await
}
