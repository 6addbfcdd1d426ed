//! The ReplicaSet controller's settings and wiring.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{
    Cache, Driver, Environment, Explanation, Membership, Pass, Permission, Pod, Pods, Service, Setup, Snapshot, Synced,
    Time, Workload, list,
};
use oarsman_core::queue::default_limiter;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ObjectKey, Registry, ResourceType};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::apply::Apply;
use crate::explain::explain;
use crate::plan::plan;
use crate::rejections::Rejections;
use crate::set::{KEEP_FAILED_PODS, ReplicaSet, Spec, Status};
use crate::terminating::TerminatingField;

/// A sync passes over every pod, so a large set's events are batched: this long for each replica.
const BATCH_PER_POD: Duration = Duration::from_micros(100);

/// Keeps each ReplicaSet at its number of pods.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReplicaSetController {
    workers: usize,
}

impl ReplicaSetController {
    /// A controller with five workers.
    pub fn new() -> Self {
        Self { workers: 5 }
    }

    /// How many sets are synced at once.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers }
    }
}

impl Default for ReplicaSetController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for ReplicaSetController {}

impl Setup for ReplicaSetController {
    fn name(&self) -> String {
        "replicaset".into()
    }

    fn permissions(&self) -> Vec<Permission> {
        Permission::for_workload(Sets::RESOURCE)
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let sets = env.cache(Sets::RESOURCE);
        let metrics = env.shared(|env| Metrics::register(env.registry));
        let workload = Sets { sets: sets.clone(), metrics, terminating: TerminatingField::default() };
        let driver = Driver::install(env, workload, sets, self.workers, default_limiter());
        follow_terminating_field(&driver);
        driver
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        key: &'a ObjectKey,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanation, ApiError>> {
        Box::pin(async move {
            let (snapshot, mut pods) = (Snapshot::<Sets>::read(client, key).await?, Vec::new());
            let set = &snapshot.owner;
            if let Some(deployment) = set.meta.controller.as_ref().filter(|_| set.status.replicas > set.spec.replicas) {
                let mut siblings: Vec<Arc<ReplicaSet>> = list(client, &Sets::RESOURCE, key.namespace(), None).await?;
                siblings
                    .retain(|other| other.meta.controller.as_ref().is_some_and(|owner| owner.uid == deployment.uid));
                pods = related(&siblings, list(client, &ResourceType::POD, key.namespace(), None).await?);
            }
            Ok(explain(snapshot, pods, now))
        })
    }
}

/// Wakes the sets that lack `terminatingReplicas` whenever the server may have begun to serve it.
fn follow_terminating_field(driver: &Arc<Driver<Sets>>) {
    fn wake_sets_without_it(driver: &Driver<Sets>) {
        for set in driver.owners.all() {
            if set.status.terminating_replicas.is_none() {
                driver.wake(&set.meta.key);
            }
        }
    }

    let on_change = driver.clone();
    driver.owners.subscribe(move |change| {
        if change.object().status.terminating_replicas.is_some() && on_change.workload.terminating.mark_served() {
            wake_sets_without_it(&on_change);
        }
    });
    let on_reconnect = driver.clone();
    driver.owners.on_reconnect(move || {
        on_reconnect.workload.terminating.doubt();
        wake_sets_without_it(&on_reconnect);
    });
}

pub struct Sets {
    sets: Cache<ReplicaSet>,
    metrics: Metrics,
    terminating: TerminatingField,
}

impl Sets {
    /// The pods of every set with the same controller, and the orphans that those would adopt.
    fn related_pods(&self, set: &ReplicaSet, pods: &Cache<Pod>) -> Vec<Arc<Pod>> {
        let Some(deployment) = &set.meta.controller else { return Vec::new() };
        let siblings = self.sets.owned_by(&deployment.uid);
        let owned = siblings.iter().flat_map(|sibling| pods.owned_by(&sibling.meta.uid));
        related(&siblings, owned.chain(pods.orphans(&set.meta.key)).collect())
    }
}

fn related(siblings: &[Arc<ReplicaSet>], mut pods: Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
    pods.retain(|pod| {
        pod.is_active() && siblings.iter().any(|sibling| sibling.spec.selector.matches(&pod.meta.labels))
    });
    pods
}

impl Workload for Sets {
    type Spec = Spec;
    type Status = Status;
    type Memory = Rejections;

    const RESOURCE: ResourceType = ResourceType::REPLICA_SET;

    /// Only active pods are adopted or released.
    fn membership(set: &ReplicaSet, pod: &Pod) -> Membership {
        match (set.spec.selector.matches(&pod.meta.labels), pod.is_active()) {
            (true, active) if active || pod.meta.controller.is_some() => Membership::Member,
            (false, true) => Membership::Stranger,
            _ => Membership::Ignored,
        }
    }

    fn reads_settled_pods(set: &ReplicaSet) -> bool {
        set.annotations.get(KEEP_FAILED_PODS).is_some()
    }

    fn longest_batch(set: &ReplicaSet) -> Duration {
        BATCH_PER_POD * set.spec.replicas.max(set.status.replicas).clamp(0, 5000).unsigned_abs()
    }

    async fn sync(&self, pass: &Pass<'_>, set: &ReplicaSet, pods: Pods, memory: &mut Rejections) -> Synced {
        self.metrics.rejected.inc_by(memory.observe(set, &pods, pass.now) as u64);
        let plan = plan(set, &pods.members, || self.related_pods(set, pass.pods()), memory, pass.now);
        plan.complaints.iter().for_each(|complaint| pass.warn_once("InvalidAnnotation", complaint));
        Apply { pass, set, pods: &pods.members, metrics: &self.metrics, terminating: &self.terminating }
            .run(plan, memory)
            .await
    }
}

#[derive(Clone)]
pub struct Metrics {
    pub age_ratios: Histogram,
    pub rejected: Counter,
    pub held: Counter,
}

impl Metrics {
    fn register(registry: &mut Registry) -> Self {
        let (age_ratios, rejected, held) =
            (Histogram::new([0.25, 0.5, 1.0, 2.0, 4.0, 8.0]), Counter::default(), Counter::default());
        let help = "A deleted pod's age over that of the youngest ready pod";
        registry.register("replicaset_controller_sorting_deletion_age_ratio", help, age_ratios.clone());
        registry.register(
            "oarsman_replicaset_rejected_pods",
            "Pods that failed before any container started",
            rejected.clone(),
        );
        registry.register(
            "oarsman_replicaset_held_syncs",
            "Syncs whose creations waited for the next probe",
            held.clone(),
        );
        Self { age_ratios, rejected, held }
    }
}
