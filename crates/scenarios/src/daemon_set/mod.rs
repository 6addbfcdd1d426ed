//! DaemonSets. Pods of the image `broken` never get ready. A number is that of the upstream report which a scenario restates.

mod hand_over;
mod nodes;
mod pods;
mod rollouts;

use crate::prelude::*;
use crate::statefulset::by_image;

const HASH: &str = "controller-revision-hash";

pub fn all() -> Vec<crate::Scenario> {
    let all = [nodes::all(), pods::all(), rollouts::all(), hand_over::all()]
        .into_iter()
        .flatten();
    all.map(|scenario| scenario.needs(Need::AllSix).needs(Need::MadeUpNodes))
        .collect()
}

/// Starts a set on this many new nodes, waits until all its pods are up, and returns the nodes.
async fn settle(w: &World<'_>, count: usize, spec: Value) -> Result<Vec<Value>> {
    w.kubelet(by_image);
    settle_as_scripted(w, count, spec).await
}

async fn settle_as_scripted(w: &World<'_>, count: usize, spec: Value) -> Result<Vec<Value>> {
    let nodes = w.add_nodes(count).await?;
    w.start(daemon_set(&w.namespace, spec)).await?;
    rolled_out(w, count).await.map(|()| nodes)
}

/// Waits as `kubectl rollout status` does, for a set that wants this many nodes.
async fn rolled_out(w: &World<'_>, count: usize) -> Result<()> {
    w.within(15, "the rollout ends", |v| {
        let set = v.w();
        let counts =
            ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"].map(|field| set.count(field));
        let up = v
            .active()
            .filter(|pod| pod.has("Ready") && pod.image() == set["spec"]["template"].image());
        set["metadata"]["generation"] == set.count("observedGeneration")
            && counts == [count as i64; 3]
            && up.count() >= count
    })
    .await
}

fn pods_on<'a>(view: &'a View, node: &'a Value) -> impl Iterator<Item = &'a Value> {
    view.active().filter(|pod| node_of(pod) == node.name())
}

async fn pod_on(w: &World<'_>, node: &Value) -> Result<Value> {
    w.until("the node has a pod", |v| pods_on(v, node).next().is_some())
        .await?;
    Ok(w.read(|v| pods_on(v, node).next().cloned().unwrap_or_default()))
}

fn with_image(view: &View, image: &str) -> usize {
    view.active().filter(|pod| pod.image() == image).count()
}

/// With one taint of each of these effects.
async fn taint(w: &World<'_>, node: &Value, key: &str, effects: &[&str]) -> Result<()> {
    let taints: Vec<_> = effects
        .iter()
        .map(|effect| json!({"key": key, "effect": effect}))
        .collect();
    w.patch(node, json!({"spec": {"taints": taints}})).await.map(drop)
}

async fn set_ready(w: &World<'_>, node: &Value, status: &str, boot: &str) -> Result<()> {
    let report = json!({"conditions": [{"type": "Ready", "status": status}], "nodeInfo": {"bootID": boot}});
    w.patch_status(node, report).await.map(drop)
}

fn tolerating_all() -> Value {
    json!({"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}})
}

fn warns_of(view: &View, words: &str) -> bool {
    view.all("Event")
        .any(|event| event["type"] == "Warning" && event.text("/message").contains(words))
}
