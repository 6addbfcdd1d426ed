//! Slow admission, flow control and credentials that expire. The binary talks TLS to the server itself.

use std::path::Path;

use anyhow::{Result, ensure};
use oarsman_core::{ApiClient, ObjectKey, Request, ResourceType};
use oarsman_scenarios::objects::{bare_pod, object, replica_set};
use oarsman_scenarios::{Object, World};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::{Duration, Instant, timeout};

use super::Tally;
use super::stage::RealStage;
use crate::cluster::{Cluster, Plane};
use crate::process::{Process, poll};
use crate::tools::run_at_once;

pub async fn side_by_side(cluster: &Cluster, stage: &RealStage, tally: &Tally<'_>) {
    tokio::join!(
        biased;
        behind_webhooks(cluster, stage, tally),
        tally.check("production::a_plugins_new_token_is_picked_up", "", renewed_token(cluster, stage)),
    );
}

async fn behind_webhooks(cluster: &Cluster, stage: &RealStage, tally: &Tally<'_>) {
    let slow = "production::pods_are_created_behind_30_s_of_webhooks";
    let hopeless = "production::a_condition_tells_of_webhooks_that_take_too_long";
    if let Plane::Kind(_) = cluster.plane {
        for name in [slow, hopeless].into_iter().filter(|name| tally.wants(name)) {
            tally.skip(
                name,
                "the server must reach a webhook on 127.0.0.1; pass --cluster local",
            );
        }
        return;
    }
    tokio::join!(
        biased;
        tally.check(slow, "", slow_webhooks(stage)),
        tally.check(hopeless, "", hopeless_webhooks(stage)),
    );
}

/// For when no other process renews a Lease.
pub async fn alone(cluster: &Cluster, stage: &RealStage, tally: &Tally<'_>) {
    tally
        .check(
            "production::leases_need_update_and_are_renewed_with_priority",
            "",
            lease_rights(cluster, stage),
        )
        .await;
}

fn start(w: &World<'_>, stage: &RealStage, kubeconfig: &Path, flags: &[&str]) -> Result<Process> {
    let mut command = run_at_once(&stage.binaries.join("oarsman"));
    command
        .args(["--metrics-bind-address=0", "--namespace", &w.namespace])
        .args(flags);
    Process::spawn(
        command.arg("--kubeconfig").arg(kubeconfig),
        &stage.file(&w.namespace, "log"),
    )
}

/// Puts `count` fail-open webhooks on the namespace's pod creates. Each hangs for 10 s, while the listener is kept.
async fn hang_creates(w: &World<'_>, count: usize) -> Result<TcpListener> {
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("https://{}", silent.local_addr()?);
    let webhook = |number| {
        json!({
            "name": format!("hang-{number}.example.com"), "clientConfig": {"url": url},
            "failurePolicy": "Ignore", "timeoutSeconds": 10, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": w.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        })
    };
    let resource = ResourceType::cluster_scoped(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    let body = object(
        &resource,
        &w.namespace,
        json!({"webhooks": (0..count).map(webhook).collect::<Value>()}),
    );
    w.client
        .send(Request::create(&resource, &ObjectKey::new("", ""), body.to_string()))
        .await?;
    let pod = bare_pod("probe", json!({}));
    let probe = Request::create(&ResourceType::POD, &w.key(&pod), pod.to_string()).as_dry_run();
    poll(30, "the webhooks are called", async || {
        Ok(timeout(Duration::from_secs(5), w.client.send(probe.clone()))
            .await
            .err())
    })
    .await?;
    Ok(silent)
}

async fn slow_webhooks(stage: &RealStage) -> Result<()> {
    let w = World::new(stage, "slow-webhooks").await?;
    let _webhooks = hang_creates(&w, 3).await?;
    let _oarsman = start(&w, stage, &stage.kubeconfig, &["--leader-elect=false"])?;
    w.alongside(async {
        w.create(replica_set(1, json!({}))).await?;
        w.status(json!({"replicas": 1})).await
    })
    .await
}

async fn hopeless_webhooks(stage: &RealStage) -> Result<()> {
    let w = World::new(stage, "hopeless-webhooks").await?;
    let _webhooks = hang_creates(&w, 5).await?;
    let _oarsman = start(&w, stage, &stage.kubeconfig, &["--leader-elect=false"])?;
    w.alongside(async {
        w.create(replica_set(1, json!({}))).await?;
        let message = w.condition("ReplicaFailure", "FailedCreate").await?;
        ensure!(message.contains("did not complete"), "{message}");
        Ok(())
    })
    .await
}

/// Makes an account in `kube-system` and returns a token for it.
async fn new_account(cluster: &Cluster, name: &str) -> Result<String> {
    cluster
        .kubectl(&["create", "serviceaccount", name, "--namespace=kube-system"])
        .await?;
    let token = cluster
        .kubectl(&["create", "token", name, "--namespace=kube-system"])
        .await?;
    Ok(token.trim().to_owned())
}

async fn bind(cluster: &Cluster, account: &str, controllers: &[&str]) -> Result<()> {
    for controller in controllers {
        let binding = format!("{account}-{controller}");
        let role = format!("--clusterrole=oarsman-{controller}");
        let subject = format!("--serviceaccount=kube-system:{account}");
        cluster
            .kubectl(&["create", "clusterrolebinding", &binding, &role, &subject])
            .await?;
    }
    Ok(())
}

fn kubeconfig_with(stage: &RealStage, user: Value) -> Result<std::path::PathBuf> {
    let mut config: Value = serde_json::from_str(&std::fs::read_to_string(&stage.kubeconfig)?)?;
    config["users"][0]["user"] = user;
    let path = stage.file("production", "kubeconfig");
    std::fs::write(&path, config.to_string())?;
    Ok(path)
}

async fn renewed_token(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = World::new(stage, "renewed-token").await?;
    let issued = stage.file("credential", "json");
    let runs = stage.file("plugin-runs", "txt");
    let issue = |token: String| std::fs::write(&issued, json!({"status": {"token": token}}).to_string());
    issue(new_account(cluster, "rotating").await?)?;
    bind(cluster, "rotating", &["replicaset"]).await?;
    let script = format!("echo >> '{}'; cat '{}'", runs.display(), issued.display());
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]});
    let kubeconfig = kubeconfig_with(stage, json!({"exec": plugin}))?;
    let started = Instant::now();
    let oarsman = start(
        &w,
        stage,
        &kubeconfig,
        &["--leader-elect=false", "--controllers=replicaset"],
    )?;
    w.alongside(async {
        w.create(replica_set(1, json!({}))).await?;
        w.status(json!({"replicas": 1})).await?;
        cluster
            .kubectl(&["delete", "serviceaccount", "rotating", "--namespace=kube-system"])
            .await?;
        poll(90, "the token is refused", async || {
            Ok(oarsman.output().contains("Unauthorized").then_some(()))
        })
        .await?;
        issue(new_account(cluster, "rotating").await?)?;
        w.scale(3).await?;
        w.within(25, "work resumes", |v| v.w().count("replicas") == 3).await
    })
    .await?;
    let runs = std::fs::read_to_string(runs)?.lines().count() as u64;
    ensure!(
        runs <= 1 + started.elapsed().as_secs() / 10,
        "the plugin was run {runs} times"
    );
    Ok(())
}

/// Without `update` on its Leases oarsman stops, and says so. With it, renewals get the reserved priority level.
async fn lease_rights(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = World::new(stage, "lease-rights").await?;
    let kubectl = async |words: &str| cluster.kubectl(&words.split(' ').collect::<Vec<_>>()).await;
    let kubeconfig = kubeconfig_with(stage, json!({"token": new_account(cluster, "leases").await?}))?;
    bind(cluster, "leases", &["job", "replicaset"]).await?;
    let grant = async |name: &str, verbs: &str| {
        kubectl(&format!(
            "create role {name} -n kube-system --resource=leases --verb={verbs}"
        ))
        .await?;
        let account = "--serviceaccount=kube-system:leases";
        kubectl(&format!(
            "create rolebinding {name} -n kube-system --role={name} {account}"
        ))
        .await
    };
    let flags = ["--controllers=job,replicaset", "--leader-elect-resource-name=leases"];

    grant("leases", "create,get,watch,patch").await?;
    let mut oarsman = start(&w, stage, &kubeconfig, &flags)?;
    let status = oarsman.exit().await?;
    let log = oarsman.output();
    ensure!(!status.success() && log.contains("may not update leases"), "{log}");

    grant("renewed", "update").await?;
    let before = election_requests(stage).await?;
    let _oarsman = start(&w, stage, &kubeconfig, &flags)?;
    poll(40, "renewals have the priority of leader election", async || {
        Ok((election_requests(stage).await? >= before + 12).then_some(()))
    })
    .await
}

/// How many requests the server has run at its `leader-election` priority level.
async fn election_requests(stage: &RealStage) -> Result<u64> {
    let metrics = String::from_utf8(stage.admin.get_path("/metrics").await?.into())?;
    let is_relevant = |line: &&str| {
        line.starts_with("apiserver_flowcontrol_dispatched_requests_total")
            && line.contains(r#"priority_level="leader-election""#)
    };
    Ok(metrics
        .lines()
        .filter(is_relevant)
        .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
        .sum())
}
