//! A scale-down that deletes claims is undone by restoring etcd, under a leader and a standby that are not restarted.

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use oarsman_core::{ApiClient, Client, ObjectKey, Request, ResourceType};
use oarsman_scenarios::objects::{merged, object, parallel_set, with_claims};
use oarsman_scenarios::{Object, Stage};
use serde_json::{Value, json};

use super::stage::RealStage;
use crate::cluster::Local;
use crate::process::{Process, poll};
use crate::tools::run_at_once;

const NAMESPACE: &str = "restore";
const SET: &ResourceType = &ResourceType::STATEFUL_SET;
const CHILDREN: [&ResourceType; 2] = [&ResourceType::POD, &ResourceType::PERSISTENT_VOLUME_CLAIM];

pub async fn run(local: &mut Local, stage: &RealStage) -> Result<()> {
    let client = stage.client();
    let namespaces = ResourceType::cluster_scoped("v1", "Namespace", "namespaces");
    let namespace = object(&namespaces, NAMESPACE, json!({})).to_string();
    let nameless = ObjectKey::new("", "");
    client.send(Request::create(&namespaces, &nameless, namespace)).await?;
    let replicas = [start(stage)?, start(stage)?];
    create_set(&client, "w", 3).await?;
    let stored = children(&client).await?;
    local.back_up().await?;

    let scale_down = json!({"spec": {"replicas": 1}});
    client.send(Request::merge_patch(SET, &key("w"), &scale_down)).await?;
    poll(90, "two pods and their claims go", async || {
        Ok((children(&client).await?.len() == 2).then_some(()))
    })
    .await?;

    for replica in &replicas {
        replica.signal(Signal::SIGSTOP)?;
    }
    let reached = touch_children(&client).await?;
    local.restore().await?;
    while touch_children(&client).await? < reached + 50 {}
    for replica in &replicas {
        replica.signal(Signal::SIGCONT)?;
    }

    // Whichever of the two leads first, each has led by the end.
    for (number, mut replica) in replicas.into_iter().enumerate() {
        create_set(&client, &format!("proof{number}"), 1).await?;
        touch_children(&client).await?;
        create_set(&client, &format!("later{number}"), 1).await?;
        ensure!(children(&client).await? == stored, "a restored pod or claim is deleted");
        replica.signal(Signal::SIGTERM)?;
        replica.exit().await?;
    }
    Ok(())
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new(NAMESPACE, name)
}

fn start(stage: &RealStage) -> Result<Process> {
    let mut command = run_at_once(&stage.binaries.join("oarsman-statefulset"));
    command.args(["--namespace", NAMESPACE, "--metrics-bind-address=0", "--kubeconfig"]);
    Process::spawn(command.arg(&stage.kubeconfig), &stage.file(NAMESPACE, "log"))
}

/// Returns once a controller has made its pods. With no node, they go as soon as they are deleted.
async fn create_set(client: &Client, name: &str, replicas: u32) -> Result<()> {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"nodeName": null}});
    let own = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let set = merged(parallel_set(replicas, with_claims("Retain", "Delete")), own);
    client.send(Request::create(SET, &key(name), set.to_string())).await?;
    poll(90, &format!("the set {name} has its pods"), async || {
        let set: Option<Value> = client.get(SET, &key(name)).await?;
        Ok(set.filter(|set| set.count("replicas") == i64::from(replicas)).map(drop))
    })
    .await
}

/// The UIDs of the pods and claims of the set `w` that are not being deleted.
async fn children(client: &Client) -> Result<Vec<String>> {
    let mut uids = Vec::new();
    for resource in CHILDREN {
        let objects: Vec<Value> = client.list(resource, NAMESPACE, Some("app=w")).await?;
        let staying = objects.iter().filter(|object| !object.is_deleted());
        uids.extend(staying.map(|object| object.uid().to_owned()));
    }
    Ok(uids)
}

/// Changes each of those, as a kubelet and a volume controller would, and returns the version that this leads to.
async fn touch_children(client: &Client) -> Result<u64> {
    let mut version = 0;
    for resource in CHILDREN {
        for object in client.list::<Value>(resource, NAMESPACE, Some("app=w")).await? {
            let patch = json!({"metadata": {"annotations": {"touched": object["metadata"]["resourceVersion"]}}});
            let touched: Value = client
                .call(Request::merge_patch(resource, &key(object.name()), &patch))
                .await?;
            version = touched.text("/metadata/resourceVersion").parse()?;
        }
    }
    Ok(version)
}
