//! Upstream's `job_controller_*` metrics.

use std::sync::Arc;

use oarsman_core::Registry;
use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{self, SyncSummary};
use oarsman_core::object::length;
use oarsman_core::pods::Pod;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Metric;

use crate::decision::{Decision, Replacing};
use crate::hold::Hold;
use crate::indexes::IndexSet;
use crate::job::{BUILT_IN, Job, Replacement, Status};
use crate::policy::Action;
use crate::tracking::JobPod;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;
/// For values that come from the cluster.
type ByClusterValue = Family<Vec<(&'static str, String)>, Counter>;

#[derive(Clone)]
pub struct Metrics {
    sync_durations: Family<Labels<3>, Histogram>,
    syncs: Counters<3>,
    jobs_finished: ByClusterValue,
    pods_finished: Counters<2>,
    indexes_finished: Counters<2>,
    creations: Counters<2>,
    policy_actions: ByClusterValue,
    finalizers: Counters<1>,
    external_jobs: ByClusterValue,
    /// The `managedBy` names of the controllers that share these metrics.
    own_managers: Arc<Mutex<Vec<String>>>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("job_controller");
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.004, 2.0, 15));
        let sync_durations = Family::new_with_constructor(histogram);
        registry.register(
            "job_sync_duration_seconds",
            "Time taken by a sync",
            sync_durations.clone(),
        );
        Self {
            sync_durations,
            syncs: registered(registry, "job_syncs", "Syncs"),
            jobs_finished: registered(registry, "jobs_finished", "Jobs that finished"),
            pods_finished: registered(registry, "job_pods_finished", "Pods counted as finished"),
            indexes_finished: registered(registry, "job_finished_indexes", "Indexes that finished"),
            creations: registered(registry, "job_pods_creation", "Attempts to create a pod"),
            policy_actions: registered(
                registry,
                "pod_failures_handled_by_failure_policy",
                "Failures that matched a rule",
            ),
            finalizers: registered(
                registry,
                "terminated_pods_tracking_finalizer",
                "Ended pods that came to hold, or ceased to hold, the finalizer",
            ),
            external_jobs: registered(
                registry,
                "jobs_by_external_controller",
                "Jobs seen that another controller manages",
            ),
            own_managers: Arc::default(),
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

    pub fn synced(&self, job: &Job, decision: &Decision, sync: &SyncSummary<Status>) {
        self.count_sync(job, decision, sync);
        let sent = |action| sync.sent.iter().filter(move |one| one.write.action() == action);
        for create in sent(controller::Action::Create) {
            self.count_create(
                job,
                decision.replacing,
                if create.error.is_none() { "succeeded" } else { "failed" },
            );
        }
        // No finalizer comes off before the status has recorded its pod.
        if sent(controller::Action::RemoveFinalizer).next().is_some() {
            self.policy_applied(&decision.recorded.actions);
        }
        if *sync.stored != job.status {
            self.status_written(job, &job.status, sync.stored);
        }
    }

    fn count_sync(&self, job: &Job, decision: &Decision, sync: &SyncSummary<Status>) {
        let backs_off = matches!(
            decision.scaling.hold,
            Some(Hold::BackOff { .. } | Hold::IndexBackOff { .. })
        );
        let action = if decision.verdict.is_some() || job.meta.deleted.is_some() {
            "reconciling"
        } else if job.spec.suspend || !decision.scaling.remove.is_empty() {
            "pods_deleted"
        } else if backs_off || !decision.scaling.create.is_empty() {
            "pods_created"
        } else {
            "tracking"
        };
        let labels = [
            ("action", action),
            mode(job),
            ("result", if sync.error.is_none() { "success" } else { "error" }),
        ];
        self.syncs.get_or_create(&labels).inc();
        self.sync_durations
            .get_or_create(&labels)
            .observe(sync.took.as_secs_f64());
    }

    fn count_create(&self, job: &Job, replacing: Replacing, status: &'static str) {
        let reason = match (job.spec.replacement(), replacing) {
            (_, Replacing::Nothing) => "new",
            (Replacement::Failed, Replacing::Failed) => "recreate_failed",
            _ => "recreate_terminating_or_failed",
        };
        self.creations
            .get_or_create(&[("reason", reason), ("status", status)])
            .inc();
    }

    fn policy_applied(&self, actions: &[Action]) {
        for action in actions {
            self.policy_actions
                .get_or_create(&vec![("action", format!("{action:?}"))])
                .inc();
        }
    }

    fn status_written(&self, job: &Job, old: &Status, new: &Status) {
        let before = Totals::of(job, old);
        let after = Totals::of(job, new);
        self.count_growth(job, "succeeded", before.succeeded, after.succeeded);
        self.count_growth(job, "failed", before.failed, after.failed);
        if let Some(last) = new.final_condition() {
            let result = if new.completion_time.is_some() {
                "succeeded"
            } else {
                "failed"
            };
            let labels = [mode(job), ("reason", &last.reason), ("result", result)];
            self.jobs_finished
                .get_or_create(&labels.map(|(name, value)| (name, value.to_owned())).into())
                .inc();
        }
    }

    fn count_growth(&self, job: &Job, result: &'static str, before: Finished, after: Finished) {
        let pods = after.pods.saturating_sub(before.pods);
        self.pods_finished
            .get_or_create(&[mode(job), ("result", result)])
            .inc_by(pods as u64);
        let indexes = after.indexes.saturating_sub(before.indexes);
        if indexes > 0 {
            let limit = if job.spec.backoff_limit_per_index.is_some() {
                "perIndex"
            } else {
                "global"
            };
            self.indexes_finished
                .get_or_create(&[("backoffLimit", limit), ("status", result)])
                .inc_by(indexes as u64);
        }
    }

    fn pod_changed(&self, change: &Change<Pod>) {
        let waits = |pod: &Pod| pod.is_terminal() && pod.is_tracked();
        let (before, after) = match change {
            Change::Added(pod) => (false, waits(pod)),
            Change::Updated { old, new } => (waits(old), waits(new)),
            Change::Removed(pod) => (waits(pod), false),
        };
        if before != after {
            self.finalizers
                .get_or_create(&[("event", if after { "add" } else { "delete" })])
                .inc();
        }
    }

    fn job_changed(&self, change: &Change<Job>) {
        let Change::Added(job) = change else { return };
        let manager = job.spec.manager();
        if manager != BUILT_IN && !self.own_managers.lock().iter().any(|own| own == manager) {
            self.external_jobs
                .get_or_create(&vec![("controller_name", manager.to_owned())])
                .inc();
        }
    }
}

/// What a status says has finished.
struct Totals {
    succeeded: Finished,
    failed: Finished,
}

#[derive(Clone, Copy)]
struct Finished {
    pods: usize,
    indexes: usize,
}

impl Totals {
    fn of(job: &Job, status: &Status) -> Self {
        let count = |indexes: &str| IndexSet::parse(indexes, job.spec.index_limit()).len();
        let completed = count(&status.completed_indexes);
        let succeeded = if job.spec.is_indexed() {
            completed
        } else {
            length(status.succeeded)
        };
        let failed_indexes = count(status.failed_indexes.as_deref().unwrap_or_default());
        Self {
            succeeded: Finished {
                pods: succeeded,
                indexes: completed,
            },
            failed: Finished {
                pods: length(status.failed),
                indexes: failed_indexes,
            },
        }
    }
}

fn registered<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn mode(job: &Job) -> (&'static str, &'static str) {
    (
        "completion_mode",
        if job.spec.is_indexed() { "Indexed" } else { "NonIndexed" },
    )
}
