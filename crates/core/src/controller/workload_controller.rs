//! From a [`Workload`] to a [`Controller`]: running it on the loop, and explaining it from one round of lists.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use oarsman_queue::{Exponential, default_limiter};
use prometheus_client::registry::Registry;

use super::context::Connections;
use super::contract::{Controller, Explanations, ToExplain};
use super::dispatcher::Dispatcher;
use super::environment::{Common, Environment};
use super::explanation::Explanation;
use super::forecast::Forecast;
use super::owner_state::OwnerState;
use super::permission::Permission;
use super::quota::QuotaLines;
use super::silence::add_reported_failure;
use super::standing::Standing;
use super::sync_loop::SyncLoop;
use super::term::Service;
use super::view::View;
use super::watches::Watches;
use super::workload::{OwnerOf, Workload};
use crate::api::{ApiError, Client, Clock, Random};
use crate::object::{ObjectKey, ResourceType, Time};

/// Retries and the backlog give way to fresh changes for this long, and then get every other turn.
const AGEING: Duration = Duration::from_secs(10);

type MakeWorkload<W> = Box<dyn Fn(&mut Watches<W>) -> W + Send + Sync>;

/// A [`Controller`] that runs a [`Workload`]. It is named after the owners' kind, in lower case, unless it is given a name.
#[must_use]
pub struct WorkloadController<W: Workload> {
    make: MakeWorkload<W>,
    name: String,
    workers: Option<usize>,
    /// The first and the longest delay, if not the queue's defaults.
    retry_delays: Option<(Duration, Duration)>,
    permissions: Vec<Permission>,
    replaces: Option<String>,
}

impl<W: Workload> WorkloadController<W> {
    /// A controller that syncs as many owners at once as it can serve. `make` is called once to run it, and once for each `explain`.
    pub fn new(make: impl Fn(&mut Watches<W>) -> W + Send + Sync + 'static) -> Self {
        Self {
            make: Box::new(make),
            name: W::resource().kind().to_lowercase(),
            workers: None,
            retry_delays: None,
            permissions: Vec::new(),
            replaces: None,
        }
    }

    /// Names it in logs, metrics, events and its Lease.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Syncs at most this many owners of each namespace at once.
    pub fn workers(self, workers: impl Into<Option<usize>>) -> Self {
        Self {
            workers: workers.into(),
            ..self
        }
    }

    /// A failed sync is retried after `first`, doubling up to `longest`. The defaults are 5 ms and 1,000 s.
    pub fn retry_delays(self, first: Duration, longest: Duration) -> Self {
        Self {
            retry_delays: Some((first, longest)),
            ..self
        }
    }

    /// Declares a permission. Those on the owners, events and quotas are declared already.
    pub fn needs(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }

    /// Names the controller of kube-controller-manager that manages the same owners, without `-controller`. A manager
    /// can then [stand down](crate::Manager::stand_down) beside that. The workload needs a [`Workload::forecast`].
    pub fn replaces(self, name: impl Into<String>) -> Self {
        Self {
            replaces: Some(name.into()),
            ..self
        }
    }

    async fn explain_all(&self, client: &Client, objects: &ToExplain, now: Time) -> Result<Explanations, ApiError> {
        // Nothing runs, so nothing reads the metrics, the clock or the random numbers.
        let mut registry = Registry::default();
        let mut common = Common::new(
            client.clone(),
            objects.namespace().into(),
            Clock::system(),
            Random::seeded(0),
            &mut registry,
        );
        let (workload, owners, events) = {
            let mut env = common.environment(self.name(), client.clone(), client.clone(), &mut registry);
            let events = env.cache_for_explain(&ResourceType::EVENT);
            let mut watches = self.watches(&mut env);
            ((self.make)(&mut watches), watches.owners, events)
        };
        common.list_once().await?;

        let mut explanations = Explanations::new();
        for owner in owners.all() {
            let mut explanation = explain_one(&workload, &owner, now);
            if explanation.standing == Standing::Active {
                add_reported_failure(&mut explanation, &owner, &events, now);
            }
            explanations.insert(owner.meta.key.clone(), explanation);
        }
        Ok(explanations)
    }

    fn watches<'a, 'env>(&self, env: &'a mut Environment<'env>) -> Watches<'a, 'env, W> {
        let queue = match self.retry_delays {
            Some((first, longest)) => env.queue(&self.name(), Exponential::new(first, longest)),
            None => env.queue(&self.name(), default_limiter()),
        };
        let queue = queue.with_priorities(AGEING);
        Watches {
            owners: env.cache(&W::resource()),
            env,
            queue,
            subscriptions: Vec::new(),
            beside: Vec::new(),
        }
    }
}

impl<W: Workload> Controller for WorkloadController<W> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn permissions(&self) -> Vec<Permission> {
        Permission::for_loop(&W::resource())
            .into_iter()
            .chain(self.permissions.iter().cloned())
            .collect()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let mut watches = self.watches(env);
        let workload = (self.make)(&mut watches);
        let Watches {
            owners,
            queue,
            subscriptions,
            beside,
            ..
        } = watches;
        let connections = Connections {
            resource: W::resource(),
            owners: owners.watched(),
            client: env.client.clone(),
            recorder: env.recorder.clone(),
            random: env.random.clone(),
            dispatcher: Dispatcher::by_namespace(&queue, ObjectKey::namespace, &env.client, self.workers),
            queue,
            quotas: if W::WAITS_FOR_QUOTAS {
                quota_lines(env)
            } else {
                QuotaLines::default()
            },
        };
        let sync_loop = SyncLoop::install(env, workload, owners, connections, beside, self.replaces);
        for subscribe in subscriptions {
            subscribe(&sync_loop);
        }
        sync_loop
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        objects: &'a ToExplain,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanations, ApiError>> {
        Box::pin(self.explain_all(client, objects, now))
    }
}

fn quota_lines(env: &mut Environment) -> QuotaLines {
    let quotas = env.optional_cache(&Permission::to_watch_quotas());
    env.shared(|_| {
        let lines = QuotaLines::default();
        let for_quotas = lines.clone();
        quotas.subscribe(move |change| for_quotas.observe(change));
        lines
    })
}

fn explain_one<W: Workload>(workload: &W, owner: &OwnerOf<W>, now: Time) -> Explanation {
    let view = View {
        resource: &W::resource(),
        owner: &owner.meta,
        state: &OwnerState::default(),
        selector_can_change: W::SELECTOR_CAN_CHANGE,
    };
    let snapshot = workload.observe(owner, &view);
    let plan = W::plan(owner, &snapshot, &mut W::Memory::default(), now);
    let standing = workload.standing(owner);
    let forecast = match standing {
        Standing::Active => workload.forecast(owner, &snapshot, &plan, now),
        Standing::Finished | Standing::Foreign => Forecast::default(),
    };
    let options = W::OPTIONS.iter().filter(|name| owner.annotations.get(name).is_some());
    Explanation {
        options: options.copied().collect(),
        forecast,
        status_writer: owner.status_writer.clone(),
        created: owner.meta.created,
        standing,
        ..W::explain(owner, &snapshot, plan, now)
    }
}
