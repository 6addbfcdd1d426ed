//! One controller's life in a manager: standing by, refreshing its caches, serving, and stepping down.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::environment::CachesInUse;
use super::term::{Service, Term};
use super::upstream::Sentry;
use crate::api::Fence;
use crate::election::{Candidate, Readiness};
use crate::events::Recorder;

/// How long a stopping controller keeps sending its remaining events.
const EVENT_FLUSH: Duration = Duration::from_millis(300);

pub(super) struct Runner {
    pub name: String,
    pub service: Arc<dyn Service>,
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
        while let Some(mut tenure) = candidate.acquire(shutdown).await {
            tokio::select! {
                biased;
                why = candidate.keep(&mut tenure) => warn!(controller = self.name, "stopped leading: {why}"),
                () = self.lead(shutdown) => return candidate.release(tenure).await,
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
    }
}
