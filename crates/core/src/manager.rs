//! Runs controllers: shared caches, one Lease each, and an orderly stop.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::election::{Candidate, ElectionMetrics, LeaderElection, LeaseClient, LeaseVerb};
use crate::internal::environment::{Commons, Refresh};
use crate::internal::{Environment, Random, Recorder, Service, Setup, Term};
use crate::worker::run_all;
use crate::{ApiClient, Client, Clock, Fence, Health};

/// How long a stopping controller keeps sending its remaining events.
const EVENT_FLUSH: Duration = Duration::from_millis(300);

/// Something that a [`Manager`] can run. Only oarsman's crates implement it.
pub trait Controller: Setup {}

/// Collects controllers and settings, and builds a [`Runtime`].
#[must_use]
pub struct Manager {
    client: Client,
    namespace: String,
    clock: Clock,
    random: Random,
    election: Option<LeaderElection>,
    controllers: Vec<(Box<dyn Setup>, Client)>,
}

/// Controllers that are wired up and ready to run.
#[must_use]
pub struct Runtime {
    health: Health,
    background: Vec<BoxFuture<'static, ()>>,
    runners: Vec<Runner>,
}

impl Manager {
    /// A manager of all namespaces, on the system's clock, without leader election.
    pub fn new(client: impl ApiClient) -> Self {
        Self {
            client: Client::new(client),
            namespace: String::new(),
            clock: Clock::system(),
            random: Random::from_entropy(),
            election: None,
            controllers: Vec::new(),
        }
    }

    /// Manages this namespace alone.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Reads wall time from `clock`. On paused time, pass the fake server's.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Draws pod names and jitter from `seed`, so that a run can be repeated.
    pub fn seed(mut self, seed: u64) -> Self {
        self.random = Random::seeded(seed);
        self
    }

    /// Runs each controller only while it holds its Lease.
    pub fn leader_election(mut self, election: LeaderElection) -> Self {
        self.election = Some(election);
        self
    }

    /// Adds a controller.
    pub fn controller(self, controller: impl Controller) -> Self {
        let client = self.client.clone();
        self.controller_with_client(controller, client)
    }

    /// Adds a controller that writes through a client of its own, such as one with its own request limit.
    pub fn controller_with_client(mut self, controller: impl Controller, client: impl ApiClient) -> Self {
        self.controllers.push((Box::new(controller), Client::new(client)));
        self
    }

    /// Wires everything up and adds its metrics to `registry`. Nothing is sent yet.
    pub fn build(self, registry: &mut Registry) -> Runtime {
        let mut commons = Commons::new(self.client, self.namespace, registry);
        let election = self.election.map(|election| (election, ElectionMetrics::register(registry)));
        let slow_write = election.as_ref().map_or(Duration::MAX, |(election, _)| election.margin());
        let lease_verb = LeaseVerb::default();
        let mut runners = Vec::new();
        for (setup, client) in self.controllers {
            let (name, lease_suffix) = (setup.name(), setup.lease_suffix());
            let work = Fence::closed(slow_write);
            let events = Fence::closed(slow_write);
            let dropped = commons.dropped_events.get_or_create_owned(&[("controller", name.clone())]);
            let component = format!("{name}-controller");
            let recorder = Recorder::new(&component, client.fenced(&events), self.clock, self.random.clone(), dropped);
            commons.background.push(Box::pin(recorder.clone().run()));
            let mut env = Environment {
                client: client.fenced(&work),
                clock: self.clock,
                random: self.random.clone(),
                recorder: recorder.clone(),
                registry,
                name: name.clone(),
                commons: &mut commons,
                refreshes: Vec::new(),
                required: Vec::new(),
            };
            let (service, refreshes) = (setup.install(&mut env), env.refreshes);
            let unready = Arc::new(Mutex::new(Some("has not started")));
            let candidate = election.as_ref().map(|(election, metrics)| Candidate {
                leases: LeaseClient { key: election.lease_for(&lease_suffix), client, verb: lease_verb.clone() },
                election: election.clone(),
                metrics: metrics.clone(),
                clock: self.clock,
                random: self.random.clone(),
                recorder: recorder.clone(),
                work: work.clone(),
                events: events.clone(),
                unready: unready.clone(),
            });
            let (state, label) = (unready.clone(), component.clone());
            commons.health.ready_unless(move || state.lock().map(|why| format!("{label} {why}")));
            runners.push(Runner { name, service, refreshes, recorder, work, events, candidate, unready });
        }
        Runtime { health: commons.health, background: commons.background, runners }
    }
}

impl Runtime {
    /// A handle that reports on this runtime for as long as it is kept.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Runs until `shutdown` completes, then starts no further write, waits for those in flight and releases its
    /// Leases. Failures are logged and retried, never returned. Dropping the future is like a crash, and as safe.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let alive = Arc::new(());
        let watched = Arc::downgrade(&alive);
        self.health.live_unless(move || (watched.strong_count() == 0).then(|| "the controllers have stopped".into()));
        let term = Term(CancellationToken::new());
        let stop = async {
            shutdown.await;
            self.runners.iter().for_each(|runner| runner.work.seal());
            term.0.cancel();
            std::future::pending().await
        };
        // Caches go before workers, so that a sync sees every event that has arrived.
        let background = async {
            run_all(self.background).await;
            std::future::pending().await
        };
        let runners: Vec<_> = self.runners.iter().map(|runner| runner.run(&term)).collect();
        tokio::select! {
            biased;
            () = stop => {}
            () = background => {}
            () = run_all(runners) => {}
        }
    }
}

struct Runner {
    name: String,
    service: Arc<dyn Service>,
    refreshes: Vec<Refresh>,
    recorder: Recorder,
    /// Sealed at shutdown, while `events` stays open a little longer.
    work: Fence,
    events: Fence,
    candidate: Option<Candidate>,
    unready: Arc<Mutex<Option<&'static str>>>,
}

impl Runner {
    async fn run(&self, term: &Term) {
        let Some(candidate) = &self.candidate else {
            self.work.open(None);
            self.events.open(None);
            return self.lead(term).await;
        };
        while let Some(mut tenure) = candidate.acquire(&term.0).await {
            tokio::select! {
                biased;
                why = candidate.keep(&mut tenure) => warn!(controller = self.name, "stopped leading: {why}"),
                () = self.lead(term) => return candidate.release(tenure).await,
            }
        }
    }

    async fn lead(&self, term: &Term) {
        *self.unready.lock() = Some("is listing objects");
        let lists: Vec<_> = self.refreshes.iter().map(|refresh| refresh()).collect();
        if term.0.run_until_cancelled(join_all(lists)).await.is_some() {
            *self.unready.lock() = None;
            info!(controller = self.name, "started");
            self.service.serve(term).await;
        }
        let _ = timeout(EVENT_FLUSH, self.recorder.flushed()).await;
    }
}

impl Controller for Box<dyn Controller> {}

impl Setup for Box<dyn Controller> {
    fn name(&self) -> String {
        (**self).name()
    }

    fn lease_suffix(&self) -> String {
        (**self).lease_suffix()
    }

    fn permissions(&self) -> Vec<crate::internal::Permission> {
        (**self).permissions()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        (*self).install(env)
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        key: &'a crate::ObjectKey,
        now: crate::internal::Time,
    ) -> BoxFuture<'a, Result<crate::internal::Explanation, crate::ApiError>> {
        (**self).explain(client, key, now)
    }
}
