//! Removes the tracking finalizer from pods that no Job will ever count.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{Dispatcher, Environment, Service, SyncError, Term, concurrently, run_dispatched};
use oarsman_core::object::{Decoder, Meta, OwnerRef, Selector, Str};
use oarsman_core::pods::Pod;
use oarsman_core::queue::{Exponential, WorkQueue};
use oarsman_core::{ApiClient, ApiError, BoxFuture, Client, ObjectKey, Outcome, Request, ResourceType};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::job::{BUILT_IN, Job};
use crate::tracking::{JobPod, MANAGED_BY, untrack, untrack_request};

/// How many Jobs are remembered as confirmed gone, to spare a read for each of their pods.
const REMEMBERED: usize = 256;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OrphanKey {
    Pod(ObjectKey),
    /// The pods of a deleted or finished Job, and the orphans that its selector matches.
    Selector {
        job: ObjectKey,
        uid: Str,
        selector: Selector,
    },
}

impl OrphanKey {
    fn namespace(&self) -> &str {
        match self {
            Self::Pod(key) | Self::Selector { job: key, .. } => key.namespace(),
        }
    }
}

enum Attempt {
    First,
    Retry,
}

pub struct Orphans {
    queue: WorkQueue<OrphanKey>,
    client: Client,
    jobs: Cache<Job>,
    pods: Cache<Pod>,
    manager: String,
    gone: Mutex<VecDeque<Str>>,
    term: Term,
    dispatcher: Dispatcher<OrphanKey>,
}

impl Service for Orphans {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            for pod in self.pods.all() {
                self.pod_changed(&pod);
            }
            run_dispatched(&self.dispatcher, self.term.ending(), |key| self.sync(key)).await;
        })
    }
}

impl Orphans {
    pub fn install(
        env: &mut Environment,
        jobs: &Cache<Job>,
        pods: &Cache<Pod>,
        manager: &str,
        workers: Option<usize>,
    ) -> Arc<Self> {
        let queue = env.queue("job_orphan_pod", Exponential::new(FIRST_RETRY, LONGEST_RETRY));
        let orphans = Arc::new(Self {
            dispatcher: Dispatcher::by_namespace(&queue, OrphanKey::namespace, &env.client, workers),
            queue,
            client: env.client.clone(),
            jobs: jobs.clone(),
            pods: pods.clone(),
            manager: manager.into(),
            gone: Mutex::default(),
            term: env.term.clone(),
        });
        let for_jobs = orphans.clone();
        jobs.subscribe(move |change| {
            if let Change::Removed(job) = change {
                for_jobs.job_ended(job);
            }
        });
        // A restore of etcd brings Jobs back.
        let for_restores = orphans.clone();
        jobs.on_reconnect(move || for_restores.gone.lock().clear());
        let for_pods = orphans.clone();
        pods.subscribe(move |change| {
            if !matches!(change, Change::Removed(_)) {
                for_pods.pod_changed(change.object());
            }
        });
        orphans
    }

    fn pod_changed(&self, pod: &Pod) {
        // A finished Job's own sync asks for the sweep, once it has seen its own removals.
        if self.term.is_active() && self.is_abandoned(pod) && self.job_of(pod).is_none() {
            self.enqueue(pod, Attempt::First);
        }
    }

    pub fn job_ended(&self, job: &Job) {
        let Meta { key, uid, .. } = &job.meta;
        let selector = &job.spec.selector;
        if self.term.is_active() && !self.abandoned_by(key, uid, selector).is_empty() {
            self.queue.add(OrphanKey::Selector {
                job: key.clone(),
                uid: uid.clone(),
                selector: selector.clone(),
            });
        }
    }

    /// The abandoned pods that a running upstream would free at once. It passes over one that has a controller until
    /// the pod or its Job changes, so such a pod says nothing about whether upstream runs.
    pub fn due_from_upstream(&self) -> Vec<ObjectKey> {
        let is_noticed = |pod: &Pod| pod.meta.controller.is_none() || pod.meta.deleted.is_some();
        let pods = self.pods.all().into_iter();
        let due = pods.filter(|pod| is_noticed(pod) && self.is_abandoned(pod));
        due.map(|pod| pod.meta.key.clone()).collect()
    }

    fn enqueue(&self, pod: &Pod, attempt: Attempt) {
        let key = OrphanKey::Pod(pod.meta.key.clone());
        match attempt {
            Attempt::First => self.queue.add(key),
            Attempt::Retry => drop(self.queue.add_rate_limited(key)),
        }
    }

    async fn sync(&self, key: OrphanKey) -> Outcome {
        if !self.jobs.is_current() || !self.pods.is_current() {
            return Outcome::skipped().wake_after(FIRST_RETRY);
        }
        match key {
            OrphanKey::Pod(key) => match self.pods.get(&key) {
                Some(pod) => self
                    .release(&pod)
                    .await
                    .map_or_else(|error| Outcome::from(&error), |()| Outcome::done()),
                None => Outcome::done(),
            },
            OrphanKey::Selector { job, uid, selector } => {
                let pods = self.abandoned_by(&job, &uid, &selector);
                // The first goes alone, since its read of the Job spares the others theirs.
                if let Some((first, rest)) = pods.split_first() {
                    self.sweep(first).await;
                    concurrently(rest.iter().map(|pod| self.sweep(pod)).collect()).await;
                }
                Outcome::done()
            }
        }
    }

    /// One pod's failure does not fail the sweep: that pod is retried by itself.
    async fn sweep(&self, pod: &Pod) {
        let Some(pod) = self.pods.get(&pod.meta.key) else {
            return;
        };
        if let Err(error) = self.release(&pod).await {
            warn!(kind = "Pod", object = %pod.meta.key, %error, "cannot remove the tracking finalizer; will retry");
            self.enqueue(&pod, Attempt::Retry);
        }
    }

    async fn release(&self, pod: &Pod) -> Result<(), SyncError> {
        if !self.is_abandoned(pod) {
            return Ok(());
        }
        let lock = match &pod.meta.controller {
            // A Job may be adopting it at this moment.
            None => Some(pod.meta.version),
            Some(_) if self.job_of(pod).is_some() => None,
            Some(owner) => self.confirm_gone(pod, owner).await.map(|()| None)?,
        };
        untrack(&self.client, untrack_request(&pod.meta.key, &pod.meta.uid, lock)).await?;
        info!(kind = "Pod", object = %pod.meta.key, "removed the tracking finalizer: no Job will count this pod");
        Ok(())
    }

    /// Asks the server, since the cache also lacks a Job that is very new or cannot be decoded.
    async fn confirm_gone(&self, pod: &Pod, job: &OwnerRef) -> Result<(), SyncError> {
        if self.gone.lock().contains(&job.uid) {
            return Ok(());
        }
        match self
            .client
            .send(Request::get(&ResourceType::JOB, &pod.meta.key.sibling(job.name.clone())).metadata_only())
            .await
        {
            // An error, so that we look again: if that Job goes before the cache has shown it, no event will say so.
            Ok(live) if Decoder::default().meta(&live)?.uid == job.uid => {
                return Err(SyncError::Overtaken("the pod's Job exists, but is not in the cache"));
            }
            Ok(_) | Err(ApiError::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let mut gone = self.gone.lock();
        gone.push_front(job.uid.clone());
        gone.truncate(REMEMBERED);
        Ok(())
    }

    fn abandoned_by(&self, job: &ObjectKey, uid: &Str, selector: &Selector) -> Vec<Arc<Pod>> {
        let orphans = self
            .pods
            .orphans(job.namespace())
            .into_iter()
            .filter(|pod| pod.is_tracked() && selector.matches(&pod.meta.labels));
        self.pods
            .owned_by(uid)
            .into_iter()
            .chain(orphans)
            .filter(|pod| self.is_abandoned(pod))
            .collect()
    }

    fn is_abandoned(&self, pod: &Pod) -> bool {
        let ours = self.manager == BUILT_IN || pod.annotations.get(MANAGED_BY) == Some(&self.manager);
        let of_a_job = pod
            .meta
            .controller
            .as_ref()
            .is_none_or(|owner| owner.is_a(&ResourceType::JOB));
        let done_with_it = |job: Arc<Job>| job.spec.manager() == self.manager && job.status.final_condition().is_some();
        pod.is_tracked() && ours && of_a_job && self.job_of(pod).is_none_or(done_with_it)
    }

    fn job_of(&self, pod: &Pod) -> Option<Arc<Job>> {
        let owner = pod.meta.controller.as_ref()?;
        self.jobs
            .get(&pod.meta.key.sibling(owner.name.clone()))
            .filter(|job| job.meta.uid == owner.uid)
    }
}

impl fmt::Display for OrphanKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(key) => key.fmt(f),
            Self::Selector { job, .. } => write!(f, "the pods of {job}"),
        }
    }
}
