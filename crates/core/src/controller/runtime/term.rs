//! Terms: the times in which a controller leads, each begun with fresh caches.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Work that runs during each of a controller's terms.
pub trait Service: Send + Sync {
    /// Works until [`Term::ending`] completes. The future is dropped if the Lease is lost, or the controller stands
    /// down.
    fn serve(&self) -> BoxFuture<'_, ()>;
}

/// Tells one controller whether it is in a term, and when to stop.
#[derive(Clone)]
pub struct Term {
    activity: Arc<Mutex<Activity>>,
    shutdown: CancellationToken,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Activity {
    #[default]
    Idle,
    DryRun,
    Serving,
}

/// The term, or the dry run, lasts until this is dropped.
pub(crate) struct Ongoing<'a>(&'a Term);

impl Term {
    /// Outside a term, changes can be ignored, since each term begins by looking at everything.
    pub fn is_active(&self) -> bool {
        *self.activity.lock() == Activity::Serving
    }

    /// Completes when the manager is shutting down.
    pub async fn ending(&self) {
        self.shutdown.cancelled().await;
    }

    pub(crate) fn new(shutdown: CancellationToken) -> Self {
        Self {
            activity: Arc::default(),
            shutdown,
        }
    }

    /// Whether owners are being planned, in a term or in a dry run.
    pub(crate) fn is_planning(&self) -> bool {
        *self.activity.lock() != Activity::Idle
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        *self.activity.lock() == Activity::DryRun
    }

    pub(crate) fn begin(&self) -> Ongoing<'_> {
        *self.activity.lock() = Activity::Serving;
        Ongoing(self)
    }

    pub(crate) fn begin_dry_run(&self) -> Ongoing<'_> {
        *self.activity.lock() = Activity::DryRun;
        Ongoing(self)
    }
}

impl Drop for Ongoing<'_> {
    fn drop(&mut self) {
        *self.0.activity.lock() = Activity::Idle;
    }
}
