//! Sends a plan's writes, and folds their results into the status.

use std::collections::HashSet;
use std::sync::Arc;

use oarsman_core::internal::{
    Pass, Pod, PodDraft, Str, Urgency, Version, concurrently, count, counter, format_duration, name_some, slow_start,
};
use oarsman_core::{ApiError, EventType};

use crate::accounting::count_released;
use crate::draft;
use crate::job::{Job, Options, Status};
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::plan::{Plan, finish};
use crate::scaling::NewPod;
use crate::verdict::Outcome;

pub struct Apply<'a> {
    pass: &'a Pass<'a>,
    job: &'a Job,
    plan: &'a Plan,
    metrics: &'a Metrics,
    stored: Status,
    status: Status,
    /// The first failure among the pod writes, none of which keeps the status from being written.
    error: Option<ApiError>,
}

impl<'a> Apply<'a> {
    pub fn new(pass: &'a Pass, job: &'a Job, plan: &'a Plan, metrics: &'a Metrics) -> Self {
        Self { pass, job, plan, metrics, stored: job.status.clone(), status: plan.status.clone(), error: None }
    }

    pub async fn run(mut self, memory: &mut Memory, options: &Options) -> Result<(), ApiError> {
        match self.send_writes(memory, options).await {
            Err(refusal) if memory.status_limits.learn(&refusal) => {
                self.pass.log(format_args!("falling back to the status that an older server accepts: {refusal}"));
                self.pass.again();
            }
            other => other?,
        }
        self.error.map_or(Ok(()), Err)
    }

    /// Fails only if a status write does.
    async fn send_writes(&mut self, memory: &mut Memory, options: &Options) -> Result<(), ApiError> {
        let (plan, outcome) = (self.plan, self.plan.verdict.as_ref().map(|verdict| verdict.outcome));
        self.remove().await;
        self.time_out(options).await;
        self.create().await;

        // The verdict and the lists are stored first: stopping pods and removing finalizers destroys the evidence.
        if !plan.recorded.untrack.is_empty() || !plan.stop.is_empty() {
            self.write_status().await?;
            self.metrics.policy_applied(&plan.recorded.actions);
        }
        if outcome == Some(Outcome::Failure) {
            self.delete(&plan.stop).await;
        }
        let untracked = self.untrack(memory).await;
        if outcome == Some(Outcome::Success) {
            // Only now, since a pod deleted with its finalizer would count as failed.
            let free = plan.stop.iter().filter(|pod| !pod.meta.tracked || untracked.contains(&pod.meta.uid));
            self.delete(&free.cloned().collect::<Vec<_>>()).await;
        }

        let accounted_for = untracked.len() == plan.recorded.untrack.len() && !plan.leaves_tracked;
        if let Some(verdict) =
            plan.verdict.as_ref().filter(|_| accounted_for && self.pass.creates_in_doubt_until().is_none())
        {
            finish(self.job, verdict, memory.status_limits, &mut self.status, self.pass.now);
        }
        memory.started = self.status.start_time;
        self.write_status().await
    }

    async fn remove(&mut self) {
        let pods = &self.plan.scaling.remove;
        let results = concurrently(pods.iter().map(|pod| self.remove_one(pod)).collect()).await;
        self.deleted(pods, results);
    }

    async fn remove_one(&self, pod: &Pod) -> Result<(), ApiError> {
        // Locked by version: a pod that has just finished must stay to be counted.
        if pod.meta.tracked {
            self.untrack_one(pod, Some(pod.meta.version)).await?;
        }
        self.pass.delete_pod(pod).await
    }

    async fn time_out(&mut self, options: &Options) {
        let pods = &self.plan.timed_out;
        let results = concurrently(pods.iter().map(|pod| self.pass.delete_unchanged_pod(pod)).collect()).await;
        for pod in self.deleted(pods, results) {
            let limit = format_duration(options.pending_timeout.unwrap_or_default());
            let why = pod.explanation.as_deref().unwrap_or("no reason was reported");
            self.pass.event(
                EventType::Warning,
                "PendingTimeout",
                format!("Pod {} was Pending for {limit}: {why}", pod.name()),
            );
        }
    }

    async fn delete(&mut self, pods: &[Arc<Pod>]) {
        let results = concurrently(pods.iter().map(|pod| self.pass.delete_pod(pod)).collect()).await;
        self.deleted(pods, results);
    }

    fn deleted(&mut self, pods: &[Arc<Pod>], results: Vec<Result<(), ApiError>>) -> Vec<Arc<Pod>> {
        let gone = self.succeeded(pods, results);
        if !gone.is_empty() {
            self.pass.log(format_args!("deleted {}", name_some(&gone)));
            let (all, ready) = (counter(gone.len()), counter(gone.iter().filter(|pod| pod.ready).count()));
            self.status.active -= all;
            self.status.ready = self.status.ready.map(|before| before - ready);
            self.status.terminating = self.status.terminating.map(|before| before.saturating_add(all));
        }
        gone
    }

    fn succeeded(&mut self, pods: &[Arc<Pod>], results: Vec<Result<(), ApiError>>) -> Vec<Arc<Pod>> {
        let done = pods.iter().zip(&results).filter(|(_, result)| result.is_ok()).map(|(pod, _)| pod.clone()).collect();
        self.error = self.error.take().or(results.into_iter().find_map(Result::err));
        done
    }

    async fn create(&mut self) {
        let pods = &self.plan.scaling.create;
        let common = match (!pods.is_empty()).then(|| draft::common(self.job)) {
            None => return,
            Some(Err(error)) => return self.error = Some(error.into()),
            Some(Ok(common)) => common,
        };
        let started =
            slow_start(pods.iter().map(|pod| self.create_one(&common, *pod)).collect(), |_| Ok(self.pass.turn())).await;
        if started.succeeded > 0 {
            self.pass.log(format_args!("created {}", count(started.succeeded, "pod")));
        }
        self.status.active = self.status.active.saturating_add(counter(started.succeeded));
        self.error = self.error.take().or(started.error);
    }

    async fn create_one(&self, common: &PodDraft, pod: NewPod) -> Result<(), ApiError> {
        let own = pod.index.map(|index| draft::for_index(self.job, common, index, pod));
        let result = self.pass.create_pod(own.as_ref().unwrap_or(common)).await;
        self.metrics.pod_created(self.job, self.plan.is_replacing, &result);
        result
    }

    /// Returns the UIDs of the pods that lost the finalizer.
    async fn untrack(&mut self, memory: &mut Memory) -> HashSet<Str> {
        let pods = &self.plan.recorded.untrack;
        let results = concurrently(pods.iter().map(|pod| self.untrack_one(pod, None)).collect()).await;
        for (pod, result) in pods.iter().zip(&results) {
            if result.as_ref().is_err_and(|error| !error.is_outage()) {
                memory.refuse(pod, self.pass.now);
            }
        }
        let released = self.succeeded(pods, results);
        let uids: HashSet<_> = released.iter().map(|pod| pod.meta.uid.clone()).collect();
        count_released(&mut self.status, |uid| uids.contains(uid));
        if self.plan.recorded.capped && !released.is_empty() {
            self.pass.again();
        }
        uids
    }

    async fn untrack_one(&self, pod: &Pod, lock: Option<Version>) -> Result<(), ApiError> {
        self.pass.untrack_pod(pod, lock).await.inspect_err(|error| {
            if !error.is_outage() && !matches!(error, ApiError::Conflict(_)) {
                let message = format!("Error removing the tracking finalizer from pod {}: {error}", pod.name());
                self.pass.event(EventType::Warning, "FailedRemoveFinalizer", message);
            }
        })
    }

    async fn write_status(&mut self) -> Result<(), ApiError> {
        let (before, urgency) = (self.stored.clone(), urgency(self.job, &self.stored, &self.status));
        self.pass.write_status(&mut self.stored, &self.status, urgency).await?;
        self.metrics.status_written(self.job, &before, &self.stored);
        self.announce(&before);
        Ok(())
    }

    fn announce(&self, before: &Status) {
        let after = &self.stored;
        let event = |kind, reason: &str, message: &str| {
            self.pass.log(message);
            self.pass.event(kind, reason, message);
        };
        match (before.is_suspended(), after.is_suspended()) {
            (false, true) => event(EventType::Normal, "Suspended", "Job suspended"),
            (true, false) => event(EventType::Normal, "Resumed", "Job resumed"),
            _ => {}
        }
        match after.final_condition() {
            Some(last) if last.kind == Outcome::Failure.terminal() => {
                event(EventType::Warning, &last.reason, &last.message);
            }
            Some(_) => {
                if self.job.spec.completions.is_some_and(|completions| after.succeeded > completions) {
                    let message = "Too many succeeded pods running after completion count reached";
                    event(EventType::Warning, "TooManySucceededPods", message);
                }
                event(EventType::Normal, "Completed", "Job completed");
            }
            None => {}
        }
    }
}

/// Mere progress is more pods started, readiness, and listed pods moving into the counters.
fn urgency(job: &Job, old: &Status, new: &Status) -> Urgency {
    let listed = |status: &Status| -> HashSet<_> {
        status
            .uncounted_terminated_pods
            .iter()
            .flat_map(|lists| lists.succeeded.iter().chain(&lists.failed))
            .cloned()
            .collect()
    };
    let progress = (&old.conditions, &old.completed_indexes, &old.failed_indexes)
        == (&new.conditions, &new.completed_indexes, &new.failed_indexes)
        && new.active >= old.active
        && new.terminating.unwrap_or(0) == old.terminating.unwrap_or(0)
        && (new.start_time == old.start_time || new.start_time.is_some() && job.spec.active_deadline_seconds.is_none())
        && listed(new).is_subset(&listed(old));
    if progress { Urgency::Soon } else { Urgency::Now }
}
