//! Terms: the times in which a controller leads, each begun with fresh caches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

/// Work that runs during each of a controller's terms.
pub trait Service: Send + Sync {
    /// Works until [`Term::ending`] completes. The future is dropped if the Lease is lost.
    fn serve(&self) -> BoxFuture<'_, ()>;
}

/// Tells one controller whether it is in a term, and when to stop.
#[derive(Clone)]
pub struct Term {
    active: Arc<AtomicBool>,
    shutdown: CancellationToken,
}

/// The term lasts until this is dropped.
pub(super) struct ActiveTerm<'a>(&'a Term);

impl Term {
    /// Outside a term, changes can be ignored, since each term begins by looking at everything.
    pub fn is_active(&self) -> bool {
        self.active.load(Ordering::Relaxed)
    }

    /// Completes when the manager is shutting down.
    pub async fn ending(&self) {
        self.shutdown.cancelled().await;
    }

    pub(super) fn new(shutdown: CancellationToken) -> Self {
        Self {
            active: Arc::default(),
            shutdown,
        }
    }

    pub(super) fn begin(&self) -> ActiveTerm<'_> {
        self.active.store(true, Ordering::Relaxed);
        ActiveTerm(self)
    }
}

impl Drop for ActiveTerm<'_> {
    fn drop(&mut self) {
        self.0.active.store(false, Ordering::Relaxed);
    }
}
