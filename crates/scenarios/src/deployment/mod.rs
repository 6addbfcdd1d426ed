//! Deployments. Pods of the image `broken` never get ready.

mod disruptions;
mod history;
mod rollouts;
mod scaling;
mod verdicts;

use std::collections::BTreeMap;

use crate::prelude::*;
use crate::statefulset::by_image;

pub const SET: &ResourceType = &ResourceType::REPLICA_SET;

pub fn all() -> Vec<crate::Scenario> {
    let all = [
        rollouts::all(),
        history::all(),
        disruptions::all(),
        scaling::all(),
        verdicts::all(),
    ]
    .into_iter()
    .flatten();
    all.map(|scenario| scenario.needs(Need::AllSix)).collect()
}

/// One of `deployment.kubernetes.io/`.
fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object.text(&format!("/metadata/annotations/deployment.kubernetes.io~1{name}"))
}

fn size(set: &Value) -> i64 {
    set["spec"]["replicas"].as_i64().unwrap_or(0)
}

/// `null` if there is none.
fn set_of<'a>(view: &'a View, image: &str) -> &'a Value {
    let mut sets = view.all("ReplicaSet");
    sets.find(|set| set["spec"]["template"].image() == image)
        .unwrap_or(&Value::Null)
}

/// The reason of `Progressing`, whatever its status.
fn progress(deployment: &Value) -> &str {
    let mut conditions = deployment.items("/status/conditions").iter();
    conditions
        .find(|condition| condition["type"] == "Progressing")
        .map_or("", |condition| condition.text("/reason"))
}

async fn progresses(w: &World<'_>, reason: &str) -> Result<()> {
    w.until(reason, |v| progress(v.w()) == reason).await
}

/// Waits until these are all the sets, by image and size.
async fn sizes(w: &World<'_>, expected: &[(&str, i64)]) -> Result<()> {
    w.within(30, &format!("the sizes {expected:?}"), |v| {
        let has = |(image, wanted): &(&str, i64)| set_of(v, image)["spec"]["replicas"] == *wanted;
        v.all("ReplicaSet").count() == expected.len() && expected.iter().all(has)
    })
    .await
}

/// Waits as `kubectl rollout status` does.
async fn rolled_out(w: &World<'_>) -> Result<()> {
    w.within(30, "the rollout ends", |v| {
        let deployment = v.w();
        let counts = ["replicas", "updatedReplicas", "availableReplicas"].map(|field| deployment.count(field));
        deployment["metadata"]["generation"] == deployment.count("observedGeneration")
            && counts == [size(deployment); 3]
            && progress(deployment) == "NewReplicaSetAvailable"
    })
    .await
}

/// Starts it, and waits until all its pods are up.
async fn settle(w: &World<'_>, deployment: Value) -> Result<()> {
    w.kubelet(by_image);
    w.start(deployment).await?;
    rolled_out(w).await
}

/// The highest that the sizes of all sets have ever added up to.
fn peak_size(view: &View) -> i64 {
    let mut sizes = BTreeMap::new();
    let totals = view.set_history.iter().map(|set| {
        sizes.insert(set.uid(), size(set));
        sizes.values().sum()
    });
    totals.max().unwrap_or(0)
}

fn recreating() -> Value {
    json!({"strategy": {"type": "Recreate"}})
}

/// Changes the spec, and waits for a status that is about that change. Returns its generation.
async fn edit_and_wait(w: &World<'_>, spec: Value) -> Result<Value> {
    let generation = w.edit(spec).await?["metadata"]["generation"].clone();
    w.within(10, "the change is observed", |v| {
        v.w()["status"]["observedGeneration"] == generation
    })
    .await?;
    Ok(generation)
}

/// Whether any status about this generation gave this reason for `Progressing`.
fn has_claimed(view: &View, generation: &Value, reason: &str) -> bool {
    let mut states = view.history.iter();
    states.any(|state| state["status"]["observedGeneration"] == *generation && progress(state) == reason)
}
