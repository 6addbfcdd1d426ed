//! On kind: the whole switch with the chart, as docs/switching.md has it, under a steady flow of Jobs.

use std::time::Duration;

use anyhow::{Result, ensure};
use oarsman_core::Client;
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{job, stateful_set};
use serde_json::{Value, json};

use super::commands::{self, expect};
use super::containers::{BUSYBOX, load_image};
use super::flow::Flow;
use super::stage::RealStage;
use crate::cluster::Cluster;
use crate::process::poll;

const NAMESPACE: &str = "flow";
const UPSTREAM: &str = "kube-controller-manager";
const ON: &str = "*,bootstrapsigner,tokencleaner";
const OFF: &str = "*,bootstrapsigner,tokencleaner,-job-controller,-statefulset-controller,-replicaset-controller";
/// For the kubelet to replace upstream's pod, and that to win its Lease.
const RESTART: u64 = 240;

struct Site<'a> {
    cluster: &'a Cluster,
    stage: &'a RealStage,
    node: String,
}

pub async fn run(cluster: &Cluster, stage: &RealStage, kind: &str) -> Result<()> {
    let site = Site {
        cluster,
        stage,
        node: format!("{kind}-control-plane"),
    };
    load_image(cluster, kind)?;
    site.kubectl("delete --kustomize deploy/rbac --ignore-not-found")
        .await?;
    site.set_flag(ON).await?;
    site.set_kubeadm_config(OFF, ON).await?;
    site.kubectl(&format!("create namespace {NAMESPACE}")).await?;
    site.start_sets().await?;

    let pod = json!({"nodeName": null, "containers": [{"name": "main", "image": BUSYBOX, "command": ["true"]}]});
    let one_pod = job(json!({"template": {"metadata": null, "spec": pod}}));
    let flow = Flow::new(
        Client::new(cluster.admin.clone()),
        NAMESPACE,
        one_pod,
        Duration::from_secs(3),
    );
    flow.during(async {
        site.shadow(&flow).await?;
        site.switch_over(&flow).await?;
        // By surprise, as at an upgrade.
        site.set_flag(ON).await?;
        flow.until_run_by(RESTART, UPSTREAM).await?;
        site.set_flag(OFF).await?;
        flow.until_run_by(RESTART, "oarsman").await?;
        site.switch_back(&flow).await
    })
    .await?;
    let of_sets = (flow.pods_of("StatefulSet"), flow.pods_of("ReplicaSet"));
    ensure!(of_sets == (2, 2), "the sets have had {of_sets:?} pods");
    println!("      {} Jobs ran once each", flow.submitted());
    Ok(())
}

impl Site<'_> {
    async fn start_sets(&self) -> Result<()> {
        let pod =
            json!({"nodeName": null, "containers": [{"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"]}]});
        let path = self.cluster.folder.join("set.json");
        std::fs::write(&path, stateful_set(2, json!({"template": {"spec": pod}})).to_string())?;
        self.cluster
            .kubectl(&["apply", "--namespace", NAMESPACE, "--filename", &path.to_string_lossy()])
            .await?;
        self.kubectl(&format!(
            "create deployment web -n {NAMESPACE} --image={BUSYBOX} --replicas=2 -- sleep 3600"
        ))
        .await?;
        for workload in ["statefulset/w", "deployment/web"] {
            self.kubectl(&format!(
                "rollout status {workload} -n {NAMESPACE} --timeout={RESTART}s"
            ))
            .await?;
        }
        Ok(())
    }

    async fn shadow(&self, flow: &Flow) -> Result<()> {
        self.cluster
            .helm("install oarsman deploy/chart --wait --timeout=180s")
            .await?;
        for _ in 0..5 {
            flow.until_run_by(60, UPSTREAM).await?;
        }
        let metrics = self.metrics().await?;
        let samples = |name: &'static str| metrics.lines().filter(move |line| line.starts_with(name));
        ensure!(
            samples("oarsman_shadow_agreed_total").all(|line| !line.ends_with(" 0")),
            "{metrics}"
        );
        ensure!(
            samples("oarsman_shadow_differences")
                .map(|line| line.ends_with(" 0"))
                .eq([true; 6]),
            "{metrics}"
        );
        Ok(())
    }

    async fn switch_over(&self, flow: &Flow) -> Result<()> {
        self.cluster
            .helm("upgrade oarsman deploy/chart --set=mode=replace --wait --timeout=180s")
            .await?;
        poll(90, "oarsman stands down", async || {
            let metrics = self.metrics().await.unwrap_or_default();
            Ok(metrics.contains(r#"{controller="job",reason="flags"} 1"#).then_some(()))
        })
        .await?;
        self.set_flag(OFF).await?;
        flow.until_run_by(RESTART, "oarsman").await?;
        expect(
            self.stage,
            &self.cluster.kubeconfig,
            "check",
            1,
            &["at the next upgrade"],
        )
        .await?;
        self.set_kubeadm_config(ON, OFF).await?;
        self.until_safe("check --strict --as=system:serviceaccount:kube-system:oarsman")
            .await
    }

    async fn switch_back(&self, flow: &Flow) -> Result<()> {
        self.set_flag(ON).await?;
        self.set_kubeadm_config(OFF, ON).await?;
        flow.until_run_by(RESTART, UPSTREAM).await?;
        self.until_safe("check --switch-back --strict").await?;
        self.kubectl("delete daemonset oarsman -n kube-system --cascade=foreground")
            .await?;
        self.cluster.helm("uninstall oarsman").await?;
        expect(
            self.stage,
            &self.cluster.kubeconfig,
            "hand-back",
            0,
            &["Deleted the Lease kube-system/oarsman-job."],
        )
        .await?;
        flow.until_run_by(60, UPSTREAM).await
    }

    async fn until_safe(&self, arguments: &str) -> Result<()> {
        let mut last = String::new();
        let result = poll(90, arguments, async || {
            let (status, text) = commands::oarsman(self.stage, &self.cluster.kubeconfig, arguments).await?;
            last = text;
            Ok(status.success().then_some(()))
        })
        .await;
        result.map_err(|error| error.context(last))
    }

    /// Those of the chart's only pod, through its named port.
    async fn metrics(&self) -> Result<String> {
        let pods = self
            .kubectl("get pods -n kube-system -l app.kubernetes.io/instance=oarsman -o json")
            .await?;
        let pods: Value = serde_json::from_str(&pods)?;
        let name = pods["items"][0].name();
        let port = &pods["items"][0]["spec"]["containers"][0]["ports"][0]["containerPort"];
        self.kubectl(&format!(
            "get --raw /api/v1/namespaces/kube-system/pods/{name}:{port}/proxy/metrics"
        ))
        .await
    }

    async fn set_flag(&self, controllers: &str) -> Result<()> {
        let edit = format!("s/--controllers=.*/--controllers={controllers}/");
        let mut command = tokio::process::Command::new("docker");
        command.args([
            "exec",
            &self.node,
            "sed",
            "-i",
            &edit,
            "/etc/kubernetes/manifests/kube-controller-manager.yaml",
        ]);
        ensure!(command.status().await?.success(), "cannot edit upstream's manifest");
        Ok(())
    }

    async fn set_kubeadm_config(&self, from: &str, to: &str) -> Result<()> {
        let config_map = self
            .kubectl("get configmap kubeadm-config -n kube-system -o json")
            .await?;
        let config_map: Value = serde_json::from_str(&config_map)?;
        let before = config_map.text("/data/ClusterConfiguration").replace(",-podgc", "");
        ensure!(before.contains(from), "kubeadm-config has no {from}: {before}");
        let patch = json!({"data": {"ClusterConfiguration": before.replace(from, to)}}).to_string();
        let arguments = [
            "patch",
            "configmap",
            "kubeadm-config",
            "--namespace=kube-system",
            "--patch",
            &patch,
        ];
        self.cluster.kubectl(&arguments).await.map(drop)
    }

    async fn kubectl(&self, arguments: &str) -> Result<String> {
        self.cluster.kubectl_line(arguments).await
    }
}
