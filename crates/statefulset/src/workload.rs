//! The StatefulSet controller on core's loop: its caches, and the steps of a sync.

use std::time::Duration;

use oarsman_core::ResourceType;
use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{
    Explanation, Forecast, OwnerWaker, PlanOf, Sent, Settled, SyncSummary, Trouble, View, Watches, Workload, batch_for,
};
use oarsman_core::object::{Conditions, Template, Time};
use oarsman_core::pods::revisions::RevisionSource;
use oarsman_core::pods::{Pod, are_wasted};

use crate::claims::{Claim, Claims};
use crate::decision::{self, Decision, Memory, Snapshot};
use crate::gauges::Gauges;
use crate::goal::SetGoal;
use crate::set::{Management, Spec, StatefulSet, Status, split_ordinal};
use crate::sharing::{Namesakes, possible_namesakes, sets_named_in};
use crate::{assisting, differences, explain, status, writes};

/// A sync passes over every pod, so a large Parallel set's events are batched: this long for each replica.
const BATCH_PER_POD: Duration = Duration::from_micros(100);
const LONGEST_BATCH: Duration = Duration::from_millis(500);

pub struct StatefulSets {
    sets: Cache<StatefulSet>,
    pods: Cache<Pod>,
    revisions: RevisionSource,
    claims: Cache<Claim>,
    gauges: Gauges,
}

impl StatefulSets {
    pub fn new(watches: &mut Watches<Self>) -> Self {
        let sets = Self {
            sets: watches.owners.clone(),
            pods: watches.children(&ResourceType::POD, decision::membership),
            revisions: RevisionSource::new(watches, |revision| revision.meta.name().into()),
            claims: watches.env.cache(&ResourceType::PERSISTENT_VOLUME_CLAIM),
            gauges: watches.env.shared(|env| Gauges::register(env.registry)),
        };
        watches.compare_writes(&sets.pods, differences::describe_new);
        sets.wake_by_name(&watches.waker());
        sets
    }

    /// Wakes a set for the objects that it needs by name, whoever owns them.
    fn wake_by_name(&self, waker: &OwnerWaker) {
        let for_claims = waker.clone();
        self.claims.subscribe(move |change| {
            let key = &change.object().meta.key;
            let Some((stem, _)) = split_ordinal(key.name()) else {
                return;
            };
            for set in sets_named_in(stem, key) {
                for_claims.wake(&set);
            }
        });
        let for_sets = waker.clone();
        self.sets.subscribe(move |change| {
            if matches!(change, Change::Updated { old, new } if old.meta.generation == new.meta.generation) {
                return;
            }
            for namesake in possible_namesakes(change.object()) {
                for_sets.wake(&namesake);
            }
        });
        let for_pods = waker.clone();
        self.pods.subscribe(move |change| {
            if let Change::Removed(pod) = change
                && let Some((set, _)) = pod.name().rsplit_once('-')
            {
                for_pods.wake(&pod.meta.key.sibling(set));
            }
        });
    }
}

impl Workload for StatefulSets {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Decision = Decision;
    type Memory = Memory;

    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = decision::OPTIONS;

    fn resource() -> ResourceType {
        ResourceType::STATEFUL_SET
    }

    fn observe(&self, set: &StatefulSet, view: &View) -> Snapshot {
        let namespace = set.meta.key.namespace();
        let mut claims = Claims::default();
        for template in &set.spec.volume_claim_templates {
            // With the ordinal's first digit in the prefix, a set `db` does not copy the claims of `db-shop`.
            let stem = template.claim_prefix(set.meta.name());
            for digit in 0..=9 {
                claims.extend(self.claims.with_prefix(namespace, &format!("{stem}{digit}")));
            }
        }
        Snapshot {
            pods: view.children(&self.pods, Settled::Read),
            revisions: self.revisions.observe(&set.meta),
            claims,
            owned_claims: self.claims.owned_by(&set.meta.uid),
            namesakes: Namesakes::of(set, &self.sets),
        }
    }

    fn plan(set: &StatefulSet, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> PlanOf<Self> {
        writes::plan(set, decision::decide(set, snapshot, memory, now))
    }

    fn explain(set: &StatefulSet, snapshot: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Explanation {
        explain::explain(set, snapshot, plan)
    }

    fn troubles(set: &StatefulSet, _: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Vec<Trouble> {
        explain::troubles(set, &plan.decision)
    }

    fn assists_with(set: &StatefulSet, option: &str) -> Result<(), &'static str> {
        assisting::assists_with(set, option)
    }

    fn fold(_: &StatefulSet, plan: &mut PlanOf<Self>, sent: &mut [Sent], memory: &mut Memory, now: Time) {
        memory
            .history
            .fold(plan, |decision| &decision.history.stored, sent, now);
        writes::fold(plan, sent, memory, now);
    }

    fn conditions(status: &mut Status) -> Option<&mut Conditions> {
        Some(&mut status.conditions)
    }

    fn is_mere_progress(set: &StatefulSet, stored: &Status, new: &Status) -> bool {
        status::is_mere_progress(set, stored, new)
    }

    fn is_wasting(&self, set: &StatefulSet, decision: &Decision, view: &View) -> bool {
        are_wasted(
            view,
            &self.pods,
            &SetGoal {
                set,
                revisions: &decision.history.revisions,
            },
        )
    }

    fn measure(&self, set: &StatefulSet, plan: &PlanOf<Self>, _: &SyncSummary<Status>, memory: &mut Memory) {
        self.gauges.update(&mut memory.series, set, plan.decision.unavailable);
    }

    fn compare(set: &StatefulSet, _: &Snapshot, plan: &PlanOf<Self>, forecast: &mut Forecast, _: Time) {
        differences::compare(set, &plan.decision, forecast);
    }

    fn template(spec: &Spec) -> Option<&Template> {
        Some(&spec.template)
    }

    fn milestones(status: &Status) -> Vec<String> {
        differences::milestones(status)
    }

    fn longest_batch(set: &StatefulSet) -> Duration {
        match set.spec.pod_management_policy {
            Management::OrderedReady => Duration::ZERO,
            Management::Parallel => batch_for(set.spec.replicas.max(set.status.replicas), BATCH_PER_POD, LONGEST_BATCH),
        }
    }
}
