//! The commands as an operator uses them.

use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use oarsman_backend_fake::Fate;
use oarsman_scenarios::objects::{image, job, named, stateful_set};
use oarsman_scenarios::{Object, Program, World};
use serde_json::{Value, json};

use super::stage::RealStage;
use crate::cluster::{Cluster, Plane, write_kubeconfig};
use crate::process::free_port;

/// Runs `oarsman`, and returns its exit status and all that it printed.
pub async fn oarsman(stage: &RealStage, kubeconfig: &Path, arguments: &str) -> Result<(ExitStatus, String)> {
    let mut command = tokio::process::Command::new(stage.binaries.join("oarsman"));
    command.args(arguments.split(' ')).arg("--kubeconfig").arg(kubeconfig);
    let output = command.kill_on_drop(true).output().await?;
    Ok((
        output.status,
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

/// Runs `oarsman`, and checks its exit status and that its output contains each of `words`.
pub async fn expect(
    stage: &RealStage,
    kubeconfig: &Path,
    arguments: &str,
    code: i32,
    words: &[&str],
) -> Result<String> {
    let (status, text) = oarsman(stage, kubeconfig, arguments).await?;
    ensure!(
        status.code() == Some(code) && words.iter().all(|word| text.contains(word)),
        "oarsman {arguments}: {status}\n{text}"
    );
    Ok(text)
}

pub async fn mistakes(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let config: Value = serde_json::from_str(&std::fs::read_to_string(&stage.kubeconfig)?)?;
    let server = &config["clusters"][0]["cluster"];
    let file = || stage.file("mistake", "kubeconfig");
    cluster.kubectl(&["create", "serviceaccount", "nobody"]).await?;
    let nobody = write_kubeconfig(
        &file(),
        server.clone(),
        cluster.kubectl(&["create", "token", "nobody"]).await?.trim(),
    )?;
    let closed = json!({"server": format!("http://127.0.0.1:{}", free_port()?)});
    for (kubeconfig, words) in [
        (file(), ["cannot use the kubeconfig", "--kubeconfig"]),
        (
            write_kubeconfig(&file(), closed, "none")?,
            ["cannot reach", "Check that the API server is up"],
        ),
        (
            write_kubeconfig(&file(), server.clone(), "wrong")?,
            ["refused the credential", "Renew it"],
        ),
        (nobody.clone(), ["may not get, list, watch jobs", "deploy/rbac"]),
    ] {
        let text = expect(stage, &kubeconfig, "run --metrics-bind-address=0", 1, &words).await?;
        ensure!(text.lines().count() == 1, "more than one message: {text}");
    }
    expect(stage, &nobody, "shadow", 2, &["may not list, watch", "deploy/shadow"]).await?;
    expect(
        stage,
        &nobody,
        "check",
        1,
        &["FAIL   may not patch jobs/status", "Not safe"],
    )
    .await?;
    expect(
        stage,
        &stage.kubeconfig,
        "check --job-managed-by=oarsman/job",
        0,
        &["upstream can stay on", "Safe to start."],
    )
    .await?;
    let misplaced = "check --job-managed-by=oarsman/job --leader-elect-resource-namespace=none";
    expect(
        stage,
        &cluster.kubeconfig,
        misplaced,
        1,
        &["FAIL   there is no namespace none"],
    )
    .await
    .map(drop)
}

/// Follows the steps of docs/switching.md, with `explain` and kubectl's rollout commands on the way.
pub async fn switching(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = World::new(stage, "switching").await?;
    let oarsman = async |arguments: &str, code, words: &[&str]| {
        expect(
            stage,
            &stage.kubeconfig,
            &format!("{arguments} -n switching"),
            code,
            words,
        )
        .await
    };
    w.kubelet(|pod| match pod.image() {
        _ if pod.name().starts_with("batch") => Fate::Fail(1),
        "broken" => Fate::Pending,
        _ => Fate::Ready,
    });
    w.alongside(async {
        w.launch(Program::Upstream).await?;
        w.create(stateful_set(2, json!({}))).await?;
        w.status(json!({"readyReplicas": 2})).await?;
        w.create(named(job(json!({})), "batch")).await?;
        w.until("a failure", |v| v.get("Job", "batch").count("failed") > 0)
            .await?;
        oarsman(
            "explain job/batch",
            0,
            &["waiting out the back-off", "looks again in", "Note:"],
        )
        .await?;
        oarsman("explain sts none", 1, &["there is no StatefulSet none"]).await?;
        if matches!(cluster.plane, Plane::Local(_)) {
            oarsman(
                "check --strict",
                1,
                &[
                    "nothing shows whether upstream's statefulset controller",
                    "-statefulset-controller",
                ],
            )
            .await?;
        }

        w.restart().await?;
        rollouts(cluster, &w).await?;
        w.edit(image("broken")).await?;
        w.until("the rollout is stuck", |v| {
            v.pod("w-1").text("/status/containerStatuses/0/state/waiting/reason") == "ImagePullBackOff"
        })
        .await?;
        let answer: Value = serde_json::from_str(&oarsman("explain sts/w -o json", 0, &[]).await?)?;
        ensure!(
            answer
                .text("/waiting")
                .starts_with("waiting for pod w-1 to become ready (ImagePullBackOff"),
            "{answer}"
        );

        w.kill();
        let kept = w.pod("w-0").await?;
        oarsman("hand-back", 0, &["from 1 StatefulSet"]).await?;
        w.until("no condition is left", |v| v.w()["status"]["conditions"].is_null())
            .await?;
        if matches!(cluster.plane, Plane::Local(_)) {
            oarsman("check --controllers=replicaset", 0, &["unsure nothing shows whether"]).await?;
        }
        w.launch(Program::Upstream).await?;
        let edited = w.edit(json!({"revisionHistoryLimit": 9})).await?;
        w.status(json!({"observedGeneration": edited["metadata"]["generation"]}))
            .await?;
        w.stays(2, "no restart", |v| {
            v.pod("w-0").uid() == kept.uid() && v.pod("w-0").is_active()
        })
        .await
    })
    .await
}

/// kubectl's rollout commands, on the StatefulSet and on a Deployment.
async fn rollouts(cluster: &Cluster, w: &World<'_>) -> Result<()> {
    let kubectl = async |arguments: &str| {
        cluster
            .kubectl(
                &arguments
                    .split(' ')
                    .chain(["--namespace=switching"])
                    .collect::<Vec<_>>(),
            )
            .await
    };
    kubectl("wait --for=condition=Available statefulset/w --timeout=60s").await?;
    w.edit(image("v2")).await?;
    kubectl("rollout status statefulset/w --timeout=60s").await?;
    ensure!(
        kubectl("rollout history statefulset/w")
            .await?
            .lines()
            .filter(|line| line.starts_with(['1', '2']))
            .count()
            == 2
    );
    kubectl("rollout undo statefulset/w").await?;
    kubectl("rollout status statefulset/w --timeout=60s").await?;
    w.until("the first image is back", |v| {
        ["w-0", "w-1"].iter().all(|name| v.pod(name).image() == "v1")
    })
    .await?;
    kubectl("create deployment web --image=v1 --replicas=0").await?;
    // Unbound pods would go to kind's real kubelet.
    kubectl(r#"patch deployment/web --patch={"spec":{"replicas":3,"template":{"spec":{"nodeName":"scripted"}}}}"#)
        .await?;
    kubectl("rollout status deployment/web --timeout=60s").await?;
    kubectl("set image deployment/web v1=v2").await?;
    kubectl("rollout status deployment/web --timeout=60s").await?;
    Ok(())
}
