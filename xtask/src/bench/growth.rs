//! How the real binary grows with the cluster. The fake server runs in this process, so its memory is left out.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oarsman_backend_fake::{FakeServer, Faults};
use oarsman_core::{ApiError, Client, Clock, ResourceType};
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{merged, object, reference};
use serde_json::json;
use tokio::time::sleep;

use super::report::median;
use super::subject::{Limit, Setup, Subject};
use super::workloads::{
    FAST, STANDING_BY, create, fail_over, indexed_job, kubelet, many, replica_set, run_to_end, until_first_action,
};
use crate::gateway::Gateway;
use crate::process::poll;

const SETS: u32 = 1000;
const PODS_PER_SET: u32 = 100;
const FAILOVERS: u32 = 3;

pub async fn run(binary: &Path, folder: &Path) -> Result<()> {
    let kubeconfig = folder.join("fake.kubeconfig");
    println!("\n| Growth | oarsman |\n|---|---|");
    memory(binary, &kubeconfig).await?;
    let small = job_cpu(binary, &kubeconfig, 10_000).await?;
    let large = job_cpu(binary, &kubeconfig, 100_000).await?;
    println!(
        "| CPU a pod, Indexed Job of 10,000 and of 100,000 | {small:.3} ms and {large:.3} ms: {:.2} times |",
        large / small
    );
    let few = failover(binary, &kubeconfig, SETS / 10).await?;
    let many = failover(binary, &kubeconfig, SETS).await?;
    println!("| SIGTERM to the standby's first pod, at 10,000 pods and at 100,000 | {few:.1?} and {many:.1?} |");
    fairness(binary, &kubeconfig).await
}

async fn memory(binary: &Path, kubeconfig: &Path) -> Result<()> {
    let server = FakeServer::new();
    let faults = Faults::new();
    let client = Client::new(server.clone());
    let gateway = Gateway::open(faults.wrap(server.clone()), None, "", kubeconfig).await?;
    let start = || Subject::oarsman(binary, &gateway.kubeconfig, FAST);
    let empty = until_first_action(&client, "canary", start).await?.0.peak_kib()?;
    fill(&server, SETS)?;
    let (subject, _) = until_first_action(&client, "canary", start).await?;
    let loaded = subject.peak_kib()?;
    let lists = || {
        faults
            .log()
            .iter()
            .filter(|one| one.request.resource == ResourceType::POD && !one.request.is_write())
            .count()
    };
    let pages = lists() + (SETS * PODS_PER_SET / 500) as usize;
    faults.break_watches(
        &ResourceType::POD,
        ApiError::new(410, "Expired", "too old resource version"),
    );
    poll(300, "the pods are listed again", async || {
        Ok((lists() >= pages).then_some(()))
    })
    .await?;
    let relisted = subject.peak_kib()?;
    let per_pod = (loaded - empty) * 1024 / u64::from(SETS * PODS_PER_SET);
    println!(
        "| Memory at 100,000 pods in 1,000 ReplicaSets | {} MiB: {per_pod} bytes a pod above an empty cluster |",
        loaded / 1024
    );
    println!("| The same after a relist | {} MiB |", relisted / 1024);
    Ok(())
}

/// Stores this many ReplicaSets, each with all its pods.
fn fill(server: &FakeServer, sets: u32) -> Result<()> {
    for set in many(sets, |name| replica_set(name, PODS_PER_SET)) {
        let set = server.create(
            &ResourceType::REPLICA_SET,
            merged(set, json!({"metadata": {"namespace": "default"}})),
        )?;
        for number in 0..PODS_PER_SET {
            let own = json!({"metadata": {"namespace": "default", "ownerReferences": [reference(&set, true)]}, "spec": {"nodeName": format!("node-{number}")}});
            let pod = object(
                &ResourceType::POD,
                &format!("{}-5d4f8c7b9-{number:05}", set.name()),
                set["spec"]["template"].clone(),
            );
            server.create(&ResourceType::POD, merged(pod, own))?;
        }
    }
    Ok(())
}

/// The median time from SIGTERM to the leader until its standby creates a pod.
async fn failover(binary: &Path, kubeconfig: &Path, sets: u32) -> Result<Duration> {
    let server = FakeServer::new();
    fill(&server, sets)?;
    let client = Client::new(server.clone());
    let gateway = Gateway::open(server, None, "", kubeconfig).await?;
    let setup = Setup {
        leader_elect: true,
        ..FAST.into()
    };
    let start = || Subject::oarsman(binary, &gateway.kubeconfig, setup);
    let (mut leader, _) = until_first_action(&client, "canary", start).await?;
    let mut seconds = Vec::new();
    for _ in 0..FAILOVERS {
        let standby = start()?;
        sleep(STANDING_BY).await;
        standby.until_idle().await?;
        seconds.push(fail_over(&client, &leader).await?.as_secs_f64());
        leader = standby;
    }
    Ok(Duration::from_secs_f64(median(seconds)))
}

/// In milliseconds a pod.
async fn job_cpu(binary: &Path, kubeconfig: &Path, completions: u32) -> Result<f64> {
    let client = Client::new(FakeServer::new());
    let gateway = Gateway::open(client.clone(), None, "", kubeconfig).await?;
    let (subject, _) = until_first_action(&client, "canary", || {
        Subject::oarsman(binary, &gateway.kubeconfig, Limit(100_000, 5000))
    })
    .await?;
    let before = subject.cpu()?;
    let _kubelet = kubelet(&client, Clock::system());
    run_to_end(&client, vec![indexed_job(completions, 2000)]).await?;
    Ok((subject.cpu()? - before).as_secs_f64() * 1000.0 / f64::from(completions))
}

async fn fairness(binary: &Path, kubeconfig: &Path) -> Result<()> {
    let server = FakeServer::new();
    let client = Client::new(server.clone());
    let gateway = Gateway::open(server.clone(), None, "", kubeconfig).await?;
    let _subject = Subject::oarsman(binary, &gateway.kubeconfig, Limit(100, 200))?;
    create(&client, "default", &replica_set("huge", 100_000)).await?;
    poll(60, "the huge set is under way", async || {
        Ok((server.list(&ResourceType::POD).len() > 400).then_some(()))
    })
    .await?;
    let ((), wait) = until_first_action(&client, "default", || Ok(())).await?;
    println!("| A new set's first pod, beside a set of 100,000 that uses all 100 requests/s | {wait:.2?} |");
    Ok(())
}
