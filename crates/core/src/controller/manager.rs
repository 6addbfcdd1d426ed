//! Runs controllers: shared caches, one Lease each, and an orderly stop.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use super::caches_in_use::CachesInUse;
use super::contract::Controller;
use super::environment::Common;
use super::health::Health;
use super::runner::Runner;
use super::shadow::{Comparison, Findings, Shadow};
use super::upstream::{Follower, Post, Sentry, StandDown, StandingDown, VerdictStore};
use super::worker::run_all;
use crate::api::{ApiClient, Client, Clock, Fence, Random};
use crate::election::{Candidate, ElectionMetrics, LeaderElection, LeaseClient, Readiness};
use crate::object::ResourceType;

/// Collects controllers and settings, and builds a [`Runtime`].
#[must_use]
pub struct Manager {
    client: Client,
    namespace: String,
    clock: Clock,
    random: Random,
    election: Option<LeaderElection>,
    stand_down: Option<StandDown>,
    instance: Option<String>,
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
}

/// What the sentries of one manager share.
struct Sentries {
    settings: StandDown,
    follower: Follower,
    gauge: StandingDown,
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
            stand_down: None,
            instance: None,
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

    /// Lets a controller that [replaces](super::WorkloadController::replaces) one of kube-controller-manager's write
    /// only while there is reason to believe that that one is off. In doubt, work waits 10 s for it.
    pub fn stand_down(mut self, settings: StandDown) -> Self {
        self.stand_down = Some(settings);
        self
    }

    /// Names this process in the `reportingInstance` of its events. The default is its identity in the election.
    pub fn instance(mut self, name: impl Into<String>) -> Self {
        self.instance = Some(name.into());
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
        let mut common = Common::new(
            self.client.clone(),
            self.namespace.clone(),
            self.clock,
            self.random,
            registry,
        );
        let identity = self.election.as_ref().map(|election| election.identity().to_owned());
        common.instance = self.instance.or(identity).unwrap_or_default();
        let election = self.election.map(|settings| Election {
            settings,
            metrics: ElectionMetrics::register(registry),
        });
        let sentries = self.stand_down.map(|settings| Sentries {
            settings,
            follower: Follower::new(self.client, self.clock, self.namespace),
            gauge: StandingDown::register(registry),
        });
        let mut runners = Vec::new();
        for (controller, client) in self.controllers {
            runners.push(install(
                controller,
                client,
                election.as_ref(),
                sentries.as_ref(),
                &mut common,
                registry,
            ));
        }

        let health = common.health.clone();
        let shutdown = common.shutdown.clone();
        let mut background = common.into_background();
        if let Some(sentries) = sentries
            && runners.iter().any(|runner| runner.sentry.is_some())
        {
            background.push(Box::pin(sentries.follower.run()));
        }
        Runtime {
            health,
            background,
            runners,
            shutdown,
        }
    }

    /// Wires the controllers up to plan and compare, in place of running them. It takes no Lease, and can write
    /// nothing. A controller that is not a [`Workload`](super::Workload) is left out.
    pub fn shadow(self, registry: &mut Registry) -> Shadow {
        // The controllers' own metrics would tell of work that is not being done.
        let mut unused = Registry::default();
        let mut common = Common::new(
            self.client.clone(),
            self.namespace,
            self.clock,
            self.random,
            &mut unused,
        );
        // Events may be stored in another etcd, whose versions say nothing about the order.
        let events = common.unshared_cache(&ResourceType::EVENT);
        common.keep_caches_in_order();
        let findings = Findings::register(registry);
        let mut caches = CachesInUse::default();
        caches.required.push(events.watched());

        let mute = self.client.fenced(&Fence::closed(Duration::MAX));
        let mut comparisons = Vec::new();
        for (controller, _) in self.controllers {
            let mut env = common.environment(controller.name(), mute.clone(), mute.clone(), &mut unused);
            controller.install(&mut env);
            if let Some(understudy) = env.understudy {
                caches.required.extend(env.caches.required);
                comparisons.push(Comparison::new(
                    understudy,
                    self.client.clone(),
                    events.clone(),
                    findings.clone(),
                ));
            }
        }
        Shadow {
            health: common.health.clone(),
            readiness: readiness_of("the shadow".into(), &common.health),
            findings,
            background: common.into_background(),
            caches,
            comparisons,
        }
    }
}

fn install(
    controller: Box<dyn Controller>,
    client: Client,
    election: Option<&Election>,
    sentries: Option<&Sentries>,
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
    let readiness = readiness_of(format!("{name}-controller"), &env.common.health);

    let mut sentry = None;
    if let Some(sentries) = sentries
        && let Some(understudy) = env.understudy.clone()
    {
        let lease = sentries
            .settings
            .lease_for(&lease_suffix, election.map(|election| &election.settings));
        let post = Post {
            client: client.clone(),
            surveys: sentries.follower.subscribe(),
            verdict: VerdictStore::new(client.fenced(&work), lease),
            gauge: sentries.gauge.clone(),
            readiness: readiness.clone(),
        };
        sentry = Sentry::new(understudy, env.caches.clone(), post);
    }
    let candidate = election.map(|election| Candidate {
        leases: LeaseClient {
            key: election.settings.lease_for(&lease_suffix),
            client,
        },
        election: election.settings.clone(),
        metrics: election.metrics.clone(),
        clock: env.clock,
        random: env.random.clone(),
        recorder: env.recorder.clone(),
        work: work.clone(),
        events: events.clone(),
        readiness: readiness.clone(),
    });
    Runner {
        name,
        service,
        understudy: env.understudy,
        last_versions: parking_lot::Mutex::default(),
        term: env.term,
        caches: env.caches,
        recorder: env.recorder,
        work,
        events,
        candidate,
        sentry,
        readiness,
    }
}

/// A readiness that `health` reports under `label`.
fn readiness_of(label: String, health: &Health) -> Readiness {
    let readiness = Readiness::not_started();
    let watched = readiness.clone();
    health.ready_unless(move || watched.obstacle().map(|why| format!("{label} {why}")));
    readiness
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
