//! On kind: oarsman's own image, deployed from `deploy/`, running real containers.

use anyhow::{Result, ensure};
use oarsman_scenarios::objects::{merged, stateful_set};
use serde_json::json;
use xshell::{Shell, cmd};

use crate::cluster::Cluster;
use crate::process::poll;
use crate::tools::{cargo, target};

pub const BUSYBOX: &str = "busybox:1.37";

pub async fn run(cluster: &Cluster, kind: &str) -> Result<()> {
    let kubectl = async |arguments: &str| cluster.kubectl_line(arguments).await;
    // What the scenarios left behind would otherwise come back to life.
    kubectl("delete jobs,statefulsets,deployments,replicasets --all-namespaces --wait=false --field-selector=metadata.namespace!=kube-system,metadata.namespace!=local-path-storage").await?;
    load_image(cluster, kind)?;
    kubectl("apply --kustomize deploy/replace").await?;
    kubectl("rollout status daemonset/oarsman --namespace=kube-system --timeout=180s").await?;
    kubectl("rollout status deployment/coredns --namespace=kube-system --timeout=180s").await?;
    let report = kubectl("exec daemonset/oarsman --namespace=kube-system -- /oarsman check").await?;
    ensure!(
        report.contains("its flags turn it off") && report.contains("is held by"),
        "{report}"
    );

    kubectl(&format!(
        "create job lookup --image={BUSYBOX} -- nslookup kubernetes.default.svc.cluster.local"
    ))
    .await?;
    kubectl("wait --for=condition=Complete job/lookup --timeout=180s").await?;

    kubectl(&format!(
        "create deployment web --image={BUSYBOX} --replicas=2 -- sleep 3600"
    ))
    .await?;
    kubectl("rollout status deployment/web --timeout=120s").await?;
    kubectl("set env deployment/web VERSION=2").await?;
    kubectl("rollout status deployment/web --timeout=120s").await?;

    let container = json!({"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"], "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let pod = json!({"nodeName": null, "terminationGracePeriodSeconds": 1, "containers": [container]});
    let apply = async |object: serde_json::Value| {
        let path = cluster.folder.join("object.json");
        std::fs::write(&path, object.to_string())?;
        cluster.kubectl(&["apply", "--filename", &path.to_string_lossy()]).await
    };
    apply(stateful_set(
        1,
        json!({"template": {"spec": pod}, "volumeClaimTemplates": [claim]}),
    ))
    .await?;
    kubectl("wait --for=condition=Available statefulset/w --timeout=180s").await?;
    kubectl("exec w-0 -- touch /data/kept").await?;
    kubectl("delete pod w-0").await?;
    poll(120, "the data is back", async || {
        Ok(kubectl("exec w-0 -- ls /data/kept").await.ok())
    })
    .await?;

    kubectl("apply --kustomize deploy/managed-by").await?;
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": BUSYBOX, "command": ["true"]}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "managed"}, "spec": {"template": {"spec": pod}}});
    apply(merged(job, json!({"spec": {"managedBy": "oarsman/job"}}))).await?;
    kubectl("wait --for=condition=Complete job/managed --timeout=180s").await?;

    // The first steps of switching back. A leader that could still write has released its Lease.
    kubectl("delete daemonset oarsman -n kube-system --cascade=foreground").await?;
    let holder = kubectl("get lease oarsman-job -n kube-system -o jsonpath={.spec.holderIdentity}").await?;
    ensure!(holder.is_empty(), "the Lease is still held by {holder}");
    kubectl("delete -k deploy/replace --ignore-not-found").await?;
    kubectl("delete lease -n kube-system oarsman-job oarsman-statefulset oarsman-replicaset")
        .await
        .map(drop)
}

/// Builds the Dockerfile's last stage around a binary from this checkout, so that no base image has to be pulled.
pub fn load_image(cluster: &Cluster, kind: &str) -> Result<()> {
    let shell = Shell::new()?;
    let cargo = cargo();
    let context = cluster.folder.join("image");
    cmd!(shell, "{cargo} rustc --quiet --locked --package oarsman --bin oarsman -- -C target-feature=+crt-static -C strip=symbols").run()?;
    let dockerfile = shell.read_file("deploy/Dockerfile")?;
    let last_stage =
        dockerfile[dockerfile.rfind("FROM ").unwrap_or(0)..].replace("--from=build /src/target/release/", "");
    shell.write_file(context.join("Dockerfile"), last_stage)?;
    shell.copy_file(target().join("debug/oarsman"), &context)?;
    let tag = concat!("oarsman:", env!("CARGO_PKG_VERSION"));
    cmd!(shell, "docker build --quiet --tag {tag} {context}").run()?;
    Ok(cmd!(shell, "kind load docker-image {tag} --name {kind}").run()?)
}
