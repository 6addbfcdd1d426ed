//! On kind, with all six of upstream's controllers off from the start: oarsman as a static pod, set up as
//! docs/daemonset.md says, brings up the cluster's own network, kube-proxy and DNS.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::Tally;
use super::containers::{BUSYBOX, load_image};
use crate::cluster::Cluster;
use crate::process::poll;

pub const CHECKS: [&str; 1] = ["static_pod::a_cluster_comes_up_and_rolls_its_own_agents"];
const MANIFEST: &str = "/etc/kubernetes/manifests/oarsman.yaml";
const MAKE_KUBECONFIG: &str = "kubeadm kubeconfig user --client-name system:serviceaccount:kube-system:oarsman \
    | install -m 400 -o 65532 /dev/stdin /etc/kubernetes/oarsman.conf";
const AGENTS: [&str; 3] = ["daemonset/kindnet", "daemonset/kube-proxy", "deployment/coredns"];

pub async fn run(cluster: &Cluster, kind: &str, tally: &Tally<'_>) {
    let node = format!("{kind}-control-plane");
    let checks = async {
        install(cluster, kind, &node).await?;
        roll_the_agents(cluster).await
    };
    tally.check(CHECKS[0], "", checks).await;
    // The scenarios that follow bring their own controllers.
    if let Err(error) = remove(cluster, &node).await {
        println!("      the static pod is still there: {error:#}");
    }
}

async fn install(cluster: &Cluster, kind: &str, node: &str) -> Result<()> {
    load_image(cluster, kind)?;
    let pods = cluster
        .kubectl_line("get pods -n kube-system -l k8s-app -o name")
        .await?;
    ensure!(pods.is_empty(), "something else has made {pods}");
    cluster.kubectl_line("apply --kustomize deploy/static-pod").await?;
    let shell = Shell::new()?;
    cmd!(shell, "docker exec {node} sh -c {MAKE_KUBECONFIG}").run()?;
    Ok(cmd!(shell, "docker cp deploy/static-pod/oarsman.yaml {node}:{MANIFEST}").run()?)
}

async fn roll_the_agents(cluster: &Cluster) -> Result<()> {
    let pods = async || cluster.kubectl_line("get pods -n kube-system -l k8s-app -o name").await;
    let rolled_out = async |agent| {
        cluster
            .kubectl_line(&format!("rollout status {agent} -n kube-system --timeout=180s"))
            .await
    };
    for agent in AGENTS {
        rolled_out(agent).await?;
    }
    let first = pods().await?;
    for agent in AGENTS {
        cluster
            .kubectl_line(&format!("rollout restart {agent} -n kube-system"))
            .await?;
        rolled_out(agent).await?;
    }
    poll(90, "the first pods have gone", async || {
        Ok(pods().await?.lines().all(|pod| !first.contains(pod)).then_some(()))
    })
    .await?;
    cluster
        .kubectl_line(&format!(
            "create job lookup --image={BUSYBOX} -- nslookup kubernetes.default.svc.cluster.local"
        ))
        .await?;
    cluster
        .kubectl_line("wait --for=condition=Complete job/lookup --timeout=120s")
        .await
        .map(drop)
}

async fn remove(cluster: &Cluster, node: &str) -> Result<()> {
    let shell = Shell::new()?;
    cmd!(shell, "docker exec {node} rm -f {MANIFEST}").run()?;
    cluster
        .kubectl_line(&format!(
            "wait --for=delete pod/oarsman-{node} -n kube-system --timeout=90s"
        ))
        .await
        .map(drop)
}
