//! Upstream's `job_controller_*` metrics.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{Cache, Change, Pod, length};
use oarsman_core::{ApiError, Registry};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::hold::Hold;
use crate::indexes::IndexSet;
use crate::job::{BUILT_IN, Job, Replacement, Status};
use crate::plan::{Plan, Replacing};
use crate::policy::Action;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;
/// For values that come from the cluster.
type Open = Family<Vec<(&'static str, String)>, Counter>;

#[derive(Clone)]
pub struct Metrics {
    sync_durations: Family<Labels<3>, Histogram>,
    syncs: Counters<3>,
    jobs_finished: Open,
    pods_finished: Counters<2>,
    indexes_finished: Counters<2>,
    creations: Counters<2>,
    policy_actions: Open,
    finalizers: Counters<1>,
    external_jobs: Open,
    /// The `managedBy` names of the controllers that share these metrics.
    own_managers: Arc<Mutex<Vec<String>>>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("job_controller");
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.004, 2.0, 15));
        let sync_durations = Family::new_with_constructor(histogram);
        registry.register("job_sync_duration_seconds", "Time taken by a sync", sync_durations.clone());
        macro_rules! counters {
            ($($field:ident = $name:literal $help:literal;)*) => {
                Self { sync_durations, own_managers: Arc::default(), $($field: {
                    let family = Family::default();
                    registry.register($name, $help, family.clone());
                    family
                }),* }
            };
        }
        counters! {
            syncs = "job_syncs" "Syncs";
            jobs_finished = "jobs_finished" "Jobs that finished";
            pods_finished = "job_pods_finished" "Pods counted as finished";
            indexes_finished = "job_finished_indexes" "Indexes that finished";
            creations = "job_pods_creation" "Attempts to create a pod";
            policy_actions = "pod_failures_handled_by_failure_policy" "Failures that matched a rule";
            finalizers = "terminated_pods_tracking_finalizer" "Ended pods that came to hold, or ceased to hold, the finalizer";
            external_jobs = "jobs_by_external_controller" "Jobs seen that another controller manages";
        }
    }

    /// Keeps the counters that follow from what the caches show.
    pub fn counting(self, jobs: &Cache<Job>, pods: &Cache<Pod>) -> Self {
        let for_jobs = self.clone();
        jobs.subscribe(move |change| for_jobs.job_changed(change));
        let for_pods = self.clone();
        pods.subscribe(move |change| for_pods.pod_changed(change));
        self
    }

    pub fn add_own_manager(&self, name: &str) {
        self.own_managers.lock().push(name.to_owned());
    }

    pub fn synced(&self, job: &Job, plan: &Plan, result: &Result<(), ApiError>, took: Duration) {
        let action = match &plan.scaling.hold {
            _ if plan.verdict.is_some() || job.meta.deleted.is_some() => "reconciling",
            _ if job.spec.suspend || !plan.scaling.remove.is_empty() => "pods_deleted",
            Some(Hold::BackOff { .. } | Hold::IndexBackOff { .. }) => "pods_created",
            _ if !plan.scaling.create.is_empty() => "pods_created",
            _ => "tracking",
        };
        let labels = [("action", action), mode(job), ("result", if result.is_ok() { "success" } else { "error" })];
        self.syncs.get_or_create(&labels).inc();
        self.sync_durations.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn pod_created(&self, job: &Job, replacing: Replacing, result: &Result<(), ApiError>) {
        let reason = match (job.spec.replacement(), replacing) {
            (_, Replacing::Nothing) => "new",
            (Replacement::Failed, Replacing::Failed) => "recreate_failed",
            _ => "recreate_terminating_or_failed",
        };
        self.creations
            .get_or_create(&[("reason", reason), ("status", if result.is_ok() { "succeeded" } else { "failed" })])
            .inc();
    }

    pub fn policy_applied(&self, actions: &[Action]) {
        for action in actions {
            self.policy_actions.get_or_create(&vec![("action", format!("{action:?}"))]).inc();
        }
    }

    pub fn status_written(&self, job: &Job, old: &Status, new: &Status) {
        if old == new {
            return;
        }
        let indexes = |text: &str| IndexSet::parse(text, job.spec.index_limit()).len();
        let totals = |status: &Status| {
            let (completed, failed) =
                (indexes(&status.completed_indexes), indexes(status.failed_indexes.as_deref().unwrap_or_default()));
            [
                (if job.spec.is_indexed() { completed } else { length(status.succeeded) }, completed),
                (length(status.failed), failed),
            ]
        };
        let limit = ("backoffLimit", if job.spec.backoff_limit_per_index.is_some() { "perIndex" } else { "global" });
        for (result, (old, new)) in ["succeeded", "failed"].into_iter().zip(totals(old).into_iter().zip(totals(new))) {
            self.pods_finished
                .get_or_create(&[mode(job), ("result", result)])
                .inc_by(new.0.saturating_sub(old.0) as u64);
            if new.1 > old.1 {
                self.indexes_finished.get_or_create(&[limit, ("status", result)]).inc_by((new.1 - old.1) as u64);
            }
        }
        if let Some(last) = new.final_condition() {
            let result = if new.completion_time.is_some() { "succeeded" } else { "failed" };
            let labels = [mode(job), ("reason", &last.reason), ("result", result)];
            self.jobs_finished.get_or_create(&labels.map(|(name, value)| (name, value.to_owned())).into()).inc();
        }
    }

    fn pod_changed(&self, change: &Change<Pod>) {
        let waits = |pod: &Pod| pod.is_terminal() && pod.meta.tracked;
        let (before, after) = match change {
            Change::Added(pod) => (false, waits(pod)),
            Change::Updated { old, new } => (waits(old), waits(new)),
            Change::Removed(pod) => (waits(pod), false),
        };
        if before != after {
            self.finalizers.get_or_create(&[("event", if after { "add" } else { "delete" })]).inc();
        }
    }

    fn job_changed(&self, change: &Change<Job>) {
        let Change::Added(job) = change else { return };
        let manager = job.spec.manager();
        if manager != BUILT_IN && !self.own_managers.lock().iter().any(|own| own == manager) {
            self.external_jobs.get_or_create(&vec![("controller_name", manager.to_owned())]).inc();
        }
    }
}

fn mode(job: &Job) -> (&'static str, &'static str) {
    ("completion_mode", if job.spec.is_indexed() { "Indexed" } else { "NonIndexed" })
}
