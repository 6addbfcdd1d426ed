//! From a [`Workload`] to a [`Controller`]: running it on the loop, and explaining it from one round of lists.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use oarsman_queue::{Exponential, default_limiter};
use prometheus_client::registry::Registry;

use super::explain::explain;
use super::quota::QuotaLines;
use super::rival::RivalAlarm;
use super::watches::Watches;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::WorkloadSyncer;
use crate::api::{ApiError, Client, Clock, Random};
use crate::controller::runtime::contract::{Controller, Explanations, ToExplain};
use crate::controller::runtime::environment::{Common, Environment};
use crate::controller::runtime::guard::is_probe;
use crate::controller::runtime::permission::Permission;
use crate::controller::runtime::term::Service;
use crate::controller::sync::owner_queue::OwnerQueue;
use crate::controller::sync::sync_loop::SyncLoop;
use crate::object::{ResourceType, Time};

type MakeWorkload<W> = Box<dyn Fn(&mut Watches<W>) -> W + Send + Sync>;

/// A [`Controller`] that runs a [`Workload`]. It is named after the owners' kind, in lower case, unless it is given a name.
#[must_use]
pub struct WorkloadController<W: Workload> {
    make: MakeWorkload<W>,
    name: String,
    lease_suffix: Option<String>,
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
            lease_suffix: None,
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

    /// Gives its Lease another name than the controller's.
    pub fn leased_as(self, suffix: impl Into<String>) -> Self {
        Self {
            lease_suffix: Some(suffix.into()),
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

    /// Names the controller that it takes the place of. A [guard](crate::Manager::guard) can then keep it from running
    /// beside that. The workload needs a [`Workload::compare`].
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
        let (workload, owners, caches, events) = {
            let mut env = common.environment(self.name(), client.clone(), client.clone(), &mut registry);
            let events = env.cache_for_explain(&ResourceType::EVENT);
            let queue = self.queue(&mut env);
            let workload = (self.make)(&mut watches(&mut env, &queue));
            (workload, queue.owners, env.caches.required.clone(), events)
        };
        common.list_once().await?;
        let explained =
            |owner: &Arc<OwnerOf<W>>| (owner.meta.key.clone(), explain(&workload, owner, &caches, &events, now));
        Ok(owners
            .all()
            .iter()
            .filter(|owner| !is_probe(&owner.meta))
            .map(explained)
            .collect())
    }

    fn queue(&self, env: &mut Environment) -> OwnerQueue<OwnerOf<W>> {
        match self.retry_delays {
            Some((first, longest)) => OwnerQueue::new(env, &W::resource(), Exponential::new(first, longest)),
            None => OwnerQueue::new(env, &W::resource(), default_limiter()),
        }
    }
}

impl<W: Workload> Controller for WorkloadController<W> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn lease_suffix(&self) -> String {
        self.lease_suffix.clone().unwrap_or_else(|| self.name())
    }

    fn options(&self) -> Vec<(ResourceType, &'static str)> {
        W::OPTIONS.iter().map(|name| (W::resource(), *name)).collect()
    }

    fn permissions(&self) -> Vec<Permission> {
        Permission::for_loop(&W::resource())
            .into_iter()
            .chain(self.permissions.iter().cloned())
            .collect()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let queue = self.queue(env);
        let mut watches = watches(env, &queue);
        let workload = Arc::new((self.make)(&mut watches));
        let Watches {
            subscriptions,
            sweepers,
            mut beside,
            ..
        } = watches;

        let sweepers: Vec<_> = sweepers
            .into_iter()
            .map(|make| make(env, &workload, self.workers))
            .collect();
        beside.extend(sweepers.iter().map(|sweeper| sweeper.clone() as Arc<dyn Service>));
        let syncer = WorkloadSyncer {
            workload,
            caches: env.caches.required.clone(),
            quotas: quota_lines(env),
            sweepers,
            rival: RivalAlarm::new(env),
            replaces: self.replaces,
            observer: OnceLock::new(),
        };
        let sync_loop = SyncLoop::install(env, queue, syncer, self.workers, beside);
        sync_loop.report_owner_writes();
        for subscribe in subscriptions {
            subscribe(&sync_loop);
        }
        env.planner = Some(sync_loop.clone());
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

fn watches<'a, 'env, W: Workload>(
    env: &'a mut Environment<'env>,
    queue: &OwnerQueue<OwnerOf<W>>,
) -> Watches<'a, 'env, W> {
    Watches {
        env,
        owners: queue.owners.clone(),
        waker: queue.waker.clone(),
        subscriptions: Vec::new(),
        sweepers: Vec::new(),
        beside: Vec::new(),
    }
}
