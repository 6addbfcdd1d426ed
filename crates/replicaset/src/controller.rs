//! The ReplicaSet controller's settings, and its place in a manager.

use oarsman_core::controller::{Permission, WorkloadController, WorkloadSettings};
use oarsman_core::{Controller, ResourceType};

use crate::spread::to_watch_nodes;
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
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
        }
    }
}

impl Default for ReplicaSetController {
    fn default() -> Self {
        Self::new()
    }
}

impl WorkloadSettings for ReplicaSetController {
    fn controller(&self) -> impl Controller {
        WorkloadController::new(ReplicaSets::new)
            .workers(self.workers)
            .replaces("replicaset")
            .inherits_from(ResourceType::DEPLOYMENT)
            .inherits_from(ResourceType::NAMESPACE)
            .needs(Permission::to_manage(ResourceType::POD).assists_with(&["delete"]))
            .needs(to_watch_nodes())
    }
}
