//! One sync's means of acting. Every write goes through the owner's ledger.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oarsman_queue::WorkQueue;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::driver::{OwnerState, Tools};
use super::ledger::{Existing, Write};
use super::{Meta, Pod, Subject, SyncError, Time, Version};
use crate::cache::{Cache, Cached, Group, Part, Watched};
use crate::{ApiError, Client, EventType, ObjectKey, Request, ResourceType};

/// How long a sync keeps creating pods while other owners wait for a worker.
const TURN: Duration = Duration::from_secs(1);

pub struct Pass<'a> {
    /// The time at which the sync began.
    pub now: Time,
    pub(super) started: Instant,
    pub(super) resource: &'a ResourceType,
    pub(super) owner: &'a Meta,
    /// The owner's version after this sync's status writes.
    pub(super) version: Mutex<Version>,
    pub(super) owners: Arc<dyn Watched>,
    pub(super) state: &'a OwnerState,
    pub(super) queue: &'a WorkQueue<ObjectKey>,
    pub(super) tools: &'a Tools,
    /// Whether this sync has recorded a Warning event.
    pub(super) has_warned: AtomicBool,
}

impl Pass<'_> {
    /// For reads. A write sent this way would bypass the ledger.
    pub fn client(&self) -> &Client {
        &self.tools.client
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn pods(&self) -> &Cache<Pod> {
        &self.tools.pods
    }

    pub fn event(&self, kind: EventType, reason: &str, message: impl Into<String>) {
        self.has_warned.fetch_or(kind == EventType::Warning, Ordering::Relaxed);
        self.tools.recorder.record(Subject::new(self.resource, self.owner), kind, reason, message);
    }

    /// A log line about the owner.
    pub fn log(&self, line: impl Display) {
        tracing::info!(kind = self.resource.kind(), object = %self.owner.key, "{line}");
    }

    /// A Warning event for a failed request, unless it was never meant to be sent.
    pub fn report(&self, error: &ApiError, reason: &str, message: impl Into<String>) {
        if *error != ApiError::Fenced && !error.is_namespace_terminating() {
            self.event(EventType::Warning, reason, message);
        }
    }

    /// A Warning event for a refusal that failed the sync, unless the controller has recorded one of its own.
    pub(super) fn report_if_unreported(&self, failure: &SyncError) {
        let SyncError::Api(error) = failure else { return };
        let is_race = matches!(error, ApiError::NotFound(_) | ApiError::AlreadyExists(_));
        if !is_race && !failure.is_transient() && !self.has_warned.load(Ordering::Relaxed) {
            self.report(error, "FailedSync", error.to_string());
        }
    }

    /// A Warning event and a log line, once for each message.
    pub fn warn_once(&self, reason: &str, message: &str) {
        let warned = &mut self.state.shared.lock().warned;
        if !warned.iter().any(|other| other == message) {
            tracing::warn!(kind = self.resource.kind(), object = %self.owner.key, "{message}");
            self.event(EventType::Warning, reason, message);
            warned.push(message.to_owned());
        }
    }

    pub async fn create<T: Cached>(&self, cache: &Cache<T>, key: &ObjectKey, body: String) -> Result<(), ApiError> {
        let cache = cache.watched();
        let request = Request::create(cache.resource(), key, body);
        self.send(cache, None, request).await.map(drop)
    }

    pub async fn patch<T: Cached>(&self, cache: &Cache<T>, object: &Meta, request: Request) -> Result<(), ApiError> {
        self.send(cache.watched(), Some(object), request).await.map(drop)
    }

    /// Deletes this very object, never a namesake.
    pub async fn delete<T: Cached>(&self, cache: &Cache<T>, object: &Meta) -> Result<(), ApiError> {
        let cache = cache.watched();
        let request = Request::delete_by_uid(cache.resource(), &object.key, &object.uid);
        self.send(cache, Some(object), request).await.map(drop)
    }

    /// Holds back the next sync until `cache` shows an object that a live read found.
    pub fn await_in<T: Cached>(&self, cache: &Cache<T>, object: &Meta) {
        self.state.ledger.await_version(cache.watched(), object);
        self.again();
    }

    /// Runs another sync after this one.
    pub fn again(&self) {
        self.queue.add(self.owner.key.clone());
    }

    /// A precondition for slow start that ends a long sync, and queues another, when others wait.
    pub fn turn(&self) -> usize {
        if self.started.elapsed() < TURN || self.queue.is_empty() {
            return usize::MAX;
        }
        self.again();
        0
    }

    /// The owner's pods that changed or went since this sync began.
    pub fn later_news(&self) -> Vec<Arc<Pod>> {
        let shared = self.state.shared.lock();
        let changed = self.tools.pods.group(&self.own_group(), &[Part::Live, Part::Settled], shared.cursor);
        shared.departed.iter().cloned().chain(changed).collect()
    }

    pub(super) fn own_group(&self) -> Group {
        Group::Owned(self.owner.uid.clone())
    }

    pub(super) fn is_backlogged(&self) -> bool {
        self.queue.len() >= self.tools.workers
    }

    pub(super) async fn send(
        &self,
        cache: Arc<dyn Watched>,
        existing: Option<&Meta>,
        request: Request,
    ) -> Result<Option<Meta>, ApiError> {
        let existing = existing.map(|meta| Existing { uid: meta.uid.clone(), tracked: meta.tracked });
        let write = Write { cache, key: request.key.clone(), existing };
        // Boxed, since a sync holds hundreds of these futures before it starts any.
        Box::pin(self.state.ledger.send(&self.tools.client, write, request)).await
    }
}
