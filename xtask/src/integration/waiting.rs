//! `oarsman wait` and `explain`'s selections, with the stock `view` role in one namespace.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use oarsman_backend_fake::{Fate, PodState};
use oarsman_core::{ObjectKey, Request, ResourceType, Subresource};
use oarsman_scenarios::objects::{annotated, deployment, image, job, merged, named, stateful_set};
use oarsman_scenarios::{Object, Program, Stage, World};
use serde_json::{Value, json};

use super::commands::expect;
use super::stage::RealStage;
use crate::cluster::{Cluster, Local};
use crate::process::{Process, poll};

/// A kubeconfig that may only view this namespace.
pub async fn viewer(cluster: &Cluster, namespace: &str) -> Result<PathBuf> {
    let account = format!("viewer-{namespace}");
    cluster
        .kubectl_line(&format!("create serviceaccount {account} -n kube-system"))
        .await?;
    // `view` is put together by a controller that the local control plane does not run, from this role.
    let role = "--clusterrole=system:aggregate-to-view";
    let binding = format!("create rolebinding view -n {namespace} {role} --serviceaccount=kube-system:{account}");
    cluster.kubectl_line(&binding).await?;
    cluster.kubeconfig_of(&account).await
}

fn spawn_wait(stage: &RealStage, kubeconfig: &Path, arguments: &str) -> Result<Process> {
    let mut command = Command::new(stage.binaries.join("oarsman"));
    command
        .arg("wait")
        .args(arguments.split(' '))
        .arg("--kubeconfig")
        .arg(kubeconfig);
    Process::spawn(&mut command, &stage.file("wait", "log"))
}

async fn until_it_says(wait: &mut Process, words: &str) -> Result<()> {
    poll(30, words, async || {
        wait.ensure_running()?;
        Ok(wait.output().contains(words).then_some(()))
    })
    .await
}

pub async fn release(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "waiting").await?;
    let viewer = &viewer(cluster, "waiting").await?;
    let oarsman = async |arguments: &str, code, words: &[&str]| {
        expect(stage, viewer, &format!("{arguments} -n waiting"), code, words).await
    };
    let of_release = |workload, name: &str| {
        let own = json!({"metadata": {"labels": {"part": name}}, "spec": {"template": {"metadata": {"labels": {"part": name}}}}});
        annotated(
            named(merged(workload, own), name),
            json!({"meta.helm.sh/release-name": "shop"}),
        )
    };
    w.kubelet(|pod| match pod.image() {
        "bad" => Fate::Pending,
        _ if pod.name().starts_with("migrate") => Fate::Manual,
        _ => Fate::Ready,
    });
    w.alongside(async {
        w.annotate_namespace(json!({"oarsman/pending-timeout": "1h"})).await?;
        w.launch(Program::Upstream).await?;
        oarsman("wait --release shop", 2, &["no workload to wait for"]).await?;
        oarsman("wait deploy/none", 2, &["there is no Deployment none"]).await?;
        let web = w.create(of_release(deployment(2, json!({})), "web")).await?;
        w.create(of_release(stateful_set(2, json!({})), "db")).await?;
        w.create(of_release(job(json!({"ttlSecondsAfterFinished": 0})), "migrate"))
            .await?;
        oarsman(
            "explain job/migrate",
            0,
            &["oarsman/pending-timeout is 1h, from Namespace waiting"],
        )
        .await?;
        oarsman("wait --release shop --timeout 1s", 1, &["timed out after 1s"]).await?;

        let mut wait = spawn_wait(stage, viewer, "--release shop -n waiting")?;
        until_it_says(&mut wait, "Job waiting/migrate: 0 of 1 succeeded").await?;
        let is_its = |pod: &&Value| pod.name().starts_with("migrate");
        w.until("the Job has its pod", |v| v.pods().any(|pod| is_its(&pod)))
            .await?;
        let pod = w.read(|v| v.pods().find(is_its).cloned().unwrap_or_default());
        w.report(&pod, PodState::Succeeded).await?;
        ensure!(wait.exit().await?.success(), "{}", wait.output());

        w.patch(&web, json!({"spec": image("bad")})).await?;
        oarsman(
            "wait -l part=web --stuck-after 2s",
            1,
            &["(ImagePull)", "ImagePullBackOff"],
        )
        .await?;
        let stuck = oarsman("explain all --stuck", 0, &["Deployment waiting/web", "1 stuck"]).await?;
        ensure!(
            !stuck.contains("StatefulSet waiting") && !stuck.contains("ReplicaSet waiting"),
            "{stuck}"
        );

        w.patch(&web, json!({"spec": {"paused": true}})).await?;
        let file = stage.file("waiting", "json");
        std::fs::write(&file, named(deployment(2, json!({})), "web").to_string())?;
        oarsman(&format!("wait -f {}", file.display()), 0, &["spec.paused"])
            .await
            .map(drop)
    })
    .await
}

/// No controller runs, so the status is written by hand.
pub async fn server_restart(local: &mut Local, stage: &RealStage, admin: &Path) -> Result<()> {
    let w = World::new(stage, "wait-restart").await?;
    w.alongside(w.create(stateful_set(0, json!({})))).await?;
    let mut wait = spawn_wait(stage, admin, "sts/w -n wait-restart")?;
    until_it_says(&mut wait, "StatefulSet wait-restart/w").await?;
    local.kill_server();
    local.start_server().await?;
    let observed = json!({"status": {"observedGeneration": 1}});
    let request = Request::merge_patch(
        &ResourceType::STATEFUL_SET,
        &ObjectKey::new("wait-restart", "w"),
        &observed,
    );
    let request = request.on(Subresource::Status);
    poll(30, "the server is back", async || {
        Ok(stage.client().call::<Value>(request.clone()).await.ok())
    })
    .await?;
    ensure!(wait.exit().await?.success(), "{}", wait.output());
    Ok(())
}
