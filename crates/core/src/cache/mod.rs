//! A local copy of one resource, kept current by list and watch.

mod encoded;
mod reflector;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

pub use encoded::Encoded;
pub(crate) use reflector::{Failing, Reflector};
use store::Store;
pub(crate) use store::{Cursor, Group, Part};

use crate::internal::protobuf::{Malformed, Message};
use crate::internal::{Interner, Meta, Str, Version};
use crate::{ObjectKey, ResourceType};

/// The form in which a cache keeps objects.
pub trait Cached: Send + Sync + Sized + 'static {
    /// If set, lists and watches ask for protobuf.
    const FROM_PROTOBUF: Option<FromProtobuf<Self>> = None;

    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, serde_json::Error>;

    fn meta(&self) -> &Meta;

    /// Whether its controller is done with it.
    fn is_settled(&self) -> bool {
        false
    }
}

pub type FromProtobuf<T> = fn(Message<'_>, &mut Interner) -> Result<T, Malformed>;

/// A change that the cache has just applied.
pub enum Change<'a, T> {
    Added(&'a Arc<T>),
    Updated {
        old: &'a Arc<T>,
        new: &'a Arc<T>,
    },
    /// It was deleted, or it can no longer be decoded.
    Removed(&'a Arc<T>),
}

impl<T> Change<'_, T> {
    /// The latest state known.
    pub fn object(&self) -> &Arc<T> {
        match self {
            Self::Added(object) | Self::Updated { new: object, .. } | Self::Removed(object) => object,
        }
    }
}

pub struct Cache<T>(Arc<Shared<T>>);

type Handler<T> = Box<dyn Fn(&Change<T>) + Send + Sync>;
type ReconnectHandler = Box<dyn Fn() + Send + Sync>;

struct Shared<T> {
    resource: ResourceType,
    store: Mutex<Store<T>>,
    progress: Mutex<Progress>,
    handlers: RwLock<Vec<Handler<T>>>,
    reconnect_handlers: RwLock<Vec<ReconnectHandler>>,
    refresh_wanted: Notify,
    refresh_done: Notify,
    list_ended: Notify,
}

#[derive(Default)]
struct Progress {
    version: Version,
    /// Lists are numbered from 1 as they begin.
    lists_begun: u64,
    last_list_ended: u64,
    /// Refreshes are numbered from 1 as they are asked for.
    refreshes_wanted: u64,
    refreshes_done: u64,
    awaiting_version: BTreeMap<Version, Vec<Waker>>,
    awaiting_object: BTreeMap<ObjectKey, Vec<Waker>>,
    /// Set while the cache has lost its place in the server's history, with who waits for that to end.
    cut_off: Option<BTreeMap<ObjectKey, Vec<Waker>>>,
}

pub(crate) type Waker = Arc<dyn Fn() + Send + Sync>;

/// What a cache will show once it has seen some write. Each, once true, stays true.
#[derive(Clone, Debug)]
pub(crate) enum Expectation {
    Version(Version),
    /// The object has a `deletionTimestamp`, or is gone.
    Terminating(ObjectKey, Str),
    /// A terminating object has lost the tracking finalizer, or is gone.
    Untracked(ObjectKey, Str),
    Gone(ObjectKey, Str),
}

/// What the ledger needs of a cache, whatever it holds.
pub(crate) trait Watched: Send + Sync {
    fn resource(&self) -> &ResourceType;

    fn lists_begun(&self) -> u64;

    /// Whether the cache shows `expected`, or has ended a list numbered above `after_list`. If not, `waker` is called
    /// when that may have changed.
    fn shows(&self, expected: &Expectation, after_list: u64, waker: &Waker) -> bool;

    /// Whether an outage or an expired watch may have left it far behind, or ahead of a restored server. If so, `waker`
    /// is called once it is back in step.
    fn is_cut_off(&self, waiter: &ObjectKey, waker: &Waker) -> bool;
}

impl<T: Cached> Cache<T> {
    pub(crate) fn new(resource: ResourceType) -> Self {
        Self(Arc::new(Shared {
            resource,
            store: Mutex::new(Store::new()),
            progress: Mutex::default(),
            handlers: RwLock::default(),
            reconnect_handlers: RwLock::default(),
            refresh_wanted: Notify::new(),
            refresh_done: Notify::new(),
            list_ended: Notify::new(),
        }))
    }

    /// Calls `handler` after each change, on the cache's own task.
    pub fn subscribe(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        self.0.handlers.write().push(Box::new(handler));
    }

    /// Calls `handler` whenever the cache is back in step after it was cut off, as it is when the server restarts.
    pub fn on_reconnect(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.0.reconnect_handlers.write().push(Box::new(handler));
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<T>> {
        self.0.store.lock().get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.store.lock().all().cloned().collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        self.0.store.lock().in_namespace(namespace).cloned().collect()
    }

    /// The unsettled objects whose controller has this UID.
    pub fn owned_by(&self, uid: &Str) -> Vec<Arc<T>> {
        self.group(&Group::Owned(uid.clone()), &[Part::Live], Cursor::default())
    }

    /// The unsettled objects without a controller in the namespace of `beside`.
    pub fn orphans(&self, beside: &ObjectKey) -> Vec<Arc<T>> {
        self.group(&Group::Orphans(beside.namespace.clone()), &[Part::Live], Cursor::default())
    }

    pub(crate) fn group(&self, group: &Group, parts: &[Part], since: Cursor) -> Vec<Arc<T>> {
        let store = self.0.store.lock();
        parts.iter().flat_map(|part| store.group(group, *part, since)).cloned().collect()
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.0.store.lock().cursor()
    }

    pub(crate) fn watched(&self) -> Arc<dyn Watched> {
        self.0.clone()
    }

    /// Starts the cache if it is idle. The future completes when it shows every write made before this call.
    pub(crate) fn refresh(&self) -> impl Future<Output = ()> + use<T> {
        let wanted = {
            let mut progress = self.0.progress.lock();
            progress.refreshes_wanted += 1;
            progress.refreshes_wanted
        };
        self.0.refresh_wanted.notify_waiters();
        let shared = self.0.clone();
        async move { shared.until(&shared.refresh_done, |progress| progress.refreshes_done >= wanted).await }
    }

    fn latest_refresh(&self) -> u64 {
        self.0.progress.lock().refreshes_wanted
    }

    fn end_refresh(&self, number: u64) {
        self.0.progress.lock().refreshes_done = number;
        self.0.refresh_done.notify_waiters();
    }

    /// Completes when the next list has ended. What came and went before it, no handler has seen.
    pub async fn relisted(&self) {
        self.0.list_ended.notified().await;
    }

    fn cut_off(&self) {
        self.0.progress.lock().cut_off.get_or_insert_default();
    }

    fn back_in_step(&self) {
        let Some(waiting) = self.0.progress.lock().cut_off.take() else { return };
        for wake in waiting.into_values().flatten() {
            wake();
        }
        for handler in self.0.reconnect_handlers.read().iter() {
            handler();
        }
    }

    fn announce(&self, change: &Change<T>) {
        let wakers = self.0.progress.lock().awaiting_object.remove(&change.object().meta().key);
        wakers.into_iter().flatten().for_each(|wake| wake());
        self.0.handlers.read().iter().for_each(|handler| handler(change));
    }

    fn put(&self, object: T, list: u64) {
        let mut store = self.0.store.lock();
        if store.confirm(&object, list) {
            return;
        }
        let new = Arc::new(object);
        let old = store.insert(new.clone(), list);
        drop(store);
        match &old {
            Some(old) if old.meta().uid == new.meta().uid => self.announce(&Change::Updated { old, new: &new }),
            Some(old) => [Change::Removed(old), Change::Added(&new)].iter().for_each(|change| self.announce(change)),
            None => self.announce(&Change::Added(&new)),
        }
    }

    /// `last` is the state that the deletion event carried, which may be newer than ours.
    fn remove(&self, key: &ObjectKey, last: Option<T>) {
        let Some(old) = self.0.store.lock().remove(key) else { return };
        let last = last.filter(|last| last.meta().controller == old.meta().controller);
        self.announce(&Change::Removed(&last.map_or(old, Arc::new)));
    }

    fn advance(&self, version: Version) {
        let mut progress = self.0.progress.lock();
        progress.version = version;
        let reached: Vec<_> = progress.awaiting_version.extract_if(..=version, |_, _| true).collect();
        drop(progress);
        reached.into_iter().flat_map(|(_, wakers)| wakers).for_each(|wake| wake());
    }

    fn begin_list(&self) -> u64 {
        let mut progress = self.0.progress.lock();
        progress.lists_begun += 1;
        progress.lists_begun
    }

    fn end_list(&self, list: u64, version: Version) {
        let missing = self.0.store.lock().missing_from(list);
        missing.iter().for_each(|key| self.remove(key, None));
        let mut progress = self.0.progress.lock();
        (progress.version, progress.last_list_ended) = (version, list);
        let by_version = std::mem::take(&mut progress.awaiting_version).into_values();
        let by_object = std::mem::take(&mut progress.awaiting_object).into_values();
        drop(progress);
        by_version.chain(by_object).flatten().for_each(|wake| wake());
        self.back_in_step();
        self.0.list_ended.notify_waiters();
    }
}

impl<T> Shared<T> {
    async fn until(&self, changed: &Notify, condition: impl Fn(&Progress) -> bool) {
        loop {
            let changed = changed.notified();
            if condition(&self.progress.lock()) {
                return;
            }
            changed.await;
        }
    }
}

impl<T: Cached> Watched for Shared<T> {
    fn resource(&self) -> &ResourceType {
        &self.resource
    }

    fn lists_begun(&self) -> u64 {
        self.progress.lock().lists_begun
    }

    fn shows(&self, expected: &Expectation, after_list: u64, waker: &Waker) -> bool {
        let mut progress = self.progress.lock();
        if progress.last_list_ended > after_list {
            return true;
        }
        let wakers = match expected {
            Expectation::Version(version) if progress.version >= *version => return true,
            Expectation::Version(version) => progress.awaiting_version.entry(*version).or_default(),
            Expectation::Terminating(key, uid) | Expectation::Untracked(key, uid) | Expectation::Gone(key, uid) => {
                let store = self.store.lock();
                let shown = store.get(key).map(|object| object.meta()).is_none_or(|meta| match expected {
                    _ if meta.uid != *uid => true,
                    Expectation::Terminating(..) => meta.deleted.is_some(),
                    Expectation::Untracked(..) => !meta.tracked,
                    _ => false,
                });
                if shown {
                    return true;
                }
                progress.awaiting_object.entry(key.clone()).or_default()
            }
        };
        enlist(wakers, waker);
        false
    }

    fn is_cut_off(&self, waiter: &ObjectKey, waker: &Waker) -> bool {
        let mut progress = self.progress.lock();
        let Some(waiting) = &mut progress.cut_off else { return false };
        enlist(waiting.entry(waiter.clone()).or_default(), waker);
        true
    }
}

fn enlist(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|other| Arc::ptr_eq(other, waker)) {
        wakers.push(waker.clone());
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
