//! One owner's writes that the caches have not shown yet. No sync plans until there are none.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::meta::RawMeta;
use super::{Interner, Meta, Str, concurrently};
use crate::cache::{Expectation, Waker, Watched};
use crate::{ApiClient, ApiError, Bytes, Client, ObjectKey, Request, ResourceType, Verb};

/// No entry expires by time: that would let a stalled watch duplicate pods.
#[derive(Default)]
pub(super) struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Entered before a write is sent, so a cancelled sync or a lost reply leaves one behind.
    doubts: BTreeMap<u64, Write>,
    next_doubt: u64,
    unseen: Vec<Unseen>,
}

/// The target of a write.
#[derive(Clone)]
pub(super) struct Write {
    pub cache: Arc<dyn Watched>,
    pub key: ObjectKey,
    /// `None` for a create.
    pub existing: Option<Existing>,
}

#[derive(Clone)]
pub(super) struct Existing {
    pub uid: Str,
    pub tracked: bool,
}

struct Unseen {
    cache: Arc<dyn Watched>,
    expected: Expectation,
    /// Any list with a higher number began after the write had ended.
    list: u64,
}

impl Ledger {
    /// Sends the write and enters what the cache must show. Returns the object's metadata, except from a delete.
    pub async fn send(&self, client: &Client, write: Write, request: Request) -> Result<Option<Meta>, ApiError> {
        let is_delete = request.verb == Verb::Delete;
        let ticket = {
            let mut entries = self.0.lock();
            entries.next_doubt += 1;
            let ticket = entries.next_doubt;
            entries.doubts.insert(ticket, write.clone());
            ticket
        };
        let reply = client.send(request.metadata_only()).await;
        let result = reply.and_then(|body| (!is_delete).then(|| decode(&body)).transpose());
        let expected = match &result {
            Err(error) if error.may_have_applied() => return result,
            Ok(Some(meta)) => Some(write.shown_as(meta)),
            Ok(None) => write.on_existing(Expectation::Terminating),
            Err(ApiError::NotFound(_)) => write.on_existing(Expectation::Gone),
            Err(_) => None,
        };
        self.settle(ticket, write, expected);
        result
    }

    /// Reads each object whose write has an unknown outcome, and awaits what the read shows.
    pub async fn resolve_doubts(&self, client: &Client) -> Result<(), ApiError> {
        let doubts = self.0.lock().doubts.clone();
        let reads = doubts.into_iter().map(|(ticket, write)| self.resolve(client, ticket, write)).collect();
        concurrently(reads).await.into_iter().collect()
    }

    async fn resolve(&self, client: &Client, ticket: u64, write: Write) -> Result<(), ApiError> {
        let expected = match client.send(Request::get(write.cache.resource(), &write.key).metadata_only()).await {
            Ok(body) => Some(Expectation::Version(decode(&body)?.version)),
            Err(ApiError::NotFound(_)) => write.on_existing(Expectation::Gone),
            Err(error) => return Err(error),
        };
        self.settle(ticket, write, expected);
        Ok(())
    }

    /// Awaits an object that a read, not a write, has turned up.
    pub fn await_version(&self, cache: Arc<dyn Watched>, meta: &Meta) {
        let list = cache.lists_begun();
        self.0.lock().unseen.push(Unseen { cache, expected: Expectation::Version(meta.version), list });
    }

    /// A resource whose cache does not show every write yet. If there is one, `waker` is called when it may.
    pub fn cache_behind(&self, waker: &Waker) -> Option<ResourceType> {
        let unseen = &mut self.0.lock().unseen;
        while unseen.pop_if(|last| last.cache.shows(&last.expected, last.list, waker)).is_some() {}
        unseen.shrink_to(unseen.len() * 2);
        unseen.last().map(|last| last.cache.resource().clone())
    }

    fn settle(&self, ticket: u64, write: Write, expected: Option<Expectation>) {
        let (list, mut entries) = (write.cache.lists_begun(), self.0.lock());
        entries.doubts.remove(&ticket);
        entries.unseen.extend(expected.map(|expected| Unseen { cache: write.cache, expected, list }));
    }
}

impl Write {
    fn on_existing(&self, expectation: fn(ObjectKey, Str) -> Expectation) -> Option<Expectation> {
        self.existing.as_ref().map(|existing| expectation(self.key.clone(), existing.uid.clone()))
    }

    fn shown_as(&self, reply: &Meta) -> Expectation {
        // Removing a last finalizer deletes the object, and the reply then carries its old version.
        let was_tracked = self.existing.as_ref().is_some_and(|existing| existing.tracked);
        match was_tracked && !reply.tracked && reply.deleted.is_some() {
            true => Expectation::Untracked(self.key.clone(), reply.uid.clone()),
            false => Expectation::Version(reply.version),
        }
    }
}

fn decode(body: &Bytes) -> Result<Meta, ApiError> {
    let mut raw = RawMeta::of(body)?;
    raw.labels = Default::default();
    Ok(raw.slim(&mut Interner::default()))
}
