//! The CronJob controller on core's loop: its caches, and the steps of a sync.

use oarsman_core::ResourceType;
use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{
    Event, Explanation, Forecast, PlanOf, Sent, Settled, SyncSummary, Trouble, View, Watches, Workload,
};
use oarsman_core::cron::Zone;
use oarsman_core::events::StoredEvent;
use oarsman_core::object::Time;

use crate::cron_job::{CronJob, Spec, Status};
use crate::decision::{self, Decision, Memory, Snapshot};
use crate::edits::Managed;
use crate::job::{self, Job};
use crate::metrics::Metrics;
use crate::{differences, events, explain, writes};

pub struct CronJobs {
    jobs: Cache<Job>,
    managed: Cache<Managed>,
    events: Cache<StoredEvent>,
    default_zone: Zone,
    metrics: Metrics,
}

impl CronJobs {
    pub fn new(watches: &mut Watches<Self>, default_zone: Zone) -> Self {
        let jobs = watches.children(&ResourceType::JOB, job::membership);
        watches.compare_writes(&jobs, |job| job.meta.name().into());
        wake_for_namesakes(watches, &jobs);
        Self {
            jobs,
            managed: watches.env.cache(&ResourceType::CRON_JOB),
            events: watches.env.cache_for_explain(&ResourceType::EVENT),
            default_zone,
            metrics: watches.env.shared(|env| Metrics::register(env.registry)),
        }
    }
}

/// A CronJob can be waiting for a Job that it does not control: one that has its slot's name, or that it still lists.
fn wake_for_namesakes(watches: &Watches<CronJobs>, jobs: &Cache<Job>) {
    let waker = watches.waker();
    jobs.subscribe(move |change| {
        let job = change.object();
        let has_ended = job.outcome.is_some() || matches!(change, Change::Removed(_));
        if has_ended && let Some((cron_job, _)) = job.meta.name().rsplit_once('-') {
            waker.wake(&job.meta.key.sibling(cron_job));
        }
    });
}

impl Workload for CronJobs {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Decision = Decision;
    type Memory = Memory;

    const SELECTOR_CAN_CHANGE: bool = false;

    fn resource() -> ResourceType {
        ResourceType::CRON_JOB
    }

    fn observe(&self, cron_job: &CronJob, view: &View) -> Snapshot {
        let meta = &cron_job.meta;
        let active = cron_job.status.active.iter();
        let listed = active.filter_map(|entry| self.jobs.get(&meta.key.sibling(entry.name.clone())));
        let mut namesakes = self
            .jobs
            .with_prefix(meta.key.namespace(), &format!("{}-", meta.name()));
        namesakes.retain(|job| job.meta.controller.as_ref().is_none_or(|owner| owner.uid != meta.uid));
        Snapshot {
            jobs: view.children(&self.jobs, Settled::Read),
            listed: listed.collect(),
            namesakes,
            default_zone: self.default_zone.clone(),
            edit_times: self.managed.get(&meta.key).map(|one| one.times).unwrap_or_default(),
            events: self.events.owned_by(&meta.uid),
        }
    }

    fn plan(cron_job: &CronJob, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> PlanOf<Self> {
        writes::plan(cron_job, decision::decide(cron_job, snapshot, memory, now))
    }

    fn explain(cron_job: &CronJob, snapshot: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Explanation {
        explain::explain(cron_job, snapshot, &plan.decision)
    }

    fn troubles(cron_job: &CronJob, _: &Snapshot, plan: &PlanOf<Self>, now: Time) -> Vec<Trouble> {
        explain::troubles(cron_job, &plan.decision, now)
    }

    fn fold(_: &CronJob, plan: &mut PlanOf<Self>, sent: &mut [Sent], memory: &mut Memory, _: Time) {
        writes::fold(plan, sent, memory);
    }

    fn announce(_: &CronJob, plan: &PlanOf<Self>, _: &Status) -> Vec<Event> {
        events::departures(&plan.decision.record)
    }

    fn measure(&self, _: &CronJob, plan: &PlanOf<Self>, sync: &SyncSummary<Status>, _: &mut Memory) {
        self.metrics.synced(&plan.decision, sync.sent);
    }

    fn compare(cron_job: &CronJob, _: &Snapshot, plan: &PlanOf<Self>, forecast: &mut Forecast, now: Time) {
        differences::compare(cron_job, &plan.decision, forecast, now);
    }
}
