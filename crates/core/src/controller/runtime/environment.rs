//! What a controller builds itself from: its client, and the caches and metrics that it shares with the others.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use oarsman_queue::{Key, QueueMetrics, RateLimiter, WorkQueue};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::caches_in_use::CachesInUse;
use super::health::Health;
use super::permission::Permission;
use super::planner::Planner;
use super::term::Term;
use crate::api::{Client, Clock, Random};
use crate::cache::{Cache, Cached, Failing, FailureRecord, Reflector, Scope, Sequencer};
use crate::events::Recorder;
use crate::object::{ResourceType, Selector};

/// A cache that has failed for this long against a server that answers counts as dead.
const DEAD_CACHE: Duration = Duration::from_secs(300);
const STALE_CACHE: Duration = Duration::from_secs(10);
/// A sync that has run this long counts as a dead worker.
const DEAD_WORKER: Duration = Duration::from_secs(900);

pub(crate) type ByController = Family<[(&'static str, String); 1], Counter>;
pub(crate) type ByResource = Family<[(&'static str, String); 2], Counter>;

/// What one controller is given while it is installed.
#[non_exhaustive]
pub struct Environment<'a> {
    /// Sends only while the controller leads.
    pub client: Client,
    /// The only wall time to read, so that tests can pause it.
    pub clock: Clock,
    /// The only randomness to draw from, so that a seed replays.
    pub random: Random,
    /// Records events under the controller's name.
    pub recorder: Recorder,
    /// Whether the controller leads.
    pub term: Term,
    /// For metrics. Register them inside [`shared`](Self::shared).
    pub registry: &'a mut Registry,
    pub(crate) name: String,
    pub(crate) caches: CachesInUse,
    /// The kinds without which there is no explanation.
    pub(crate) indispensable: Vec<ResourceType>,
    /// Set by the loop of a workload.
    pub(crate) planner: Option<Arc<dyn Planner>>,
    pub(crate) common: &'a mut Common,
}

/// Which objects a [narrow cache](Environment::narrow_cache) holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Narrowing {
    /// For another cluster or account than the manager's.
    pub client: Option<Client>,
    /// In place of the manager's. The empty one stands for all.
    pub namespace: Option<String>,
    /// What they must match.
    pub labels: Selector,
}

/// Whose the workloads are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    InCharge,
    Assisting,
}

/// What one manager's controllers have in common.
pub(crate) struct Common {
    pub role: Role,
    pub clock: Clock,
    pub random: Random,
    pub health: Health,
    pub shutdown: CancellationToken,
    /// Names this process in events.
    pub instance: String,
    scope: Scope,
    watches: Vec<SharedWatch>,
    recorders: Vec<Recorder>,
    /// Metrics and the like, by their type and a name.
    values: HashMap<(TypeId, String), Box<dyn Any + Send>>,
    /// How many queues have asked for each name.
    queue_names: HashMap<String, u32>,
    queue_metrics: QueueMetrics,
    dropped_events: ByController,
}

/// One list-and-watch, and the caches that it feeds.
struct SharedWatch {
    /// What it covers. `None` if that is on another cluster or account, and so cannot be compared.
    name: Option<String>,
    purpose: Purpose,
    reflector: Reflector,
}

/// What a cache is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Syncing,
    Waking,
    /// A plan reads it if it can.
    Advising,
    Explaining,
}

impl Purpose {
    /// A watch that syncs wait for also serves those that could do without.
    fn goes_with(self, other: Self) -> bool {
        let is_for_plans = |purpose| matches!(purpose, Self::Syncing | Self::Advising);
        self == other || is_for_plans(self) && is_for_plans(other)
    }
}

impl Common {
    pub fn new(client: Client, namespace: String, clock: Clock, random: Random, registry: &mut Registry) -> Self {
        let dropped_events = ByController::default();
        registry.register(
            "oarsman_events_dropped",
            "Events that could not be sent",
            dropped_events.clone(),
        );
        Self {
            role: Role::InCharge,
            clock,
            random,
            health: Health::default(),
            shutdown: CancellationToken::new(),
            instance: String::new(),
            scope: Scope::new(client, namespace),
            watches: Vec::new(),
            recorders: Vec::new(),
            values: HashMap::new(),
            queue_names: HashMap::new(),
            queue_metrics: QueueMetrics::register(registry),
            dropped_events,
        }
    }

    /// The environment of the controller `name`, which writes through `client` and sends events through `events`.
    pub fn environment<'a>(
        &'a mut self,
        name: String,
        client: Client,
        events: Client,
        registry: &'a mut Registry,
    ) -> Environment<'a> {
        let dropped = self.dropped_events.get_or_create_owned(&[("controller", name.clone())]);
        let recorder = Recorder::for_manager(
            &format!("{name}-controller"),
            &self.instance,
            events,
            self.clock,
            self.random.clone(),
            dropped,
        );
        self.recorders.push(recorder.clone());
        Environment {
            client,
            clock: self.clock,
            random: self.random.clone(),
            recorder,
            term: Term::new(self.shutdown.clone()),
            registry,
            name,
            caches: CachesInUse::default(),
            indispensable: Vec::new(),
            planner: None,
            common: self,
        }
    }

    /// A cache of the manager's namespace, which whoever asks for it must start.
    pub fn cache_for<T: Cached>(&mut self, purpose: Purpose, resource: &ResourceType) -> Cache<T> {
        self.whole_watch(purpose, resource).reflector.cache()
    }

    /// The caches that are made from now on apply their changes in one order, the server's.
    pub fn keep_caches_in_order(&mut self) {
        self.scope.sequencer = Some(Sequencer::default());
    }

    /// The work that keeps the caches current and sends events. It never ends.
    pub fn into_background(self) -> Vec<BoxFuture<'static, ()>> {
        let mut background: Vec<BoxFuture<'static, ()>> = Vec::new();
        for recorder in self.recorders {
            background.push(Box::pin(recorder.run()));
        }
        for watch in self.watches {
            if watch.purpose != Purpose::Explaining {
                background.push(Box::pin(watch.reflector.run()));
            }
        }
        background
    }

    /// Those of the caches that a plan or an explanation reads.
    pub fn into_reflectors(self) -> Vec<Reflector> {
        let read = self
            .watches
            .into_iter()
            .filter(|watch| watch.purpose != Purpose::Waking);
        read.map(|watch| watch.reflector).collect()
    }

    fn whole_watch(&mut self, purpose: Purpose, resource: &ResourceType) -> &mut SharedWatch {
        self.watch(purpose, resource, self.scope_of(resource), Some(String::new()))
    }

    fn scope_of(&self, resource: &ResourceType) -> Scope {
        let mut scope = self.scope.clone();
        if !resource.is_namespaced() {
            scope.namespace.clear();
        }
        scope
    }

    /// Those who ask for the same objects for the same purpose share one watch, whatever they decode them to.
    fn watch(
        &mut self,
        purpose: Purpose,
        resource: &ResourceType,
        scope: Scope,
        narrowing: Option<String>,
    ) -> &mut SharedWatch {
        let name = narrowing.map(|narrowing| format!("{resource:?} {narrowing}"));
        let is_same = |watch: &SharedWatch| name.is_some() && watch.name == name && watch.purpose.goes_with(purpose);
        let position = self.watches.iter().position(is_same).unwrap_or(self.watches.len());
        if position == self.watches.len() {
            let reflector = Reflector::new(resource.clone(), scope);
            if matches!(purpose, Purpose::Syncing | Purpose::Waking) {
                self.monitor(resource, &reflector.failures());
            }
            self.watches.push(SharedWatch {
                name,
                purpose,
                reflector,
            });
        } else if purpose == Purpose::Syncing && self.watches[position].purpose == Purpose::Advising {
            let watch = &mut self.watches[position];
            watch.purpose = purpose;
            watch.reflector.require();
            self.monitor(resource, &self.watches[position].reflector.failures());
        }
        &mut self.watches[position]
    }

    /// Makes the health checks fail when this cache does.
    fn monitor(&self, resource: &ResourceType, failures: &FailureRecord) {
        let probe = |limit: Duration, start: fn(Failing) -> Instant| {
            let failures = failures.clone();
            let name = resource.plural().to_owned();
            move || {
                let failing_for = start((*failures.lock())?).elapsed();
                (failing_for >= limit)
                    .then(|| format!("the watch of {name} has been failing for {}s", failing_for.as_secs()))
            }
        };
        self.health
            .live_unless(probe(DEAD_CACHE, |failing| failing.last_outage));
        self.health.ready_unless(probe(STALE_CACHE, |failing| failing.since));
    }
}

impl Environment<'_> {
    /// A cache of the manager's namespace, which is fresh before each term begins. Everyone who asks for the same
    /// resource shares one watch, and those who ask for the same type one cache.
    pub fn cache<T: Cached>(&mut self, resource: &ResourceType) -> Cache<T> {
        self.indispensable.push(resource.clone());
        self.privileged_cache(resource)
    }

    /// The same, for objects that someone who may see the owners may be unable to list, such as nodes. `explain` then goes
    /// on without it, and it has not [been listed](Cache::has_been_listed).
    pub fn privileged_cache<T: Cached>(&mut self, resource: &ResourceType) -> Cache<T> {
        let cache: Cache<T> = self.common.cache_for(Purpose::Syncing, resource);
        let watched = cache.watched();
        if !self.caches.required.iter().any(|other| Arc::ptr_eq(other, &watched)) {
            self.caches.required.push(watched);
        }
        cache
    }

    /// A cache of some objects, on any cluster, whose reader can turn to the server in its place. No term waits for it.
    /// A sync waits until it is fresh, unless it [is failing](Cache::is_failing).
    pub fn narrow_cache<T: Cached>(&mut self, resource: &ResourceType, narrowing: Narrowing) -> Cache<T> {
        let own = self.common.scope_of(resource);
        let is_shared = narrowing.client.is_none();
        let scope = Scope {
            labels: narrowing.labels,
            has_fallback: true,
            ..Scope::new(
                narrowing.client.unwrap_or(own.client),
                narrowing.namespace.unwrap_or(own.namespace),
            )
        };
        let name = is_shared.then(|| format!("in {:?} with {}", scope.namespace, scope.labels));
        let cache: Cache<T> = self
            .common
            .watch(Purpose::Waking, resource, scope, name)
            .reflector
            .cache();
        let watched = cache.watched();
        if !self.caches.narrow.iter().any(|other| Arc::ptr_eq(other, &watched)) {
            self.caches.optional.push(watched.clone());
            self.caches.narrow.push(watched);
        }
        cache
    }

    /// A cache that only `explain` fills, if it may. In a running controller it stays empty.
    pub fn cache_for_explain<T: Cached>(&mut self, resource: &ResourceType) -> Cache<T> {
        self.common.cache_for(Purpose::Explaining, resource)
    }

    /// A queue with the `workqueue_*` metrics, whose stuck workers fail the health check.
    pub fn queue<K: Key>(&mut self, name: &str, limiter: impl RateLimiter<K>) -> WorkQueue<K> {
        let namesakes = self.common.queue_names.entry(name.to_owned()).or_default();
        *namesakes += 1;
        let name = if *namesakes == 1 {
            name.to_owned()
        } else {
            format!("{name}_{namesakes}")
        };
        let queue = WorkQueue::new(limiter).with_metrics(&self.common.queue_metrics, &name);
        let watched = queue.clone();
        let client = self.client.clone();
        let stuck = move || {
            // A long sync is not stuck while requests wait for the budget, and a restart would not help it.
            let is_stuck = watched.longest_running() >= DEAD_WORKER && client.backlog().is_empty();
            is_stuck.then(|| format!("a {name} worker is stuck"))
        };
        self.common.health.live_unless(stuck);
        queue
    }

    /// The manager's one value of this type, made by the first controller to ask. Metrics must be registered this
    /// way, since a manager can run two controllers of one kind.
    pub fn shared<T: Clone + Send + 'static>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        self.shared_as(String::new(), make)
    }

    /// A cache that neither a term nor the health checks wait for. If the permission is [optional](Permission::or_else)
    /// and missing, it stays empty, and the log says once what is lost.
    pub fn optional_cache<T: Cached>(&mut self, permission: &Permission) -> Cache<T> {
        let resource = &permission.resource;
        let scope = Scope {
            loss: permission.optional,
            ..self.common.scope_of(resource)
        };
        let cache: Cache<T> = self
            .common
            .watch(Purpose::Advising, resource, scope, Some(String::new()))
            .reflector
            .cache();
        self.caches.optional.push(cache.watched());
        cache
    }

    pub(crate) fn shared_as<T: Clone + Send + 'static>(
        &mut self,
        name: String,
        make: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let key = (TypeId::of::<T>(), name);
        if let Some(existing) = self.common.values.get(&key).and_then(|value| value.downcast_ref()) {
            return T::clone(existing);
        }
        let made = make(self);
        self.common.values.insert(key, Box::new(made.clone()));
        made
    }
}
