//! Faults that users have reported against upstream, by the number of the report, and the same faults in other forms.

mod jobs;
mod rollouts;
mod scale_down;
mod silence;
mod storms;
mod volumes;

use std::time::Duration;

use oarsman_core::controller::{Explanation, ToExplain};
use oarsman_core::{Controller, ObjectKey};
use oarsman_cronjob::CronJobController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use oarsman_statefulset::StatefulSetController;

use crate::prelude::*;

pub fn all() -> Vec<crate::Scenario> {
    [
        storms::all(),
        silence::all(),
        jobs::all(),
        scale_down::all(),
        rollouts::all(),
        volumes::all(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What `oarsman explain` says of `workload`.
pub async fn explain(
    client: &oarsman_core::Client,
    clock: oarsman_core::Clock,
    workload: &Value,
) -> Result<Explanation> {
    let controller: Box<dyn Controller> = match workload.text("/kind") {
        "Job" => Box::new(JobController::new()),
        "StatefulSet" => Box::new(StatefulSetController::new()),
        "Deployment" => Box::new(DeploymentController::new()),
        "CronJob" => Box::new(CronJobController::new()),
        _ => Box::new(ReplicaSetController::new()),
    };
    let key = ObjectKey::new(workload.text("/metadata/namespace"), workload.name());
    let namespace = ToExplain::Namespace(key.namespace().into());
    let mut explanations = controller.explain(client, &namespace, clock.now()).await?;
    explanations
        .remove(&key)
        .ok_or_else(|| anyhow::anyhow!("{key} is not explained"))
}

/// Checks that `explain` says that the workload under test waits, with these words.
pub async fn explains(w: &World<'_>, words: &str) -> Result<()> {
    let workload = w.read(|v| v.w().clone());
    let waiting = explain(&w.client, w.clock, &workload)
        .await?
        .waiting
        .unwrap_or_default();
    ensure!(waiting.contains(words), "explain says {waiting:?}, and not {words:?}");
    Ok(())
}

/// A kubelet under which every pod is ready for a second, and is then evicted.
pub fn evicting() -> oarsman_backend_fake::PodScript {
    let mut script = oarsman_backend_fake::PodScript::from(Fate::Evict);
    script.run = Duration::from_secs(1);
    script
}

/// Part of a Job's spec.
pub fn ignoring_disruptions() -> Value {
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    json!({"podFailurePolicy": {"rules": [rule]}})
}
