//! The DaemonSet controller's settings, and its place in a manager.

use oarsman_core::controller::{Failure, Permission, WorkloadController, WorkloadSettings, tidy_conditions};
use oarsman_core::pods::resize;
use oarsman_core::pods::revisions::RevisionSource;
use oarsman_core::{ApiError, Client, Controller, ObjectKey, ResourceType};

use crate::placement::RuntimeClass;
use crate::workload::DaemonSets;

/// Keeps one pod of each DaemonSet on every node that it selects.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DaemonSetController {
    workers: Option<usize>,
}

impl DaemonSetController {
    /// A controller that syncs as many sets at once as it can serve.
    pub fn new() -> Self {
        Self::default()
    }

    /// Syncs at most this many sets of each namespace at once.
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
        }
    }
}

impl WorkloadSettings for DaemonSetController {
    fn controller(&self) -> impl Controller {
        let [revisions, dry_runs] = RevisionSource::permissions();
        WorkloadController::new(DaemonSets::new)
            .workers(self.workers)
            .replaces("daemonset")
            .inherits_from(ResourceType::NAMESPACE)
            .needs(Permission::to_manage(ResourceType::POD).assists_with(&["patch"]))
            .needs(Permission::on(ResourceType::NODE, &["list", "watch"]))
            .needs(RuntimeClass::permission())
            .needs(resize::permission())
            .needs(revisions)
            .needs(dry_runs)
    }
}

/// Removes oarsman's `ReplicaFailure` condition from the DaemonSets of `namespace`, or of all if it is empty, and returns
/// the sets that had one. Run it after stopping the controller for good.
pub async fn remove_conditions(client: &Client, namespace: &str) -> Result<Vec<ObjectKey>, ApiError> {
    tidy_conditions(client, &ResourceType::DAEMON_SET, namespace, Failure::remove_from).await
}
