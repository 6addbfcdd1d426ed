//! The Deployment controller's settings, and its place in a manager.

use std::sync::Arc;

use oarsman_core::controller::{Environment, Explanations, Permission, Service, ToExplain, WorkloadController};
use oarsman_core::object::Time;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ResourceType};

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
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers) }
    }

    fn on_the_loop(&self) -> WorkloadController<Deployments> {
        WorkloadController::new(Deployments::new)
            .workers(self.workers)
            .replaces(self.name())
            .needs(
                Permission::on(ResourceType::DEPLOYMENT, &["patch"])
                    .because("For the annotation deprecated.deployment.rollback.to."),
            )
            .needs(Permission::to_manage(ResourceType::REPLICA_SET))
            .needs(Permission::on(ResourceType::POD, &["list", "watch"]))
    }
}

impl Default for DeploymentController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for DeploymentController {
    fn name(&self) -> String {
        "deployment".into()
    }

    fn permissions(&self) -> Vec<Permission> {
        self.on_the_loop().permissions()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        Box::new(self.on_the_loop()).install(env)
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        objects: &'a ToExplain,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanations, ApiError>> {
        Box::pin(async move { self.on_the_loop().explain(client, objects, now).await })
    }
}
