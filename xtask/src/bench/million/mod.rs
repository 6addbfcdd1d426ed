//! The real binary before a cluster of a million pods, and before one of 10,000 to compare with.

mod made_up;
mod objects;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep};

use self::made_up::MadeUpCluster;
use super::report::median;
use super::subject::Subject;
use super::workloads::FAST;
use crate::gateway::Gateway;

const FEW_SETS: usize = 500;
const MANY_SETS: usize = 50_000;
/// How many events are timed to their writes.
const TIMED_EVENTS: usize = 200;
const BETWEEN_TIMED_EVENTS: Duration = Duration::from_millis(10);
const FLOOD: usize = 500_000;

struct Figures {
    start: Duration,
    peak_kib: u64,
    event_to_write: Duration,
    flood_wall: Duration,
    flood_cpu: Duration,
    relist: Duration,
    relisted_peak_kib: u64,
}

pub async fn run(binary: &Path, folder: &Path) -> Result<()> {
    let small = measure(binary, folder, FEW_SETS).await?;
    let large = measure(binary, folder, MANY_SETS).await?;
    let row = |name: &str, cell: fn(&Figures) -> String| println!("| {name} | {} | {} |", cell(&small), cell(&large));
    println!("\n| | 10,000 pods in 500 ReplicaSets | 1,000,000 in 50,000 |\n|---|---|---|");
    row("From the start to the first write", |one| format!("{:.2?}", one.start));
    row("Peak memory", |one| format!("{} MiB", one.peak_kib / 1024));
    row("From an event to its write", |one| {
        format!("{:.2?}", one.event_to_write)
    });
    row("Events a second", |one| rate(one.flood_wall));
    row("Events a second of oarsman's CPU", |one| rate(one.flood_cpu));
    row("A relist in which every pod has changed", |one| {
        format!("{:.2?}", one.relist)
    });
    row("Peak memory after all that", |one| {
        format!("{} MiB", one.relisted_peak_kib / 1024)
    });
    Ok(())
}

fn rate(time: Duration) -> String {
    format!("{:.0}", FLOOD as f64 / time.as_secs_f64())
}

async fn measure(binary: &Path, folder: &Path, sets: usize) -> Result<Figures> {
    let cluster = MadeUpCluster::new(sets);
    let gateway = Gateway::open(cluster.clone(), None, "", &folder.join("made-up.kubeconfig")).await?;
    let subject = Subject::oarsman(binary, &gateway.kubeconfig, FAST)?;
    let start = cluster.provoke_write(0).await?;
    subject.until_idle().await?;
    let peak_kib = subject.peak_kib()?;

    let mut seconds = Vec::new();
    for number in 1..=TIMED_EVENTS {
        let set = number * (sets - 1) / TIMED_EVENTS;
        seconds.push(cluster.provoke_write(set).await?.as_secs_f64());
        sleep(BETWEEN_TIMED_EVENTS).await;
    }

    let cpu_before = subject.cpu()?;
    let flood_began = Instant::now();
    cluster.restart_containers(FLOOD);
    cluster.provoke_write(0).await?;
    let flood_wall = flood_began.elapsed();
    subject.until_idle().await?;
    let flood_cpu = subject.cpu()? - cpu_before;

    cluster.change_all_pods_and_expire_watches();
    let relist = cluster.provoke_write(0).await?;
    subject.until_idle().await?;
    let unprovoked = cluster.unprovoked_writes();
    ensure!(unprovoked == 0, "oarsman made {unprovoked} writes to a settled cluster");
    Ok(Figures {
        start,
        peak_kib,
        event_to_write: Duration::from_secs_f64(median(seconds)),
        flood_wall,
        flood_cpu,
        relist,
        relisted_peak_kib: subject.peak_kib()?,
    })
}
