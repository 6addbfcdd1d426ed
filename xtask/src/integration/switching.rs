//! oarsman beside a real kube-controller-manager that holds its Lease, on a cluster of their own.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use oarsman_backend_fake::Fate;
use oarsman_backend_kube::KubeBackend;
use oarsman_core::{ApiClient, Clock, ObjectKey, Request, ResourceType, Subresource};
use oarsman_scenarios::neighbourhood::upstream_pod;
use oarsman_scenarios::objects::{annotated, image, job, merged, named, object, quota, replica_set, stateful_set};
use oarsman_scenarios::{Object, Stage, World};
use oarsman_upstream::Survey;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Tally;
use super::commands::{self, expect};
use super::flow::Flow;
use super::shadow::{Shadow, entries};
use super::stage::RealStage;
use crate::cluster::Cluster;
use crate::process::{Process, free_port, poll};
use crate::tools::Programs;

pub const CHECKS: [&str; 6] = [
    "switching::oarsman_follows_upstream_off_and_on",
    "switching::shadow_and_explain_beside_upstream",
    "switching::check_reads_upstreams_pods_and_kubeadm_config",
    "switching::each_mode_of_the_chart_has_its_permissions",
    "switching::twenty_restarts_beside_a_tenant_that_blocks_and_forges",
    "switching::oarsman_follows_an_upstream_without_leader_election",
];
const ON: &str = "job,statefulset,replicaset,disruption";
const OFF: &str = "disruption";
const SWITCHED: &str = "*,-job,-statefulset,-replicaset";
/// Upstream runs under this name, as it does inside a distribution's own program.
const ALIAS: &str = "some-distribution";
const STANDS_DOWN: &str = r#"oarsman_standing_down{controller="job",reason="status_writes"} 1"#;

struct Site<'a> {
    cluster: &'a Cluster,
    stage: &'a RealStage,
    programs: &'a Programs,
}

/// They share upstream's Lease, so they run in turn.
pub async fn run(cluster: &Cluster, stage: &RealStage, programs: &Programs, tally: &Tally<'_>, is_slow_wanted: bool) {
    let site = Site {
        cluster,
        stage,
        programs,
    };
    if is_slow_wanted {
        tally.check(CHECKS[5], "", site.without_election()).await;
    }
    tally.check(CHECKS[0], "", site.off_and_on()).await;
    if is_slow_wanted {
        tally.check(CHECKS[4], "", site.twenty_restarts()).await;
    }
    tally.check(CHECKS[1], "", site.shadow_and_explain()).await;
    tally.check(CHECKS[2], "", site.check_command()).await;
    tally.check(CHECKS[3], "", site.chart_permissions()).await;
}

impl Site<'_> {
    fn upstream(&self, controllers: &str) -> Result<Process> {
        self.upstream_with(controllers, "--leader-elect=true")
    }

    /// The short Lease only saves the wait for the last process's to expire.
    fn upstream_with(&self, controllers: &str, election: &str) -> Result<Process> {
        let mut command = Command::new(self.programs.path("kube-controller-manager"));
        command
            .arg0(ALIAS)
            .args([
                "--secure-port=0",
                election,
                "--leader-elect-lease-duration=7s",
                "--leader-elect-renew-deadline=6s",
            ])
            .args([
                "--leader-elect-retry-period=500ms",
                &format!("--controllers={controllers}"),
                "--kubeconfig",
            ])
            .arg(&self.cluster.kubeconfig);
        Process::spawn(&mut command, &self.stage.file("upstream", "log"))
    }

    async fn oarsman(&self) -> Result<(Process, KubeBackend)> {
        let port = free_port()?;
        let mut command = Command::new(self.stage.binaries.join("oarsman"));
        command
            .args([
                "run",
                &format!("--metrics-bind-address=127.0.0.1:{port}"),
                "--kubeconfig",
            ])
            .arg(&self.stage.kubeconfig);
        let process = Process::spawn(&mut command, &self.stage.file("oarsman", "log"))?;
        Ok((process, self.stage.endpoints("http", port).await?))
    }

    async fn off_and_on(&self) -> Result<()> {
        let w = World::new(self.stage, "flow").await?;
        w.kubelet(|pod| {
            if pod["spec"]["restartPolicy"] == "Never" {
                Fate::Succeed
            } else {
                Fate::Ready
            }
        });
        let one_pod = job(json!({"template": {"metadata": null}}));
        let flow = Flow::new(self.stage.client(), "flow", one_pod, Duration::from_millis(500));
        let mut upstream = Some(self.upstream(ON)?);
        let mut oarsman = None;
        let steps = async {
            w.create(stateful_set(2, json!({}))).await?;
            flow.until_run_by(60, ALIAS).await?;
            let (process, endpoints) = oarsman.insert(self.oarsman().await?);
            until_metric(endpoints, STANDS_DOWN).await?;
            endpoints.get_path("/readyz").await?;
            ensure!(
                process
                    .output()
                    .contains("standing down, since upstream's job controller is on")
            );
            until_metric(endpoints, "process_resident_memory_bytes ").await?;

            upstream = None;
            upstream = Some(self.upstream(OFF)?);
            flow.until_run_by(40, "oarsman").await?;
            process.signal(Signal::SIGTERM)?;
            process.exit().await?;
            let (process, _) = oarsman.insert(self.oarsman().await?);
            flow.until_run_by(30, "oarsman").await?;
            ensure!(
                !process.output().contains("upstream's job controller"),
                "the restart had to wait"
            );

            upstream = None;
            upstream = Some(self.upstream(ON)?);
            flow.until_run_by(40, ALIAS).await?;
            ensure!(!process.output().contains("cannot"), "{}", process.output());
            Ok(())
        };
        w.alongside(flow.during(steps)).await?;
        ensure!(flow.pods_of("StatefulSet") == 2, "a pod of the set was replaced");
        let words = ["oarsman's job controller stands down", "to switch back"];
        self.admin("check --switch-back --controllers=job", 0, &words)
            .await
            .map(drop)
    }

    async fn twenty_restarts(&self) -> Result<()> {
        let w = World::new(self.stage, "restarts").await?;
        w.kubelet(|_| Fate::Succeed);
        let one_pod = job(json!({"template": {"metadata": null}}));
        let flow = Flow::new(self.stage.client(), "restarts", one_pod, Duration::from_millis(500));
        let tenant = World::new(self.stage, "tenant").await?;
        let mut upstream = Some(self.upstream(ON)?);
        let (_oarsman, endpoints) = self.oarsman().await?;
        let steps = async {
            until_metric(&endpoints, STANDS_DOWN).await?;
            tenant.create(quota(0)).await?;
            let blocked = tenant.create(replica_set(3, json!({}))).await?;
            for restart in 0..20 {
                let (controllers, runner) = if restart % 2 == 0 {
                    (OFF, "oarsman")
                } else {
                    (ON, ALIAS)
                };
                flow.until_run_by(40, if restart % 2 == 0 { ALIAS } else { "oarsman" })
                    .await?;
                let before = self.leader().await?;
                drop(upstream.take());
                upstream = Some(self.upstream(controllers)?);
                poll(40, "upstream leads again", async || {
                    Ok((self.leader().await? != before).then_some(()))
                })
                .await?;
                let led = Instant::now();
                let restored = json!([{"manager": "kube-controller-manager", "operation": "Update", "subresource": "status", "apiVersion": "apps/v1", "time": Clock::system().now(), "fieldsType": "FieldsV1", "fieldsV1": {"f:status": {"f:replicas": {}}}}]);
                tenant
                    .patch(&blocked, json!({"metadata": {"managedFields": restored}}))
                    .await?;
                flow.until_run_by(40, runner).await?;
                println!(
                    "      restart {restart}: {runner} ran a new Job {:.1?} after upstream took its Lease",
                    led.elapsed()
                );
                ensure!(
                    led.elapsed() < Duration::from_secs(7),
                    "work waited {:?}",
                    led.elapsed()
                );
            }
            Ok(())
        };
        w.alongside(tenant.alongside(flow.during(steps))).await
    }

    /// It runs first, while upstream has no Lease.
    async fn without_election(&self) -> Result<()> {
        let w = World::new(self.stage, "unelected").await?;
        w.kubelet(|_| Fate::Succeed);
        let one_pod = job(json!({"template": {"metadata": null}}));
        let flow = Flow::new(self.stage.client(), "unelected", one_pod, Duration::from_millis(500));
        let mut upstream = Some(self.upstream_with(ON, "--leader-elect=false")?);
        let (mut oarsman, endpoints) = self.oarsman().await?;
        let steps = async {
            until_metric(&endpoints, STANDS_DOWN).await?;
            drop(upstream.take());
            upstream = Some(self.upstream_with(OFF, "--leader-elect=false")?);
            flow.until_run_by(20, "oarsman").await
        };
        w.alongside(flow.during(steps)).await?;
        drop(upstream.take());
        let _returned = self.upstream_with(ON, "--leader-elect=false")?;
        until_metric(&endpoints, STANDS_DOWN).await?;
        oarsman.signal(Signal::SIGTERM)?;
        oarsman.exit().await.map(drop)
    }

    async fn leader(&self) -> Result<Value> {
        let lease: Option<Value> = self.stage.client().get(&ResourceType::LEASE, &Survey::lease()).await?;
        Ok(lease.unwrap_or_default()["spec"]["holderIdentity"].take())
    }

    async fn shadow_and_explain(&self) -> Result<()> {
        let w = World::new(self.stage, "shadow").await?;
        w.kubelet(|pod| match pod.image() {
            "broken" => Fate::Pending,
            "failing" => Fate::Fail(3),
            _ => Fate::Ready,
        });
        let upstream = self.upstream(ON)?;
        w.alongside(async {
            w.create(stateful_set(2, json!({}))).await?;
            w.status(json!({"readyReplicas": 2})).await?;
            let shadow = Shadow::start(self.stage, &self.cluster.read_only().await?, "shadow").await?;
            let unlabelled = json!({"backoffLimit": 0, "template": {"metadata": null}});
            let options = json!({"oarsman/pending-timeout": "1s", "oarsman/backof-max": "1m"});
            w.create(named(
                annotated(job(merged(image("broken"), unlabelled.clone())), options),
                "pending",
            ))
            .await?;
            w.create(named(job(merged(image("failing"), unlabelled)), "failed"))
                .await?;
            w.edit(image("v2")).await?;
            until_metric(
                &shadow.endpoints,
                r#"oarsman_shadow_differences{controller="job",verdict="intended"} 1"#,
            )
            .await?;
            let words = [
                "ignores oarsman/pending-timeout",
                "did you mean oarsman/backoff-max",
                "exited with 3",
                "1 stuck, 1 failed",
            ];
            let text = self.admin("explain all -n shadow", 0, &words).await?;
            ensure!(
                text.starts_with("Job shadow/pending"),
                "what is stuck is not first: {text}"
            );

            drop(upstream);
            let labels = json!({"app": "late"});
            let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
            w.create(named(replica_set(2, spec), "late")).await?;
            poll(30, "upstream's Lease runs out", async || {
                Ok(self
                    .admin("explain rs/late -n shadow", 0, &["No controller is running"])
                    .await
                    .ok())
            })
            .await?;
            until_metric(
                &shadow.endpoints,
                r#"{controller="replicaset",verdict="unexplained"} 1"#,
            )
            .await?;
            let report = shadow.stop().await?;
            let unexplained = entries(&report, "unexplained");
            ensure!(
                report["intended"][0]["difference"] == "pending-timeout"
                    && report["agreed"].as_u64() > Some(8)
                    && matches!(&unexplained[..], [only] if only.contains("late: oarsman: create 2 pods")),
                "{report:#}"
            );
            self.admin("check -n shadow --strict", 1, &["would create 2 pods, delete 0."])
                .await
                .map(drop)
        })
        .await
    }

    async fn check_command(&self) -> Result<()> {
        let _upstream = self.upstream(OFF)?;
        self.kubeadm_config("*").await?;
        self.show_flags("*,-jobs", json!({"waiting": {"reason": "CrashLoopBackOff"}}))
            .await?;
        self.admin("check -n default", 1, &["is crash-looping", "\"-jobs\""])
            .await?;
        self.show_flags(SWITCHED, json!({"running": {}})).await?;
        self.admin(
            "check -n default",
            1,
            &[
                "its flags turn it off",
                "kubeadm-config turns job, statefulset, replicaset on",
            ],
        )
        .await?;
        self.kubeadm_config(SWITCHED).await?;
        poll(40, "upstream leads", async || {
            Ok(self
                .admin("check -n default --strict", 0, &["Safe to start."])
                .await
                .ok())
        })
        .await?;
        self.admin(
            "check --switch-back",
            1,
            &["kubeadm-config turns job, statefulset, replicaset off"],
        )
        .await?;
        self.check_judges_every_kind().await?;
        self.admin("check --as=nobody -n default", 1, &["FAIL   may not patch jobs/status"])
            .await?;
        // These roles may not read kubeadm-config.
        expect(self.stage, &self.stage.kubeconfig, "check", 0, &["unsure may not read"]).await?;
        let text = expect(self.stage, &self.stage.kubeconfig, "check --strict -o json", 1, &[]).await?;
        let answer: Value = serde_json::from_str(&text)?;
        ensure!(answer["safe"] == false && answer["grade"] == "unsure", "{answer}");
        Ok(())
    }

    /// Leaves the flags and kubeadm-config as they are after a switch of three.
    async fn check_judges_every_kind(&self) -> Result<()> {
        let running = || json!({"running": {}});
        let words = [
            "deployments would have no controller",
            "cronjobs would have no controller",
        ];
        self.show_flags("*,-deployment,-cronjob", running()).await?;
        self.admin("check --switch-back --strict", 1, &words).await?;
        self.show_flags(&format!("{SWITCHED},-deployment,-cronjob"), running())
            .await?;
        self.admin("check --strict", 1, &words).await?;
        let (mut oarsman, _) = self.oarsman().await?;
        poll(30, "`run` warns", async || {
            Ok(oarsman.output().contains("cronjobs have no controller").then_some(()))
        })
        .await?;
        oarsman.signal(Signal::SIGTERM)?;
        oarsman.exit().await?;

        self.show_flags(SWITCHED, running()).await?;
        let aliases = "-podgc,-route,-service,-endpoint,-attachdetach,-pvc-protection";
        self.kubeadm_config(&format!("*,{aliases}")).await?;
        self.admin(
            "check -n default",
            1,
            &["kubeadm-config turns job, statefulset, replicaset on"],
        )
        .await?;
        self.kubeadm_config(&format!("{SWITCHED},{aliases}")).await?;
        self.admin("check -n default --strict", 0, &["Safe to start."])
            .await
            .map(drop)
    }

    /// The chart's roles for Leases come from templates, which `tests/repository/rbac.rs` cannot read.
    async fn chart_permissions(&self) -> Result<()> {
        self.cluster.kubectl(&["delete", "--kustomize", "deploy/rbac"]).await?;
        for (mode, account, flag) in [
            ("replace", "oarsman", ""),
            ("managed-by", "oarsman-managed", " --job-managed-by=oarsman/job"),
        ] {
            self.cluster
                .helm(&format!("upgrade --install oarsman deploy/chart --set=mode={mode}"))
                .await?;
            let arguments = format!("check --as=system:serviceaccount:kube-system:{account}{flag}");
            poll(30, &format!("the mode {mode} has every permission"), async || {
                let (_, text) = commands::oarsman(self.stage, &self.cluster.kubeconfig, &arguments).await?;
                Ok((text.contains("may patch jobs/status") && !text.contains("may not")).then_some(()))
            })
            .await?;
        }
        Ok(())
    }

    async fn admin(&self, arguments: &str, code: i32, words: &[&str]) -> Result<String> {
        expect(self.stage, &self.cluster.kubeconfig, arguments, code, words).await
    }

    async fn show_flags(&self, controllers: &str, state: Value) -> Result<()> {
        let pod = upstream_pod("node", controllers);
        self.recreate(&ResourceType::POD, &pod).await?;
        let container = json!({"name": "kube-controller-manager", "image": "", "imageID": "", "ready": false, "restartCount": 1, "state": state});
        let patch = json!({"status": {"containerStatuses": [container]}});
        let request = Request::merge_patch(&ResourceType::POD, &ObjectKey::new("kube-system", pod.name()), &patch);
        self.stage.admin.send(request.on(Subresource::Status)).await?;
        Ok(())
    }

    async fn kubeadm_config(&self, controllers: &str) -> Result<()> {
        let config_maps = ResourceType::namespaced("v1", "ConfigMap", "configmaps");
        let text = format!("controllerManager:\n  extraArgs:\n  - name: controllers\n    value: '{controllers}'\n");
        let config_map = object(
            &config_maps,
            "kubeadm-config",
            json!({"data": {"ClusterConfiguration": text}}),
        );
        self.recreate(&config_maps, &config_map).await
    }

    async fn recreate(&self, resource: &ResourceType, object: &Value) -> Result<()> {
        let delete = [
            "delete",
            resource.plural(),
            object.name(),
            "--namespace=kube-system",
            "--ignore-not-found",
            "--force",
        ];
        self.cluster.kubectl(&delete).await?;
        let key = ObjectKey::new("kube-system", object.name());
        self.stage
            .admin
            .send(Request::create(resource, &key, object.to_string()))
            .await?;
        Ok(())
    }
}

async fn until_metric(endpoints: &KubeBackend, sample: &str) -> Result<()> {
    poll(60, sample, async || {
        let metrics = endpoints.get_path("/metrics").await.unwrap_or_default();
        Ok(String::from_utf8_lossy(&metrics).contains(sample).then_some(()))
    })
    .await
}
