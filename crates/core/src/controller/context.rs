//! One sync's means of acting. Every write goes through the owner's ledger, so the next sync sees it in the caches.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oarsman_queue::WorkQueue;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::dispatcher::Dispatcher;
use super::ledger::{Stored, Target};
use super::owner_state::OwnerState;
use super::quota::QuotaLines;
use super::synced::SyncError;
use crate::api::{ApiClient, ApiError, Client, Random, Request};
use crate::cache::{Cache, Cached, Group, Part, Waker, Watched};
use crate::events::{Budget, EventType, Recorder, Subject};
use crate::object::{Decoder, Meta, ObjectKey, OwnerRef, ResourceType, Time, Version};

/// How long a sync keeps creating children while other owners wait for their turn.
const TURN: Duration = Duration::from_secs(1);
const WARNINGS_REMEMBERED: usize = 1000;

/// What all syncs of one controller act through.
pub(super) struct Connections {
    pub resource: ResourceType,
    pub owners: Arc<dyn Watched>,
    pub client: Client,
    pub recorder: Recorder,
    pub random: Random,
    pub queue: WorkQueue<ObjectKey>,
    pub dispatcher: Dispatcher<ObjectKey>,
    pub quotas: QuotaLines,
}

impl Connections {
    pub fn vital_event(&self, owner: &Meta, kind: EventType, reason: &str, message: String) {
        let subject = Subject::new(&self.resource, owner);
        self.recorder.record_from(Budget::Vital, subject, kind, reason, message);
    }
}

/// What [`Workload::apply`](super::Workload::apply) writes, records and logs through, for one sync of one owner.
pub struct SyncContext<'a> {
    /// The time for which the plan was made.
    pub now: Time,
    pub(super) resource: &'a ResourceType,
    pub(super) owner: &'a Meta,
    pub(super) state: &'a OwnerState,
    pub(super) connections: &'a Connections,
    /// The owner's version after this sync's status writes.
    pub(super) version: Mutex<Version>,
    pub(super) tally: Mutex<Tally>,
    /// Queues the owner.
    waker: &'a Waker,
    started: Instant,
    has_warned: AtomicBool,
    keeps_candidates: AtomicBool,
}

/// How a sync's writes have fared so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub successes: usize,
    pub timeouts: usize,
    /// Those that the server gave, as opposed to those that were repeated to an owner waiting in line.
    pub quota_refusals: usize,
}

/// Writes.
impl SyncContext<'_> {
    /// Creates the object in `body` under a name that the controller has chosen.
    ///
    /// An owner that a quota has refused waits in line. Until its turn, this sends nothing and repeats the refusal.
    pub async fn create<T: Cached>(&self, cache: &Cache<T>, key: &ObjectKey, body: String) -> Result<(), ApiError> {
        let kind = cache.resource();
        if let Some(refusal) = self.state.term.lock().quotas.holds_back(self.owner, kind) {
            return Err(refusal);
        }
        let request = Request::create(kind, key, body);
        let result = self.send(Target::new(cache.watched(), key.clone()), request).await;
        let mut term = self.state.term.lock();
        let stored = result.inspect_err(|error| {
            let lines = &self.connections.quotas;
            term.quotas.refused(lines, self.owner, kind, error, self.waker);
        })?;
        term.quotas.admitted(kind, self.now + self.elapsed());
        let Some(stored) = stored else { return Ok(()) };
        // Only the arrival of its own child wakes an owner, and admission may have made this one nobody's.
        if stored
            .meta
            .controller
            .is_none_or(|controller| controller.uid != self.owner.uid)
        {
            self.again();
        }
        if let Ok(child) = T::decode(&stored.json, &mut cache.decoder()) {
            term.progress(&cache.watched()).created.push(Arc::new(child));
        }
        Ok(())
    }

    /// What this sync has created so far, in the form of [`Ownership::created`](super::Ownership::created).
    pub fn created<T: Cached>(&self, cache: &Cache<T>) -> Vec<Arc<T>> {
        let mut term = self.state.term.lock();
        let created = term.progress(&cache.watched()).created.iter();
        created.filter_map(|child| child.clone().downcast().ok()).collect()
    }

    /// Sends a patch, a replacement or a delete of `object`. Returns its new metadata, except from a delete.
    pub async fn change<T: Cached>(
        &self,
        cache: &Cache<T>,
        object: &Meta,
        request: Request,
    ) -> Result<Option<Meta>, ApiError> {
        let stored = self.send(Target::existing(cache.watched(), object), request).await?;
        Ok(stored.map(|stored| stored.meta))
    }

    /// Deletes this very object, never a namesake. Its own finalizers decide what becomes of its dependents.
    pub async fn delete<T: Cached>(&self, cache: &Cache<T>, object: &Meta) -> Result<(), ApiError> {
        let request = Request::delete_by_uid(cache.resource(), &object.key, &object.uid);
        self.change(cache, object, request).await.map(drop)
    }

    /// Asks the server whether the owner is still as the plan saw it: the same UID and generation, and not being deleted.
    /// Call it just before each write that cannot be taken back, since a cache can be behind by any amount.
    pub async fn confirm_owner(&self) -> Result<(), SyncError> {
        let live = match self.read_metadata(self.resource, &self.owner.key).await {
            Err(ApiError::NotFound(_)) => return Err(SyncError::Overtaken("the owner has gone")),
            other => other?,
        };
        if live.uid == self.owner.uid && live.generation == self.owner.generation && live.deleted.is_none() {
            return Ok(());
        }
        let owners = self.connections.owners.clone();
        self.state.ledger.await_version(owners, live.version);
        Err(SyncError::Overtaken("the owner has changed, or is being deleted"))
    }

    /// The reference that makes the owner a child's controller.
    pub fn owner_reference(&self) -> OwnerRef {
        self.owner.as_controller(self.resource)
    }

    /// For reads and dry runs. A write sent this way would bypass the ledger.
    pub fn client(&self) -> &Client {
        &self.connections.client
    }

    /// Queues another sync, and holds it back until `cache` shows an object that a live read has found.
    pub fn await_in<T: Cached>(&self, cache: &Cache<T>, object: &Meta) {
        self.state.ledger.await_version(cache.watched(), object.version);
        self.again();
    }
}

/// Events and logs, all about the owner.
impl SyncContext<'_> {
    /// Records an event. `reason` is one word in CamelCase.
    pub fn event(&self, kind: EventType, reason: &str, message: impl Into<String>) {
        self.has_warned.fetch_or(kind == EventType::Warning, Ordering::Relaxed);
        self.connections
            .recorder
            .record(Subject::new(self.resource, self.owner), kind, reason, message);
    }

    /// The same, for an event that names a cause. A flood of ordinary events about the owner cannot crowd it out.
    pub fn vital_event(&self, kind: EventType, reason: &str, message: impl Into<String>) {
        self.connections.vital_event(self.owner, kind, reason, message.into());
    }

    /// Logs a line at the level `info`.
    pub fn log(&self, line: impl Display) {
        tracing::info!(kind = self.resource.kind(), object = %self.owner.key, "{line}");
    }

    /// A Warning event for a failure, unless that only came of stopping, of the namespace being deleted, or of still
    /// waiting for a quota.
    pub fn report(&self, error: &SyncError, reason: &str, message: impl Into<String>) {
        let is_no_news = |error: &ApiError| {
            *error == ApiError::Fenced
                || error.is_namespace_terminating()
                || error.is_quota() && self.tally.lock().quota_refusals == 0
        };
        if !error.api().is_some_and(is_no_news) {
            self.event(EventType::Warning, reason, message);
        }
    }

    /// A Warning event and a log line, once for each message.
    pub fn warn_once(&self, reason: &str, message: &str) {
        let warned = &mut self.state.term.lock().warned;
        if !warned.iter().any(|other| other == message) {
            tracing::warn!(kind = self.resource.kind(), object = %self.owner.key, "{message}");
            self.vital_event(EventType::Warning, reason, message);
            if warned.len() == WARNINGS_REMEMBERED {
                warned.remove(0);
            }
            warned.push(message.to_owned());
        }
    }
}

/// Time and turns.
impl SyncContext<'_> {
    /// How long the sync has run.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Runs another sync after this one.
    pub fn again(&self) {
        self.connections.queue.add(self.owner.key.clone());
    }

    /// Whether a long sync should stop because other owners wait for their turn. If so, another is queued.
    pub fn must_yield(&self) -> bool {
        let must_yield = self.elapsed() >= TURN && self.connections.dispatcher.holds_up_others(&self.owner.key);
        if must_yield {
            self.again();
        }
        must_yield
    }

    /// The owner's children that changed or went since the plan was made. The next plan sees them again.
    pub fn later_news<C: Cached>(&self, cache: &Cache<C>) -> Vec<Arc<C>> {
        let mut term = self.state.term.lock();
        let progress = term.progress(&cache.watched());
        let departed = progress
            .departed
            .iter()
            .filter_map(|child| child.clone().downcast().ok());
        let changed = cache.group(
            &Group::Owned(self.owner.uid.clone()),
            &[Part::Live, Part::Settled],
            progress.seen,
        );
        departed.chain(changed).collect()
    }
}

impl<'a> SyncContext<'a> {
    pub(super) fn begin(
        connections: &'a Connections,
        owner: &'a Meta,
        state: &'a OwnerState,
        waker: &'a Waker,
        now: Time,
    ) -> Self {
        let started = Instant::now();
        state.term.lock().pacer.sync_started(started);
        Self {
            now,
            resource: &connections.resource,
            owner,
            state,
            connections,
            version: Mutex::new(owner.version),
            tally: Mutex::default(),
            waker,
            started,
            has_warned: false.into(),
            keeps_candidates: false.into(),
        }
    }

    /// A refusal that failed the sync gets a Warning event, unless the controller has recorded one of its own.
    pub(super) fn end(&self, failure: Option<&SyncError>) {
        self.state.term.lock().quotas.end_sync();
        if !self.keeps_candidates.load(Ordering::Relaxed) {
            self.state.term.lock().mark_seen_as_claimed();
        }
        let Some(failure) = failure else {
            return;
        };
        let is_race = matches!(
            failure,
            SyncError::Overtaken(_) | SyncError::Api(ApiError::NotFound(_) | ApiError::AlreadyExists(_))
        );
        if !is_race && !failure.is_transient() && !self.has_warned.load(Ordering::Relaxed) {
            self.report(failure, "FailedSync", failure.to_string());
        }
    }

    /// An adoption or release has failed, so the next sync must be offered the same objects.
    pub(super) fn keep_candidates(&self) {
        self.keeps_candidates.store(true, Ordering::Relaxed);
    }

    pub(super) fn again_after(&self, delay: Duration) {
        self.connections.queue.add_after(self.owner.key.clone(), delay);
    }

    pub(super) async fn read_metadata(&self, resource: &ResourceType, key: &ObjectKey) -> Result<Meta, ApiError> {
        let body = self.client().send(Request::get(resource, key).metadata_only()).await?;
        Ok(Decoder::default().meta(&body)?)
    }

    pub(super) async fn send(&self, target: Target, request: Request) -> Result<Option<Stored>, ApiError> {
        // Boxed, since a sync holds hundreds of these futures before it starts any.
        let result = Box::pin(self.state.ledger.send(self.client(), target, request)).await;
        let mut tally = self.tally.lock();
        match &result {
            Ok(_) => tally.successes += 1,
            Err(error) if error.ran_out_of_time() => tally.timeouts += 1,
            Err(error) if error.is_quota() => tally.quota_refusals += 1,
            Err(_) => {}
        }
        result
    }
}
