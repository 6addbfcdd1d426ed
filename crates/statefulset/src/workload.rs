//! The StatefulSet controller on core's loop: its caches, and the steps of a sync.

use std::time::Duration;

use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{
    Candidates, Explanation, Forecast, OwnerWaker, OwnershipPatches, Settled, SyncContext, SyncError, Synced, View,
    Watches, Workload, batch_for,
};
use oarsman_core::object::Time;
use oarsman_core::pods::Pod;
use oarsman_core::{ObjectKey, ResourceType};

use crate::apply::Apply;
use crate::canonical;
use crate::claims::{Claim, Claims};
use crate::forecast;
use crate::gauges::Gauges;
use crate::plan::{self, Memory, Plan, Snapshot};
use crate::revision::Revision;
use crate::revision_writes::{Progress, RevisionWriter};
use crate::set::{Management, REPLACE_STUCK_PODS, Spec, StatefulSet, Status, split_ordinal};
use crate::status::{set_failure, urgency};

/// A sync passes over every pod, so a large Parallel set's events are batched: this long for each replica.
const BATCH_PER_POD: Duration = Duration::from_micros(100);
const LONGEST_BATCH: Duration = Duration::from_millis(500);

pub struct StatefulSets {
    pods: Cache<Pod>,
    revisions: Cache<Revision>,
    claims: Cache<Claim>,
    gauges: Gauges,
}

impl StatefulSets {
    pub fn new(watches: &mut Watches<Self>) -> Self {
        let sets = Self {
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
            // A claim is `<template>-<set>-<ordinal>`, and both names may contain dashes.
            let key = &change.object().meta.key;
            let Some((stem, _)) = split_ordinal(key.name()) else {
                return;
            };
            for (dash, _) in stem.match_indices('-') {
                for_claims.wake(&key.sibling(&stem[dash + 1..]));
            }
        });
        let for_revisions = waker.clone();
        self.revisions.subscribe(move |change| {
            let revision = &change.object().meta;
            if matches!(change, Change::Removed(_)) || revision.controller.is_none() {
                wake_namesake(&for_revisions, &revision.key);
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
        .settle(&plan.history, &mut memory.template)
        .await
    }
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
                .with_prefix(namespace, &canonical::name(set.meta.name(), "")),
            claims,
            owned_claims: self.claims.owned_by(&set.meta.uid),
        }
    }

    fn plan(set: &StatefulSet, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Plan {
        plan::plan(set, snapshot, memory, now)
    }

    async fn apply(&self, context: &SyncContext<'_>, set: &StatefulSet, plan: Plan, memory: &mut Memory) -> Synced {
        match self.prepare(context, set, &plan, memory).await {
            Ok(Progress::GoOn) => {}
            stopped => return stopped.map(drop).into(),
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
        };
        let setback = apply.run(&plan.work, &mut status).await.err();
        set_failure(
            &mut status,
            setback.as_ref(),
            plan.failure.clone(),
            &mut memory.failure_described,
            context.now,
        );
        let written = context.write_status(&set.status, &status, urgency(set, &status)).await;
        let trimmed = RevisionWriter {
            context,
            cache: &self.revisions,
            set,
        }
        .trim(&plan.history)
        .await;

        let result = match setback {
            Some(setback) => Err(setback.error),
            None => written.and(trimmed).map_err(SyncError::from),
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
