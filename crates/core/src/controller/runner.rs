//! One controller's life in a manager: standing by, refreshing its caches, serving, and stepping down.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::caches_in_use::{CachesInUse, until};
use super::rehearsal::Understudy;
use super::term::{Service, Term};
use super::upstream::Sentry;
use crate::api::Fence;
use crate::election::{Candidate, LastVersions, Readiness};
use crate::events::Recorder;

/// How long a stopping controller keeps sending its remaining events.
const EVENT_FLUSH: Duration = Duration::from_millis(300);
/// How long it waits for its last writes to show in its caches.
const LAST_WRITES: Duration = Duration::from_millis(200);

pub(super) struct Runner {
    pub name: String,
    pub service: Arc<dyn Service>,
    /// `None` for a controller that is not a workload, and so keeps no ledgers.
    pub understudy: Option<Arc<dyn Understudy>>,
    /// Set by a term that has ended with every write seen.
    pub last_versions: Mutex<Option<LastVersions>>,
    pub term: Term,
    pub caches: CachesInUse,
    pub recorder: Recorder,
    /// Sealed at shutdown, while `events` stays open a little longer.
    pub work: Fence,
    pub events: Fence,
    /// `None` without leader election.
    pub candidate: Option<Candidate>,
    /// `None` for a controller that does not stand down.
    pub sentry: Option<Sentry>,
    pub readiness: Readiness,
}

impl Runner {
    pub async fn run(&self, shutdown: &CancellationToken) {
        let Some(candidate) = &self.candidate else {
            self.work.open(None);
            self.events.open(None);
            return self.lead(shutdown).await;
        };
        let standing_by = || !candidate.election.has_warm_standby || self.caches.warm_up();
        while let Some(mut tenure) = candidate.acquire(shutdown, &standing_by).await {
            self.caches.take_over_from(tenure.handed_over.take(), tenure.version());
            tokio::select! {
                biased;
                why = candidate.keep(&mut tenure) => {
                    warn!(controller = self.name, "stopped leading: {why}");
                    self.caches.list_again();
                }
                () = self.lead(shutdown) => {
                    let versions = self.last_versions.lock().take();
                    return candidate.release(tenure, versions).await;
                }
            }
        }
    }

    /// Returns at shutdown.
    async fn lead(&self, shutdown: &CancellationToken) {
        self.readiness.set_unready("is listing objects");
        if let Some(sentry) = &self.sentry {
            sentry.guard(|| self.serve(), shutdown.cancelled()).await;
        } else if shutdown.run_until_cancelled(self.caches.refresh()).await.is_some() {
            self.serve().await;
        }
        let _ = timeout(EVENT_FLUSH, self.recorder.flushed()).await;
    }

    /// One term. The caches must be fresh.
    async fn serve(&self) {
        self.readiness.set_ready();
        info!(controller = self.name, "started");
        let _term = self.term.begin();
        self.service.serve().await;
        if let Some(candidate) = &self.candidate
            && candidate.election.has_warm_standby
        {
            *self.last_versions.lock() = self.versions_to_hand_over().await;
        }
    }

    /// `None` unless the caches soon show every write of the term.
    async fn versions_to_hand_over(&self) -> Option<LastVersions> {
        let understudy = self.understudy.as_ref()?;
        let deadline = Instant::now() + LAST_WRITES;
        if !until(deadline, |waker| understudy.has_seen_own_writes(waker)).await {
            return None;
        }
        self.caches.last_versions()
    }
}
