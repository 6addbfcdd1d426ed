//! The finalizer and annotations by which a Job keeps track of its pods.

use oarsman_core::pods::Pod;

/// Keeps a pod until its Job has counted it.
pub const TRACKING_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const INDEX_IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
/// On the pods of a Job with `managedBy`, so that their orphans can be told from upstream's.
pub const MANAGED_BY: &str = "oarsman/managed-by";

/// The annotations that the pod cache must keep.
pub const ANNOTATIONS: &[&str] = &[COMPLETION_INDEX, INDEX_FAILURES, INDEX_IGNORED_FAILURES, MANAGED_BY];

/// What a Job has written on its pod.
pub trait JobPod {
    /// Whether it holds the tracking finalizer.
    fn is_tracked(&self) -> bool;
    fn index(&self) -> Option<u32>;
    /// How many earlier pods of its index failed, and counted.
    fn failures(&self) -> u32;
    /// How many earlier pods of its index failed, and were ignored by the failure policy.
    fn ignored_failures(&self) -> u32;

    fn attempts(&self) -> u32 {
        self.failures().saturating_add(self.ignored_failures())
    }
}

impl JobPod for Pod {
    fn is_tracked(&self) -> bool {
        self.meta.finalizers.contains(TRACKING_FINALIZER)
    }

    fn index(&self) -> Option<u32> {
        number(self, COMPLETION_INDEX)
    }

    fn failures(&self) -> u32 {
        number(self, INDEX_FAILURES).unwrap_or(0)
    }

    fn ignored_failures(&self) -> u32 {
        number(self, INDEX_IGNORED_FAILURES).unwrap_or(0)
    }
}

/// Upstream reads these as signed 32-bit numbers, and skips negative ones.
fn number(pod: &Pod, annotation: &str) -> Option<u32> {
    let number: i32 = pod.annotations.get(annotation)?.parse().ok()?;
    number.try_into().ok()
}
