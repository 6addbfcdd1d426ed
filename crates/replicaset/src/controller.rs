//! The ReplicaSet controller's settings, and its place in a manager.

use std::sync::Arc;

use oarsman_core::controller::{Environment, Explanations, Permission, Service, ToExplain, WorkloadController};
use oarsman_core::object::Time;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ResourceType};

use crate::spread::Node;
use crate::workload::ReplicaSets;

/// Keeps each ReplicaSet at its number of pods.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReplicaSetController {
    workers: Option<usize>,
}

impl ReplicaSetController {
    /// A controller that syncs as many sets at once as it can serve.
    pub fn new() -> Self {
        Self { workers: None }
    }

    /// Syncs at most this many sets of each namespace at once.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers) }
    }

    fn on_the_loop(&self) -> WorkloadController<ReplicaSets> {
        WorkloadController::new(ReplicaSets::new)
            .workers(self.workers)
            .replaces(self.name())
            .needs(Permission::to_manage(ResourceType::POD))
            .needs(Node::permission())
    }
}

impl Default for ReplicaSetController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for ReplicaSetController {
    fn name(&self) -> String {
        "replicaset".into()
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
