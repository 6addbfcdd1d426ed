//! On kind, with a control plane that nobody has touched: the chart's `assist`, and `wait` on real containers.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use oarsman_scenarios::objects::{deployment, job, merged, named, stateful_set};
use oarsman_scenarios::sizes::claims_in;
use serde_json::{Value, json};

use super::Tally;
use super::commands::expect;
use super::containers::{BUSYBOX, load_image};
use super::stage::RealStage;
use super::waiting::viewer;
use crate::cluster::Cluster;
use crate::process::poll;

pub const CHECKS: [&str; 2] = [
    "untouched::wait_names_each_cause",
    "untouched::assist_mends_a_rollout_and_a_job_and_leaves_nothing_behind",
];

pub async fn run(cluster: &Cluster, stage: &RealStage, kind: &str, tally: &Tally<'_>) {
    tally.check(CHECKS[0], "", causes(cluster, stage)).await;
    tally.check(CHECKS[1], "", assist(cluster, stage, kind)).await;
}

/// Part of a workload's spec: a container that sleeps, with these changes to it and to its pod.
fn running(container: Value, pod: Value) -> Value {
    let container = merged(
        json!({"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"]}),
        container,
    );
    let mut spec = merged(
        json!({"terminationGracePeriodSeconds": 1, "containers": [container]}),
        pod,
    );
    spec["nodeName"] = json!("");
    json!({"template": {"spec": spec}})
}

async fn apply(cluster: &Cluster, stage: &RealStage, namespace: &str, object: Value) -> Result<String> {
    let path = stage.file(namespace, "json");
    std::fs::write(&path, object.to_string())?;
    cluster
        .kubectl_line(&format!("apply -n {namespace} -f {}", path.display()))
        .await
}

async fn causes(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let with = |container, pod| deployment(1, running(container, pod));
    let none = || json!({});
    let hungry = json!({
        "command": ["tail", "/dev/zero"], "resources": {"limits": {"memory": "32Mi"}},
        "readinessProbe": {"exec": {"command": ["true"]}, "initialDelaySeconds": 20},
    });
    let init = json!({"name": "migrate", "image": BUSYBOX, "command": ["sh", "-c", "echo no table >/dev/termination-log; exit 3"]});
    let mount = json!({"volumeMounts": [{"name": "tls", "mountPath": "/tls"}]});
    let secret = json!({"volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]});
    let probe = json!({"readinessProbe": {"exec": {"command": ["cat", "/ready"]}, "periodSeconds": 2}});
    let cases = [
        (
            "image",
            with(json!({"image": "localhost:1/none"}), none()),
            ["(ImagePull)", "localhost:1/none"],
        ),
        ("memory", with(hungry, none()), ["(OutOfMemory)", "limit of 32Mi"]),
        (
            "init",
            with(none(), json!({"initContainers": [init]})),
            ["init container migrate last exited with 3", "no table"],
        ),
        (
            "secret",
            with(mount, secret),
            ["(FailedMount)", r#"secret "tls" not found"#],
        ),
        ("probe", with(probe, none()), ["(ProbeFailing)", "/ready"]),
        (
            "class",
            stateful_set(1, merged(claims_in("fsat"), running(none(), none()))),
            ["(UnboundClaim)", r#""fsat" not found"#],
        ),
        (
            "node",
            with(json!({"resources": {"requests": {"cpu": "999"}}}), none()),
            ["(Unschedulable)", "Insufficient cpu"],
        ),
        ("quota", with(none(), none()), ["(Quota)", "exceeded quota"]),
    ];
    let check = async |(name, workload, words): (&str, Value, [&str; 2])| {
        let namespace = format!("cause-{name}");
        cluster.kubectl_line(&format!("create namespace {namespace}")).await?;
        if name == "quota" {
            cluster
                .kubectl_line("create quota q --hard=pods=0 -n cause-quota")
                .await?;
        }
        let viewer = viewer(cluster, &namespace).await?;
        apply(cluster, stage, &namespace, workload).await?;
        let arguments = format!("wait all --stuck-after 20s --timeout 4m -n {namespace}");
        let text = expect(stage, &viewer, &arguments, 1, &words).await?;
        println!("{text}");
        cluster
            .kubectl_line(&format!("delete namespace {namespace} --wait=false"))
            .await
    };
    try_join_all(cases.map(check)).await.map(drop)
}

async fn assist(cluster: &Cluster, stage: &RealStage, kind: &str) -> Result<()> {
    let kubectl = async |arguments: &str| cluster.kubectl_line(arguments).await;
    let with_image = |image: &str| running(json!({"image": image}), json!({}));
    let apply = async |object| apply(cluster, stage, "shop", object).await;
    let wait = async |arguments: &str, code, words: &[&str]| {
        expect(
            stage,
            &cluster.kubeconfig,
            &format!("wait {arguments} -n shop"),
            code,
            words,
        )
        .await
    };
    load_image(cluster, kind)?;
    kubectl("delete -f deploy/assist/roles.yaml").await?;
    cluster
        .helm("install oarsman deploy/chart --set=mode=assist --wait --timeout=180s")
        .await?;
    kubectl("create namespace shop").await?;
    kubectl("annotate namespace shop oarsman/replace-stuck-pods-after=10s oarsman/pending-timeout=15s").await?;

    apply(stateful_set(2, with_image(BUSYBOX))).await?;
    wait("sts/w", 0, &[]).await?;
    apply(stateful_set(2, with_image("localhost:1/none"))).await?;
    wait("sts/w --stuck-after 3s", 1, &["(ImagePull)"]).await?;
    apply(stateful_set(2, with_image(BUSYBOX))).await?;
    wait("sts/w", 0, &["2 of 2 ready"]).await?;

    apply(named(
        job(merged(with_image("localhost:1/none"), json!({"backoffLimit": 0}))),
        "import",
    ))
    .await?;
    wait("job/import", 1, &["has failed", "was Pending for 15s"]).await?;
    // An upgrade must leave the Leases' holders alone.
    cluster
        .helm("upgrade oarsman deploy/chart --reuse-values --wait --timeout=180s")
        .await?;

    cluster.helm("uninstall oarsman --wait").await?;
    let kinds = "pods,deployments,leases,pdb,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    poll(60, "nothing of assist is left", async || {
        let names = kubectl(&format!("get {kinds} -n kube-system -o name")).await?;
        Ok((!names.contains("assist")).then_some(()))
    })
    .await?;
    let marks = kubectl("get pods,statefulsets,jobs -n shop -o yaml").await?;
    ensure!(!marks.contains("oarsman"), "{marks}");
    Ok(())
}
