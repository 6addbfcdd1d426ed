//! The Job controller's settings, and its place in a manager.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::{Environment, Explanations, Permission, Service, ToExplain, WorkloadController};
use oarsman_core::object::{Time, fnv1};
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ResourceType};

use crate::job::BUILT_IN;
use crate::workload::Jobs;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Runs Jobs, and frees the pods that they leave behind.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobController {
    workers: Option<usize>,
    manager: String,
}

impl JobController {
    /// A controller for the Jobs that upstream would run. It syncs as many at once as it can serve.
    pub fn new() -> Self {
        Self {
            workers: None,
            manager: BUILT_IN.into(),
        }
    }

    /// Syncs at most this many Jobs of each namespace at once.
    pub fn workers(self, workers: usize) -> Self {
        Self {
            workers: Some(workers),
            ..self
        }
    }

    /// Runs exactly the Jobs whose `spec.managedBy` is `name`. Upstream skips those, so it can stay on.
    pub fn managed_by(self, name: impl Into<String>) -> Self {
        Self {
            manager: name.into(),
            ..self
        }
    }

    fn on_the_loop(&self) -> WorkloadController<Jobs> {
        let Self { workers, manager } = self.clone();
        let controller = WorkloadController::new(move |watches| Jobs::new(watches, &manager, workers))
            .workers(workers)
            .retry_delays(FIRST_RETRY, LONGEST_RETRY)
            .needs(Permission::to_manage(ResourceType::POD));
        if self.manager == BUILT_IN {
            controller.replaces(self.name())
        } else {
            controller
        }
    }
}

impl Default for JobController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for JobController {
    fn name(&self) -> String {
        "job".into()
    }

    fn lease_suffix(&self) -> String {
        if self.manager == BUILT_IN {
            return self.name();
        }
        // The hash keeps apart names that differ only in what a Lease's name cannot hold.
        let readable = self
            .manager
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("job-{readable}-{:08x}", fnv1(self.manager.bytes()))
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
