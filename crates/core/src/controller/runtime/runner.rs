//! One controller's life in a manager: standing by, refreshing its caches, serving, and stepping down.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::caches_in_use::{CachesInUse, until};
use super::planner::Planner;
use super::term::{Service, Term};
use crate::api::Fence;
use crate::election::{Candidate, LastVersions, Readiness};
use crate::events::Recorder;

/// How long a stopping controller keeps sending its remaining events.
const EVENT_FLUSH: Duration = Duration::from_millis(300);
/// How long it waits for its last writes to show in its caches.
const LAST_WRITES: Duration = Duration::from_millis(200);

pub(crate) struct Runner {
    pub terms: Arc<Terms>,
    /// Runs in place of `terms`, and decides when those do.
    pub guard: Option<Arc<dyn Service>>,
    pub recorder: Recorder,
    /// Sealed at shutdown, while `events` stays open a little longer.
    pub work: Fence,
    pub events: Fence,
    /// `None` without leader election.
    pub candidate: Option<Candidate>,
}

/// Serves one term each time that it is called. The caches must be fresh.
pub(crate) struct Terms {
    pub name: String,
    pub service: Arc<dyn Service>,
    /// `None` unless it has ledgers to go by, and a warm standby to hand over to.
    pub hands_over: Option<Arc<dyn Planner>>,
    /// Set by a term that has ended with every write seen.
    pub last_versions: Mutex<Option<LastVersions>>,
    pub term: Term,
    pub caches: CachesInUse,
    pub readiness: Readiness,
}

impl Runner {
    pub async fn run(&self, shutdown: &CancellationToken) {
        let Some(candidate) = &self.candidate else {
            self.work.open(None);
            self.events.open(None);
            return self.lead(shutdown).await;
        };
        let Terms {
            name,
            caches,
            last_versions,
            ..
        } = &*self.terms;
        let standing_by = || !candidate.election.has_warm_standby || caches.warm_up();
        while let Some(mut tenure) = candidate.acquire(shutdown, &standing_by).await {
            caches.take_over_from(tenure.handed_over.take(), tenure.version());
            tokio::select! {
                biased;
                why = candidate.keep(&mut tenure) => {
                    warn!(controller = name, "stopped leading: {why}");
                    caches.list_again();
                }
                () = self.lead(shutdown) => {
                    let versions = last_versions.lock().take();
                    return candidate.release(tenure, versions).await;
                }
            }
        }
    }

    /// Returns at shutdown.
    async fn lead(&self, shutdown: &CancellationToken) {
        let terms = &self.terms;
        terms.readiness.set_unready("is listing objects");
        if let Some(guard) = &self.guard {
            guard.serve().await;
        } else if shutdown.run_until_cancelled(terms.caches.refresh()).await.is_some() {
            terms.serve().await;
        }
        let _ = timeout(EVENT_FLUSH, self.recorder.flushed()).await;
    }
}

impl Service for Terms {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.readiness.set_ready();
            info!(controller = self.name, "started");
            let _term = self.term.begin();
            self.service.serve().await;
            *self.last_versions.lock() = self.versions_to_hand_over().await;
        })
    }
}

impl Terms {
    /// `None` unless the caches soon show every write of the term.
    async fn versions_to_hand_over(&self) -> Option<LastVersions> {
        let planner = self.hands_over.as_ref()?;
        let deadline = Instant::now() + LAST_WRITES;
        if !until(deadline, |waker| planner.poll_own_writes_seen(waker)).await {
            return None;
        }
        self.caches.last_versions()
    }
}
