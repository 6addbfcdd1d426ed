//! The CronJob controller's settings, and its place in a manager.

use std::sync::Arc;

use oarsman_core::controller::{Environment, Explanations, Permission, Service, ToExplain, WorkloadController};
use oarsman_core::object::{Time, Zone};
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ResourceType};

use crate::workload::CronJobs;

/// Starts each CronJob's Jobs on its schedule.
#[derive(Clone, Debug)]
#[must_use]
pub struct CronJobController {
    workers: Option<usize>,
    default_zone: Zone,
}

impl CronJobController {
    /// A controller that syncs as many CronJobs at once as it can serve.
    pub fn new() -> Self {
        Self {
            workers: None,
            default_zone: Zone::UTC,
        }
    }

    /// Syncs at most this many CronJobs of each namespace at once.
    pub fn workers(self, workers: usize) -> Self {
        Self {
            workers: Some(workers),
            ..self
        }
    }

    /// The zone of the CronJobs that name none, in place of UTC. Upstream takes the local zone of its process, and
    /// switching to another one doubles or loses runs.
    pub fn default_zone(self, default_zone: Zone) -> Self {
        Self { default_zone, ..self }
    }

    fn on_the_loop(&self) -> WorkloadController<CronJobs> {
        let default_zone = self.default_zone.clone();
        WorkloadController::new(move |watches| CronJobs::new(watches, default_zone.clone()))
            .workers(self.workers)
            .replaces(self.name())
            .needs(Permission::on(
                ResourceType::JOB,
                &["get", "list", "watch", "create", "delete"],
            ))
    }
}

impl Default for CronJobController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for CronJobController {
    fn name(&self) -> String {
        "cronjob".into()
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
