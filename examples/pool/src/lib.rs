//! A controller for `Pool`, a custom resource that keeps `spec.size` pods of `spec.template` running.
//!
//! `docs/writing-a-controller.md` builds it step by step.

use std::cmp::Reverse;
use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    BURST, Candidates, Explanation, Membership, Owner, Ownership, OwnershipPatches, Permission, Settled, SyncContext,
    SyncError, Synced, Urgency, View, Watches, Workload, WorkloadController,
};
use oarsman_core::object::{Selector, Template, Time, plural};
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
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    observed_generation: i64,
    pods: usize,
    ready: usize,
}

/// What one sync of a pool does.
pub struct Plan {
    pods: Ownership<Pod>,
    create: usize,
    delete: Vec<Arc<Pod>>,
    status: PoolStatus,
}

/// The rules for pools, and the caches that they read.
pub struct Pools {
    pods: Cache<Pod>,
}

/// The controller, to add to a [`Manager`](oarsman_core::Manager).
pub fn controller() -> WorkloadController<Pools> {
    WorkloadController::new(Pools::new).needs(Permission::to_manage(ResourceType::POD))
}

fn membership(pool: &Pool, pod: &Pod) -> Membership {
    if pool.spec.selector.matches(&pod.meta.labels) {
        Membership::Member
    } else {
        Membership::Stranger
    }
}

impl Pools {
    fn new(watches: &mut Watches<Self>) -> Self {
        Self {
            pods: watches.children(&ResourceType::POD, membership),
        }
    }

    async fn scale(&self, context: &SyncContext<'_>, pool: &Pool, plan: &Plan) -> Result<(), SyncError> {
        let draft = PodDraft::new(&pool.spec.template, &pool.meta)?;
        pods::create_many(context, &self.pods, &draft, plan.create)
            .await
            .into_result()?;
        let deletes = plan
            .delete
            .iter()
            .map(|pod| pods::delete(context, &self.pods, pod))
            .collect();
        context.send_all(deletes).await.into_iter().collect()
    }
}

impl Workload for Pools {
    type Spec = PoolSpec;
    type Status = PoolStatus;
    type Snapshot = Candidates<Pod>;
    type Plan = Plan;
    type Memory = ();

    fn resource() -> ResourceType {
        ResourceType::namespaced("example.com/v1", "Pool", "pools")
    }

    fn observe(&self, _: &Pool, view: &View) -> Candidates<Pod> {
        view.children(&self.pods, Settled::Skip)
    }

    fn plan(pool: &Pool, candidates: &Candidates<Pod>, (): &mut (), _: Time) -> Plan {
        let pods = Ownership::plan(&pool.meta, candidates, |pod| membership(pool, pod));
        let mut active: Vec<_> = pods.members.iter().filter(|pod| pod.is_active()).cloned().collect();
        let status = PoolStatus {
            observed_generation: pool.meta.generation,
            pods: active.len(),
            ready: active.iter().filter(|pod| pod.ready).count(),
        };
        // The pods of a pool that is being deleted are the garbage collector's.
        if pool.meta.deleted.is_some() {
            return Plan {
                pods,
                create: 0,
                delete: Vec::new(),
                status,
            };
        }
        let create = pool.spec.size.saturating_sub(active.len()).min(BURST);
        // Ready pods are kept before others, and older ones before newer.
        active.sort_by_key(|pod| (Reverse(pod.ready), pod.meta.created, pod.meta.key.clone()));
        let delete = active.into_iter().skip(pool.spec.size).take(BURST).collect();
        Plan {
            pods,
            create,
            delete,
            status,
        }
    }

    async fn apply(&self, context: &SyncContext<'_>, pool: &Pool, plan: Plan, (): &mut ()) -> Synced {
        let claimed = plan.pods.apply(context, &self.pods, &OwnershipPatches::default()).await;
        if claimed.is_err() || plan.pods.is_adopting() {
            return claimed.into();
        }
        // The status is written even if scaling fails.
        let scaled = self.scale(context, pool, &plan).await;
        let written = context.write_status(&pool.status, &plan.status, Urgency::Now).await;
        scaled.and(written.map(drop).map_err(SyncError::from)).into()
    }

    fn explain(pool: &Pool, _: &Candidates<Pod>, plan: Plan, _: Time) -> Explanation {
        let mut explanation = Explanation::new(format!("{} of {} ready", plan.status.ready, pool.spec.size));
        explanation.next = plan.pods.describe("pod");
        if plan.create > 0 {
            explanation.next.push(format!("create {}", plural(plan.create, "pod")));
        }
        if !plan.delete.is_empty() {
            explanation
                .next
                .push(format!("delete {}", pods::name_some(&plan.delete)));
        }
        explanation
    }
}
