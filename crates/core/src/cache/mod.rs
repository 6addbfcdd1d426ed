//! A local copy of one resource, kept current by list and watch.
//!
//! Controllers get a [`Cache`] from their [`Environment`](crate::controller::Environment) and only read it. The
//! reflector alone writes to it. Without a manager, use [`Cache::alone`].

mod annotated;
mod backoff;
mod cached;
mod encoded;
mod feed;
mod index;
mod phase;
mod progress;
mod reads;
mod reflector;
mod sequencer;
mod store;
#[cfg(test)]
mod tests;
mod watch;
mod whole;

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Poll;

pub(crate) use annotated::Annotated;
pub(crate) use backoff::{Failing, FailureRecord};
pub use cached::{Cached, Change};
pub use encoded::decode;
pub use index::Index;
use parking_lot::{Mutex, RwLock};
pub(crate) use progress::{Expectation, ObjectState, Waker};
pub(crate) use reflector::{Reflector, Scope};
pub(crate) use sequencer::Sequencer;
use store::Store;
pub(crate) use store::{Cursor, Group, Part};
pub(crate) use watch::Watch;
pub use whole::Whole;

use crate::api::{ApiError, Client};
use crate::object::{Decoder, Meta, ObjectKey, ResourceType, Selector, Str, Version};

/// The objects of one resource, as the server last showed them. Clones are handles on the same cache.
pub struct Cache<T>(Arc<Shared<T>>);

type ChangeHandler<T> = Box<dyn Fn(&Change<T>) + Send + Sync>;
type UndecodableHandler = Box<dyn Fn(&Undecodable) + Send + Sync>;

struct Shared<T> {
    watch: Arc<Watch>,
    store: Mutex<Store<T>>,
    undecodable: Mutex<BTreeMap<ObjectKey, Undecodable>>,
    kept_annotations: Mutex<Vec<&'static str>>,
    change_handlers: RwLock<Vec<ChangeHandler<T>>>,
    undecodable_handlers: RwLock<Vec<UndecodableHandler>>,
}

/// An object that the cache has left out.
#[derive(Clone)]
pub(crate) struct Undecodable {
    pub meta: Meta,
    pub error: ApiError,
    /// The last list that it was part of or newer than.
    list: u64,
}

/// What the controller loop needs of a cache, whatever it holds. It derefs to the cache's watch.
pub(crate) trait Watched: Send + Sync {
    fn watch(&self) -> &Watch;
    fn meta_of(&self, key: &ObjectKey) -> Option<Meta>;
    fn contains(&self, key: &ObjectKey) -> bool;
    /// The object as the cache would hold it.
    fn decode(&self, json: &[u8]) -> Option<Arc<dyn Any + Send + Sync>>;

    /// Ready if the cache shows `expected`, or has ended a list numbered above `after_list`. Otherwise `waker` is
    /// called when that may have changed.
    fn poll_shown(&self, expected: &Expectation, after_list: u64, waker: &Waker) -> Poll<()> {
        let cached = |key: &ObjectKey| self.meta_of(key);
        self.watch()
            .progress
            .lock()
            .poll_shown(expected, after_list, cached, waker)
    }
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
        let scope = Scope {
            labels,
            ..Scope::new(client, namespace.into())
        };
        let mut reflector = Reflector::new(resource, scope);
        let cache: Self = reflector.cache();
        cache.0.watch.request_refresh();
        (cache, reflector.run())
    }

    /// Completes when it shows every write that was made before this call.
    pub async fn refresh(&self) {
        self.0.watch.refresh().await;
    }

    /// Whether the objects of `namespace` are within its reach. The empty one stands for all.
    pub fn reaches(&self, namespace: &str) -> bool {
        self.0.watch.reaches(namespace)
    }

    /// False from a gap in its watch until it has caught up. Core's loop checks that before each sync; work that runs
    /// beside the loop has to do so itself.
    pub fn is_current(&self) -> bool {
        self.0.watch.is_current()
    }

    /// Whether a list of it has ever succeeded.
    pub fn has_been_listed(&self) -> bool {
        self.0.watch.last_change() != Version::default()
    }

    /// Whether a [narrow cache](crate::controller::Environment::narrow_cache) cannot list or watch, and so must not be read.
    pub fn is_failing(&self) -> bool {
        self.0.watch.is_failing()
    }

    /// The kind of object that it holds.
    pub fn resource(&self) -> &ResourceType {
        self.0.watch.resource()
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
        self.0.watch.on_reconnect(Box::new(handler));
    }

    /// Makes a type that drops annotations, as a pod does, keep these. Call it before the manager runs.
    pub fn keep_annotations(&self, names: &[&'static str]) {
        self.0.kept_annotations.lock().extend(names);
    }

    /// Keeps an object from counting as [settled](Cached::is_settled) while it has this finalizer, so that syncs see it
    /// until they have removed that. Call it before the manager runs.
    pub(crate) fn follow_finalizer(&self, name: &'static str) {
        self.0.store.lock().follow_finalizer(name);
    }

    /// Completes when the next list has ended. What came and went before it, no handler has seen.
    pub async fn relisted(&self) {
        self.0.watch.list_ended.notified().await;
    }

    /// One that nothing feeds.
    pub(crate) fn new(resource: ResourceType) -> Self {
        Self::fed_by(Arc::new(Watch::new(resource, String::new(), Selector::default())))
    }

    fn fed_by(watch: Arc<Watch>) -> Self {
        Self(Arc::new(Shared {
            watch,
            store: Mutex::new(Store::new()),
            undecodable: Mutex::default(),
            kept_annotations: Mutex::default(),
            change_handlers: RwLock::default(),
            undecodable_handlers: RwLock::default(),
        }))
    }

    pub(crate) fn undecodable(&self) -> Vec<Undecodable> {
        self.0.undecodable.lock().values().cloned().collect()
    }

    pub(crate) fn on_undecodable(&self, handler: impl Fn(&Undecodable) + Send + Sync + 'static) {
        self.0.undecodable_handlers.write().push(Box::new(handler));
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

    pub(crate) fn orphan_groups(&self) -> Vec<Group> {
        self.0.store.lock().orphan_groups()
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
    fn decoder(&self) -> Decoder {
        Decoder::keeping_annotations(&self.0.kept_annotations.lock())
    }

    pub(crate) fn put(&self, object: T, list: u64) {
        self.0.undecodable.lock().remove(&object.meta().key);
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
        self.0.undecodable.lock().remove(key);
        let Some(old) = self.0.store.lock().remove(key) else {
            return;
        };
        let last = last.filter(|last| last.meta().controller == old.meta().controller);
        self.announce(&Change::Removed(&last.map_or(old, Arc::new)));
    }

    fn remove_missing_from(&self, list: u64) {
        self.0.undecodable.lock().retain(|_, object| object.list >= list);
        let missing = self.0.store.lock().missing_from(list);
        for key in &missing {
            self.remove(key, None);
        }
    }

    fn note_undecodable(&self, object: Undecodable) {
        for handler in self.0.undecodable_handlers.read().iter() {
            handler(&object);
        }
        self.0.undecodable.lock().insert(object.meta.key.clone(), object);
    }

    fn announce(&self, change: &Change<T>) {
        let key = &change.object().meta().key;
        self.0.watch.update(|progress| progress.object_changed(key));
        for handler in self.0.change_handlers.read().iter() {
            handler(change);
        }
    }

    fn drop_handlers(&self) {
        self.0.change_handlers.write().clear();
        self.0.undecodable_handlers.write().clear();
        self.0.watch.drop_handlers();
    }
}

impl<T: Cached> Watched for Shared<T> {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn meta_of(&self, key: &ObjectKey) -> Option<Meta> {
        self.store.lock().get(key).map(|object| object.meta().clone())
    }

    fn contains(&self, key: &ObjectKey) -> bool {
        self.store.lock().get(key).is_some()
    }

    fn decode(&self, json: &[u8]) -> Option<Arc<dyn Any + Send + Sync>> {
        let mut decoder = Decoder::keeping_annotations(&self.kept_annotations.lock());
        Some(Arc::new(T::decode(json, &mut decoder).ok()?))
    }
}

impl Deref for dyn Watched {
    type Target = Watch;

    fn deref(&self) -> &Watch {
        self.watch()
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
