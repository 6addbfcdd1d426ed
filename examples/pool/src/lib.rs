//! A controller for `Pool`, a custom resource that keeps `spec.size` pods of `spec.template` running.
//!
//! `docs/writing-a-controller.md` builds it step by step.

use std::cmp::Reverse;

use oarsman_core::ResourceType;
use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    BURST, Candidates, Explanation, Membership, Owner, Ownership, Permission, Plan, Settled, View, Watches, Workload,
    WorkloadController,
};
use oarsman_core::object::{Selector, Template, Time};
use oarsman_core::pods::{self, Pod, PodDraft};
use serde::{Deserialize, Serialize};

/// A pool as the controller reads it.
pub type Pool = Owner<PoolSpec, PoolStatus>;

/// What the user asks for.
#[derive(Deserialize)]
pub struct PoolSpec {
    size: usize,
    selector: Selector,
    template: Template,
}

/// What the controller reports.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    observed_generation: i64,
    pods: usize,
    ready: usize,
}

/// The rules for pools, and the caches that they read.
pub struct Pools {
    pods: Cache<Pod>,
}

/// The controller, to add to a [`Manager`](oarsman_core::Manager).
pub fn controller() -> WorkloadController<Pools> {
    let make = |watches: &mut Watches<Pools>| Pools {
        pods: watches.children(&ResourceType::POD, membership),
    };
    WorkloadController::new(make).needs(Permission::to_manage(ResourceType::POD))
}

fn membership(pool: &Pool, pod: &Pod) -> Membership {
    if pool.spec.selector.matches(&pod.meta.labels) {
        Membership::Member
    } else {
        Membership::Stranger
    }
}

impl Workload for Pools {
    type Spec = PoolSpec;
    type Status = PoolStatus;
    type Snapshot = Candidates<Pod>;
    type Decision = ();
    type Memory = ();

    fn resource() -> ResourceType {
        ResourceType::namespaced("example.com/v1", "Pool", "pools")
    }

    fn observe(&self, _: &Pool, view: &View) -> Candidates<Pod> {
        view.children(&self.pods, Settled::Skip)
    }

    fn plan(pool: &Pool, candidates: &Candidates<Pod>, (): &mut (), _: Time) -> Plan<PoolStatus> {
        let pods = Ownership::plan(&pool.meta, candidates, |pod| membership(pool, pod));
        let mut active: Vec<_> = pods.members.iter().filter(|pod| pod.is_active()).collect();
        let mut plan = Plan::new(PoolStatus {
            observed_generation: pool.meta.generation,
            pods: active.len(),
            ready: active.iter().filter(|pod| pod.ready).count(),
        });
        plan.own(&ResourceType::POD, &pods);
        // The pods of a pool that is being deleted are the garbage collector's.
        if pool.meta.deleted.is_some() {
            return plan;
        }
        let missing = pool.spec.size.saturating_sub(active.len()).min(BURST);
        plan.send(pods::create(PodDraft::new(&pool.spec.template, &pool.meta), missing));

        // Ready pods are kept before others, and older ones before newer.
        active.sort_by_key(|pod| (Reverse(pod.ready), pod.meta.created, pod.meta.key.clone()));
        let surplus = active.iter().skip(pool.spec.size).take(BURST);
        plan.send(surplus.map(|pod| pods::delete(pod)));
        plan
    }

    fn explain(pool: &Pool, _: &Candidates<Pod>, plan: &Plan<PoolStatus>, _: Time) -> Explanation {
        Explanation::new(format!("{} of {} ready", plan.status.ready, pool.spec.size))
    }
}
