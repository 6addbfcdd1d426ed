//! One sync's means of acting: its client, its owner's ledger, events and logs.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oarsman_queue::WorkQueue;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::dispatcher::Dispatcher;
use super::ledger::Ledger;
use super::pacing::Pacer;
use super::stalls::Stalls;
use crate::api::{ApiClient, ApiError, Client, Random, Request};
use crate::cache::{Waker, Watched};
use crate::controller::runtime::environment::Role;
use crate::events::{Budget, EventType, Recorder, Subject};
use crate::object::{Decoder, Meta, ObjectKey, ResourceType, Time};

/// How long a sync keeps creating children while other owners wait for their turn.
const TURN: Duration = Duration::from_secs(1);

/// What all syncs of one controller act through.
pub(crate) struct Connections {
    pub owners: Arc<dyn Watched>,
    pub client: Client,
    pub role: Role,
    pub recorder: Recorder,
    pub random: Random,
    pub queue: WorkQueue<ObjectKey>,
    pub dispatcher: Dispatcher<ObjectKey>,
}

/// What the loop keeps about one owner between syncs. It goes when the owner does.
pub(crate) struct TrackedOwner {
    /// What is known of our own writes still holds in a later term.
    pub ledger: Arc<Ledger>,
    /// Queues the owner.
    pub waker: Waker,
    pub term: Mutex<TermState>,
}

/// What is forgotten when a term ends.
#[derive(Default)]
pub(crate) struct TermState {
    pub pacer: Pacer,
    pub stalls: Stalls,
    pub logged_hold: Option<String>,
}

/// What one sync of one owner writes, records and logs through.
pub struct SyncContext<'a> {
    /// When the sync began.
    pub now: Time,
    pub(crate) owner: &'a Meta,
    pub(crate) tracked: &'a TrackedOwner,
    pub(crate) connections: &'a Connections,
    started: Instant,
    has_warned: AtomicBool,
}

impl TrackedOwner {
    /// Counts a change, and returns how long it may wait for others.
    pub fn delay_for_event(&self, longest: Duration) -> Duration {
        self.term.lock().pacer.event(Instant::now(), longest)
    }
}

impl Connections {
    pub fn resource(&self) -> &ResourceType {
        self.owners.resource()
    }

    pub fn record(&self, budget: Budget, owner: &Meta, kind: EventType, reason: &str, message: String) {
        let subject = Subject::new(self.resource(), owner);
        self.recorder.record_from(budget, subject, kind, reason, message);
    }
}

impl<'a> SyncContext<'a> {
    /// For reads and dry runs. A write sent this way would bypass the ledger, so [`track`](Self::track) it first.
    pub fn client(&self) -> &Client {
        &self.connections.client
    }

    /// Records an event that names a cause. A flood of ordinary events about the owner cannot crowd it out.
    pub fn vital_event(&self, kind: EventType, reason: &str, message: impl Into<String>) {
        self.record(Budget::Vital, kind, reason, message.into());
    }

    pub(crate) fn begin(connections: &'a Connections, owner: &'a Meta, tracked: &'a TrackedOwner, now: Time) -> Self {
        let started = Instant::now();
        tracked.term.lock().pacer.sync_started(started);
        Self {
            now,
            owner,
            tracked,
            connections,
            started,
            has_warned: false.into(),
        }
    }

    pub(crate) fn record(&self, budget: Budget, kind: EventType, reason: &str, message: String) {
        self.connections.record(budget, self.owner, kind, reason, message);
    }

    /// Records the Warning for a failure that fails the sync, so that the loop records none of its own.
    pub(crate) fn report_failure(&self, reason: &str, message: String) {
        self.has_warned.store(true, Ordering::Relaxed);
        self.record(Budget::Ordinary, EventType::Warning, reason, message);
    }

    pub(crate) fn has_reported_failure(&self) -> bool {
        self.has_warned.load(Ordering::Relaxed)
    }

    pub(crate) fn log(&self, line: impl Display) {
        tracing::info!(kind = self.connections.resource().kind(), object = %self.owner.key, "{line}");
    }

    pub(crate) fn warn(&self, line: impl Display) {
        tracing::warn!(kind = self.connections.resource().kind(), object = %self.owner.key, "{line}");
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Runs another sync after this one.
    pub(crate) fn again(&self) {
        self.connections.queue.add(self.owner.key.clone());
    }

    pub(crate) fn again_after(&self, delay: Duration) {
        self.connections.queue.add_after(self.owner.key.clone(), delay);
    }

    /// Whether this sync has run for long, while other owners wait for their turn.
    pub(crate) fn holds_up_others(&self) -> bool {
        self.elapsed() >= TURN && self.connections.dispatcher.holds_up_others(&self.owner.key)
    }

    pub(crate) async fn read_metadata(&self, resource: &ResourceType, key: &ObjectKey) -> Result<Meta, ApiError> {
        let body = self.client().send(Request::get(resource, key).metadata_only()).await?;
        Ok(Decoder::default().meta(&body)?)
    }
}
