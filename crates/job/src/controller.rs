//! The Job controller's settings and wiring.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{
    Admission, Change, Driver, Environment, Explanation, Pass, Permission, Pods, Service, Setup, Snapshot, Synced,
    TRACKING_FINALIZER, Term, Time, Workload, annotation, fnv1, last_refusal,
};
use oarsman_core::queue::Exponential;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ObjectKey, ResourceType};
use serde_json::{Value, json};

use crate::apply::Apply;
use crate::explain::explain;
use crate::job::{BUILT_IN, Job, Mode, Options, Spec, Status};
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::orphans::Orphans;
use crate::plan::plan;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A busy Job's events are batched for this long for each parallel pod, up to upstream's one second.
const BATCH_PER_POD: Duration = Duration::from_millis(4);

/// Runs Jobs, and frees the pods that they leave behind.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobController {
    workers: usize,
    manager: String,
}

impl JobController {
    /// A controller with five workers for the Jobs that upstream would run.
    pub fn new() -> Self {
        Self { workers: 5, manager: BUILT_IN.into() }
    }

    /// How many Jobs are synced at once.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Runs exactly the Jobs whose `spec.managedBy` is `name`. Upstream skips those, so it can stay on.
    pub fn managed_by(self, name: impl Into<String>) -> Self {
        Self { manager: name.into(), ..self }
    }
}

impl Default for JobController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for JobController {}

impl Setup for JobController {
    fn name(&self) -> String {
        "job".into()
    }

    fn lease_suffix(&self) -> String {
        if self.manager == BUILT_IN {
            return self.name();
        }
        // The hash keeps apart names that differ only in what a Lease's name cannot hold.
        let readable = self.manager.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("job-{readable}-{:08x}", fnv1(self.manager.bytes()))
    }

    fn permissions(&self) -> Vec<Permission> {
        Permission::for_workload(ResourceType::JOB)
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let jobs = env.cache::<Job>(ResourceType::JOB);
        let pods = env.pods();
        let metrics = env.shared(|env| Metrics::register(env.registry).counting(&jobs, &pods));
        metrics.add_own_manager(&self.manager);
        let queue = env.queue("job_orphan_pod", Exponential::new(FIRST_RETRY, LONGEST_RETRY));
        let orphans = Orphans::new(queue, env.client.clone(), jobs.clone(), pods.clone(), self.manager.clone());
        let workload = Jobs { manager: self.manager, metrics, orphans };
        let driver =
            Driver::install(env, workload, jobs.clone(), self.workers, Exponential::new(FIRST_RETRY, LONGEST_RETRY));
        let [for_jobs, for_pods] = [driver.clone(), driver.clone()];
        jobs.subscribe(move |change| {
            if let Change::Removed(job) = change {
                for_jobs.workload.orphans.job_ended(job);
            }
        });
        pods.subscribe(move |change| {
            if !matches!(change, Change::Removed(_)) {
                for_pods.workload.orphans.pod_changed(change.object());
            }
        });
        Arc::new(Running { driver, workers: self.workers })
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        key: &'a ObjectKey,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanation, ApiError>> {
        Box::pin(async move {
            let snapshot = Snapshot::<Jobs>::read(client, key).await?;
            let refusal = last_refusal(client, &snapshot.owner.meta, &snapshot.pods.news).await;
            Ok(explain(snapshot, refusal, now))
        })
    }
}

struct Running {
    driver: Arc<Driver<Jobs>>,
    workers: usize,
}

impl Service for Running {
    fn serve<'a>(&'a self, term: &'a Term) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            futures::future::join(self.driver.workload.orphans.serve(term, self.workers), self.driver.serve(term))
                .await;
        })
    }
}

pub struct Jobs {
    manager: String,
    metrics: Metrics,
    orphans: Orphans,
}

impl Workload for Jobs {
    type Spec = Spec;
    type Status = Status;
    type Memory = Memory;

    const RESOURCE: ResourceType = ResourceType::JOB;

    fn admission(&self, job: &Job) -> Admission {
        match job.status.final_condition() {
            _ if job.spec.manager() != self.manager => Admission::Foreign,
            Some(_) => Admission::Finished,
            None => Admission::Sync,
        }
    }

    fn finished(&self, job: &Job) {
        self.orphans.job_ended(job);
    }

    fn adoption_metadata(&self) -> Value {
        match self.manager.as_str() {
            BUILT_IN => json!({"finalizers": [TRACKING_FINALIZER]}),
            name => json!({"finalizers": [TRACKING_FINALIZER], "annotations": {annotation::MANAGED_BY: name}}),
        }
    }

    fn longest_batch(job: &Job) -> Duration {
        BATCH_PER_POD * job.spec.parallelism.clamp(0, 250).unsigned_abs()
    }

    async fn sync(&self, pass: &Pass<'_>, job: &Job, pods: Pods, memory: &mut Memory) -> Synced {
        if job.spec.completion_mode == Mode::Unknown {
            pass.warn_once("UnknownCompletionMode", "Skipped Job sync because completion mode is unknown");
            return Synced::default();
        }
        if job.spec.asks_for_gang_scheduling() {
            pass.warn_once(
                "GangSchedulingUnsupported",
                "oarsman does not support gang scheduling; the pods are scheduled one by one",
            );
        }
        let options = Options::of(job);
        options.complaints.iter().for_each(|complaint| pass.warn_once("InvalidAnnotation", complaint));

        memory.observe(job, &pods, pass.now);
        let plan = plan(job, &pods.members, memory, &options, pass.now);
        let result = Apply::new(pass, job, &plan, &self.metrics).run(memory, &options).await;
        self.metrics.synced(job, &plan, &result, pass.elapsed());
        let wake_at = plan.wake_at.into_iter().chain(pass.creates_in_doubt_until()).min();
        Synced { error: result.err().map(Into::into), wake_at, hold: plan.hold.map(|hold| hold.to_string()) }
    }
}
