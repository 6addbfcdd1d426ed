//! The StatefulSet controller's settings, and its place in a manager.

use std::sync::Arc;

use oarsman_core::controller::{Environment, Explanations, Permission, Service, ToExplain, WorkloadController};
use oarsman_core::object::Time;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ResourceType};

use crate::workload::StatefulSets;

/// Keeps each StatefulSet's pods, claims and revisions.
#[derive(Clone, Debug)]
#[must_use]
pub struct StatefulSetController {
    workers: Option<usize>,
}

impl StatefulSetController {
    /// A controller that syncs as many sets at once as it can serve.
    pub fn new() -> Self {
        Self { workers: None }
    }

    /// Syncs at most this many sets of each namespace at once.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers) }
    }

    fn on_the_loop(&self) -> WorkloadController<StatefulSets> {
        WorkloadController::new(StatefulSets::new)
            .workers(self.workers)
            .replaces(self.name())
            .needs(Permission::to_manage(ResourceType::POD))
            .needs(Permission::to_manage(ResourceType::CONTROLLER_REVISION))
            .needs(
                Permission::to_manage(ResourceType::PERSISTENT_VOLUME_CLAIM)
                    .because("No claim is ever deleted, but admission asks for `delete` before its owners may change."),
            )
            .needs(
                Permission::on(ResourceType::POD, &["update"])
                    .part("finalizers")
                    .because("Admission asks for this before a pod may own a claim."),
            )
            .needs(
                Permission::on(ResourceType::POD_TEMPLATE, &["create"])
                    .or_else("a default that the server adds to a template is told from an edit by reading a pod"),
            )
    }
}

impl Default for StatefulSetController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for StatefulSetController {
    fn name(&self) -> String {
        "statefulset".into()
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
