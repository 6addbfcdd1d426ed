//! The ReplicaSet controller on core's loop: its caches, and the steps of a sync.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::ResourceType;
use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    Explanation, Forecast, Membership, Settled, SyncContext, Synced, View, Watches, Workload, batch_for,
};
use oarsman_core::object::{Time, length};
use oarsman_core::pods::{Damper, Pod};

use crate::apply::Apply;
use crate::metrics::Metrics;
use crate::plan::{self, Plan, Snapshot};
use crate::ranking::{DELETION_COST, Surroundings};
use crate::set::{KEEP_FAILED_PODS, ReplicaSet, Spec, Status};
use crate::spread::{Node, spreads};
use crate::terminating::TerminatingField;

/// A sync passes over every pod, so a large set's events are batched: this long for each replica.
const BATCH_PER_POD: Duration = Duration::from_micros(100);
const LONGEST_BATCH: Duration = Duration::from_millis(500);

pub struct ReplicaSets {
    sets: Cache<ReplicaSet>,
    pods: Cache<Pod>,
    /// No sync waits for it, since it only ranks pods.
    nodes: Cache<Node>,
    metrics: Metrics,
    terminating: Arc<TerminatingField>,
}

impl ReplicaSets {
    pub fn new(watches: &mut Watches<Self>) -> Self {
        let pods = watches.children(&ResourceType::POD, plan::membership);
        pods.keep_annotations(&[DELETION_COST]);
        watches.compare_writes(&pods, |_| String::new());
        Self {
            sets: watches.owners.clone(),
            pods,
            nodes: watches.env.optional_cache(&Node::permission()),
            metrics: watches.env.shared(|env| Metrics::register(env.registry)),
            terminating: TerminatingField::follow(&watches.owners, &watches.waker()),
        }
    }

    fn surroundings(&self, set: &ReplicaSet, active: &[Arc<Pod>]) -> Surroundings {
        let related = self.related_pods(set);
        let neighbours = if related.is_empty() { active } else { &related };
        Surroundings {
            spreads: spreads(&set.spec.template, neighbours, &self.nodes),
            related,
        }
    }

    /// The active pods of every set with the same controller, and the orphans that those would adopt.
    fn related_pods(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let Some(deployment) = &set.meta.controller else {
            return Vec::new();
        };
        let siblings = self.sets.owned_by(&deployment.uid);
        let mut pods = self.pods.orphans(set.meta.key.namespace());
        for sibling in &siblings {
            pods.extend(self.pods.owned_by(&sibling.meta.uid));
        }
        pods.retain(|pod| {
            pod.is_active()
                && siblings
                    .iter()
                    .any(|sibling| sibling.spec.selector.matches(&pod.meta.labels))
        });
        pods
    }
}

impl Workload for ReplicaSets {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Plan = Plan;
    type Memory = Damper;

    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = &[KEEP_FAILED_PODS];

    fn resource() -> ResourceType {
        ResourceType::REPLICA_SET
    }

    fn observe(&self, set: &ReplicaSet, view: &View) -> Snapshot {
        let settled = if set.annotations.get(KEEP_FAILED_PODS).is_some() {
            Settled::Read
        } else {
            Settled::Skip
        };
        let pods = view.children(&self.pods, settled);
        let is_active = |pod: &&Arc<Pod>| pod.is_active() && plan::membership(set, pod) == Membership::Member;
        let has_choice = set.spec.replicas > 0 && pods.iter().filter(is_active).count() > length(set.spec.replicas);
        let mut around = Surroundings::default();
        if has_choice {
            let active: Vec<_> = pods.iter().filter(is_active).cloned().collect();
            around = self.surroundings(set, &active);
        }
        Snapshot { pods, around }
    }

    fn plan(set: &ReplicaSet, snapshot: &Snapshot, damper: &mut Damper, now: Time) -> Plan {
        plan::plan(set, snapshot, damper, now)
    }

    async fn apply(&self, context: &SyncContext<'_>, set: &ReplicaSet, plan: Plan, damper: &mut Damper) -> Synced {
        let apply = Apply {
            context,
            set,
            pods: &self.pods,
            metrics: &self.metrics,
            terminating: &self.terminating,
        };
        let synced = apply.run(plan, damper).await;
        self.metrics.rejected.inc_by(damper.take_rejected() as u64);
        synced
    }

    fn explain(set: &ReplicaSet, _: &Snapshot, plan: Plan, _: Time) -> Explanation {
        crate::explain::explain(set, plan)
    }

    fn forecast(&self, set: &ReplicaSet, _: &Snapshot, plan: &Plan, _: Time) -> Forecast {
        crate::forecast::forecast(set, plan)
    }

    fn longest_batch(set: &ReplicaSet) -> Duration {
        batch_for(set.spec.replicas.max(set.status.replicas), BATCH_PER_POD, LONGEST_BATCH)
    }
}
