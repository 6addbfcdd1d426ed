//! Runs controllers: shared caches, one Lease each, and an orderly stop.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use super::contract::Controller;
use super::environment::Common;
use super::health::Health;
use super::runner::Runner;
use super::worker::run_all;
use crate::api::{ApiClient, Client, Clock, Fence, Random};
use crate::election::{Candidate, ElectionMetrics, LeaderElection, LeaseClient, LeaseVerb};

/// Collects controllers and settings, and builds a [`Runtime`].
#[must_use]
pub struct Manager {
    client: Client,
    namespace: String,
    clock: Clock,
    random: Random,
    election: Option<LeaderElection>,
    controllers: Vec<(Box<dyn Controller>, Client)>,
}

/// Controllers that are wired up and ready to run.
#[must_use]
pub struct Runtime {
    health: Health,
    background: Vec<BoxFuture<'static, ()>>,
    runners: Vec<Runner>,
    shutdown: CancellationToken,
}

/// What the candidates of one manager share.
struct Election {
    settings: LeaderElection,
    metrics: ElectionMetrics,
    verb: LeaseVerb,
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
        let mut common = Common::new(self.client, self.namespace, self.clock, self.random, registry);
        let election = self.election.map(|settings| Election {
            settings,
            metrics: ElectionMetrics::register(registry),
            verb: LeaseVerb::default(),
        });
        let mut runners = Vec::new();
        for (controller, client) in self.controllers {
            runners.push(install(controller, client, election.as_ref(), &mut common, registry));
        }
        Runtime {
            health: common.health.clone(),
            shutdown: common.shutdown.clone(),
            background: common.into_background(),
            runners,
        }
    }
}

fn install(
    controller: Box<dyn Controller>,
    client: Client,
    election: Option<&Election>,
    common: &mut Common,
    registry: &mut Registry,
) -> Runner {
    let name = controller.name();
    let lease_suffix = controller.lease_suffix();
    let slow_write = election.map_or(Duration::MAX, |election| election.settings.margin());
    let work = Fence::closed(slow_write);
    let events = Fence::closed(slow_write);
    let mut env = common.environment(name.clone(), client.fenced(&work), client.fenced(&events), registry);
    let service = controller.install(&mut env);

    let unready = Arc::new(Mutex::new(Some("has not started")));
    let reason = unready.clone();
    let label = format!("{name}-controller");
    env.common
        .health
        .ready_unless(move || reason.lock().map(|why| format!("{label} {why}")));

    let candidate = election.map(|election| Candidate {
        leases: LeaseClient {
            key: election.settings.lease_for(&lease_suffix),
            client,
            verb: election.verb.clone(),
        },
        election: election.settings.clone(),
        metrics: election.metrics.clone(),
        clock: env.clock,
        random: env.random.clone(),
        recorder: env.recorder.clone(),
        work: work.clone(),
        events: events.clone(),
        unready: unready.clone(),
    });
    Runner {
        name,
        service,
        term: env.term,
        caches: env.caches,
        recorder: env.recorder,
        work,
        events,
        candidate,
        unready,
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
        self.health
            .live_unless(move || (watched.strong_count() == 0).then(|| "the controllers have stopped".into()));
        let stop = async {
            shutdown.await;
            for runner in &self.runners {
                runner.work.seal();
            }
            self.shutdown.cancel();
            std::future::pending::<()>().await;
        };
        // Caches go before workers, so that a sync sees every event that has arrived.
        let background = async {
            run_all(self.background).await;
            std::future::pending::<()>().await;
        };
        let runners: Vec<_> = self.runners.iter().map(|runner| runner.run(&self.shutdown)).collect();
        tokio::select! {
            biased;
            () = stop => {}
            () = background => {}
            () = run_all(runners) => {}
        }
    }
}
