//! The StatefulSet controller's settings, and its place in a manager.

use oarsman_core::controller::{Permission, WorkloadController, WorkloadSettings};
use oarsman_core::pods::resize;
use oarsman_core::pods::revisions::RevisionSource;
use oarsman_core::{Controller, ResourceType};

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
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
        }
    }
}

impl Default for StatefulSetController {
    fn default() -> Self {
        Self::new()
    }
}

impl WorkloadSettings for StatefulSetController {
    fn controller(&self) -> impl Controller {
        let [revisions, dry_runs] = RevisionSource::permissions();
        WorkloadController::new(StatefulSets::new)
            .workers(self.workers)
            .replaces("statefulset")
            .inherits_from(ResourceType::NAMESPACE)
            .needs(Permission::to_manage(ResourceType::POD).assists_with(&["patch", "delete"]))
            .needs(resize::permission())
            .needs(revisions)
            .needs(
                Permission::to_manage(ResourceType::PERSISTENT_VOLUME_CLAIM)
                    .assists_with(&["patch"])
                    .because("No claim is ever deleted, but admission asks for `delete` before its owners may change."),
            )
            .needs(
                Permission::on(ResourceType::POD, &["update"])
                    .part("finalizers")
                    .because("Admission asks for this before a pod may own a claim."),
            )
            .needs(dry_runs)
    }
}
