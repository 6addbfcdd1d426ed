//! Leaders that stop, die or freeze, and connections that break, in mid-Job. The binaries talk TLS to the server itself.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use oarsman_backend_fake::{Fate, PodScript};
use oarsman_backend_kube::KubeBackend;
use oarsman_core::{ObjectKey, ResourceType};
use oarsman_scenarios::objects::{job, merged, named, object, replica_set};
use oarsman_scenarios::{Object, View, World};
use serde_json::{Value, json};

use super::Tally;
use super::proxy::{Mode, Proxy};
use super::stage::RealStage;
use crate::cluster::Local;
use crate::process::{Process, free_port, poll};
use crate::tools::run_at_once;

const COMPLETIONS: usize = 60;
const REPLICAS: usize = 120;
const SHORT_JOBS: usize = 100;

struct Instance {
    process: Process,
    endpoints: KubeBackend,
}

pub async fn side_by_side(stage: &RealStage, tally: &Tally<'_>) {
    let leaders = async {
        for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGSTOP] {
            let name = signal.as_str().to_lowercase();
            let check = in_world(stage, &name, async |w| lose_leader(w, stage, signal).await);
            tally.check(&format!("failover::{name}_of_the_leader"), "", check).await;
        }
    };
    let connections = async {
        for (name, mode) in [("cut", Mode::Cut), ("silent", Mode::Silence)] {
            let check = in_world(stage, name, async |w| break_connections(w, stage, mode).await);
            tally.check(&format!("failover::{name}_connections"), "", check).await;
        }
    };
    tokio::join!(biased; leaders, connections);
}

/// A namespace with its own Leases, under the roles that `deploy/rbac` grants in `kube-system`.
async fn in_world(stage: &RealStage, name: &str, body: impl AsyncFnOnce(&World) -> Result<()>) -> Result<()> {
    let w = World::new(stage, &format!("failover-{name}")).await?;
    for (kind, plural) in [("Role", "roles"), ("RoleBinding", "rolebindings")] {
        let resource = ResourceType::namespaced("rbac.authorization.k8s.io/v1", kind, plural);
        for granted in w
            .client
            .list::<Value>(&resource, "kube-system", None)
            .await?
            .iter()
            .filter(|one| one.name().starts_with("oarsman-"))
        {
            w.create(object(
                &resource,
                granted.name(),
                merged(granted.clone(), json!({"metadata": null})),
            ))
            .await?;
        }
    }
    w.kubelet(|pod| {
        let mut script = PodScript::from(if pod["spec"]["restartPolicy"] == "Never" {
            Fate::Succeed
        } else {
            Fate::Manual
        });
        script.start = Duration::from_millis(500);
        script
    });
    w.alongside(body(&w)).await
}

async fn start(w: &World<'_>, stage: &RealStage, binary: &str, kubeconfig: &Path) -> Result<Instance> {
    let mut command = run_at_once(&stage.binaries.join(binary));
    let port = free_port()?;
    command
        .args([
            "--namespace",
            &w.namespace,
            "--leader-elect-resource-namespace",
            &w.namespace,
            "--kubeconfig",
        ])
        .arg(kubeconfig);
    // A low limit keeps writes waiting in line when the fault strikes.
    command.args([
        "--kube-api-qps=20",
        "--kube-api-burst=5",
        &format!("--metrics-bind-address=127.0.0.1:{port}"),
    ]);
    let mut process = Process::spawn(&mut command, &stage.file(&w.namespace, "log"))?;
    let endpoints = stage.endpoints("http", port).await?;
    poll(60, "it is ready", async || {
        process
            .ensure_running()
            .and(Ok(endpoints.get_path("/readyz").await.ok()))
    })
    .await?;
    Ok(Instance { process, endpoints })
}

impl Instance {
    async fn hand_over_to(&mut self, standby: &Self) -> Result<()> {
        self.process.signal(Signal::SIGTERM)?;
        ensure!(self.process.exit().await?.success(), "SIGTERM must exit with 0");
        poll(8, "the standby leads", async || {
            Ok(standby.leads().await?.then_some(()))
        })
        .await
    }

    async fn leads(&self) -> Result<bool> {
        let metrics = self.endpoints.get_path("/metrics").await?;
        Ok(String::from_utf8_lossy(&metrics).contains(r#"leader_election_master_status{name="oarsman-job"} 1"#))
    }
}

async fn begin_work(w: &World<'_>) -> Result<()> {
    let labels = json!({"app": "many"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    w.create(job(json!({"completions": COMPLETIONS, "parallelism": 5})))
        .await?;
    w.until("the Job is under way", |v| v.w().count("succeeded") >= 5)
        .await?;
    w.create(named(replica_set(REPLICAS as u32, spec), "many")).await?;
    w.until("the set is filling", |v| created(v, "many-") >= 20).await
}

fn created(view: &View, prefix: &str) -> usize {
    view.created()
        .iter()
        .filter(|pod| pod.name().starts_with(prefix))
        .count()
}

async fn expect_exact_counts(w: &World<'_>) -> Result<()> {
    w.within(120, "the work is done", |v| {
        v.w().has("Complete") && v.get("ReplicaSet", "many").count("replicas") == REPLICAS as i64
    })
    .await?;
    w.status(json!({"succeeded": COMPLETIONS, "failed": 0})).await?;
    w.no_finalizers().await?;
    w.stays(3, "no surplus pod", |v| {
        (created(v, "w-"), created(v, "many-")) == (COMPLETIONS, REPLICAS)
    })
    .await
}

/// On a rare run, SIGSTOP can strike between the last check of the fence and the socket. See `docs/operating.md`.
async fn lose_leader(w: &World<'_>, stage: &RealStage, signal: Signal) -> Result<()> {
    let mut leader = start(w, stage, "oarsman", &stage.kubeconfig).await?;
    // The single binaries take the same Leases as the combined one.
    let standby = start(w, stage, "oarsman-job", &stage.kubeconfig).await?;
    let _other_standby = start(w, stage, "oarsman-replicaset", &stage.kubeconfig).await?;
    ensure!(leader.leads().await? && !standby.leads().await?);
    begin_work(w).await?;
    leader.process.signal(signal)?;
    if signal == Signal::SIGTERM {
        ensure!(leader.process.exit().await?.success(), "SIGTERM must exit with 0");
    }
    // Only a released Lease can be taken in less than 13 s.
    let patience = if signal == Signal::SIGTERM { 8 } else { 40 };
    poll(patience, "the standby leads", async || {
        Ok(standby.leads().await?.then_some(()))
    })
    .await?;
    if signal == Signal::SIGSTOP {
        w.until("the standby has filled the set", |v| created(v, "many-") >= REPLICAS)
            .await?;
        leader.process.signal(Signal::SIGCONT)?;
        poll(30, "the thawed leader stands by", async || {
            Ok((!leader.leads().await?).then_some(()))
        })
        .await?;
        leader.endpoints.get_path("/healthz").await?;
    }
    let lease: Option<Value> = w
        .client
        .get(&ResourceType::LEASE, &ObjectKey::new(&*w.namespace, "oarsman-job"))
        .await?;
    ensure!(lease.context("no Lease")?["spec"]["leaseTransitions"] == 1);
    expect_exact_counts(w).await
}

/// The Leases pass from the `released` binary to ours in mid-work.
pub async fn upgrade(stage: &RealStage, released: &Path) -> Result<()> {
    let released = std::path::absolute(released)?.display().to_string();
    in_world(stage, "upgrade", async |w| {
        let mut leader = start(w, stage, &released, &stage.kubeconfig).await?;
        let ours = start(w, stage, "oarsman", &stage.kubeconfig).await?;
        begin_work(w).await?;
        for number in 0..SHORT_JOBS {
            w.create(named(job(json!({})), &format!("short{number}"))).await?;
        }
        leader.hand_over_to(&ours).await?;

        let complete = |v: &View| v.all("Job").filter(|job| job.has("Complete")).count();
        ensure!(w.read(complete) < SHORT_JOBS, "the work ended before the upgrade");
        w.within(120, "every Job completes", |v| complete(v) == SHORT_JOBS + 1)
            .await?;
        expect_exact_counts(w).await?;
        let successes: i64 = w.read(|v| v.all("Job").map(|job| job.count("succeeded")).sum());
        ensure!(successes == (SHORT_JOBS + COMPLETIONS) as i64, "{successes} successes");
        ensure!(w.read(|v| created(v, "short")) == SHORT_JOBS, "a short Job ran twice");
        Ok(())
    })
    .await
}

async fn break_connections(w: &World<'_>, stage: &RealStage, mode: Mode) -> Result<()> {
    let port = stage.admin.server().rsplit(':').next().context("no port")?;
    let proxy = Proxy::open(port.parse()?).await?;
    let kubeconfig = stage.file(&w.namespace, "kubeconfig");
    let config = std::fs::read_to_string(&stage.kubeconfig)?;
    std::fs::write(
        &kubeconfig,
        config.replace(stage.admin.server(), &format!("https://127.0.0.1:{}", proxy.port)),
    )?;
    let _instance = start(w, stage, "oarsman", &kubeconfig).await?;
    begin_work(w).await?;
    proxy.set(mode);
    w.stays(if mode == Mode::Cut { 40 } else { 3 }, "the Job is held up", |v| {
        !v.w().has("Complete")
    })
    .await?;
    proxy.set(Mode::Pass);
    let before = w.read(|v| created(v, "w-"));
    w.within(if mode == Mode::Cut { 15 } else { 37 }, "work resumes", |v| {
        created(v, "w-") > before
    })
    .await?;
    expect_exact_counts(w).await
}

pub async fn server_restart(local: &mut Local, stage: &RealStage) -> Result<()> {
    // The scenario's own watches could not resume on a restarted server, so this one reads the result afterwards.
    let mut running = None;
    in_world(stage, "restart", async |w| {
        running = Some(start(w, stage, "oarsman", &stage.kubeconfig).await?);
        begin_work(w).await
    })
    .await?;
    local.kill_server();
    local.start_server().await?;
    let client = oarsman_scenarios::Stage::client(stage);
    let namespace = "failover-restart";
    let kubelet =
        oarsman_backend_fake::Kubelet::new(client.clone(), oarsman_core::Clock::system()).namespace(namespace);
    let script = |pod: &Value| {
        PodScript::from(if pod["spec"]["restartPolicy"] == "Never" {
            Fate::Succeed
        } else {
            Fate::Manual
        })
    };
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(kubelet.run(script));
    let finished = async || {
        let jobs: Vec<Value> = client.list(&ResourceType::JOB, namespace, None).await?;
        let sets: Vec<Value> = client.list(&ResourceType::REPLICA_SET, namespace, None).await?;
        Ok(jobs
            .into_iter()
            .find(|job| job.has("Complete") && sets.iter().all(|set| set.count("replicas") == REPLICAS as i64)))
    };
    let job = poll(90, "the work is done", finished).await?;
    let pods: Vec<Value> = client.list(&ResourceType::POD, namespace, None).await?;
    let events: Vec<Value> = client.list(&ResourceType::EVENT, namespace, None).await?;
    ensure!(
        job.count("succeeded") == COMPLETIONS as i64 && pods.len() == COMPLETIONS + REPLICAS,
        "{} pods",
        pods.len()
    );
    ensure!(!pods.iter().any(Object::is_tracked) && !events.iter().any(|event| event["reason"] == "SuccessfulDelete"));
    running.context("nothing ran")?.process.ensure_running()
}
