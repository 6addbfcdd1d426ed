//! The server's outside: handles, requests and the log of writes.

mod collector;
mod definitions;
mod field_owners;
mod filter;
mod limit_range;
mod quota;
mod store;
mod writes;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use oarsman_core::Random;
use oarsman_core::object::Time;
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, Clock, EventStream, ObjectKey, Request, ResourceType, Subresource, Verb,
    WatchRequest,
};
use parking_lot::Mutex;
use serde_json::Value;

pub use self::quota::enforces_limit;
use self::store::Store;
use crate::json::text;

/// Metadata that only the server sets.
const SERVER_SET: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];
/// 2030-01-01, at which a fake clock starts.
const EPOCH: Time = Time::from_seconds(1_893_456_000);

/// Each request takes this long, so that even a busy loop lets paused time advance.
const LATENCY: Duration = Duration::from_millis(1);

/// An API server in memory. Clones are handles on the same server. Make it inside the runtime that will use it.
#[derive(Clone)]
pub struct FakeServer {
    state: Arc<Mutex<State>>,
    user: Arc<str>,
}

/// A change to the store. Refused writes and writes that change nothing make none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// Who made it: a name given to [`FakeServer::as_manager`], `admin`, or `system` for garbage collection and quota.
    pub user: Arc<str>,
    /// The verb of the request.
    pub verb: Verb,
    /// The kind of object.
    pub resource: ResourceType,
    /// The object.
    pub key: ObjectKey,
    /// The part of it that was addressed.
    pub subresource: Option<Subresource>,
    /// The server's time.
    pub time: Time,
    /// Of the object, in bytes of JSON.
    pub size: usize,
    /// `None` for a creation.
    pub before: Option<Value>,
    /// `None` if the object is now gone.
    pub after: Option<Value>,
}

/// All that a server had stored at one time, for [`FakeServer::restore`].
pub struct Backup {
    store: Store,
    usage: quota::Usage,
}

type Observer = Box<dyn FnMut(&Write) + Send>;

struct State {
    /// The users whose status writes are recorded in `managedFields`.
    managers: BTreeSet<Arc<str>>,
    store: Store,
    clock: Clock,
    random: Random,
    observers: Vec<Observer>,
    /// Objects that the garbage collector has to look at.
    suspects: Vec<store::Id>,
    /// Objects just written, whose dependents need a look if they are gone.
    former_owners: Vec<(store::Id, Arc<str>)>,
    usage: quota::Usage,
}

impl FakeServer {
    /// An empty server. Its names and UIDs are the same in every run.
    pub fn new() -> Self {
        Self::seeded(0)
    }

    /// An empty server that draws names and UIDs from `seed`.
    pub fn seeded(seed: u64) -> Self {
        let state = State {
            managers: BTreeSet::new(),
            store: Store::default(),
            clock: Clock::starting_at(EPOCH.into()),
            // Another stream than that of a manager with the same seed.
            random: Random::seeded(!seed),
            observers: Vec::new(),
            suspects: Vec::new(),
            former_owners: Vec::new(),
            usage: quota::Usage::default(),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            user: "admin".into(),
        }
    }

    /// Sets the clock, which otherwise starts on 2030-01-01. Call it before the clock is handed out.
    #[must_use]
    pub fn starting_at(self, time: SystemTime) -> Self {
        self.state.lock().clock = Clock::starting_at(time);
        self
    }

    /// A handle whose writes are logged under `manager`, and whose status writes leave an entry in `managedFields`.
    pub fn as_manager(&self, manager: &str) -> Self {
        self.state.lock().managers.insert(manager.into());
        Self {
            state: self.state.clone(),
            user: manager.into(),
        }
    }

    /// The server's clock, to hand to the controllers under test.
    pub fn clock(&self) -> Clock {
        self.state.lock().clock
    }

    /// Calls `observer` with every later write, in order. It must not call the server.
    pub fn on_write(&self, observer: impl FnMut(&Write) + Send + 'static) {
        self.state.lock().observers.push(Box::new(observer));
    }

    /// Handles a request at once, with no time passing.
    pub fn handle(&self, request: &Request) -> Result<Bytes, ApiError> {
        request.check_fence()?;
        let mut state = self.state.lock();
        let reply = state.handle(&self.user, request);
        state.collect_garbage();
        reply
    }

    /// Creates an object at once, in the namespace that it names.
    pub fn create(&self, resource: &ResourceType, object: Value) -> Result<Value, ApiError> {
        let key = ObjectKey::new(text(&object, "/metadata/namespace"), "");
        Ok(serde_json::from_slice(&self.handle(&Request::create(
            resource,
            &key,
            object.to_string(),
        ))?)?)
    }

    /// Stores an object as another server has served it, with its UID, its times and its status. Nothing is checked.
    pub fn load(&self, resource: &ResourceType, object: Value) {
        let key = ObjectKey::new(text(&object, "/metadata/namespace"), text(&object, "/metadata/name"));
        let request = Request::create(resource, &key, String::new());
        self.state
            .lock()
            .commit(&self.user, &request, &(resource.clone(), key), None, Some(object));
    }

    /// The stored object.
    pub fn get(&self, resource: &ResourceType, key: &ObjectKey) -> Option<Value> {
        self.state
            .lock()
            .store
            .get(&(resource.clone(), key.clone()))
            .map(|stored| stored.value())
    }

    /// Every stored object of a resource, by namespace and name.
    pub fn list(&self, resource: &ResourceType) -> Vec<Value> {
        self.state
            .lock()
            .store
            .scan(resource, "")
            .map(|(_, stored)| stored.value())
            .collect()
    }

    /// The resources that it has ever held an object of, or has a CustomResourceDefinition for.
    #[cfg(feature = "kube")]
    pub(crate) fn known_resources(&self) -> Vec<ResourceType> {
        let state = self.state.lock();
        state
            .defined_resources()
            .into_iter()
            .chain(state.store.resources().cloned())
            .collect()
    }

    #[cfg(feature = "kube")]
    pub(crate) fn has_status(&self, resource: &ResourceType) -> bool {
        self.state.lock().has_status(resource)
    }

    /// Forgets all history: resuming a watch or a paged list from before now gets 410.
    pub fn compact(&self) {
        self.state.lock().store.compact();
    }

    /// The `resourceVersion` of the latest write.
    pub fn version(&self) -> u64 {
        self.state.lock().store.version()
    }

    /// Copies what is stored, as a snapshot of etcd does.
    pub fn backup(&self) -> Backup {
        let state = self.state.lock();
        Backup {
            store: state.store.restarted(),
            usage: state.usage.clone(),
        }
    }

    /// Goes back to `backup`, and hands out the later versions again. Every watch ends, and no observer is called.
    pub fn restore(&self, backup: Backup) {
        let mut state = self.state.lock();
        state.store = backup.store;
        state.usage = backup.usage;
    }

    /// Sends a bookmark to every open watch.
    pub fn bookmark(&self) {
        self.state.lock().store.bookmark();
    }
}

pub(crate) fn unsupported_patch() -> ApiError {
    ApiError::new(
        415,
        "UnsupportedMediaType",
        "the body of the request was in an unknown format",
    )
}

impl Default for FakeServer {
    fn default() -> Self {
        Self::new()
    }
}

impl ApiClient for FakeServer {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let reply = self.handle(&request);
            tokio::time::sleep(LATENCY).await;
            reply
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        Box::pin(async move { self.state.lock().store.watch(request) })
    }
}

impl fmt::Debug for FakeServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeServer")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}
