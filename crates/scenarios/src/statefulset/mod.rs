//! StatefulSet scenarios. A name in backticks is the upstream test, and a number the upstream report, that one restates.

mod claims;
mod extras;
mod partitions;
mod real_clusters;
mod scaling;
mod shared_claims;
mod updates;

use crate::prelude::*;

pub fn all() -> Vec<crate::Scenario> {
    [
        scaling::all(),
        partitions::all(),
        shared_claims::all(),
        updates::all(),
        claims::all(),
        extras::all(),
        real_clusters::all(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Pods become ready unless their image is `broken`.
pub fn by_image(pod: &Value) -> Fate {
    if pod.image() == "broken" {
        Fate::Unready
    } else {
        Fate::Ready
    }
}

/// Waits until the pods, in order, are ready and have these images, and the status has caught up.
pub async fn running(w: &World<'_>, images: &[&str]) -> Result<()> {
    w.until(&format!("running {images:?}"), |v| {
        let caught_up = v.w()["status"]["observedGeneration"] == v.w()["metadata"]["generation"]
            && v.w().count("readyReplicas") == images.len() as i64;
        caught_up
            && v.pods().map(Object::image).eq(images.iter().copied())
            && v.pods().all(|pod| pod.is_active() && pod.has("Ready"))
    })
    .await
}

pub async fn rolled_out(w: &World<'_>) -> Result<()> {
    w.until("currentRevision catches up", |v| {
        v.w()["status"]["currentRevision"] == v.w()["status"]["updateRevision"]
    })
    .await
}

/// Part of a set's spec.
pub fn partition(partition: u32) -> Value {
    json!({"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": partition}}})
}

/// Runs a set of three whose partition holds two on `v1`, while the third is on `v2`.
pub async fn hold_two_of_three(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(3, partition(2))).await?;
    running(w, &["v1"; 3]).await?;
    w.edit(image("v2")).await?;
    running(w, &["v1", "v1", "v2"]).await
}

/// A set of two, whose name has this many characters.
pub fn long_named_set(length: usize) -> Value {
    named(stateful_set(2, json!({})), &"w".repeat(length))
}

/// Runs a set of two, and makes it again over its pods with the claim template `data`.
pub async fn add_a_claim_template(w: &World<'_>, kubelet: Fate) -> Result<()> {
    w.kubelet(by_image);
    let set = w.start(stateful_set(2, json!({}))).await?;
    running(w, &["v1"; 2]).await?;
    w.delete_with(&set, Propagation::Orphan).await?;
    w.until("the set has gone", |v| v.w().is_null()).await?;
    w.kubelet(move |_| kubelet);
    w.create(stateful_set(2, with_claims("Retain", "Retain")))
        .await
        .map(drop)
}
