//! The CronJob controller's settings, and its place in a manager.

use oarsman_core::controller::{Permission, WorkloadController, WorkloadSettings};
use oarsman_core::cron::Zone;
use oarsman_core::{Controller, ResourceType};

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
            default_zone: Zone::of_process(),
        }
    }

    /// Syncs at most this many CronJobs of each namespace at once.
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
            ..self
        }
    }

    /// The zone of the CronJobs that name none, in place of the process's. Upstream takes that of its own process, and
    /// switching to another one doubles or loses runs.
    pub fn default_zone(self, default_zone: Zone) -> Self {
        Self { default_zone, ..self }
    }
}

impl Default for CronJobController {
    fn default() -> Self {
        Self::new()
    }
}

impl WorkloadSettings for CronJobController {
    fn controller(&self) -> impl Controller {
        let default_zone = self.default_zone.clone();
        WorkloadController::new(move |watches| CronJobs::new(watches, default_zone.clone()))
            .workers(self.workers)
            .replaces("cronjob")
            .needs(Permission::on(
                ResourceType::JOB,
                &["get", "list", "watch", "create", "patch", "delete"],
            ))
    }
}
