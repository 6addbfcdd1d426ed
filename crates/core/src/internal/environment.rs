//! What a manager hands a controller to build itself from.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use oarsman_queue::{Key, QueueMetrics, RateLimiter, WorkQueue};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::quota::Quota;
use super::{Explanation, Pod, Random, Recorder, Time};
use crate::cache::{Cache, Cached, Failing, Reflector, Watched};
use crate::{ApiError, Client, Clock, Health, ObjectKey, ResourceType};

/// A cache that has failed for this long against a server that answers counts as dead.
const DEAD_CACHE: Duration = Duration::from_secs(300);
const STALE_CACHE: Duration = Duration::from_secs(10);
/// A sync that has run this long counts as a dead worker.
const DEAD_WORKER: Duration = Duration::from_secs(900);

/// A controller before it runs.
pub trait Setup: Send + Sync + 'static {
    /// In lower case, such as `job`.
    fn name(&self) -> String;

    /// What follows the prefix in its Lease's name.
    fn lease_suffix(&self) -> String {
        self.name()
    }

    /// What it needs besides the rights on its Lease.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service>;

    fn explain<'a>(&'a self, _: &'a Client, _: &'a ObjectKey, _: Time) -> BoxFuture<'a, Result<Explanation, ApiError>> {
        Box::pin(async { Ok(Explanation::default()) })
    }
}

/// A controller that is ready to run.
pub trait Service: Send + Sync {
    /// Works until the term is ending. The future is dropped if the Lease is lost.
    fn serve<'a>(&'a self, term: &'a Term) -> BoxFuture<'a, ()>;
}

/// A time of leadership, begun with fresh caches.
pub struct Term(pub(crate) CancellationToken);

impl Term {
    pub async fn ending(&self) {
        self.0.cancelled().await;
    }
}

/// Verbs on a resource, as RBAC names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permission {
    pub resource: ResourceType,
    pub subresource: Option<&'static str>,
    pub verbs: &'static [&'static str],
    /// What is lost without it, if the controller can do without.
    pub optional: Option<&'static str>,
}

impl Permission {
    pub fn on(resource: ResourceType, verbs: &'static [&'static str]) -> Self {
        Self { resource, subresource: None, verbs, optional: None }
    }

    /// What the controller of `owner`'s pods needs.
    pub fn for_workload(owner: ResourceType) -> Vec<Self> {
        let part = |name, verbs| Self { subresource: Some(name), ..Self::on(owner.clone(), verbs) };
        let slower = Some("a workload refused by quota waits for its retry delay");
        vec![
            Self::on(owner.clone(), &["get", "list", "watch"]),
            part("status", &["patch"]),
            part("finalizers", &["update"]),
            Self::on(ResourceType::POD, &["get", "list", "watch", "create", "patch", "delete"]),
            Self::on(ResourceType::EVENT, &["create", "patch"]),
            Self { optional: slower, ..Self::on(ResourceType::RESOURCE_QUOTA, &["list", "watch"]) },
        ]
    }
}

pub(crate) type Refresh = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;
pub(super) type ByResource = Family<[(&'static str, String); 2], Counter>;
type ByController = Family<[(&'static str, String); 1], Counter>;

/// What one manager's controllers share.
pub(crate) struct Commons {
    pub client: Client,
    pub namespace: String,
    pub health: Health,
    pub background: Vec<BoxFuture<'static, ()>>,
    pub dropped_events: ByController,
    rival_writes: ByController,
    queue_metrics: QueueMetrics,
    /// How many queues have asked for each name.
    queue_names: HashMap<String, u32>,
    stale_skips: HashMap<String, ByResource>,
    shared: HashMap<TypeId, Box<dyn Any + Send>>,
    pods: Option<Cache<Pod>>,
    quotas: Option<Cache<Quota>>,
}

pub struct Environment<'a> {
    /// Sends only while the controller leads.
    pub client: Client,
    pub clock: Clock,
    pub random: Random,
    pub recorder: Recorder,
    pub registry: &'a mut Registry,
    pub(crate) name: String,
    pub(crate) commons: &'a mut Commons,
    /// What a new leader must list before it acts.
    pub(crate) refreshes: Vec<Refresh>,
    /// The caches that its syncs read.
    pub(crate) required: Vec<Arc<dyn Watched>>,
}

impl Commons {
    pub fn new(client: Client, namespace: String, registry: &mut Registry) -> Self {
        let (dropped_events, rival_writes) = (ByController::default(), ByController::default());
        registry.register("oarsman_events_dropped", "Events that could not be sent", dropped_events.clone());
        registry.register(
            "oarsman_upstream_status_writes",
            "Status writes by a second controller",
            rival_writes.clone(),
        );
        Self {
            client,
            namespace,
            health: Health::default(),
            background: Vec::new(),
            dropped_events,
            rival_writes,
            queue_metrics: QueueMetrics::register(registry),
            queue_names: HashMap::new(),
            stale_skips: HashMap::new(),
            shared: HashMap::new(),
            pods: None,
            quotas: None,
        }
    }

    fn reflector<T: Cached>(&self, resource: ResourceType) -> Reflector<T> {
        let namespace = if resource.is_namespaced() { self.namespace.clone() } else { String::new() };
        let failing_since = Arc::new(Mutex::new(None));
        Reflector {
            cache: Cache::new(resource),
            client: self.client.clone(),
            namespace,
            label_selector: None,
            failing_since,
        }
    }

    /// Runs a cache that health depends on.
    fn run<T: Cached>(&mut self, reflector: Reflector<T>) -> Cache<T> {
        let cache = reflector.cache.clone();
        let failing_for = |limit: Duration, start: fn(Failing) -> Instant| {
            let (since, name) = (reflector.failing_since.clone(), cache.watched().resource().plural().to_owned());
            move || {
                let failing =
                    since.lock().map(|failing| start(failing).elapsed()).filter(|failing| *failing >= limit)?;
                Some(format!("the watch of {name} has been failing for {}s", failing.as_secs()))
            }
        };
        self.health.live_unless(failing_for(DEAD_CACHE, |failing| failing.last_outage));
        self.health.ready_unless(failing_for(STALE_CACHE, |failing| failing.since));
        self.background.push(Box::pin(reflector.run()));
        cache
    }
}

impl Environment<'_> {
    /// A cache of the manager's namespace.
    pub fn cache<T: Cached>(&mut self, resource: ResourceType) -> Cache<T> {
        let cache = self.commons.run(self.commons.reflector(resource));
        self.require(cache)
    }

    /// A cache of the labelled objects in one namespace, or in all, of any cluster. It only wakes, so no one waits for it.
    pub fn labelled_cache<T: Cached>(
        &mut self,
        client: Option<Client>,
        resource: ResourceType,
        namespace: Option<String>,
        label_selector: String,
    ) -> Cache<T> {
        let mut reflector = self.commons.reflector(resource);
        reflector.label_selector = Some(label_selector);
        reflector.client = client.unwrap_or(reflector.client.clone());
        reflector.namespace = namespace.unwrap_or(reflector.namespace.clone());
        let cache = self.commons.run(reflector);
        self.start_only(cache)
    }

    /// The pod cache that all controllers share.
    pub fn pods(&mut self) -> Cache<Pod> {
        let pods = self.commons.pods.clone();
        let pods = pods.unwrap_or_else(|| self.commons.run(self.commons.reflector(ResourceType::POD)));
        self.commons.pods = Some(pods.clone());
        self.require(pods)
    }

    /// Nothing waits for this cache, so a controller runs without the permission to fill it.
    pub(super) fn quotas(&mut self) -> Cache<Quota> {
        let commons = &mut *self.commons;
        let quotas = commons.quotas.clone().unwrap_or_else(|| {
            let reflector = commons.reflector(ResourceType::RESOURCE_QUOTA);
            let cache = reflector.cache.clone();
            commons.background.push(Box::pin(reflector.run()));
            cache
        });
        commons.quotas = Some(quotas.clone());
        self.start_only(quotas)
    }

    fn start_only<T: Cached>(&mut self, cache: Cache<T>) -> Cache<T> {
        let started = cache.clone();
        self.refreshes.push(Box::new(move || {
            drop(started.refresh());
            Box::pin(async {})
        }));
        cache
    }

    pub fn queue<K: Key>(&mut self, name: &str, limiter: impl RateLimiter<K>) -> WorkQueue<K> {
        let namesakes = self.commons.queue_names.entry(name.to_owned()).or_default();
        *namesakes += 1;
        let name = if *namesakes == 1 { name.to_owned() } else { format!("{name}_{namesakes}") };
        let queue = WorkQueue::new(limiter).with_metrics(&self.commons.queue_metrics, &name);
        let watched = queue.clone();
        let stuck = move || (watched.longest_running() >= DEAD_WORKER).then(|| format!("a {name} worker is stuck"));
        self.commons.health.live_unless(stuck);
        queue
    }

    pub(super) fn rival_writes(&self) -> Counter {
        self.commons.rival_writes.get_or_create_owned(&[("controller", self.name.clone())])
    }

    /// The manager's one value of this type, made by the first controller to ask. Metrics must be registered this
    /// way, since a manager can run two controllers of one kind.
    pub fn shared<T: Clone + Send + 'static>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(existing) = self.commons.shared.get(&TypeId::of::<T>()).and_then(|value| value.downcast_ref()) {
            return T::clone(existing);
        }
        let made = make(self);
        self.commons.shared.insert(TypeId::of::<T>(), Box::new(made.clone()));
        made
    }

    pub(super) fn stale_skips(&mut self, name: &str) -> ByResource {
        let register = || {
            let counter = ByResource::default();
            let help = "Syncs put off until the caches showed earlier writes";
            self.registry.register(format!("{name}_controller_stale_sync_skips"), help, counter.clone());
            counter
        };
        self.commons.stale_skips.entry(name.to_owned()).or_insert_with(register).clone()
    }

    fn require<T: Cached>(&mut self, cache: Cache<T>) -> Cache<T> {
        self.required.push(cache.watched());
        let required = cache.clone();
        self.refreshes.push(Box::new(move || Box::pin(required.refresh())));
        cache
    }
}
