//! One owner's writes, of any kind, that the caches have not shown yet. No sync plans until there are none.
//!
//! No entry expires by time: that would let a stalled watch duplicate pods.
//!
//! | Write | Settles when |
//! |---|---|
//! | Create, patch, status | The cache has reached the reply's `resourceVersion` |
//! | Delete | That UID is terminating or gone |
//! | Finalizer removal from a terminating object | Also that UID has lost it or is gone, since the reply may carry the old version |
//! | No clear answer | A live read has shown what happened, and the cache has caught up with that. If a create's name is not there, the cache catches up with the server, since admission may have renamed it |
//! | Any that was answered | Also once the cache has finished a list that it began after the answer |
//!
//! Events, Leases and `hand-back` write without a ledger, since no plan reads the result. So does the removal of a finalizer
//! from the children of an owner that has gone, which is safe to repeat.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::api::{ApiClient, ApiError, Client, Request, Verb};
use crate::cache::{Expectation, ObjectState, Waker, Watched};
use crate::controller::runtime::concurrently::concurrently;
use crate::object::{Decoder, Finalizers, Meta, ObjectKey, RawMeta, ResourceType, Str, Version};

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Writes with no known outcome. Each is entered before it is sent, so a cancelled sync leaves one behind too.
    doubts: BTreeMap<u64, Target>,
    last_doubt: u64,
    unseen: Vec<Unseen>,
    /// The last write to each cache that was failing. Nobody waits for such a cache until it works again.
    deferred: Vec<Unseen>,
}

/// The object that a write is for.
#[derive(Clone)]
pub(crate) struct Target {
    cache: Arc<dyn Watched>,
    key: ObjectKey,
    /// `None` for a create.
    existing: Option<Existing>,
}

#[derive(Clone)]
struct Existing {
    uid: Str,
    finalizers: Finalizers,
}

/// What the server has stored, as far as its metadata goes.
#[derive(Debug)]
pub(crate) struct Stored {
    pub meta: Meta,
    pub json: Bytes,
}

struct Unseen {
    cache: Arc<dyn Watched>,
    expected: Expectation,
    /// Any list with a higher number began after the write had ended.
    list: u64,
}

impl Ledger {
    /// Sends the write and enters what the cache must show. Returns what was stored, except from a delete.
    pub async fn send(&self, client: &Client, target: Target, request: Request) -> Result<Option<Stored>, ApiError> {
        let is_delete = request.verb == Verb::Delete;
        let doubt = self.enter_doubt(target.clone());
        let result = match client.send(request.metadata_only()).await {
            Ok(_) if is_delete => Ok(None),
            Ok(json) => decode(&json).map(|meta| Some(Stored { meta, json })),
            Err(error) => Err(error),
        };
        let expected = match &result {
            Err(error) if error.may_have_applied() => return result,
            Ok(Some(reply)) => target.shown_as(&reply.meta),
            Ok(None) => target.in_state(ObjectState::Terminating),
            Err(ApiError::NotFound(_)) => target.in_state(ObjectState::Gone),
            Err(_) => Vec::new(),
        };
        self.settle(doubt, &target, expected);
        result
    }

    /// Reads each object whose write has an unknown outcome, and awaits what the read shows.
    pub async fn resolve_doubts(&self, client: &Client) -> Result<(), ApiError> {
        let doubts = self.0.lock().doubts.clone();
        let reads = doubts
            .into_iter()
            .map(|(doubt, target)| self.resolve(client, doubt, target))
            .collect();
        concurrently(reads).await.into_iter().collect()
    }

    /// Awaits an object that a read, not a write, has turned up.
    pub fn await_version(&self, cache: Arc<dyn Watched>, version: Version) {
        let list = cache.lists_begun();
        self.0.lock().unseen.push(Unseen {
            cache,
            expected: Expectation::Version(version),
            list,
        });
    }

    /// Awaits `version` once its cache no longer fails.
    pub fn defer_version(&self, cache: Arc<dyn Watched>, version: Version) {
        let list = cache.lists_begun();
        let deferred = &mut self.0.lock().deferred;
        deferred.retain(|earlier| !Arc::ptr_eq(&earlier.cache, &cache));
        deferred.push(Unseen {
            cache,
            expected: Expectation::Version(version),
            list,
        });
    }

    /// Enters a write that was sent some other way, and has ended. `reply` is what the server stored.
    pub fn enter_done(&self, target: &Target, reply: Option<&Meta>) {
        let expected = match reply {
            Some(reply) => target.shown_as(reply),
            None => target.in_state(ObjectState::Terminating),
        };
        self.expect(target, expected);
    }

    /// Awaits all that the server has stored by now, for a write that cannot be looked up.
    pub fn await_refresh(&self, cache: Arc<dyn Watched>) {
        let expected = Expectation::Refresh(cache.request_refresh());
        let list = cache.lists_begun();
        self.0.lock().unseen.push(Unseen { cache, expected, list });
    }

    /// A resource whose cache does not show every write yet. If there is one, `waker` is called when it may.
    pub fn poll_cache_behind(&self, waker: &Waker) -> Option<ResourceType> {
        let Entries { unseen, deferred, .. } = &mut *self.0.lock();
        unseen.extend(deferred.extract_if(.., |one| !one.cache.is_failing()));
        while unseen
            .pop_if(|last| last.cache.poll_shown(&last.expected, last.list, waker).is_ready())
            .is_some()
        {}
        unseen.shrink_to(unseen.len() * 2);
        unseen.last().map(|last| last.cache.resource().clone())
    }

    pub fn has_doubts(&self) -> bool {
        !self.0.lock().doubts.is_empty()
    }

    /// Whether there was a write since the last sync that found the caches current.
    pub fn has_unseen(&self) -> bool {
        !self.0.lock().unseen.is_empty()
    }

    fn enter_doubt(&self, target: Target) -> u64 {
        let mut entries = self.0.lock();
        entries.last_doubt += 1;
        let doubt = entries.last_doubt;
        entries.doubts.insert(doubt, target);
        doubt
    }

    async fn resolve(&self, client: &Client, doubt: u64, target: Target) -> Result<(), ApiError> {
        let expected = match client
            .send(Request::get(target.cache.resource(), &target.key).metadata_only())
            .await
        {
            Ok(body) => vec![Expectation::Version(decode(&body)?.version)],
            // Admission may have stored it under another name.
            Err(ApiError::NotFound(_)) if target.existing.is_none() => {
                vec![Expectation::Refresh(target.cache.request_refresh())]
            }
            Err(ApiError::NotFound(_)) => target.in_state(ObjectState::Gone),
            Err(error) => return Err(error),
        };
        self.settle(doubt, &target, expected);
        Ok(())
    }

    fn settle(&self, doubt: u64, target: &Target, expected: Vec<Expectation>) {
        self.expect(target, expected);
        self.0.lock().doubts.remove(&doubt);
    }

    fn expect(&self, target: &Target, expected: Vec<Expectation>) {
        let list = target.cache.lists_begun();
        let mut entries = self.0.lock();
        for expected in expected {
            entries.unseen.push(Unseen {
                cache: target.cache.clone(),
                expected,
                list,
            });
        }
    }
}

impl Target {
    pub fn new(cache: Arc<dyn Watched>, key: ObjectKey) -> Self {
        Self {
            cache,
            key,
            existing: None,
        }
    }

    pub fn existing(cache: Arc<dyn Watched>, object: &Meta) -> Self {
        let existing = Existing {
            uid: object.uid.clone(),
            finalizers: object.finalizers.clone(),
        };
        Self {
            cache,
            key: object.key.clone(),
            existing: Some(existing),
        }
    }

    fn in_state(&self, state: ObjectState) -> Vec<Expectation> {
        match &self.existing {
            Some(existing) => vec![Expectation::Object(self.key.clone(), existing.uid.clone(), state)],
            None => Vec::new(),
        }
    }

    fn shown_as(&self, reply: &Meta) -> Vec<Expectation> {
        let mut expected = vec![Expectation::Version(reply.version)];
        // Removing a last finalizer deletes the object, and the reply then carries its old version.
        if let Some(existing) = &self.existing
            && reply.deleted.is_some()
        {
            for removed in existing
                .finalizers
                .iter()
                .filter(|name| !reply.finalizers.contains(name))
            {
                expected.extend(self.in_state(ObjectState::WithoutFinalizer(removed.into())));
            }
        }
        expected
    }
}

fn decode(body: &[u8]) -> Result<Meta, ApiError> {
    let mut raw = RawMeta::of(body)?;
    // Nothing reads the labels of a reply, and copying them would cost more than the rest.
    raw.labels.clear();
    Ok(Decoder::default().slim(&raw))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use bytes::Bytes;
    use futures::future::BoxFuture;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{EventStream, WatchRequest};
    use crate::cache::Cache;
    use crate::fixture::{self, NOW};

    /// Answers each request with the next of its replies.
    struct Scripted(Mutex<VecDeque<Result<Value, ApiError>>>);

    impl ApiClient for Scripted {
        fn send(&self, _: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
            let reply = self.0.lock().pop_front().expect("an unexpected request");
            Box::pin(async { reply.map(|object| object.to_string().into()) })
        }

        fn watch(&self, _: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
            unreachable!("the ledger never watches")
        }
    }

    struct Setting {
        ledger: Ledger,
        cache: Cache<Meta>,
        client: Client,
    }

    fn setting<const N: usize>(replies: [Result<Value, ApiError>; N]) -> Setting {
        let client = Client::new(Scripted(Mutex::new(replies.into())));
        Setting {
            ledger: Ledger::default(),
            cache: Cache::new(ResourceType::POD),
            client,
        }
    }

    fn object(version: &str) -> Value {
        json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": version}})
    }

    fn terminating(version: &str, finalizers: &[&str]) -> Value {
        let mut object = object(version);
        object["metadata"]["deletionTimestamp"] = json!(NOW);
        object["metadata"]["finalizers"] = json!(finalizers);
        object
    }

    impl Setting {
        fn show(&self, object: &Value) {
            let meta: Meta = fixture::decode(object);
            let version = meta.version;
            self.cache.put(meta, 0);
            self.cache.watched().advance(version);
        }

        async fn write(&self, verb: Verb) {
            let key = ObjectKey::new("", "a");
            let target = match self.cache.get(&key) {
                Some(existing) => Target::existing(self.cache.watched(), &existing),
                None => Target::new(self.cache.watched(), key.clone()),
            };
            let _ = self
                .ledger
                .send(&self.client, target, Request::new(verb, &ResourceType::POD, &key, ""))
                .await;
        }

        fn is_behind(&self) -> bool {
            self.ledger.poll_cache_behind(&(Arc::new(|| {}) as Waker)).is_some()
        }
    }

    #[tokio::test]
    async fn a_create_is_unseen_until_the_cache_reaches_its_version() {
        let setting = setting([Ok(object("5"))]);
        setting.write(Verb::Create).await;
        setting.cache.watched().advance(Version::parse("4"));
        assert!(setting.is_behind());
        setting.cache.watched().advance(Version::parse("5"));
        assert!(!setting.is_behind());
    }

    #[tokio::test]
    async fn a_refused_write_leaves_nothing_to_wait_for() {
        let setting = setting([Err(ApiError::new(403, "Forbidden", "no"))]);
        setting.write(Verb::Create).await;
        setting.ledger.resolve_doubts(&setting.client).await.unwrap();
        assert!(!setting.is_behind());
    }

    #[tokio::test]
    async fn a_lost_reply_is_in_doubt_until_a_read_succeeds() {
        let lost = || Err(ApiError::no_reply("cut"));
        let setting = setting([lost(), lost(), Ok(object("5"))]);
        setting.write(Verb::Create).await;
        assert!(setting.ledger.resolve_doubts(&setting.client).await.is_err());
        setting.ledger.resolve_doubts(&setting.client).await.unwrap();
        assert!(setting.is_behind());
        setting.show(&object("5"));
        assert!(!setting.is_behind());
    }

    #[tokio::test]
    async fn a_delete_is_unseen_until_the_object_is_terminating() {
        let setting = setting([Ok(json!({}))]);
        setting.show(&object("1"));
        setting.write(Verb::Delete).await;
        setting.show(&object("2"));
        assert!(setting.is_behind());
        setting.show(&terminating("3", &[]));
        assert!(!setting.is_behind());
    }

    #[tokio::test]
    async fn removing_a_last_finalizer_is_unseen_although_the_reply_has_the_old_version() {
        let setting = setting([Ok(terminating("1", &[]))]);
        setting.show(&terminating("1", &["example.com/hold"]));
        setting.write(Verb::Replace).await;
        assert!(setting.is_behind());
        setting.cache.remove(&ObjectKey::new("", "a"), None);
        assert!(!setting.is_behind());
    }

    #[tokio::test]
    async fn only_a_list_that_began_after_a_write_settles_it() {
        let setting = setting([Ok(object("5"))]);
        let earlier = setting.cache.watched().begin_list();
        setting.write(Verb::Create).await;
        setting.cache.watched().end_list(earlier, Version::parse("1"));
        assert!(setting.is_behind());
        setting
            .cache
            .watched()
            .end_list(setting.cache.watched().begin_list(), Version::parse("1"));
        assert!(!setting.is_behind());
    }
}
