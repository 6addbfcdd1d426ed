//! StatefulSet scenarios. A name in backticks is the upstream test, and a number the upstream report, that one restates.

mod claims;
mod extras;
mod real_clusters;
mod scaling;
mod updates;

use crate::prelude::*;

pub fn all() -> Vec<crate::Scenario> {
    [
        scaling::all(),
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
