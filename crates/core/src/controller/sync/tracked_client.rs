//! A client whose writes, whatever they are, show in the caches before the owner's next sync.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::context::SyncContext;
use super::ledger::{Ledger, Target};
use crate::api::{ApiClient, ApiError, Client, EventStream, Request, Verb, WatchRequest};
use crate::cache::{Cache, Cached, Watched};
use crate::object::{Decoder, ObjectKey, ResourceType};

/// For a controller that lets other code write. It enters each write in the owner's ledger, for the caches that it follows.
#[derive(Clone)]
pub struct TrackedClient {
    client: Client,
    ledger: Arc<Ledger>,
    caches: Vec<Arc<dyn Watched>>,
    written: Arc<Mutex<Vec<ResourceType>>>,
}

/// Dropped before the write has a clear answer, it has the caches catch up with whatever became of it.
struct InDoubt<'a> {
    ledger: &'a Ledger,
    caches: Vec<Arc<dyn Watched>>,
}

impl SyncContext<'_> {
    /// Wraps `client`, which may be of another cluster. It sends only while this controller leads.
    pub fn track(&self, client: &Client) -> TrackedClient {
        TrackedClient {
            client: client.fenced_like(self.client()),
            ledger: self.tracked.ledger.clone(),
            caches: Vec::new(),
            written: Arc::default(),
        }
    }
}

impl TrackedClient {
    /// Adds a cache of the same cluster.
    pub fn follow<T: Cached>(&mut self, cache: &Cache<T>) {
        self.caches.push(cache.watched());
    }

    /// The client to write through.
    pub fn client(&self) -> Client {
        self.client.through(self.clone())
    }

    /// Whether a write to this resource has been sent. The caches show it in the next sync, and maybe not in this one.
    pub fn has_written(&self, resource: &ResourceType) -> bool {
        self.written.lock().contains(resource)
    }

    async fn write(&self, request: Request) -> Result<Bytes, ApiError> {
        if !self.has_written(&request.resource) {
            self.written.lock().push(request.resource.clone());
        }
        let key = request.key.clone();
        let is_delete = request.verb == Verb::Delete;
        let of_this_kind = self.caches.iter().filter(|cache| *cache.resource() == request.resource);
        let mut doubt = InDoubt {
            ledger: &self.ledger,
            caches: of_this_kind.cloned().collect(),
        };
        let targets: Vec<_> = doubt.caches.iter().map(|cache| target(cache, &key)).collect();
        let result = self.client.send(request).await;
        if result.as_ref().is_err_and(ApiError::may_have_applied) {
            return result;
        }
        let caches = std::mem::take(&mut doubt.caches);
        let body = result?;
        let reply = Decoder::default().meta(&body).ok();
        for (cache, (target, was_cached)) in caches.into_iter().zip(targets) {
            if is_delete {
                self.enter_deletion(&cache, &target);
            } else if let Some(reply) = &reply {
                if cache.is_failing() && cache.covers(reply) {
                    self.ledger.defer_version(cache, reply.version);
                } else if was_cached || cache.covers(reply) {
                    // A narrow cache gets no event for an object that it never holds.
                    self.ledger.enter_done(&target, Some(reply));
                }
            }
        }
        Ok(body)
    }

    fn enter_deletion(&self, cache: &Arc<dyn Watched>, target: &Target) {
        if cache.is_failing() {
            // A list that is under way may have passed the object, and a deletion has no version to wait for.
            cache.request_refresh();
        } else {
            self.ledger.enter_done(target, None);
        }
    }
}

/// With whether the cache holds the object.
fn target(cache: &Arc<dyn Watched>, key: &ObjectKey) -> (Target, bool) {
    match cache.meta_of(key) {
        Some(cached) => (Target::existing(cache.clone(), &cached), true),
        None => (Target::new(cache.clone(), key.clone()), false),
    }
}

impl Drop for InDoubt<'_> {
    fn drop(&mut self) {
        for cache in self.caches.drain(..) {
            self.ledger.await_refresh(cache);
        }
    }
}

impl ApiClient for TrackedClient {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        if request.is_write() {
            Box::pin(self.write(request))
        } else {
            self.client.send(request)
        }
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        self.client.watch(request)
    }
}
