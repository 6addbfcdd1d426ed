//! The StatefulSet controller on core's loop: its caches, and the steps of a sync.

use std::time::Duration;

use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{
    Candidates, Explanation, Forecast, OwnerWaker, OwnershipPatches, Settled, SyncContext, SyncError, Synced, Urgency,
    View, Watches, Workload, batch_for,
};
use oarsman_core::object::Time;
use oarsman_core::pods::{FailureCondition, Pod, Setback, Waste};
use oarsman_core::{ApiError, ObjectKey, ResourceType};

use crate::apply::Apply;
use crate::canonical;
use crate::claims::{Claim, Claims};
use crate::forecast;
use crate::gauges::Gauges;
use crate::goal::SetGoal;
use crate::plan::{self, Memory, Plan, Snapshot};
use crate::revision::Revision;
use crate::revision_writes::{Progress, RevisionWriter};
use crate::set::{Management, REPLACE_STUCK_PODS, Spec, StatefulSet, Status, split_ordinal};
use crate::sharing::{Namesakes, possible_namesakes, sets_named_in};
use crate::status::urgency;

/// A sync passes over every pod, so a large Parallel set's events are batched: this long for each replica.
const BATCH_PER_POD: Duration = Duration::from_micros(100);
const LONGEST_BATCH: Duration = Duration::from_millis(500);

pub struct StatefulSets {
    sets: Cache<StatefulSet>,
    pods: Cache<Pod>,
    revisions: Cache<Revision>,
    claims: Cache<Claim>,
    gauges: Gauges,
}

impl StatefulSets {
    pub fn new(watches: &mut Watches<Self>) -> Self {
        let sets = Self {
            sets: watches.owners.clone(),
            pods: watches.children(&ResourceType::POD, plan::membership),
            revisions: watches.env.cache(&ResourceType::CONTROLLER_REVISION),
            claims: watches.env.cache(&ResourceType::PERSISTENT_VOLUME_CLAIM),
            gauges: watches.env.shared(|env| Gauges::register(env.registry)),
        };
        watches.compare_writes(&sets.pods, forecast::describe_new);
        watches.compare_writes(&sets.revisions, |revision| revision.meta.name().into());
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
        let for_revisions = waker.clone();
        self.revisions.subscribe(move |change| {
            let revision = &change.object().meta;
            if matches!(change, Change::Removed(_)) || revision.controller.is_none() {
                wake_namesake(&for_revisions, &revision.key);
            }
            // Its name may have been cut short.
            if let (Change::Removed(_), Some(set)) = (change, &revision.controller) {
                for_revisions.wake(&revision.key.sibling(set.name.clone()));
            }
        });
        let for_pods = waker.clone();
        self.pods.subscribe(move |change| {
            if let Change::Removed(pod) = change {
                wake_namesake(&for_pods, &pod.meta.key);
            }
        });
    }

    /// Everything that must be in place before the plan's pod work, which waits unless this says to go on.
    async fn prepare(
        &self,
        context: &SyncContext<'_>,
        set: &StatefulSet,
        plan: &Plan,
        memory: &mut Memory,
    ) -> Result<Progress, SyncError> {
        plan.pods
            .apply(context, &self.pods, &OwnershipPatches::default())
            .await?;
        if plan.pods.is_adopting() {
            return Ok(Progress::PlanAgain);
        }
        RevisionWriter {
            context,
            cache: &self.revisions,
            set,
        }
        .settle(&plan.history, &mut memory.history)
        .await
    }
}

/// Ends a sync that got no further than `error`. The rest of the status stays as it is, since the plan is in doubt.
async fn report_alone(context: &SyncContext<'_>, set: &StatefulSet, error: SyncError, memory: &mut Memory) -> Synced {
    let setback = Setback::new("FailedSync", error);
    let mut status = set.status.clone();
    let condition = &mut memory.failure_condition;
    condition.update(&mut status.conditions, Some(&setback), None, context.now);
    // The first error is the one to report, and the retry writes this again.
    let _ = context.write_status(&set.status, &status, Urgency::Now).await;
    Err(setback.error).into()
}

/// Wakes the set after which an object `<set>-<suffix>` is named.
fn wake_namesake(waker: &OwnerWaker, key: &ObjectKey) {
    if let Some((set, _)) = key.name().rsplit_once('-') {
        waker.wake(&key.sibling(set));
    }
}

impl Workload for StatefulSets {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Plan = Plan;
    type Memory = Memory;

    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = &[REPLACE_STUCK_PODS];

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
            revisions: Candidates::new(
                self.revisions.owned_by(&set.meta.uid),
                self.revisions.orphans(namespace),
            ),
            namesake_revisions: self
                .revisions
                .with_prefix(namespace, &canonical::name_prefix(set.meta.name())),
            claims,
            owned_claims: self.claims.owned_by(&set.meta.uid),
            namesakes: Namesakes::of(set, &self.sets),
        }
    }

    fn plan(set: &StatefulSet, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Plan {
        plan::plan(set, snapshot, memory, now)
    }

    async fn apply(&self, context: &SyncContext<'_>, set: &StatefulSet, plan: Plan, memory: &mut Memory) -> Synced {
        match self.prepare(context, set, &plan, memory).await {
            Ok(Progress::GoOn) => {}
            Ok(Progress::PlanAgain) => return Synced::default(),
            Err(error) => return report_alone(context, set, error, memory).await,
        }
        self.gauges.update(&mut memory.series, set, plan.unavailable);
        for (reason, message) in plan.warnings(set) {
            context.warn_once(reason, &message);
        }

        let mut status = plan.status.clone();
        let apply = Apply {
            context,
            set,
            pods: &self.pods,
            claims: &self.claims,
            goal: SetGoal {
                set,
                revisions: &plan.history.revisions,
            },
            work: &plan.work,
        };
        let setback = apply.run(&mut status).await.err();
        let condition = &mut memory.failure_condition;
        // If pods of ours that never counted have the names, they are the cause to tell of.
        let is_name_taken = |setback: &Setback| matches!(setback.error.api(), Some(ApiError::AlreadyExists(_)));
        let has_strays = plan
            .failure
            .as_ref()
            .is_some_and(|failure| failure.reason == Waste::NotCounted.reason());
        condition.update(
            &mut status.conditions,
            setback
                .as_ref()
                .filter(|setback| !(has_strays && is_name_taken(setback))),
            plan.failure.clone(),
            context.now,
        );
        let written = context.write_status(&set.status, &status, urgency(set, &status)).await;
        if written.is_ok() {
            FailureCondition::announce(context, &set.status.conditions, &status.conditions);
        }
        let revisions = RevisionWriter {
            context,
            cache: &self.revisions,
            set,
        };
        let tidied = revisions.tidy(&plan.history, &mut memory.history).await;

        let result = match setback {
            Some(setback) => Err(setback.error),
            None => written.map_err(SyncError::from).and(tidied),
        };
        Synced::from(result).wake_at(plan.work.wake_at).holding(plan.work.hold)
    }

    fn explain(set: &StatefulSet, _: &Snapshot, plan: Plan, _: Time) -> Explanation {
        crate::explain::explain(set, plan)
    }

    fn forecast(&self, set: &StatefulSet, snapshot: &Snapshot, plan: &Plan, _: Time) -> Forecast {
        let is_taken = |name: &str| self.pods.get(&set.meta.key.sibling(name)).is_some();
        forecast::forecast(set, snapshot, plan, is_taken)
    }

    fn milestones(status: &Status) -> Vec<String> {
        forecast::milestones(status)
    }

    fn longest_batch(set: &StatefulSet) -> Duration {
        match set.spec.pod_management_policy {
            Management::OrderedReady => Duration::ZERO,
            Management::Parallel => batch_for(set.spec.replicas.max(set.status.replicas), BATCH_PER_POD, LONGEST_BATCH),
        }
    }
}
