//! The Job controller on core's loop: its caches, and the steps of a sync.

use std::time::Duration;

use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    Event, Explanation, Forecast, NOT_IN_CHARGE, PlanOf, Sent, Settled, Standing, SyncSummary, Trouble, View, Watches,
    Workload, batch_for,
};
use oarsman_core::events::StoredEvent;
use oarsman_core::object::{Conditions, Template, Time};
use oarsman_core::pods::{Pod, are_wasted};
use oarsman_core::{ApiError, ResourceType};

use crate::decision::{self, Decision, Snapshot};
use crate::job::{BUILT_IN, Job, OPTIONS, PENDING_TIMEOUT, Spec, Status};
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::tracking::{ANNOTATIONS, MANAGED_BY, TRACKING_FINALIZER};
use crate::{crashes, differences, explain, status, writes};

/// A busy Job's events are batched for this long for each parallel pod, up to upstream's one second.
const BATCH_PER_POD: Duration = Duration::from_millis(4);
const LONGEST_BATCH: Duration = Duration::from_secs(1);

pub struct Jobs {
    /// The `managedBy` of the Jobs that it runs.
    manager: String,
    pods: Cache<Pod>,
    /// Empty, except for `explain`.
    events: Cache<StoredEvent>,

    metrics: Metrics,
}

impl Jobs {
    pub fn new(watches: &mut Watches<Self>, manager: &str) -> Self {
        let jobs = watches.owners.clone();
        let pods = watches.children(&ResourceType::POD, decision::membership);
        pods.keep_annotations(ANNOTATIONS);
        let own = manager.to_owned();
        let is_ours = move |pod: &Pod| own == BUILT_IN || pod.annotations.get(MANAGED_BY) == Some(&own);
        watches.follow_shared_finalizer(&pods, TRACKING_FINALIZER, is_ours);
        watches.compare_writes(&pods, differences::describe_new);
        let events = watches.env.cache_for_explain(&ResourceType::EVENT);

        let metrics = watches
            .env
            .shared(|env| Metrics::register(env.registry).counting(&jobs, &pods));
        metrics.add_own_manager(manager);
        Self {
            manager: manager.into(),
            pods,
            events,
            metrics,
        }
    }
}

impl Workload for Jobs {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Decision = Decision;
    type Memory = Memory;

    const FINISHES_AFTER_ITS_PODS: bool = true;
    const NAME_FLOOR: Option<&'static str> = Some("oarsman/name-floor");
    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = OPTIONS;

    fn resource() -> ResourceType {
        ResourceType::JOB
    }

    fn observe(&self, job: &Job, view: &View) -> Snapshot {
        Snapshot {
            pods: view.children(&self.pods, Settled::Skip),
            recorded_crashes: crashes::recorded(&self.events, &job.meta),
        }
    }

    fn plan(job: &Job, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> PlanOf<Self> {
        writes::plan(job, decision::decide(job, snapshot, memory, now), memory, now)
    }

    fn explain(job: &Job, snapshot: &Snapshot, plan: &PlanOf<Self>, now: Time) -> Explanation {
        explain::explain(job, snapshot, &plan.decision, now)
    }

    fn troubles(_: &Job, _: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Vec<Trouble> {
        explain::troubles(&plan.decision)
    }

    fn will_make_room(plan: &PlanOf<Self>) -> bool {
        plan.decision.pods.members.iter().any(|pod| !pod.is_terminal())
    }

    fn assists_with(_: &Job, option: &str) -> Result<(), &'static str> {
        (option == PENDING_TIMEOUT).then_some(()).ok_or(NOT_IN_CHARGE)
    }

    fn fold(job: &Job, plan: &mut PlanOf<Self>, sent: &mut [Sent], memory: &mut Memory, now: Time) {
        status::fold(job, plan, sent, memory, now);
    }

    fn conditions(status: &mut Status) -> Option<&mut Conditions> {
        Some(&mut status.conditions)
    }

    fn announce(job: &Job, plan: &PlanOf<Self>, before: &Status) -> Vec<Event> {
        status::announce(job, before, &plan.status)
    }

    fn is_mere_progress(job: &Job, stored: &Status, new: &Status) -> bool {
        status::is_mere_progress(job, stored, new)
    }

    fn adapts_to(refusal: &ApiError, memory: &mut Memory) -> bool {
        memory.status_limits.learn(refusal)
    }

    fn is_wasting(&self, job: &Job, _: &Decision, view: &View) -> bool {
        are_wasted(view, &self.pods, &job.spec)
    }

    fn measure(&self, job: &Job, plan: &PlanOf<Self>, sync: &SyncSummary<Status>, _: &mut Memory) {
        self.metrics.synced(job, &plan.decision, sync);
    }

    fn compare(job: &Job, _: &Snapshot, plan: &PlanOf<Self>, forecast: &mut Forecast, now: Time) {
        differences::compare(job, &plan.decision, forecast, now);
    }

    fn template(spec: &Spec) -> Option<&Template> {
        Some(&spec.template)
    }

    fn milestones(status: &Status) -> Vec<String> {
        differences::milestones(status)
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

    fn longest_batch(job: &Job) -> Duration {
        batch_for(job.spec.parallelism, BATCH_PER_POD, LONGEST_BATCH)
    }
}
