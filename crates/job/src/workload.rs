//! The Job controller on core's loop: its caches, and the steps of a sync.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    Explanation, Forecast, OwnershipPatches, Settled, Standing, SyncContext, Synced, View, Watches, Workload, batch_for,
};
use oarsman_core::events::StoredEvent;
use oarsman_core::object::Time;
use oarsman_core::pods::Pod;
use oarsman_core::{ObjectKey, ResourceType};

use crate::apply::Apply;
use crate::crashes;
use crate::forecast;
use crate::hold::Hold;
use crate::job::{BUILT_IN, Job, OPTIONS, Spec, Status};
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::orphans::Orphans;
use crate::plan::{self, Plan, Snapshot};
use crate::refusals::last_refusal;
use crate::tracking::{ANNOTATIONS, MANAGED_BY, TRACKING_FINALIZER};

/// A busy Job's events are batched for this long for each parallel pod, up to upstream's one second.
const BATCH_PER_POD: Duration = Duration::from_millis(4);
const LONGEST_BATCH: Duration = Duration::from_secs(1);

pub struct Jobs {
    /// The `managedBy` of the Jobs that it runs.
    manager: String,
    pods: Cache<Pod>,
    /// Empty, except for `explain`.
    events: Cache<StoredEvent>,
    patches: OwnershipPatches,
    metrics: Metrics,
    orphans: Arc<Orphans>,
}

impl Jobs {
    pub fn new(watches: &mut Watches<Self>, manager: &str, workers: Option<usize>) -> Self {
        let jobs = watches.owners.clone();
        let pods = watches.children(&ResourceType::POD, plan::membership);
        pods.keep_annotations(ANNOTATIONS);
        pods.follow_finalizer(TRACKING_FINALIZER);
        watches.compare_writes(&pods, forecast::describe_new);
        let events = watches.env.cache_for_explain(&ResourceType::EVENT);

        let metrics = watches
            .env
            .shared(|env| Metrics::register(env.registry).counting(&jobs, &pods));
        metrics.add_own_manager(manager);
        let orphans = Orphans::install(watches.env, &jobs, &pods, manager, workers);
        watches.run_beside(orphans.clone());

        let mut patches = OwnershipPatches::default();
        patches.finalizers.push(TRACKING_FINALIZER);
        if manager != BUILT_IN {
            patches.annotations.insert(MANAGED_BY, manager.into());
        }
        Self {
            manager: manager.into(),
            pods,
            events,
            patches,
            metrics,
            orphans,
        }
    }
}

impl Workload for Jobs {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Plan = Plan;
    type Memory = Memory;

    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = OPTIONS;

    fn resource() -> ResourceType {
        ResourceType::JOB
    }

    fn observe(&self, job: &Job, view: &View) -> Snapshot {
        Snapshot {
            pods: view.children(&self.pods, Settled::Skip),
            last_refusal: last_refusal(&self.events, &job.meta),
            recorded_crashes: crashes::recorded(&self.events, &job.meta),
        }
    }

    fn plan(job: &Job, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Plan {
        plan::plan(job, snapshot, memory, now)
    }

    async fn apply(&self, context: &SyncContext<'_>, job: &Job, plan: Plan, memory: &mut Memory) -> Synced {
        let apply = Apply::new(context, &self.pods, job, &plan, &self.metrics);
        if let Err(error) = apply.settle_ownership(&self.patches).await {
            return Synced::from(Err(apply.report_alone(error, memory).await));
        }
        if plan.pods.is_adopting() {
            return Synced::default();
        }
        for warning in &plan.warnings {
            context.warn_once(warning.reason, &warning.message);
        }
        if !plan.is_understood {
            return Synced::default();
        }
        let result = apply.run(memory).await;
        self.metrics.synced(job, &plan, &result, context.elapsed());
        // A suspended Job says so in a condition, and a queue may hold thousands.
        let hold = plan.hold.filter(|hold| *hold != Hold::Suspended);
        Synced::from(result)
            .wake_at(plan.wake_at)
            .wake_at(context.creates_in_doubt_until())
            .holding(hold)
    }

    fn explain(job: &Job, snapshot: &Snapshot, plan: Plan, now: Time) -> Explanation {
        crate::explain::explain(job, snapshot, plan, now)
    }

    fn forecast(&self, job: &Job, _: &Snapshot, plan: &Plan, now: Time) -> Forecast {
        forecast::forecast(job, plan, now)
    }

    fn chores(&self) -> Vec<ObjectKey> {
        self.orphans.due_from_upstream()
    }

    fn milestones(status: &Status) -> Vec<String> {
        forecast::milestones(status)
    }

    fn standing(&self, job: &Job) -> Standing {
        if job.spec.manager() != self.manager {
            return Standing::Foreign;
        }
        if job.status.final_condition().is_some() {
            Standing::Finished
        } else {
            Standing::Active
        }
    }

    fn finished(&self, job: &Job) {
        self.orphans.job_ended(job);
    }

    fn longest_batch(job: &Job) -> Duration {
        batch_for(job.spec.parallelism, BATCH_PER_POD, LONGEST_BATCH)
    }
}
