//! A manager's controllers, wired up to plan and never to write. A shadow is built on this.

use std::sync::Arc;

use futures::future::{BoxFuture, join};

use super::caches_in_use::CachesInUse;
use super::concurrently::run_all;
use super::health::Health;
use super::planner::Planner;
use crate::api::Client;
use crate::cache::Cache;
use crate::election::Readiness;
use crate::events::StoredEvent;

/// What [`Manager::build_dry`](crate::Manager::build_dry) makes. Its caches apply their changes in one order, the server's.
#[must_use]
pub struct DryRuntime {
    /// One for each controller that is a [`Workload`](crate::controller::Workload).
    pub planners: Vec<Arc<dyn Planner>>,
    /// The manager's.
    pub client: Client,
    /// The events of the manager's namespace.
    pub events: Cache<StoredEvent>,
    /// It is ready once everything has been listed, and for as long as the watches work.
    pub health: Health,
    pub(crate) readiness: Readiness,
    pub(crate) background: Vec<BoxFuture<'static, ()>>,
    pub(crate) caches: CachesInUse,
}

impl DryRuntime {
    /// Keeps the caches current for ever, and runs `work` once they have been listed.
    pub async fn run(self, work: impl Future<Output = ()>) {
        let list_and_work = async {
            self.readiness.set_unready("is listing objects");
            self.caches.refresh().await;
            self.readiness.set_ready();
            work.await;
        };
        join(run_all(self.background), list_and_work).await;
    }
}
