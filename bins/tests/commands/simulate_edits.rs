//! What `oarsman simulate` answers about an edit.

use serde_json::{Value, json};

use crate::common::simulate;

const CONTAINER: &str = "name: db, image: v1, resources: {limits: {memory: 256Mi}}";

fn workload(kind: &str, spec: &str, container: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: w}}, spec: {{{spec} selector: {{matchLabels: {{a: b}}}},
        template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{{container}}}]}}}}}}}}\n"
    )
}

/// The exit status, the first workload, and standard error.
fn upgrade(before: &str, after: &str, flags: &str) -> (i32, Value, String) {
    let first = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&first, before).unwrap();
    let arguments = format!("{} - -o json {flags}", first.path().display());
    let (status, output, errors) = simulate(arguments.trim_end(), after);
    let report: Value = serde_json::from_str(&output).unwrap_or_default();
    (status, report["workloads"][0].clone(), errors)
}

#[test]
fn what_the_server_would_drop_restarts_nothing() {
    let before = workload("StatefulSet", "", CONTAINER);
    for same in [
        CONTAINER.replace("256Mi", "0.25Gi"),
        format!("{CONTAINER}, stdin: false, env: [], workingDir: ''"),
    ] {
        let (status, set, _) = upgrade(&before, &workload("StatefulSet", "", &same), "--fail-on restart");
        assert_eq!((status, &set["answer"]["change"]), (0, &json!("Unchanged")), "{same}");
    }
    let pointer = format!("{CONTAINER}, securityContext: {{privileged: false}}");
    let (status, set, _) = upgrade(&before, &workload("StatefulSet", "", &pointer), "--fail-on restart");
    let fields = ["spec.template.spec.containers[db].securityContext.privileged"];
    let expected =
        json!({"change": "Restarted", "fields": fields, "fewestAvailable": 0, "surgeFits": true, "downtime": true});
    assert_eq!((status, &set["answer"]), (1, &expected));
}

#[test]
fn everyday_mistakes_are_refused() {
    for (container, words) in [
        (
            CONTAINER.replace("256Mi", "1GB"),
            "limits.memory: \"1GB\" is not a quantity",
        ),
        (CONTAINER.replace("v1", "''"), "image: is required"),
        (
            CONTAINER.replace("{limits", "{requests: {memory: 1Gi}, limits"),
            "is above the limit",
        ),
        (
            format!("{CONTAINER}, readinesProbe: {{}}"),
            "did you mean readinessProbe?",
        ),
        (format!("{CONTAINER}}}, {{{CONTAINER}"), "another container is named"),
        (
            format!("{CONTAINER}, ports: [{{name: web_ui, containerPort: 80}}]"),
            "ports[0].name",
        ),
        (
            format!("{CONTAINER}, env: [{{name: PORT, value: 80}}]"),
            "may need quotes",
        ),
    ] {
        let (status, _, error) = simulate("-", workload("Deployment", "", &container));
        assert!(
            status == 2 && error.contains(":2: Deployment w: ") && error.contains(words),
            "{error}"
        );
    }
}

#[test]
fn dropping_replicas_is_downtime_and_lowering_them_is_not() {
    let before = workload("Deployment", "replicas: 6,", CONTAINER);
    for (spec, expected) in [("", 1), ("replicas: 1,", 0)] {
        let (status, deployment, _) = upgrade(&before, &workload("Deployment", spec, CONTAINER), "--fail-on downtime");
        assert_eq!((status, &deployment["answer"]["change"]), (expected, &json!("Scaled")));
    }
}

#[test]
fn a_surge_does_not_fit_a_quota_that_a_limit_range_fills() {
    let limits = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}
---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.cpu: 2}}}\n---\n";
    let before = workload("Deployment", "replicas: 2,", CONTAINER);
    let (status, deployment, _) = upgrade(
        &format!("{limits}{before}"),
        &before.replace("image: v1", "image: v2"),
        "",
    );
    assert_eq!(
        (status, &deployment["answer"]["surgeFits"]),
        (1, &json!(false)),
        "{deployment}"
    );
}

#[test]
fn only_the_new_pods_are_spoiled_and_a_probes_delay_counts() {
    let slow = format!("{CONTAINER}, readinessProbe: {{tcpSocket: {{port: 1}}, initialDelaySeconds: 90}}");
    let before = workload("Deployment", "replicas: 4,", &slow);
    let after = before.replace("image: v1", "image: v2");
    assert!(upgrade(&before, &after, "").1["seconds"].as_u64() > Some(180));
    let (status, deployment, _) = upgrade(&before, &after, "--new-pods fail");
    assert_eq!(
        (status, &deployment["answer"]["fewestAvailable"]),
        (1, &json!(3)),
        "{deployment}"
    );
}

#[test]
fn a_manifest_with_no_namespace_upgrades_an_export_only_with_the_flag() {
    let manifest = workload("StatefulSet", "", CONTAINER);
    let export = manifest
        .replace("name: w", "name: w, namespace: shop, resourceVersion: '7'")
        .replace(
            "{metadata: {labels",
            "{metadata: {annotations: {kubectl.kubernetes.io/restartedAt: then}, labels",
        );
    assert_eq!(
        upgrade(&export, &manifest, "-n shop").1["answer"]["change"],
        "Unchanged"
    );
    let (status, _, warnings) = upgrade(&export, &manifest, "--fail-on warning");
    assert!(status == 1 && warnings.contains("pass -n shop"), "{warnings}");
}

#[test]
fn a_resize_and_a_larger_claim_are_shown() {
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}],";
    let before = workload("StatefulSet", claims, CONTAINER);
    let options = "name: w, annotations: {oarsman/resize-in-place: 'true', oarsman/claim-size.data: 2Gi}";
    let after = before.replace("256Mi", "512Mi").replace("name: w", options);
    let (status, set, warnings) = upgrade(&before, &after, "--fail-on restart,downtime,warning");
    assert_eq!((status, &set["answer"]["change"]), (0, &json!("Resized")), "{warnings}");
    assert!(set["status"]["conditions"].to_string().contains("AllGrown"), "{set}");
}
