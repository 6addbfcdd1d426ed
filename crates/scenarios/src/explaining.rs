//! What `oarsman explain` says of a workload.

use oarsman_core::controller::{Explanation, ToExplain};
use oarsman_core::{Controller, ObjectKey};
use oarsman_cronjob::CronJobController;
use oarsman_daemonset::DaemonSetController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use oarsman_statefulset::StatefulSetController;

use crate::prelude::*;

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
        "DaemonSet" => Box::new(DaemonSetController::new()),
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
