//! A local copy of one resource, kept current by list and watch.
//!
//! Controllers get a [`Cache`] from their [`Environment`](crate::controller::Environment) and only read it. The
//! reflector alone writes to it.

mod backoff;
mod cached;
mod encoded;
mod progress;
mod reflector;
mod sequencer;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use backoff::{Failing, FailureRecord};
pub use cached::{Cached, Change};
pub use encoded::decode;
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use progress::Progress;
pub(crate) use progress::{Expectation, ObjectState, Waker};
pub(crate) use reflector::{Feed, Reflector, Scope};
pub(crate) use sequencer::Sequencer;
use store::Store;
pub(crate) use store::{Cursor, Group, Part};
use tokio::sync::Notify;

use crate::object::{Decoder, ObjectKey, ResourceType, Str, Version};

/// The objects of one resource, as the server last showed them. Clones are handles on the same cache.
pub struct Cache<T>(Arc<Shared<T>>);

type ChangeHandler<T> = Box<dyn Fn(&Change<T>) + Send + Sync>;
type ReconnectHandler = Box<dyn Fn() + Send + Sync>;

struct Shared<T> {
    resource: ResourceType,
    store: Mutex<Store<T>>,
    progress: Mutex<Progress>,
    kept_annotations: Mutex<Vec<&'static str>>,
    change_handlers: RwLock<Vec<ChangeHandler<T>>>,
    reconnect_handlers: RwLock<Vec<ReconnectHandler>>,
    refresh_wanted: Notify,
    refresh_done: Notify,
    list_ended: Notify,
}

/// What the controller loop needs of a cache, whatever it holds.
pub(crate) trait Watched: Send + Sync {
    fn resource(&self) -> &ResourceType;

    fn contains(&self, key: &ObjectKey) -> bool;

    fn lists_begun(&self) -> u64;

    /// Whether it follows its watch, and so is neither listing nor cut off.
    fn is_in_step(&self) -> bool;

    /// Starts the cache if it is idle. The future completes when it shows every write made before this call.
    fn refresh(&self) -> BoxFuture<'_, ()>;

    /// Whether the cache shows `expected`, or has ended a list numbered above `after_list`. If not, `waker` is called
    /// when that may have changed.
    fn shows(&self, expected: &Expectation, after_list: u64, waker: &Waker) -> bool;

    /// Whether an outage or an expired watch may have left it far behind, or ahead of a restored server. If so, `waker`
    /// is called once it is back in step.
    fn is_cut_off(&self, waiter: &ObjectKey, waker: &Waker) -> bool;
}

impl<T: Cached> Cache<T> {
    /// The kind of object that it holds.
    pub fn resource(&self) -> &ResourceType {
        &self.0.resource
    }

    /// The object with this name.
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<T>> {
        self.0.store.lock().get(key).cloned()
    }

    /// Every object, by namespace and name.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.store.lock().all().cloned().collect()
    }

    /// The objects of a namespace whose names begin with `prefix`, by name.
    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> Vec<Arc<T>> {
        self.0.store.lock().with_prefix(namespace, prefix).cloned().collect()
    }

    /// The objects whose controller has this UID, without the [settled](Cached::is_settled) ones.
    pub fn owned_by(&self, uid: &Str) -> Vec<Arc<T>> {
        self.group(&Group::Owned(uid.clone()), &[Part::Live], Cursor::default())
    }

    /// The objects of a namespace that have no controller, without the [settled](Cached::is_settled) ones.
    pub fn orphans(&self, namespace: &str) -> Vec<Arc<T>> {
        self.group(&Group::Orphans(namespace.into()), &[Part::Live], Cursor::default())
    }

    /// Calls `handler` after each change. It runs on the cache's own task, so it should only queue work.
    pub fn subscribe(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        self.0.change_handlers.write().push(Box::new(handler));
    }

    /// Calls `handler` whenever the cache is back in step after it was cut off, as it is when the server restarts.
    pub fn on_reconnect(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.0.reconnect_handlers.write().push(Box::new(handler));
    }

    /// Makes a type that drops annotations, as a pod does, keep these. Call it before the manager runs.
    pub fn keep_annotations(&self, names: &[&'static str]) {
        self.0.kept_annotations.lock().extend(names);
    }

    /// Keeps an object from counting as [settled](Cached::is_settled) while it has this finalizer, so that syncs see it
    /// until they have removed that. Call it before the manager runs.
    pub fn follow_finalizer(&self, name: &'static str) {
        self.0.store.lock().follow_finalizer(name);
    }

    /// Completes when the next list has ended. What came and went before it, no handler has seen.
    pub async fn relisted(&self) {
        self.0.list_ended.notified().await;
    }

    pub(crate) fn new(resource: ResourceType) -> Self {
        Self(Arc::new(Shared {
            resource,
            store: Mutex::new(Store::new()),
            progress: Mutex::default(),
            kept_annotations: Mutex::default(),
            change_handlers: RwLock::default(),
            reconnect_handlers: RwLock::default(),
            refresh_wanted: Notify::new(),
            refresh_done: Notify::new(),
            list_ended: Notify::new(),
        }))
    }

    /// The objects in these parts of a group that changed after `since`.
    pub(crate) fn group(&self, group: &Group, parts: &[Part], since: Cursor) -> Vec<Arc<T>> {
        let store = self.0.store.lock();
        parts
            .iter()
            .flat_map(|part| store.group(group, *part, since))
            .cloned()
            .collect()
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.0.store.lock().cursor()
    }

    pub(crate) fn watched(&self) -> Arc<dyn Watched> {
        self.0.clone()
    }
}

/// The reflector's side.
impl<T: Cached> Cache<T> {
    pub(crate) fn decoder(&self) -> Decoder {
        Decoder::keeping_annotations(&self.0.kept_annotations.lock())
    }

    pub(crate) fn put(&self, object: T, list: u64) {
        let mut store = self.0.store.lock();
        if store.confirm(&object, list) {
            return;
        }
        let new = Arc::new(object);
        let old = store.insert(new.clone(), list);
        drop(store);
        match &old {
            Some(old) if old.meta().uid == new.meta().uid => self.announce(&Change::Updated { old, new: &new }),
            Some(old) => {
                self.announce(&Change::Removed(old));
                self.announce(&Change::Added(&new));
            }
            None => self.announce(&Change::Added(&new)),
        }
    }

    /// `last` is the state that the deletion event carried, which may be newer than ours.
    pub(crate) fn remove(&self, key: &ObjectKey, last: Option<T>) {
        let Some(old) = self.0.store.lock().remove(key) else {
            return;
        };
        let last = last.filter(|last| last.meta().controller == old.meta().controller);
        self.announce(&Change::Removed(&last.map_or(old, Arc::new)));
    }

    pub(crate) fn advance(&self, version: Version) {
        let wakers = self.0.progress.lock().advance(version);
        wake_all(wakers);
    }

    pub(crate) fn begin_list(&self) -> u64 {
        let mut progress = self.0.progress.lock();
        progress.lists_begun += 1;
        progress.lists_begun
    }

    pub(crate) fn end_list(&self, list: u64, version: Version) {
        let missing = self.0.store.lock().missing_from(list);
        for key in &missing {
            self.remove(key, None);
        }
        let wakers = self.0.progress.lock().end_list(list, version);
        wake_all(wakers);
        self.back_in_step();
        self.0.list_ended.notify_waiters();
    }

    fn latest_refresh(&self) -> u64 {
        self.0.progress.lock().refreshes_wanted
    }

    /// Completes when a refresh with a higher number has been asked for.
    async fn refresh_after(&self, number: u64) {
        self.0
            .until(&self.0.refresh_wanted, |progress| progress.refreshes_wanted > number)
            .await;
    }

    fn end_refresh(&self, number: u64) {
        self.0.progress.lock().refreshes_done = number;
        self.0.refresh_done.notify_waiters();
    }

    fn cut_off(&self) {
        self.0.progress.lock().cut_off();
    }

    fn back_in_step(&self) {
        let Some(wakers) = self.0.progress.lock().back_in_step() else {
            return;
        };
        wake_all(wakers);
        for handler in self.0.reconnect_handlers.read().iter() {
            handler();
        }
    }

    fn announce(&self, change: &Change<T>) {
        let wakers = self.0.progress.lock().object_changed(&change.object().meta().key);
        wake_all(wakers);
        for handler in self.0.change_handlers.read().iter() {
            handler(change);
        }
    }

    /// Handlers hold the controllers, which hold the cache, so nothing is freed until they are gone.
    fn drop_handlers(&self) {
        self.0.change_handlers.write().clear();
        self.0.reconnect_handlers.write().clear();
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

    fn contains(&self, key: &ObjectKey) -> bool {
        self.store.lock().get(key).is_some()
    }

    fn lists_begun(&self) -> u64 {
        self.progress.lock().lists_begun
    }

    fn is_in_step(&self) -> bool {
        self.progress.lock().is_in_step()
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        let wanted = {
            let mut progress = self.progress.lock();
            progress.refreshes_wanted += 1;
            progress.refreshes_wanted
        };
        self.refresh_wanted.notify_waiters();
        Box::pin(self.until(&self.refresh_done, move |progress| progress.refreshes_done >= wanted))
    }

    fn shows(&self, expected: &Expectation, after_list: u64, waker: &Waker) -> bool {
        let cached = |key: &ObjectKey| self.store.lock().get(key).map(|object| object.meta().clone());
        self.progress.lock().shows(expected, after_list, cached, waker)
    }

    fn is_cut_off(&self, waiter: &ObjectKey, waker: &Waker) -> bool {
        self.progress.lock().is_cut_off(waiter, waker)
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

fn wake_all(wakers: Vec<Waker>) {
    for wake in wakers {
        wake();
    }
}
