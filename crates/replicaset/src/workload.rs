//! The ReplicaSet controller on core's loop: its caches, and the steps of a sync.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::ResourceType;
use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    Explanation, Forecast, Membership, PlanOf, Sent, Settled, SyncSummary, Trouble, View, Watches, Workload, batch_for,
};
use oarsman_core::object::{Conditions, Template, Time, length};
use oarsman_core::pods::{self, Damper, Pod, are_wasted};

use crate::decision::{self, Decision, Snapshot};
use crate::metrics::Metrics;
use crate::ranking::{DELETION_COST, Surroundings};
use crate::set::{ReplicaSet, Spec, Status};
use crate::spread::{Node, spreads, to_watch_nodes};
use crate::terminating::TerminatingField;
use crate::{differences, explain, writes};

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
        let pods = watches.children(&ResourceType::POD, decision::membership);
        pods.keep_annotations(&[DELETION_COST]);
        watches.compare_writes(&pods, |_| String::new());
        let terminating = TerminatingField::follow(watches.env, &watches.owners, watches.waker());
        watches.run_beside(terminating.clone());
        Self {
            sets: watches.owners.clone(),
            pods,
            nodes: watches.env.optional_cache(&to_watch_nodes()),
            metrics: watches.env.shared(|env| Metrics::register(env.registry)),
            terminating,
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
    type Decision = Decision;
    type Memory = Damper;

    /// No annotation, since those are copied to and from its Deployment.
    const NAME_FLOOR: Option<&'static str> = Some("oarsman/name-floor");
    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = decision::OPTIONS;

    fn resource() -> ResourceType {
        ResourceType::REPLICA_SET
    }

    fn observe(&self, set: &ReplicaSet, view: &View) -> Snapshot {
        let settled = if set.has_option(decision::KEEP_FAILED_PODS) {
            Settled::Read
        } else {
            Settled::Skip
        };
        let pods = view.children(&self.pods, settled);
        let is_active = |pod: &&Arc<Pod>| pod.is_active() && decision::membership(set, pod) == Membership::Member;
        let has_choice = set.spec.replicas > 0 && pods.iter().filter(is_active).count() > length(set.spec.replicas);
        let mut around = Surroundings::default();
        if has_choice {
            let active: Vec<_> = pods.iter().filter(is_active).cloned().collect();
            around = self.surroundings(set, &active);
        }
        Snapshot {
            pods,
            around,
            serves_terminating: self.terminating.is_served(),
        }
    }

    fn plan(set: &ReplicaSet, snapshot: &Snapshot, damper: &mut Damper, now: Time) -> PlanOf<Self> {
        writes::plan(set, snapshot, decision::decide(set, snapshot, damper, now))
    }

    fn explain(set: &ReplicaSet, _: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Explanation {
        explain::explain(set, &plan.decision)
    }

    fn troubles(_: &ReplicaSet, _: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Vec<Trouble> {
        pods::troubles(plan.decision.pods.members.iter().filter(|pod| pod.is_active()))
    }

    fn assists_with(_: &ReplicaSet, _: &str) -> Result<(), &'static str> {
        Ok(())
    }

    fn fold(_: &ReplicaSet, _: &mut PlanOf<Self>, sent: &mut [Sent], _: &mut Damper, _: Time) {
        writes::word_refused_deletes(sent);
    }

    fn conditions(status: &mut Status) -> Option<&mut Conditions> {
        Some(&mut status.conditions)
    }

    fn is_mere_progress(set: &ReplicaSet, stored: &Status, new: &Status) -> bool {
        writes::is_mere_progress(set, stored, new)
    }

    fn is_wasting(&self, set: &ReplicaSet, _: &Decision, view: &View) -> bool {
        are_wasted(view, &self.pods, &set.spec)
    }

    fn measure(&self, _: &ReplicaSet, plan: &PlanOf<Self>, _: &SyncSummary<Status>, damper: &mut Damper) {
        self.metrics.synced(&plan.decision, damper.take_rejected());
    }

    fn compare(set: &ReplicaSet, _: &Snapshot, plan: &PlanOf<Self>, forecast: &mut Forecast, _: Time) {
        differences::compare(set, &plan.decision, forecast);
    }

    fn template(spec: &Spec) -> Option<&Template> {
        Some(&spec.template)
    }

    fn longest_batch(set: &ReplicaSet) -> Duration {
        batch_for(set.spec.replicas.max(set.status.replicas), BATCH_PER_POD, LONGEST_BATCH)
    }
}
