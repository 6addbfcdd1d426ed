//! From a [`Workload`] to a [`Controller`]: what it needs, and its place on the loop.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oarsman_queue::{Exponential, default_limiter};

use super::evidence::Evidence;
use super::explain::WorkloadExplainer;
use super::inheritance::Ancestors;
use super::quota::QuotaLines;
use super::rival::RivalAlarm;
use super::stuck_metric::StuckMetric;
use super::watches::Watches;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::WorkloadSyncer;
use crate::controller::runtime::contract::Controller;
use crate::controller::runtime::environment::{Environment, Role};
use crate::controller::runtime::explainer::Explains;
use crate::controller::runtime::permission::Permission;
use crate::controller::runtime::term::Service;
use crate::controller::sync::owner_queue::OwnerQueue;
use crate::controller::sync::sync_loop::SyncLoop;
use crate::object::ResourceType;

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
    ancestors: Vec<ResourceType>,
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
            ancestors: Vec::new(),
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

    /// Lets an owner that lacks an [option](Workload::OPTIONS) have that of its controller of this kind, or of its
    /// Namespace. The kind that is named first comes first.
    pub fn inherits_from(mut self, kind: ResourceType) -> Self {
        self.permissions.push(Ancestors::permission(&kind));
        self.ancestors.push(kind);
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
            .chain(Evidence::permissions())
            .collect()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let queue = self.queue(env);
        let mut watches = watches(env, &queue);
        let workload = Arc::new((self.make)(&mut watches));
        let ancestors = Ancestors::follow(&self.ancestors, &mut watches);
        let Watches {
            subscriptions,
            mut sweepers,
            mut beside,
            ..
        } = watches;
        if env.common.role == Role::Assisting {
            // These write by themselves.
            sweepers.clear();
            beside.clear();
        }

        let sweepers: Vec<_> = sweepers
            .into_iter()
            .map(|make| make(env, &workload, self.workers))
            .collect();
        beside.extend(sweepers.iter().map(|sweeper| sweeper.clone() as Arc<dyn Service>));
        let syncer = WorkloadSyncer {
            workload,
            caches: env.caches.required.clone(),
            quotas: quota_lines(env),
            ancestors,
            stuck: env.shared(|env| StuckMetric::register(env.registry)),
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

    fn explainer(&self, env: &mut Environment) -> Option<Box<dyn Explains>> {
        let queue = self.queue(env);
        let mut watches = watches(env, &queue);
        let workload = (self.make)(&mut watches);
        let ancestors = Ancestors::follow(&self.ancestors, &mut watches);
        Some(Box::new(WorkloadExplainer::new(workload, queue.owners, ancestors, env)))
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
