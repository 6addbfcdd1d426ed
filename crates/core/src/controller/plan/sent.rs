//! What became of a write.

use std::time::Duration;

use bytes::Bytes;

use super::write::Write;
use crate::controller::runtime::forecast::Action;
use crate::controller::sync::synced::SyncError;
use crate::object::Meta;

/// A write that was tried. One that was held back has none.
#[non_exhaustive]
pub struct Sent {
    /// As it was planned.
    pub write: Write,
    /// Why it failed. A `fold` that takes this out keeps it from failing the sync.
    pub error: Option<SyncError>,
    /// What a create has stored.
    pub created: Option<Meta>,
    /// What a dry run was answered.
    pub answer: Bytes,
}

/// All that one sync did, for metrics.
#[non_exhaustive]
pub struct SyncSummary<'a, S> {
    /// In the order of the stages.
    pub sent: &'a [Sent],
    /// The status as the server holds it now.
    pub stored: &'a S,
    /// Why the sync failed.
    pub error: Option<&'a SyncError>,
    /// From the start of the plan.
    pub took: Duration,
}

impl Sent {
    /// Whether it did this, and succeeded.
    pub fn did(&self, action: Action) -> bool {
        self.write.action == action && self.error.is_none()
    }

    pub(crate) fn new(write: Write) -> Self {
        Self {
            write,
            error: None,
            created: None,
            answer: Bytes::new(),
        }
    }
}
