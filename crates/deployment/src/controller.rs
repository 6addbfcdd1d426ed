//! The Deployment controller's settings, and its place in a manager.

use oarsman_core::controller::{Permission, WorkloadController, WorkloadSettings};
use oarsman_core::{Controller, ResourceType};

use crate::workload::Deployments;

/// Rolls each Deployment's template out through ReplicaSets.
#[derive(Clone, Debug)]
#[must_use]
pub struct DeploymentController {
    workers: Option<usize>,
}

impl DeploymentController {
    /// A controller that syncs as many Deployments at once as it can serve.
    pub fn new() -> Self {
        Self { workers: None }
    }

    /// Syncs at most this many Deployments of each namespace at once.
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
        }
    }
}

impl Default for DeploymentController {
    fn default() -> Self {
        Self::new()
    }
}

impl WorkloadSettings for DeploymentController {
    fn controller(&self) -> impl Controller {
        WorkloadController::new(Deployments::new)
            .workers(self.workers)
            .replaces("deployment")
            .needs(
                Permission::on(ResourceType::DEPLOYMENT, &["patch"])
                    .because("For the annotation deprecated.deployment.rollback.to."),
            )
            .needs(Permission::to_manage(ResourceType::REPLICA_SET))
            .needs(Permission::on(ResourceType::POD, &["list", "watch"]))
    }
}
