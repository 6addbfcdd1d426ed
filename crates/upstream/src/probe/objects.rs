//! For each kind, a workload that can never have a pod, and a status that upstream's controller would correct at once.
//!
//! The statuses set off none of kube-prometheus's alerts.

use oarsman_core::ResourceType;
use serde_json::{Value, json};

pub struct Inert {
    pub spec: Value,
    /// As a merge patch.
    pub wrong_status: Value,
    /// Points at the part of the status that upstream corrects.
    corrected: &'static str,
}

pub fn budgets() -> ResourceType {
    ResourceType::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
}

impl Inert {
    /// `None` for a kind that upstream has no controller for.
    pub fn of(kind: &ResourceType, name: &str) -> Option<Self> {
        let labels = json!({"oarsman/probe": name});
        let no_replicas =
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template(&labels, "Always")});
        let suspended = json!({"suspend": true, "parallelism": 0, "template": template(&labels, "Never")});
        let (spec, wrong_status, corrected) = match (kind.group(), kind.kind()) {
            ("apps", "ReplicaSet") => (no_replicas, json!({"replicas": 1}), "/replicas"),
            ("apps", "StatefulSet") => {
                let status = json!({"observedGeneration": 1, "currentRevision": null, "updateRevision": null});
                (no_replicas, status, "/updateRevision")
            }
            ("apps", "Deployment") => {
                let mut paused = no_replicas;
                paused["paused"] = true.into();
                (
                    paused,
                    json!({"observedGeneration": 1, "unavailableReplicas": 1}),
                    "/unavailableReplicas",
                )
            }
            ("apps", "DaemonSet") => {
                let mut spec = json!({"selector": {"matchLabels": labels}, "template": template(&labels, "Always")});
                // An empty term matches no node, whatever labels anyone gives it.
                let nowhere = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{}]}});
                spec["template"]["spec"]["affinity"]["nodeAffinity"] = nowhere;
                (
                    spec,
                    json!({"observedGeneration": 1, "numberUnavailable": 1}),
                    "/numberUnavailable",
                )
            }
            ("batch", "Job") => (suspended, json!({"conditions": null}), "/conditions"),
            ("batch", "CronJob") => {
                let spec = json!({"suspend": true, "schedule": "@yearly", "jobTemplate": {"spec": suspended}});
                (
                    spec,
                    json!({"active": [{"kind": "Job", "name": format!("{name}-none")}]}),
                    "/active/0/name",
                )
            }
            // With no selector, it selects nothing.
            ("policy", "PodDisruptionBudget") => {
                (json!({"minAvailable": 0}), json!({"expectedPods": 1}), "/expectedPods")
            }
            _ => return None,
        };
        Some(Self {
            spec,
            wrong_status,
            corrected,
        })
    }

    pub fn is_corrected(&self, status: &Value) -> bool {
        let field = |status: &Value| status.pointer(self.corrected).cloned().unwrap_or_default();
        field(status) != field(&self.wrong_status)
    }
}

/// It meets the restricted Pod Security Standard, so that storing it draws no warning.
fn template(labels: &Value, restart_policy: &str) -> Value {
    let security = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "probe", "image": "oarsman-probe:never-runs", "securityContext": security});
    json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": restart_policy, "containers": [container]}})
}
