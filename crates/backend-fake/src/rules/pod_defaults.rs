//! The defaults that an API server puts into a pod or a pod template.

use serde_json::{Value, json};

use crate::json::{each, fill};

/// Defaults the `spec` of a pod or pod template.
pub fn pod_spec(pod: &mut Value) {
    fill(pod, json!({"metadata": {}}));
    let Some(spec) = pod.get_mut("spec") else { return };
    fill(
        spec,
        json!({
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
            "securityContext": {}, "terminationGracePeriodSeconds": 30,
        }),
    );
    if let Some(account) = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned() {
        fill(spec, json!({"serviceAccount": account, "serviceAccountName": account}));
    }
    for list in ["containers", "initContainers"] {
        for item in each(spec, list) {
            container(item);
        }
    }
    for item in each(spec, "volumes") {
        volume(item);
    }
}

/// Only a pod gets this default, and no template.
pub fn request_the_limits(pod: &mut Value) {
    let Some(spec) = pod.get_mut("spec") else { return };
    for list in ["containers", "initContainers"] {
        for resources in each(spec, list).filter_map(|container| container.get_mut("resources")) {
            if let Some(limits) = resources.get("limits").cloned() {
                fill(resources, json!({"requests": {}}));
                fill_at(resources, "/requests", limits);
            }
        }
    }
}

fn container(container: &mut Value) {
    let image = container["image"].as_str().unwrap_or_default();
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name
        .rsplit('/')
        .next()
        .and_then(|last| last.split_once(':'))
        .map(|(_, tag)| tag);
    let floating = tag.map_or(digest.is_empty(), |tag| tag == "latest");
    fill(
        container,
        json!({
            "imagePullPolicy": if floating { "Always" } else { "IfNotPresent" }, "resources": {},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        }),
    );
    for port in each(container, "ports") {
        fill(port, json!({"protocol": "TCP"}));
    }
    for item in each(container, "env").filter_map(|variable| variable.get_mut("valueFrom")) {
        field_source(item);
    }
    for probe in ["/livenessProbe", "/readinessProbe", "/startupProbe"] {
        let timing = json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3});
        fill_at(container, probe, timing);
        fill_at(container, &format!("{probe}/grpc"), json!({"service": ""}));
    }
    for handler in [
        "livenessProbe",
        "readinessProbe",
        "startupProbe",
        "lifecycle/postStart",
        "lifecycle/preStop",
    ] {
        fill_at(
            container,
            &format!("/{handler}/httpGet"),
            json!({"path": "/", "scheme": "HTTP"}),
        );
    }
}

fn volume(volume: &mut Value) {
    if volume.as_object().is_some_and(|fields| fields.len() == 1) {
        fill(volume, json!({"emptyDir": {}}));
    }
    for source in ["/secret", "/configMap", "/downwardAPI", "/projected"] {
        fill_at(volume, source, json!({"defaultMode": 0o644}));
    }
    fill_at(volume, "/iscsi", json!({"iscsiInterface": "default"}));
    fill_at(volume, "/hostPath", json!({"type": ""}));
    fill_at(volume, "/ephemeral/volumeClaimTemplate", json!({"metadata": {}}));
    fill_at(
        volume,
        "/ephemeral/volumeClaimTemplate/spec",
        json!({"volumeMode": "Filesystem"}),
    );
    downward_api(volume);
    for source in volume
        .get_mut("projected")
        .into_iter()
        .flat_map(|projected| each(projected, "sources"))
    {
        fill_at(source, "/serviceAccountToken", json!({"expirationSeconds": 3600}));
        downward_api(source);
    }
}

fn downward_api(source: &mut Value) {
    for item in source
        .get_mut("downwardAPI")
        .into_iter()
        .flat_map(|api| each(api, "items"))
    {
        field_source(item);
    }
}

fn field_source(source: &mut Value) {
    fill_at(source, "/fieldRef", json!({"apiVersion": "v1"}));
    fill_at(source, "/resourceFieldRef", json!({"divisor": "0"}));
}

fn fill_at(value: &mut Value, pointer: &str, defaults: Value) {
    if let Some(object) = value.pointer_mut(pointer) {
        fill(object, defaults);
    }
}
