//! DaemonSets on made-up nodes: beside upstream on a real server, and at two sizes on the fake.
//!
//! The subjects take turns on one cluster, since filling it takes longer than all else.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiClient, Client, Clock, ObjectKey, Request, ResourceType, Subresource};
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{self, merged, named};
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::report::{median, medians, with_ratio};
use super::subject::{Binaries, Setup, Subject, Who};
use super::workloads::{FAST, create, everyday, kubelet, next, version_of};
use crate::cluster::{self, Cluster, Extras};
use crate::gateway::Gateway;

const NODE: &ResourceType = &ResourceType::NODE;
const SET: &ResourceType = &ResourceType::DAEMON_SET;
const NODES: u32 = 1000;
const SETS: u32 = 10;
const NEW_NODES: u32 = 9;
/// Of a rollout. It is stopped after these.
const STEPS: u32 = 200;
/// Between two changes of other nodes' labels and taints.
const CHURN: Duration = Duration::from_millis(20);
const SETUP: Setup = Setup {
    limit: FAST,
    controllers: "daemonset",
    leader_elect: false,
};

struct Figures {
    heartbeat_microseconds: f64,
    new_node_milliseconds: f64,
    step_milliseconds: f64,
    mebibytes: f64,
}

pub async fn run(binaries: &Binaries, folder: &Path, rounds: u8) -> Result<()> {
    let cluster = Cluster::start(&cluster::Options::local(), &folder.join("daemons"), Extras::Audit).await?;
    let client = &Client::new(cluster.admin.clone());
    let pods = kubelet(client, Clock::system());
    let filler = Subject::start(binaries, Who::Oarsman, &cluster.kubeconfig, SETUP)?;
    fill(client, NODES, SETS).await?;
    drop(filler);
    let mut samples: [Vec<Figures>; 2] = Default::default();
    for (turn, who) in (0..).zip([Who::Baseline, Who::Oarsman].repeat(rounds.into())) {
        let subject = Subject::start(binaries, who, &cluster.kubeconfig, SETUP)?;
        samples[who as usize].push(measure(client, &subject, turn).await?);
    }
    drop((pods, cluster));

    println!("\n| {SETS} DaemonSets on {NODES} nodes | oarsman / upstream |\n|---|---|");
    let row =
        |name: &str, figure: fn(&Figures) -> f64| println!("| {name} | {} |", with_ratio(medians(&samples, figure)));
    row("CPU for a node's report of its status, µs", |one| {
        one.heartbeat_microseconds
    });
    row("A new node's first pods while other nodes change, ms", |one| {
        one.new_node_milliseconds
    });
    row("CPU for a step of a rollout, one node at a time, ms", |one| {
        one.step_milliseconds
    });
    row("Peak memory, MiB", |one| one.mebibytes);
    let small = step_on_the_fake(&binaries.oarsman, folder, 500).await?;
    let large = step_on_the_fake(&binaries.oarsman, folder, 5000).await?;
    println!(
        "| oarsman's CPU for a step on the fake, at 5,000 nodes and at 500, ms | {} |",
        with_ratio([small, large])
    );
    Ok(())
}

async fn measure(client: &Client, subject: &Subject, turn: u32) -> Result<Figures> {
    for set in 0..SETS {
        edit(client, set, json!({"revisionHistoryLimit": 20 + turn})).await?;
    }
    subject.until_idle().await?;
    let before = subject.cpu()?;
    let reports = 3 * NODES;
    for_each(reports, |number| {
        report_status(client, number % NODES, turn * reports + number)
    })
    .await?;
    subject.until_idle().await?;
    let heartbeats = subject.cpu()? - before;
    let new_node = tokio::select! {
        biased;
        time = time_for_new_nodes(client, NODES + turn * NEW_NODES) => time?,
        failure = change_nodes(client) => failure?,
    };
    subject.until_idle().await?;
    Ok(Figures {
        heartbeat_microseconds: heartbeats.as_secs_f64() * 1e6 / f64::from(reports),
        new_node_milliseconds: new_node * 1000.0,
        step_milliseconds: cpu_for_a_step(client, subject, turn % SETS).await?,
        mebibytes: subject.peak_kib()? as f64 / 1024.0,
    })
}

async fn step_on_the_fake(binary: &Path, folder: &Path, nodes: u32) -> Result<f64> {
    let client = &Client::new(FakeServer::new());
    let gateway = Gateway::open(client.clone(), None, "", &folder.join("fake.kubeconfig")).await?;
    let _pods = kubelet(client, Clock::system());
    let subject = Subject::oarsman(binary, &gateway.kubeconfig, SETUP)?;
    fill(client, nodes, 1).await?;
    subject.until_idle().await?;
    cpu_for_a_step(client, &subject, 0).await
}

async fn fill(client: &Client, nodes: u32, sets: u32) -> Result<()> {
    for_each(nodes, |number| add_node(client, number)).await?;
    for name in (0..sets).map(set_name) {
        let selection = json!({"spec": {"selector": {"matchLabels": {"app": name}}}});
        let set = merged(
            merged(objects::daemon_set("bench", json!({})), everyday(&name)),
            selection,
        );
        let set = create(client, "default", &named(set, &name)).await?;
        let is_up = |one: &Value| one.name() == name && one.count("numberAvailable") == i64::from(nodes);
        next(client, SET, "default", set.text("/metadata/resourceVersion"), is_up).await?;
    }
    Ok(())
}

/// The median time from a node's arrival until it has a pod of every set, in seconds.
async fn time_for_new_nodes(client: &Client, first: u32) -> Result<f64> {
    let mut times = Vec::new();
    for number in first..first + NEW_NODES {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let version = version_of(client, SET).await?;
        add_node(client, number).await?;
        let started = Instant::now();
        let mut pods = HashSet::new();
        let has_all = |pod: &Value| {
            if objects::node_of(pod) == node_key(number).name() {
                pods.insert(pod.name().to_owned());
            }
            pods.len() == SETS as usize
        };
        next(client, &ResourceType::POD, "default", &version, has_all).await?;
        times.push(started.elapsed().as_secs_f64());
    }
    Ok(median(times))
}

/// Gives one node after another a label and a taint, and takes them away again. It never ends.
async fn change_nodes(client: &Client) -> Result<f64> {
    let mut ticks = interval(CHURN);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for number in 0.. {
        let taints = json!([{"key": "example.com/busy", "effect": "NoSchedule"}]);
        for (label, taints) in [(json!("true"), taints), (Value::Null, Value::Null)] {
            ticks.tick().await;
            let change = json!({"metadata": {"labels": {"example.com/busy": label}}, "spec": {"taints": taints}});
            client
                .send(Request::merge_patch(
                    NODE,
                    &node_key(NODES - 1 - number % NODES),
                    &change,
                ))
                .await?;
        }
    }
    std::future::pending().await
}

/// In milliseconds.
async fn cpu_for_a_step(client: &Client, subject: &Subject, set: u32) -> Result<f64> {
    let before = subject.cpu()?;
    let version = version_of(client, SET).await?;
    edit(
        client,
        set,
        json!({"template": {"metadata": {"annotations": {"release": version}}}}),
    )
    .await?;
    let mut ready = HashSet::new();
    let has_gone_far = |pod: &Value| {
        if pod["metadata"]["annotations"]["release"] == version && pod.has("Ready") {
            ready.insert(pod.name().to_owned());
        }
        ready.len() == STEPS as usize
    };
    next(client, &ResourceType::POD, "default", &version, has_gone_far).await?;
    let cpu = subject.cpu()? - before;
    edit(client, set, json!({"updateStrategy": {"type": "OnDelete"}})).await?;
    Ok(cpu.as_secs_f64() * 1000.0 / f64::from(STEPS))
}

/// Returns once the change has been observed.
async fn edit(client: &Client, set: u32, spec: Value) -> Result<()> {
    let key = ObjectKey::new("default", set_name(set));
    let edited: Value = client
        .call(Request::merge_patch(SET, &key, &json!({"spec": spec})))
        .await?;
    let is_observed = |one: &Value| {
        one.name() == key.name() && one["status"]["observedGeneration"] == edited["metadata"]["generation"]
    };
    next(
        client,
        SET,
        "default",
        edited.text("/metadata/resourceVersion"),
        is_observed,
    )
    .await
    .map(drop)
}

/// With a usual node's bulk. Admission taints it as not ready, which is undone.
async fn add_node(client: &Client, number: u32) -> Result<()> {
    let key = node_key(number);
    let mut labels: Value = (0..15)
        .map(|label| {
            (
                format!("example.com/label-{label}"),
                format!("value-{}", number % (label + 1)),
            )
        })
        .collect();
    labels[objects::NODE_GROUP] = "bench".into();
    labels["kubernetes.io/hostname"] = key.name().into();
    let image = |image| json!({"names": [format!("example.com/image-{image}@sha256:{image:064}"), format!("example.com/image-{image}:1")], "sizeBytes": 1 << 27});
    let status = json!({
        "images": (0..30).map(image).collect::<Value>(), "capacity": {"cpu": "16", "memory": "64Gi", "pods": "110"},
        "conditions": conditions(0), "nodeInfo": {"bootID": key.name()},
    });
    create(
        client,
        "",
        &objects::object(
            NODE,
            key.name(),
            json!({"metadata": {"labels": labels}, "status": status}),
        ),
    )
    .await?;
    client
        .send(Request::merge_patch(NODE, &key, &json!({"spec": {"taints": null}})))
        .await?;
    Ok(())
}

async fn report_status(client: &Client, number: u32, second: u32) -> Result<()> {
    let report = json!({"status": {"conditions": conditions(second + 1)}});
    client
        .send(Request::merge_patch(NODE, &node_key(number), &report).on(Subresource::Status))
        .await?;
    Ok(())
}

fn conditions(second: u32) -> Value {
    let time = oarsman_core::object::Time::from_seconds(1_700_000_000 + i64::from(second));
    let kinds = [
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
        ("Ready", "True"),
    ];
    json!(
        kinds.map(
            |(kind, status)| json!({"type": kind, "status": status, "reason": "Reported", "lastHeartbeatTime": time})
        )
    )
}

async fn for_each<F: Future<Output = Result<()>>>(count: u32, work: impl Fn(u32) -> F) -> Result<()> {
    stream::iter(0..count).map(work).buffer_unordered(8).try_collect().await
}

fn node_key(number: u32) -> ObjectKey {
    ObjectKey::new("", format!("node-{number}"))
}

fn set_name(number: u32) -> String {
    format!("agent-{number}")
}
