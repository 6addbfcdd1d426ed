//! kubectl and oarsman's own commands, on Deployments, CronJobs and DaemonSets that oarsman runs.

use std::process::Command;

use anyhow::{Result, ensure};
use oarsman_backend_fake::Fate;
use oarsman_scenarios::objects::{cron_job, daemon_set, deployment, image};
use oarsman_scenarios::{Object, Program, World};
use serde_json::{Value, json};

use super::Tally;
use super::commands::{expect, oarsman};
use super::stage::RealStage;
use crate::cluster::Cluster;
use crate::process::{Process, poll};
use crate::tools::run_at_once;

pub const CHECKS: [&str; 6] = [
    "applications::kubectl_rolls_a_deployment",
    "applications::a_cron_job_is_run_by_hand_explained_and_checked",
    "applications::their_own_binaries_stand_down_until_upstream_stops",
    "applications::check_counts_the_pods_that_would_follow",
    "applications::a_schedule_is_read_in_the_zone_of_the_process",
    "applications::kubectl_rolls_a_daemon_set",
];

pub async fn run(cluster: &Cluster, stage: &RealStage, tally: &Tally<'_>) {
    tokio::join!(
        biased;
        tally.check(CHECKS[0], "", rollouts(cluster, stage)),
        tally.check(CHECKS[1], "", cron_jobs(cluster, stage)),
        tally.check(CHECKS[2], "", standing_down(cluster, stage)),
        tally.check(CHECKS[3], "", pods_that_follow(stage)),
        tally.check(CHECKS[4], "", zone_of_the_process(stage)),
        tally.check(CHECKS[5], "", daemon_sets(cluster, stage)),
    );
}

async fn kubectl(cluster: &Cluster, w: &World<'_>, arguments: &str) -> Result<String> {
    let words = arguments.split(' ').chain(["--namespace", &w.namespace]);
    cluster.kubectl(&words.collect::<Vec<_>>()).await
}

async fn rollouts(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "rollouts").await?;
    let kubectl = async |arguments: &str| kubectl(cluster, w, arguments).await;
    let rolled_out = async || kubectl("rollout status deployment/w --timeout=60s").await;
    w.alongside(async {
        w.kubelet(|pod| {
            if pod.image() == "bad" {
                Fate::Pending
            } else {
                Fate::Ready
            }
        });
        w.start(deployment(2, json!({"progressDeadlineSeconds": 15}))).await?;
        rolled_out().await?;
        kubectl("rollout restart deployment/w").await?;
        rolled_out().await?;

        kubectl("rollout pause deployment/w").await?;
        kubectl("set image deployment/w main=bad").await?;
        w.status(json!({"observedGeneration": 4})).await?;
        let explain = "explain deploy/w -n rollouts";
        expect(stage, &stage.kubeconfig, explain, 0, &["spec.paused"]).await?;
        kubectl("rollout resume deployment/w").await?;
        let failure = rolled_out().await.err().map(|error| error.to_string());
        ensure!(failure.is_some_and(|text| text.contains("progress deadline")));
        let words = ["rolling to ReplicaSet w-", "(revision 3)", "pod w-", "ImagePullBackOff"];
        expect(stage, &stage.kubeconfig, explain, 0, &words).await?;

        kubectl("rollout undo deployment/w").await?;
        rolled_out().await?;
        let history = kubectl("rollout history deployment/w").await?;
        let revisions: Vec<_> = history.lines().skip(2).filter_map(|line| line.get(..1)).collect();
        ensure!(revisions == ["1", "3", "4"], "{history}");
        Ok(())
    })
    .await
}

async fn daemon_sets(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "agents").await?;
    let kubectl = async |arguments: &str| kubectl(cluster, w, arguments).await;
    w.alongside(async {
        w.kubelet(|pod| {
            if pod.image() == "bad" {
                Fate::Pending
            } else {
                Fate::Ready
            }
        });
        w.add_nodes(3).await?;
        w.start(daemon_set(&w.namespace, json!({}))).await?;
        kubectl("rollout status daemonset/w --timeout=60s").await?;
        kubectl("set image daemonset/w main=bad").await?;
        w.until("a pod is stuck", |v| {
            v.active()
                .any(|pod| pod.image() == "bad" && pod["status"]["startTime"].is_string())
        })
        .await?;
        let words = ["available on 2 of 3 nodes", "on node agents-0", "ImagePullBackOff"];
        expect(stage, &stage.kubeconfig, "explain ds/w -n agents", 0, &words).await?;

        cluster
            .kubectl_line("create serviceaccount viewer -n kube-system")
            .await?;
        kubectl("create role viewer --verb=get,list --resource=daemonsets,pods,controllerrevisions").await?;
        kubectl("create rolebinding viewer --role=viewer --serviceaccount=kube-system:viewer").await?;
        let viewer = cluster.kubeconfig_of("viewer").await?;
        expect(
            stage,
            &viewer,
            "explain ds/w -n agents",
            0,
            &["ImagePullBackOff", "may not list nodes"],
        )
        .await?;

        kubectl("rollout undo daemonset/w").await?;
        kubectl("rollout status daemonset/w --timeout=60s").await?;
        ensure!(w.read(|v| v.created().len()) == 5, "the undo has restarted a pod");
        let history = kubectl("rollout history daemonset/w").await?;
        let revisions: Vec<_> = history.lines().skip(2).filter_map(|line| line.get(..1)).collect();
        ensure!(revisions == ["2", "3"], "{history}");
        Ok(())
    })
    .await
}

async fn cron_jobs(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "by-hand").await?;
    w.alongside(async {
        w.kubelet(|_| Fate::Succeed);
        let nightly = w.start(cron_job("0 2 * * *", json!({"suspend": true}))).await?;
        kubectl(cluster, w, "create job now --from=cronjob/w").await?;
        w.until("the run counts", |v| v.w()["status"]["lastSuccessfulTime"].is_string())
            .await?;

        w.patch_status(&nightly, json!({"lastScheduleTime": "2026-06-01T00:00:00Z"}))
            .await?;
        let check = "check -n by-hand --controllers=cronjob";
        let (_, in_utc) = oarsman(stage, &stage.kubeconfig, check).await?;
        ensure!(in_utc.contains("unsure cronjob by-hand/w: Its last run"), "{in_utc}");
        let in_berlin = "--cron-time-zone=Europe/Berlin";
        let (_, report) = oarsman(stage, &stage.kubeconfig, &format!("{check} {in_berlin}")).await?;
        ensure!(
            report.contains("may create, patch events") && !report.contains("last run"),
            "{report}"
        );
        let explain = format!("explain cj/w -n by-hand {in_berlin}");
        let words = ["last run 2026-06-01 02:00 CEST", "spec.suspend"];
        expect(stage, &stage.kubeconfig, &explain, 0, &words).await.map(drop)
    })
    .await
}

async fn zone_of_the_process(stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "tokyo").await?;
    let mut command = run_at_once(&stage.binaries.join("oarsman-cronjob"));
    command
        .env("TZ", "Asia/Tokyo")
        .args(["--namespace=tokyo", "--leader-elect=false", "--metrics-bind-address=0"]);
    let _process = Process::spawn(
        command.arg("--kubeconfig").arg(&stage.kubeconfig),
        &stage.file("tokyo", "log"),
    )?;
    w.alongside(async {
        let at_nine = w.create(cron_job("0 9 * * *", json!({}))).await?;
        w.patch_status(&at_nine, json!({"lastScheduleTime": "2020-01-01T00:00:00Z"}))
            .await?;
        w.until("it runs at midnight UTC", |v| {
            v.names("Job").len() == 1 && v.w().text("/status/lastScheduleTime").ends_with("T00:00:00Z")
        })
        .await
    })
    .await
}

async fn pods_that_follow(stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "following").await?;
    let expect_effect = async |effect: &str| {
        let check = "check -n following --controllers=deployment,cronjob";
        let (_, report) = oarsman(stage, &stage.kubeconfig, check).await?;
        ensure!(report.contains(&format!("A switch now would {effect}.")), "{report}");
        Ok(())
    };
    w.alongside(async {
        w.kubelet(|_| Fate::Ready);
        w.start(deployment(4, json!({}))).await?;
        w.status(json!({"availableReplicas": 4})).await?;
        w.kill();
        expect_effect("create 0 pods, delete 0").await?;
        w.edit(image("v2")).await?;
        expect_effect("create 4 pods, delete 4").await?;
        let three_pods = json!({"jobTemplate": {"spec": {"parallelism": 3}}});
        let yearly = w.create(cron_job("@yearly", three_pods)).await?;
        w.patch_status(&yearly, json!({"lastScheduleTime": "2020-01-01T00:00:00Z"}))
            .await?;
        expect_effect("create 7 pods, delete 4").await
    })
    .await
}

/// Upstream holds no Lease and has no pod here, so only the probes tell. It sees one namespace, so they are there.
async fn standing_down(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "beside").await?;
    w.alongside(async {
        w.launch(Program::Upstream).await?;
        let mut processes = Vec::new();
        for binary in ["oarsman-deployment", "oarsman-cronjob", "oarsman-daemonset"] {
            let mut command = Command::new(stage.binaries.join(binary));
            command.args([
                "run",
                "--namespace=beside",
                "--leader-elect-resource-namespace=beside",
                "--leader-elect=false",
                "--metrics-bind-address=0",
                "--kubeconfig",
            ]);
            let process = Process::spawn(command.arg(&cluster.kubeconfig), &stage.file("beside", "log"))?;
            let has_started = async || Ok(process.output().contains("has corrected the status").then_some(()));
            poll(60, "upstream answers", has_started).await?;
            processes.push(process);
        }
        w.create(deployment(1, json!({}))).await?;
        let yearly = w.create(cron_job("@yearly", json!({}))).await?;
        let overdue = json!({"lastScheduleTime": "2020-01-01T00:00:00Z"});
        w.patch_status(&yearly, overdue).await?;
        w.until("upstream acts", |v| {
            v.names("ReplicaSet").len() == 1 && v.names("Job").len() == 1
        })
        .await?;
        // This test's own client goes by that name too, and has written all of the CronJob and the Deployment's spec.
        let is_ours = |object: &Value| {
            let mut managers = object.items("/metadata/managedFields").iter();
            let is_deployment = object["kind"] == "Deployment";
            !object.name().ends_with("-probe")
                && managers
                    .any(|entry| entry["manager"] == "oarsman" && (!is_deployment || entry["subresource"] == "status"))
        };
        w.stays(5, "oarsman writes nothing", |v| {
            !["Deployment", "ReplicaSet", "Job"]
                .iter()
                .any(|kind| v.all(kind).any(is_ours))
        })
        .await?;

        w.kill();
        w.scale(2).await?;
        let job = w.read(|v| v.all("Job").next().cloned().unwrap_or_default());
        w.delete(&job).await?;
        w.until("oarsman takes over", |v| {
            let is_scaled = v.all("ReplicaSet").all(|set| set["spec"]["replicas"] == 2);
            is_scaled && v.get("CronJob", "w").items("/status/active").is_empty()
        })
        .await
    })
    .await
}
