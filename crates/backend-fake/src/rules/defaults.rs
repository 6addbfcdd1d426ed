//! Defaults, and the fields that the server omits when empty.

use oarsman_core::ResourceType;
use serde_json::{Value, json};

use super::is_stand_in;
use super::pod_defaults::{pod_spec, request_the_limits};
use crate::json::{each, fill, mean_the_same, omit_empty, set, text};

const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// For an object being created.
pub fn default_new(resource: &ResourceType, object: &mut Value) {
    if *resource == ResourceType::JOB && object["spec"]["manualSelector"] != true {
        let name = text(object, "/metadata/name").to_owned();
        let uid = text(object, "/metadata/uid").to_owned();
        for prefix in ["", "batch.kubernetes.io/"] {
            for (label, value) in [("controller-uid", &uid), ("job-name", &name)] {
                set(
                    object,
                    &["spec", "template", "metadata", "labels", &format!("{prefix}{label}")],
                    json!(value),
                );
            }
        }
        set(
            object,
            &["spec", "selector", "matchLabels", "batch.kubernetes.io/controller-uid"],
            uid.into(),
        );
    }
    default(resource, object);
    if *resource == ResourceType::DAEMON_SET {
        set_template_generation(object, template_generation(object).max(1));
    }
}

/// For an object being changed.
pub fn default_changed(resource: &ResourceType, old: &Value, new: &mut Value) {
    default(resource, new);
    if *resource == ResourceType::DAEMON_SET {
        let is_edited = !mean_the_same(&old["spec"]["template"], &new["spec"]["template"]);
        set_template_generation(new, template_generation(old).saturating_add(is_edited.into()));
    }
}

fn template_generation(daemon_set: &Value) -> i64 {
    let stored = daemon_set["metadata"]["annotations"][TEMPLATE_GENERATION].as_str();
    stored.and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn set_template_generation(daemon_set: &mut Value, generation: i64) {
    set(
        daemon_set,
        &["metadata", "annotations", TEMPLATE_GENERATION],
        generation.to_string().into(),
    );
}

pub fn default(resource: &ResourceType, object: &mut Value) {
    omit_empty(
        object.get_mut("metadata"),
        &["namespace", "labels", "annotations", "finalizers", "ownerReferences"],
    );
    if is_stand_in(resource, object) {
        return;
    }
    let (spec_defaults, status): (fn(&mut Value), _) = match (resource.group(), resource.kind()) {
        ("", "Pod") => {
            pod_spec(object);
            request_the_limits(object);
            return default_status(object, json!({"phase": "Pending"}));
        }
        ("", "PodTemplate") => {
            if let Some(template) = object.get_mut("template") {
                pod_spec(template);
            }
            return;
        }
        ("", "PersistentVolumeClaim") => return claim(object),
        ("batch", "Job") => (job, json!({})),
        ("batch", "CronJob") => (cron_job, json!({})),
        ("apps", "Deployment") => (deployment, json!({})),
        ("apps", "StatefulSet") => (stateful_set, json!({"replicas": 0, "availableReplicas": 0})),
        ("apps", "DaemonSet") => (
            daemon_set,
            json!({"currentNumberScheduled": 0, "desiredNumberScheduled": 0, "numberMisscheduled": 0, "numberReady": 0}),
        ),
        ("apps", "ReplicaSet") => (|spec| fill(spec, json!({"replicas": 1})), json!({"replicas": 0})),
        _ => return,
    };
    if let Some(spec) = object.get_mut("spec") {
        spec_defaults(spec);
        if let Some(item) = spec.get_mut("template") {
            pod_spec(item);
        }
    }
    let counters = [
        "active",
        "succeeded",
        "failed",
        "completedIndexes",
        "conditions",
        "observedGeneration",
    ];
    let replicas = [
        "readyReplicas",
        "availableReplicas",
        "fullyLabeledReplicas",
        "currentReplicas",
        "updatedReplicas",
        "updatedNumberScheduled",
        "numberAvailable",
        "numberUnavailable",
    ];
    omit_empty(object.get_mut("status"), &[&counters[..], &replicas].concat());
    omit_empty(
        object.pointer_mut("/status/uncountedTerminatedPods"),
        &["succeeded", "failed"],
    );
    default_status(object, status);
}

fn default_status(object: &mut Value, defaults: Value) {
    fill(object, json!({"status": {}}));
    if let Some(status) = object.get_mut("status") {
        fill(status, defaults);
    }
}

fn job(spec: &mut Value) {
    if spec["parallelism"].is_null() {
        fill(spec, json!({"completions": 1}));
    }
    let backoff_limit = if spec["backoffLimitPerIndex"].is_null() {
        6
    } else {
        i32::MAX
    };
    let replacement = if spec["podFailurePolicy"].is_null() {
        "TerminatingOrFailed"
    } else {
        "Failed"
    };
    fill(
        spec,
        json!({
            "parallelism": 1, "backoffLimit": backoff_limit, "completionMode": "NonIndexed", "suspend": false,
            "podReplacementPolicy": replacement, "manualSelector": false,
        }),
    );
    for rule in spec
        .get_mut("podFailurePolicy")
        .into_iter()
        .flat_map(|policy| each(policy, "rules"))
    {
        for pattern in each(rule, "onPodConditions") {
            fill(pattern, json!({"status": "True"}));
        }
    }
}

fn cron_job(spec: &mut Value) {
    fill(
        spec,
        json!({"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1}),
    );
    if let Some(template) = spec.pointer_mut("/jobTemplate/spec/template") {
        pod_spec(template);
    }
}

fn deployment(spec: &mut Value) {
    fill(
        spec,
        json!({"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600, "strategy": {}}),
    );
    rolling_update(
        spec.get_mut("strategy"),
        json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
    );
}

fn daemon_set(spec: &mut Value) {
    fill(spec, json!({"revisionHistoryLimit": 10, "updateStrategy": {}}));
    rolling_update(
        spec.get_mut("updateStrategy"),
        json!({"maxSurge": 0, "maxUnavailable": 1}),
    );
}

fn rolling_update(strategy: Option<&mut Value>, limits: Value) {
    let Some(strategy) = strategy else { return };
    fill(strategy, json!({"type": "RollingUpdate"}));
    if strategy["type"] == "RollingUpdate" {
        fill(strategy, json!({"rollingUpdate": {}}));
        fill(&mut strategy["rollingUpdate"], limits);
    }
}

fn stateful_set(spec: &mut Value) {
    fill(
        spec,
        json!({
            "replicas": 1, "podManagementPolicy": "OrderedReady", "revisionHistoryLimit": 10, "serviceName": "",
            "persistentVolumeClaimRetentionPolicy": {}, "updateStrategy": {},
        }),
    );
    if let Some(retention) = spec.get_mut("persistentVolumeClaimRetentionPolicy") {
        fill(retention, json!({"whenDeleted": "Retain", "whenScaled": "Retain"}));
    }
    if let Some(strategy) = spec.get_mut("updateStrategy") {
        if strategy["type"].is_null() {
            fill(strategy, json!({"type": "RollingUpdate", "rollingUpdate": {}}));
        }
        if let Some(rolling) = strategy.get_mut("rollingUpdate") {
            fill(rolling, json!({"partition": 0}));
        }
    }
    for item in each(spec, "volumeClaimTemplates") {
        claim(item);
    }
}

fn claim(claim: &mut Value) {
    fill(claim, json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}));
    if let Some(spec) = claim.get_mut("spec") {
        fill(spec, json!({"volumeMode": "Filesystem"}));
    }
    default_status(claim, json!({"phase": "Pending"}));
}
