//! The Job controller's settings, and its place in a manager.

use std::time::Duration;

use oarsman_core::controller::{Permission, WorkloadController, WorkloadSettings};
use oarsman_core::object::fnv1;
use oarsman_core::{Controller, ResourceType};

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
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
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
}

impl Default for JobController {
    fn default() -> Self {
        Self::new()
    }
}

impl WorkloadSettings for JobController {
    fn controller(&self) -> impl Controller {
        let Self { workers, manager } = self.clone();
        let controller = WorkloadController::new(move |watches| Jobs::new(watches, &manager))
            .workers(workers)
            .retry_delays(FIRST_RETRY, LONGEST_RETRY)
            .inherits_from(ResourceType::CRON_JOB)
            .inherits_from(ResourceType::NAMESPACE)
            .needs(Permission::to_manage(ResourceType::POD).assists_with(&["delete"]));
        if self.manager == BUILT_IN {
            return controller.replaces("job");
        }
        // The hash keeps apart names that differ only in what a Lease's name cannot hold.
        let readable = self
            .manager
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        controller.leased_as(format!("job-{readable}-{:08x}", fnv1(self.manager.bytes())))
    }
}
