//! A local copy of one resource, kept current by list and watch.
//!
//! Controllers get a [`Cache`] from their [`Environment`](crate::controller::Environment) and only read it. The
//! reflector alone writes to it. Without a manager, use [`Cache::alone`].

mod backoff;
mod cached;
mod encoded;
mod index;
mod phase;
mod progress;
mod reflector;
mod sequencer;
mod store;
#[cfg(test)]
mod tests;
mod whole;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use backoff::{Failing, FailureRecord};
pub use cached::{Cached, Change};
pub use encoded::decode;
use futures::future::BoxFuture;
pub use index::Index;
use parking_lot::{Mutex, RwLock};
use progress::Progress;
pub(crate) use progress::{Expectation, ObjectState, Waker};
pub(crate) use reflector::{Feed, Reflector, Scope};
pub(crate) use sequencer::Sequencer;
use store::Store;
pub(crate) use store::{Cursor, Group, Part};
use tokio::sync::Notify;
pub use whole::Whole;

use crate::api::Client;
use crate::object::{Decoder, Meta, ObjectKey, ResourceType, Selector, Str, Version};

/// The objects of one resource, as the server last showed them. Clones are handles on the same cache.
pub struct Cache<T>(Arc<Shared<T>>);

type ChangeHandler<T> = Box<dyn Fn(&Change<T>) + Send + Sync>;
pub(crate) type Handler = Box<dyn Fn() + Send + Sync>;

struct Shared<T> {
    resource: ResourceType,
    store: Mutex<Store<T>>,
    progress: Mutex<Progress>,
    kept_annotations: Mutex<Vec<&'static str>>,
    keeps_json: AtomicBool,
    /// The namespace, if only one, and the labels of what it holds.
    limits: OnceLock<(String, Selector)>,
    change_handlers: RwLock<Vec<ChangeHandler<T>>>,
    gap_handlers: RwLock<Vec<Handler>>,
    reconnect_handlers: RwLock<Vec<Handler>>,
    refresh_wanted: Notify,
    refresh_done: Notify,
    list_ended: Notify,
}

/// What the controller loop needs of a cache, whatever it holds.
pub(crate) trait Watched: Send + Sync {
    fn resource(&self) -> &ResourceType;

    fn contains(&self, key: &ObjectKey) -> bool;

    fn meta_of(&self, key: &ObjectKey) -> Option<Meta>;

    /// Whether it would hold this object.
    fn covers(&self, object: &Meta) -> bool;

    fn is_failing(&self) -> bool;

    /// Asks for a refresh, and returns its number.
    fn request_refresh(&self) -> u64;

    /// The number of the latest refresh that was asked for.
    fn latest_refresh(&self) -> u64;

    /// Cuts it off until it has been listed again, unless it is idle.
    fn list_again(&self);

    /// Cuts it off until it has caught up with the server, unless it is idle or cut off already.
    fn catch_up(&self);
    /// Calls `handler` whenever it ceases to be current.
    fn on_gap(&self, handler: Handler);

    fn lists_begun(&self) -> u64;

    /// Whether it follows its watch, and so is neither listing nor cut off.
    fn is_in_step(&self) -> bool;

    /// The version of its last event, or of its last list.
    fn last_change(&self) -> Version;

    /// Whether it is in step, and has come this far. If it has not, `waker` is called when it has.
    fn has_reached(&self, version: Version, waker: &Waker) -> bool;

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
    /// A cache with no manager, of the objects with these `labels` in `namespace`, or in all if that is empty. It is
    /// current for as long as the returned future is polled, which never ends.
    pub fn alone(
        client: Client,
        resource: ResourceType,
        namespace: &str,
        labels: Selector,
    ) -> (Self, impl Future<Output = ()> + Send + use<T>) {
        let cache = Self::new(resource);
        cache.0.request_refresh();
        let scope = Scope {
            labels,
            ..Scope::new(client, namespace.into())
        };
        (cache.clone(), Box::new(Reflector::new(cache, scope)).run())
    }

    /// Completes when it shows every write that was made before this call.
    pub async fn refresh(&self) {
        self.0.refresh().await;
    }

    /// Whether the objects of `namespace` are within its reach. The empty one stands for all.
    pub fn reaches(&self, namespace: &str) -> bool {
        self.0.reaches(namespace)
    }

    /// False from a gap in its watch until it has caught up. Core's loop checks that before each sync; work that runs
    /// beside the loop has to do so itself.
    pub fn is_current(&self) -> bool {
        self.0.progress.lock().is_current()
    }

    /// Whether a [narrow cache](crate::controller::Environment::narrow_cache) cannot list or watch, and so must not be read.
    pub fn is_failing(&self) -> bool {
        self.0.is_failing()
    }

    /// Makes [owners](crate::controller::Owner) keep their whole JSON. Call it before the manager runs.
    pub fn keep_json(&self) {
        self.0.keeps_json.store(true, Ordering::Relaxed);
    }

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
            keeps_json: false.into(),
            limits: OnceLock::new(),
            change_handlers: RwLock::default(),
            gap_handlers: RwLock::default(),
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
        let mut decoder = Decoder::keeping_annotations(&self.0.kept_annotations.lock());
        decoder.keeps_json = self.0.keeps_json.load(Ordering::Relaxed);
        decoder
    }

    fn limit_to(&self, namespace: &str, labels: &Selector) {
        self.0.limits.get_or_init(|| (namespace.into(), labels.clone()));
    }

    fn fail(&self) {
        let wakers = self.0.progress.lock().fail();
        wake_all(wakers);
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

    fn advance_by_change(&self, version: Version) {
        let wakers = self.0.progress.lock().advance_by_change(version);
        wake_all(wakers);
    }

    pub(crate) fn begin_list(&self) -> u64 {
        let mut progress = self.0.progress.lock();
        progress.is_list_wanted = false;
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
        self.0.list_ended.notify_waiters();
    }

    fn latest_refresh(&self) -> u64 {
        self.0.latest_refresh()
    }

    /// Completes when a refresh with a higher number has been asked for.
    async fn refresh_after(&self, number: u64) {
        self.0
            .until(&self.0.refresh_wanted, |progress| progress.refreshes_wanted > number)
            .await;
    }

    async fn list_wanted(&self) {
        let is_wanted = |progress: &Progress| progress.is_list_wanted;
        self.0.until(&self.0.refresh_wanted, is_wanted).await;
    }

    fn end_refresh(&self, number: u64) {
        let was_current = self.is_current();
        let wakers = self.0.progress.lock().end_refresh(number);
        wake_all(wakers);
        if !was_current && self.is_current() {
            for handler in self.0.reconnect_handlers.read().iter() {
                handler();
            }
        }
        self.0.refresh_done.notify_waiters();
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
        self.0.gap_handlers.write().clear();
        self.0.reconnect_handlers.write().clear();
    }
}

impl<T> Shared<T> {
    fn cut_off(&self) {
        let mut progress = self.progress.lock();
        let was_current = progress.is_current();
        progress.cut_off();
        drop(progress);
        if was_current {
            for handler in self.gap_handlers.read().iter() {
                handler();
            }
        }
    }

    fn reaches(&self, namespace: &str) -> bool {
        self.limits
            .get()
            .is_none_or(|(own, _)| own.is_empty() || own == namespace)
    }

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

    fn list_again(&self) {
        if self.latest_refresh() == 0 {
            return;
        }
        self.progress.lock().is_list_wanted = true;
        self.request_refresh();
        self.cut_off();
    }

    fn catch_up(&self) {
        let is_current = self.progress.lock().is_current();
        if is_current && self.latest_refresh() > 0 {
            self.request_refresh();
            self.cut_off();
        }
    }

    fn on_gap(&self, handler: Handler) {
        self.gap_handlers.write().push(handler);
    }

    fn lists_begun(&self) -> u64 {
        self.progress.lock().lists_begun
    }

    fn is_in_step(&self) -> bool {
        self.progress.lock().is_in_step()
    }

    fn last_change(&self) -> Version {
        self.progress.lock().last_change
    }

    fn has_reached(&self, version: Version, waker: &Waker) -> bool {
        self.progress.lock().has_reached(version, waker)
    }

    fn meta_of(&self, key: &ObjectKey) -> Option<Meta> {
        self.store.lock().get(key).map(|object| object.meta().clone())
    }

    fn covers(&self, object: &Meta) -> bool {
        let has_labels = self
            .limits
            .get()
            .is_none_or(|(_, labels)| labels.matches(&object.labels));
        has_labels && self.reaches(object.key.namespace())
    }

    fn is_failing(&self) -> bool {
        self.progress.lock().is_failing
    }

    fn request_refresh(&self) -> u64 {
        let wanted = {
            let mut progress = self.progress.lock();
            progress.refreshes_wanted += 1;
            progress.refreshes_wanted
        };
        self.refresh_wanted.notify_waiters();
        wanted
    }

    fn latest_refresh(&self) -> u64 {
        self.progress.lock().refreshes_wanted
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        let wanted = self.request_refresh();
        Box::pin(self.until(&self.refresh_done, move |progress| progress.refreshes_done >= wanted))
    }

    fn shows(&self, expected: &Expectation, after_list: u64, waker: &Waker) -> bool {
        let cached = |key: &ObjectKey| self.meta_of(key);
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
