//! One controller's life in a manager: standing by, refreshing its caches, serving, and stepping down.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::environment::CachesInUse;
use super::term::{Service, Term};
use crate::api::Fence;
use crate::election::Candidate;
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
    /// Why it could not work or take over now.
    pub unready: Arc<Mutex<Option<&'static str>>>,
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
        *self.unready.lock() = Some("is listing objects");
        for cache in &self.caches.optional {
            drop(cache.refresh());
        }
        let refreshed = join_all(self.caches.required.iter().map(|cache| cache.refresh()));
        if shutdown.run_until_cancelled(refreshed).await.is_some() {
            *self.unready.lock() = None;
            info!(controller = self.name, "started");
            let _term = self.term.begin();
            self.service.serve().await;
        }
        let _ = timeout(EVENT_FLUSH, self.recorder.flushed()).await;
    }
}
