//! Manifests for scenarios. The workload under test is always named `w`.

use oarsman_core::ResourceType;
use serde_json::{Value, json};

pub const HOLD: &str = "example.com/hold";
/// The label by which a DaemonSet selects its own nodes, since those are in no namespace.
pub const NODE_GROUP: &str = "example.com/group";
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Lays `patch` over `base`, as a JSON merge patch.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// Bound to a node that does not exist, so that pods terminate gracefully and only the script moves them.
pub fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "w"}}, "spec": {"nodeName": "scripted", "containers": [{"name": "main", "image": image}]}})
}

/// A change to a workload's spec that gives it another image.
pub fn image(image: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "main", "image": image}]}}})
}

pub fn object(resource: &ResourceType, name: &str, rest: Value) -> Value {
    merged(
        json!({"apiVersion": resource.api_version(), "kind": resource.kind(), "metadata": {"name": name}}),
        rest,
    )
}

pub fn job(spec: Value) -> Value {
    let template = merged(template("v1"), json!({"spec": {"restartPolicy": "Never"}}));
    object(
        &ResourceType::JOB,
        "w",
        json!({"spec": merged(json!({"template": template}), spec)}),
    )
}

pub fn indexed_job(completions: u32, spec: Value) -> Value {
    job(merged(
        json!({"completionMode": "Indexed", "completions": completions, "parallelism": completions}),
        spec,
    ))
}

pub fn replica_set(replicas: u32, spec: Value) -> Value {
    let base = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "w"}}, "template": template("v1")});
    object(&ResourceType::REPLICA_SET, "w", json!({"spec": merged(base, spec)}))
}

pub fn stateful_set(replicas: u32, spec: Value) -> Value {
    merged(
        replica_set(replicas, json!({"serviceName": "svc"})),
        json!({"kind": "StatefulSet", "spec": spec}),
    )
}

pub fn deployment(replicas: u32, spec: Value) -> Value {
    merged(replica_set(replicas, spec), json!({"kind": "Deployment"}))
}

/// Part of a Deployment's spec.
pub fn rolling(surge: u32, unavailable: u32) -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

pub fn daemon_set(node_group: &str, spec: Value) -> Value {
    let template = merged(
        template("v1"),
        json!({"spec": {"nodeName": null, "nodeSelector": {NODE_GROUP: node_group}}}),
    );
    let base = json!({"selector": {"matchLabels": {"app": "w"}}, "template": template});
    object(&ResourceType::DAEMON_SET, "w", json!({"spec": merged(base, spec)}))
}

/// Part of a DaemonSet's spec.
pub fn updating(surge: impl Into<Value>, unavailable: u32) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable}}})
}

pub fn node(name: &str, group: &str) -> Value {
    object(
        &ResourceType::NODE,
        name,
        json!({"metadata": {"labels": {NODE_GROUP: group}}}),
    )
}

/// The node that a DaemonSet's pod is pinned to.
pub fn node_of(pod: &Value) -> &str {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        .as_str()
        .unwrap_or_default()
}

pub fn cron_job(schedule: &str, spec: Value) -> Value {
    let base = json!({"schedule": schedule, "jobTemplate": {"spec": job(json!({}))["spec"]}});
    object(&ResourceType::CRON_JOB, "w", json!({"spec": merged(base, spec)}))
}

pub fn parallel_set(replicas: u32, spec: Value) -> Value {
    stateful_set(replicas, merged(json!({"podManagementPolicy": "Parallel"}), spec))
}

/// Part of a StatefulSet's spec: a claim template `data`, and its retention.
pub fn with_claims(when_deleted: &str, when_scaled: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}});
    json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data", "annotations": {"note": "kept"}}, "spec": spec}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted, "whenScaled": when_scaled},
    })
}

pub fn bare_pod(name: &str, metadata: Value) -> Value {
    merged(
        object(&ResourceType::POD, name, template("v1")),
        json!({"metadata": metadata}),
    )
}

pub fn quota(pods: u32) -> Value {
    object(
        &ResourceType::RESOURCE_QUOTA,
        "q",
        json!({"spec": {"hard": {"pods": pods.to_string()}}}),
    )
}

pub fn annotated(object: Value, annotations: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": annotations}}))
}

pub fn named(object: Value, name: &str) -> Value {
    merged(object, json!({"metadata": {"name": name}}))
}

pub fn reference(owner: &Value, controller: bool) -> Value {
    let meta = &owner["metadata"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": controller})
}

pub fn resource_of(object: &Value) -> ResourceType {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    let plural = format!("{}s", kind.to_lowercase());
    match kind {
        "Namespace" | "Node" | "CustomResourceDefinition" | "ValidatingWebhookConfiguration" => {
            ResourceType::cluster_scoped(api_version, kind, &plural)
        }
        "RuntimeClass" => ResourceType::cluster_scoped(api_version, kind, "runtimeclasses"),
        "StorageClass" => ResourceType::cluster_scoped(api_version, kind, "storageclasses"),
        _ => ResourceType::namespaced(api_version, kind, &plural),
    }
}
