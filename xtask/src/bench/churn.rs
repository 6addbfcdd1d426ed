//! Whether the real binary's memory levels off while workloads of all six kinds come and go on the fake server.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiClient, Client, Clock, ObjectKey, Request, Verb};
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{self, merged, named, resource_of};
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::subject::{Setup, Subject};
use super::workloads::{
    FAST, applications, create, deployment, everyday, job, kubelet, replica_set, run_to_end, until_first_action,
};
use crate::gateway::Gateway;

const LENGTH: Duration = Duration::from_secs(3600);
const REPORTS: u32 = 10;
const BETWEEN_WAVES: Duration = Duration::from_secs(3);
/// Workloads of each kind in a wave.
const EACH: usize = 10;
/// Of each set and Deployment.
const PODS: u32 = 3;
const NODE_GROUP: &str = "churn";
const SETUP: Setup = Setup {
    limit: FAST,
    controllers: "all",
    leader_elect: false,
};

pub async fn run(binary: &Path, folder: &Path) -> Result<()> {
    let client = Client::new(FakeServer::new());
    let gateway = Gateway::open(client.clone(), None, "", &folder.join("churn.kubeconfig")).await?;
    let start = || Subject::oarsman(binary, &gateway.kubeconfig, SETUP);
    let (subject, _) = until_first_action(&client, "canary", start).await?;
    let _kubelet = kubelet(&client, Clock::system());
    // Those of a wave are seldom there when a slot comes.
    for number in 0..EACH {
        create(&client, "default", &every_minute(&format!("lasting-{number}"))).await?;
    }
    println!("\n| Minutes | Workloads run and deleted | Resident memory, MiB |\n|---|---|---|");
    let started = Instant::now();
    let mut ticks = interval(BETWEEN_WAVES);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut waves = 0;
    for report in 1..=REPORTS {
        while started.elapsed() < LENGTH * report / REPORTS {
            ticks.tick().await;
            run_wave(&client, waves).await?;
            waves += 1;
        }
        let minutes = started.elapsed().as_secs() / 60;
        let mebibytes = subject.resident_kib()? as f64 / 1024.0;
        println!("| {minutes} | {} | {mebibytes:.1} |", waves * 6 * EACH);
    }
    Ok(())
}

/// Runs workloads and nodes with new names until they are ready, rolls the Deployments, and deletes them all.
async fn run_wave(client: &Client, wave: usize) -> Result<()> {
    let each = |kind: &str, object: fn(&str) -> Value| -> Vec<Value> {
        (0..EACH)
            .map(|number| object(&format!("{kind}-{wave}-{number}")))
            .collect()
    };
    let nodes: Vec<_> = (0..PODS)
        .map(|number| objects::node(&format!("node-{wave}-{number}"), NODE_GROUP))
        .collect();
    for node in &nodes {
        create(client, "", node).await?;
    }
    let cron_jobs = each("cron", every_minute);
    for cron_job in &cron_jobs {
        create(client, "default", cron_job).await?;
    }
    let deployments = each("deployment", |name| deployment(name, PODS, json!({})));
    let workloads = [
        each("job", |name| job(name, json!({}))),
        each("replicas", |name| replica_set(name, PODS)),
        each("stateful", |name| {
            selecting(name, objects::stateful_set(PODS, json!({})))
        }),
        each("daemons", |name| {
            selecting(name, objects::daemon_set(NODE_GROUP, json!({})))
        }),
        deployments.clone(),
    ];
    for of_one_kind in &workloads {
        run_to_end(client, of_one_kind.clone()).await?;
    }
    applications::roll(client, &deployments).await?;

    for workload in workloads.iter().flatten().chain(&cron_jobs) {
        delete(client, "default", workload).await?;
    }
    for node in &nodes {
        delete(client, "", node).await?;
    }
    Ok(())
}

fn every_minute(name: &str) -> Value {
    named(objects::cron_job("* * * * *", json!({})), name)
}

/// `set` with a name, and with pods of its own.
fn selecting(name: &str, set: Value) -> Value {
    let selector = json!({"spec": {"selector": {"matchLabels": {"app": name}}}});
    named(merged(merged(set, everyday(name)), selector), name)
}

async fn delete(client: &Client, namespace: &str, object: &Value) -> Result<()> {
    let key = ObjectKey::new(namespace, object.name());
    let options = json!({"propagationPolicy": "Background"}).to_string();
    client
        .send(Request::new(Verb::Delete, &resource_of(object), &key, options))
        .await?;
    Ok(())
}
