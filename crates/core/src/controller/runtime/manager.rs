//! Runs controllers: shared caches, one Lease each, and an orderly stop.

use std::sync::Arc;

use futures::future::BoxFuture;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use super::caches_in_use::CachesInUse;
use super::concurrently::run_all;
use super::contract::Controller;
use super::dry_runtime::DryRuntime;
use super::environment::{Common, Purpose, Role};
use super::guard::{Guard, Guarded};
use super::health::Health;
use super::runner::{Runner, Terms};
use crate::api::{ApiClient, Client, Clock, Fence, Random};
use crate::election::{Candidate, ElectionMetrics, LeaderElection, LeaseClient, Readiness};
use crate::object::ResourceType;

/// Collects controllers and settings, and builds a [`Runtime`].
#[must_use]
pub struct Manager {
    client: Client,
    namespace: String,
    role: Role,
    clock: Clock,
    random: Random,
    election: Option<LeaderElection>,
    guard: Option<Box<dyn Guard>>,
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

impl Manager {
    /// A manager of all namespaces, on the system's clock, without leader election.
    pub fn new(client: impl ApiClient) -> Self {
        Self {
            client: Client::new(client),
            namespace: String::new(),
            role: Role::InCharge,
            clock: Clock::system(),
            random: Random::from_entropy(),
            election: None,
            guard: None,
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

    /// Lets a controller that [replaces](crate::controller::WorkloadController::replaces) another serve only when `guard`
    /// says so.
    pub fn guard(mut self, guard: impl Guard + 'static) -> Self {
        self.guard = Some(Box::new(guard));
        self
    }

    /// Leaves every [workload](crate::controller::Workload) to the controller that it has, and sends only the writes that
    /// [assist](crate::controller::Write::assists). It takes [Leases of its own](Self::assisting_suffix).
    pub fn assisting(mut self) -> Self {
        self.role = Role::Assisting;
        self
    }

    /// What follows the prefix in the name of an assisting controller's Lease.
    pub fn assisting_suffix(controller: &dyn Controller) -> String {
        format!("assist-{}", controller.lease_suffix())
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
    pub fn build(mut self, registry: &mut Registry) -> Runtime {
        let mut common = Common::new(
            self.client.clone(),
            self.namespace.clone(),
            self.clock,
            self.random,
            registry,
        );
        common.role = self.role;
        let identity = self.election.as_ref().map(|election| election.identity().to_owned());
        common.instance = self.instance.or(identity).unwrap_or_default();
        let election = self.election.map(|settings| Election {
            settings,
            metrics: ElectionMetrics::register(registry),
        });

        let guarding = self
            .guard
            .as_mut()
            .map(|guard| guard.start(&self.client, self.clock, registry));
        let mut runners = Vec::new();
        for (controller, client) in self.controllers {
            runners.push(install(
                controller,
                client,
                election.as_ref(),
                &mut self.guard,
                &mut common,
                registry,
            ));
        }

        let health = common.health.clone();
        let shutdown = common.shutdown.clone();
        let mut background = common.into_background();
        if runners.iter().any(|runner| runner.guard.is_some()) {
            background.extend(guarding);
        }
        Runtime {
            health,
            background,
            runners,
            shutdown,
        }
    }

    /// Wires the controllers up to plan, in place of running them. That takes no Lease, and can write nothing.
    pub fn build_dry(self) -> DryRuntime {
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
        let events = common.cache_for(Purpose::Syncing, &ResourceType::EVENT);
        common.keep_caches_in_order();

        let mut caches = CachesInUse::default();
        caches.required.push(events.watched());

        let mute = self.client.fenced(&Fence::closed());
        let mut planners = Vec::new();
        for (controller, _) in self.controllers {
            let mut env = common.environment(controller.name(), mute.clone(), mute.clone(), &mut unused);
            let permissions = controller.permissions();
            controller.install(&mut env);
            let Some(planner) = env.planner else { continue };
            planners.push(planner);
            caches.required.extend(env.caches.required);
            for cache in env.caches.optional {
                if permissions
                    .iter()
                    .any(|one| one.resource == *cache.resource() && one.optional.is_none())
                {
                    caches.optional.push(cache);
                }
            }
        }
        DryRuntime {
            planners,
            client: self.client,
            events,
            health: common.health.clone(),
            readiness: readiness_of("the shadow".into(), &common.health),
            background: common.into_background(),
            caches,
        }
    }
}

fn install(
    controller: Box<dyn Controller>,
    client: Client,
    election: Option<&Election>,
    guard: &mut Option<Box<dyn Guard>>,
    common: &mut Common,
    registry: &mut Registry,
) -> Runner {
    let name = controller.name();
    let lease_suffix = match common.role {
        Role::InCharge => controller.lease_suffix(),
        Role::Assisting => Manager::assisting_suffix(&*controller),
    };

    let work = Fence::closed();
    let events = Fence::closed();
    let mut env = common.environment(name.clone(), client.fenced(&work), client.fenced(&events), registry);
    let service = controller.install(&mut env);
    let readiness = readiness_of(format!("{name}-controller"), &env.common.health);

    let has_warm_standby = election.is_some_and(|election| election.settings.has_warm_standby);
    let terms = Arc::new(Terms {
        name,
        service,
        hands_over: env.planner.clone().filter(|_| has_warm_standby),
        last_versions: parking_lot::Mutex::default(),
        term: env.term.clone(),
        caches: env.caches.clone(),
        readiness: readiness.clone(),
    });
    let replacing = env
        .planner
        .and_then(|planner| Some((planner.resource().clone(), planner.replaces()?.to_owned())));
    let guard = guard.as_mut().zip(replacing).map(|(guard, (resource, replaces))| {
        guard.guard(Guarded {
            service: terms.clone(),
            resource,
            replaces,
            term: env.term,
            client: client.fenced(&work),
            lease_suffix: lease_suffix.clone(),
            lease: election.map(|election| election.settings.lease_for(&lease_suffix)),
            caches: env.caches,
            readiness: readiness.clone(),
        })
    });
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
        readiness,
    });
    Runner {
        terms,
        guard,
        recorder: env.recorder,
        work,
        events,
        candidate,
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
