//! What may keep a leader from serving, as when another program does the same work.

use std::sync::Arc;

use futures::future::BoxFuture;
use prometheus_client::registry::Registry;

use super::caches_in_use::CachesInUse;

use super::term::{Service, Term};
use crate::api::{Client, Clock};
use crate::election::Readiness;
use crate::object::{Meta, ObjectKey, ResourceType};

/// An owner with this label is a guard's, and no workload controller syncs or lists it.
pub const PROBE_LABEL: &str = "oarsman-probe";

/// Decides when a manager's controllers may serve. The crate `oarsman-upstream` has one.
pub trait Guard: Send {
    /// Called once, before any controller is guarded. The future runs for as long as the manager does.
    fn start(&mut self, client: &Client, clock: Clock, registry: &mut Registry) -> BoxFuture<'static, ()>;

    /// What is to run while the controller holds its Lease, in place of its terms. It returns at shutdown.
    fn guard(&mut self, controller: Guarded) -> Arc<dyn Service>;
}

/// A controller that takes the place of another, as its [`Guard`] sees it.
#[non_exhaustive]
pub struct Guarded {
    /// Serves one term, until shutdown. [Refresh](Self::refresh_caches) the caches first.
    pub service: Arc<dyn Service>,
    /// The kind of its owners.
    pub resource: ResourceType,
    /// The name of the controller that it takes the place of.
    pub replaces: String,
    /// Tells of the shutdown.
    pub term: Term,
    /// The controller's own. It writes only while the Lease is held.
    pub client: Client,
    /// See [`Controller::lease_suffix`](crate::Controller::lease_suffix).
    pub lease_suffix: String,
    /// `None` without an election.
    pub lease: Option<ObjectKey>,
    pub(crate) caches: CachesInUse,
    pub(crate) readiness: Readiness,
}

impl Guarded {
    /// Completes when the controller's caches show every write made before the call.
    pub async fn refresh_caches(&self) {
        self.caches.refresh().await;
    }

    /// Makes the controller count as ready, although it does not serve.
    pub fn set_ready(&self) {
        self.readiness.set_ready();
    }
}

pub(crate) fn is_probe(owner: &Meta) -> bool {
    owner.labels.get(PROBE_LABEL).is_some() && owner.name().ends_with("-probe")
}
