//! Sends a plan's writes, and folds their results into the status.

use std::collections::HashSet;
use std::sync::Arc;

use oarsman_core::cache::Cache;
use oarsman_core::controller::{OwnershipPatches, SyncContext, SyncError, Urgency};
use oarsman_core::object::{Str, Version, counter, format_duration, plural};
use oarsman_core::pods::{self, Damper, FailureCondition, Pod, PodDraft, Setback, name_some};
use oarsman_core::{ApiError, EventType};

use crate::accounting::count_released;
use crate::crashes::{self, CONTAINER_FAILED};
use crate::draft;
use crate::job::{Job, Status};
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::outcome::Outcome;
use crate::plan::{Plan, finish};
use crate::scaling::NewPod;
use crate::tracking::{JobPod, ensure_untracked, untrack_request};

pub struct Apply<'a> {
    context: &'a SyncContext<'a>,
    pods: &'a Cache<Pod>,
    job: &'a Job,
    plan: &'a Plan,
    metrics: &'a Metrics,
    /// The status as the server holds it.
    stored: Status,
    /// The plan's status, with the results of the writes so far.
    status: Status,
    /// The first failure among the pod writes, none of which keeps the status from being written.
    setback: Option<Setback>,
}

impl<'a> Apply<'a> {
    pub fn new(
        context: &'a SyncContext,
        pods: &'a Cache<Pod>,
        job: &'a Job,
        plan: &'a Plan,
        metrics: &'a Metrics,
    ) -> Self {
        Self {
            context,
            pods,
            job,
            plan,
            metrics,
            stored: job.status.clone(),
            status: plan.status.clone(),
            setback: None,
        }
    }

    pub async fn settle_ownership(&self, patches: &OwnershipPatches) -> Result<(), SyncError> {
        self.plan.pods.apply(self.context, self.pods, patches).await?;
        // A finalizer left on a pod that will never be counted would hang a foreground deletion.
        let abandoned = self.plan.pods.abandon.iter().filter(|pod| pod.is_tracked());
        self.context
            .send_all(abandoned.map(|pod| self.remove_finalizer(pod, None)).collect())
            .await
            .into_iter()
            .collect()
    }

    pub async fn run(mut self, memory: &mut Memory) -> Result<(), SyncError> {
        match self.send_writes(memory).await {
            Err(refusal) if memory.status_limits.learn(&refusal) => {
                self.context.log(format_args!(
                    "falling back to the status that an older server accepts: {refusal}"
                ));
                self.context.again();
            }
            other => other?,
        }
        self.setback.map_or(Ok(()), |setback| Err(setback.error))
    }

    /// Ends a sync that got no further than `error`. The counters stay as they are, since the members are in doubt.
    pub async fn report_alone(&self, error: SyncError, memory: &mut Memory) -> SyncError {
        let setback = Setback::new("FailedSync", error);
        let mut status = self.stored.clone();
        let condition = &mut memory.failure_condition;
        condition.update(&mut status.conditions, Some(&setback), None, self.context.now);
        // The first error is the one to report, and the retry writes this again.
        let _ = self.context.write_status(&self.stored, &status, Urgency::Now).await;
        setback.error
    }

    /// Fails only if a status write does.
    async fn send_writes(&mut self, memory: &mut Memory) -> Result<(), ApiError> {
        let plan = self.plan;
        let outcome = plan.verdict.as_ref().map(|verdict| verdict.outcome);
        self.remove_surplus().await;
        self.delete_timed_out().await;
        self.create(&mut memory.damper).await;
        // The verdict and the lists are stored first: stopping pods and removing finalizers destroys the evidence.
        if !plan.recorded.untrack.is_empty() || !plan.stop.is_empty() {
            self.write_status().await?;
            self.metrics.policy_applied(&plan.recorded.actions);
        }
        if outcome == Some(Outcome::Failure) {
            for crash in crashes::describe(&plan.stop) {
                self.context.vital_event(EventType::Warning, CONTAINER_FAILED, crash);
            }
            self.delete(&plan.stop).await;
        }
        let untracked = self.untrack_recorded(memory).await;
        if outcome == Some(Outcome::Success) {
            // Only now, since a pod deleted with its finalizer would count as failed.
            let free = plan
                .stop
                .iter()
                .filter(|pod| !pod.is_tracked() || untracked.contains(&pod.meta.uid));
            self.delete(&free.cloned().collect::<Vec<_>>()).await;
        }

        self.update_failure(memory);
        let all_are_counted = untracked.len() == plan.recorded.untrack.len() && !plan.leaves_tracked;
        if let Some(verdict) = &plan.verdict
            && all_are_counted
            && self.context.creates_in_doubt_until().is_none()
        {
            finish(
                self.job,
                verdict,
                memory.status_limits,
                &mut self.status,
                self.context.now,
            );
        }
        memory.started = self.status.start_time;
        self.write_status().await
    }

    fn update_failure(&mut self, memory: &mut Memory) {
        let planned = memory
            .finalizer_failure()
            .or_else(|| self.plan.damping.clone().map(Into::into));
        // A refused finalizer is told of in the same words while it waits for its retry.
        let setback = self.setback.as_ref().filter(|setback| setback.reason != "FailedUpdate");
        let condition = &mut memory.failure_condition;
        condition.update(&mut self.status.conditions, setback, planned, self.context.now);
    }

    async fn remove_surplus(&mut self) {
        let pods = &self.plan.scaling.remove;
        let results = self
            .context
            .send_all(pods.iter().map(|pod| self.remove_uncounted(pod)).collect())
            .await;
        self.note_deletions(pods, results);
    }

    async fn remove_uncounted(&self, pod: &Pod) -> Result<(), SyncError> {
        // Its work is lost with it.
        self.context.confirm_owner().await?;
        // Locked by version: a pod that has just finished must stay to be counted.
        if pod.is_tracked() {
            self.untrack(pod, Some(pod.meta.version)).await?;
        }
        pods::delete(self.context, self.pods, pod).await
    }

    async fn delete_timed_out(&mut self) {
        let pods = &self.plan.timed_out;
        let deletes = pods
            .iter()
            .map(|pod| pods::delete_if_unchanged(self.context, self.pods, pod))
            .collect();
        for pod in self.note_deletions(pods, self.context.send_all(deletes).await) {
            let limit = format_duration(self.plan.pending_timeout.unwrap_or_default());
            let why = pod.explanation.as_deref().unwrap_or("no reason was reported");
            let message = format!("Pod {} was Pending for {limit}: {why}", pod.name());
            self.context.event(EventType::Warning, "PendingTimeout", message);
        }
    }

    async fn delete(&mut self, pods: &[Arc<Pod>]) {
        let results = self
            .context
            .send_all(
                pods.iter()
                    .map(|pod| pods::delete(self.context, self.pods, pod))
                    .collect(),
            )
            .await;
        self.note_deletions(pods, results);
    }

    /// Moves the pods that were deleted from `active` to `terminating`, and returns them.
    fn note_deletions(&mut self, pods: &[Arc<Pod>], results: Vec<Result<(), SyncError>>) -> Vec<Arc<Pod>> {
        let deleted = self.note_results("FailedDelete", pods, results);
        if !deleted.is_empty() {
            self.context.log(format_args!("deleted {}", name_some(&deleted)));
            let count = counter(deleted.len());
            let were_ready = counter(deleted.iter().filter(|pod| pod.ready).count());
            self.status.active -= count;
            self.status.ready = self.status.ready.map(|before| before - were_ready);
            self.status.terminating = self.status.terminating.map(|before| before.saturating_add(count));
        }
        deleted
    }

    /// Keeps the first error, and returns the pods whose writes succeeded.
    fn note_results(
        &mut self,
        reason: &'static str,
        pods: &[Arc<Pod>],
        results: Vec<Result<(), SyncError>>,
    ) -> Vec<Arc<Pod>> {
        let mut succeeded = Vec::new();
        for (pod, result) in pods.iter().zip(results) {
            match result {
                Ok(()) => succeeded.push(pod.clone()),
                Err(error) => self.note_error(reason, error),
            }
        }
        succeeded
    }

    fn note_error(&mut self, reason: &'static str, error: SyncError) {
        self.setback.get_or_insert(Setback::new(reason, error));
    }

    async fn create(&mut self, damper: &mut Damper) {
        let pods = &self.plan.scaling.create;
        if pods.is_empty() {
            return;
        }
        let common = match draft::common(self.job) {
            Ok(common) => common,
            Err(error) => return self.note_error("FailedCreate", error.into()),
        };
        let creates = pods.iter().map(|pod| self.create_one(&common, *pod)).collect();
        let started = damper
            .slow_start(self.context, self.pods, &self.job.spec, creates)
            .await;
        if started.succeeded > 0 {
            self.context
                .log(format_args!("created {}", plural(started.succeeded, "pod")));
        }
        self.status.active = self.status.active.saturating_add(counter(started.succeeded));
        if let Some(error) = started.error {
            self.note_error("FailedCreate", error);
        }
    }

    async fn create_one(&self, common: &PodDraft, pod: NewPod) -> Result<(), SyncError> {
        let own = pod.index.map(|index| draft::for_index(self.job, common, index, pod));
        let result = pods::create(self.context, self.pods, own.as_ref().unwrap_or(common)).await;
        self.metrics.pod_created(self.job, self.plan.replacing, &result);
        result
    }

    /// Returns the UIDs of the pods that lost the finalizer.
    async fn untrack_recorded(&mut self, memory: &mut Memory) -> HashSet<Str> {
        let pods = &self.plan.recorded.untrack;
        let results = self
            .context
            .send_all(pods.iter().map(|pod| self.untrack(pod, None)).collect())
            .await;
        for (pod, result) in pods.iter().zip(&results) {
            match result {
                Ok(()) => drop(memory.refusals.remove(&pod.meta.uid)),
                Err(error) if error.api().is_some_and(ApiError::is_outage) => {}
                Err(error) => memory.finalizer_refused(pod, error, self.context.now),
            }
        }
        let released: HashSet<_> = self
            .note_results("FailedUpdate", pods, results)
            .iter()
            .map(|pod| pod.meta.uid.clone())
            .collect();
        count_released(&mut self.status, |uid| released.contains(uid));
        if self.plan.recorded.capped && !released.is_empty() {
            self.context.again();
        }
        released
    }

    /// Removes the finalizer, and reports a refusal.
    async fn untrack(&self, pod: &Pod, lock: Option<Version>) -> Result<(), SyncError> {
        let result = self.remove_finalizer(pod, lock).await;
        if let Err(error) = &result
            && !error
                .api()
                .is_some_and(|error| error.is_outage() || matches!(error, ApiError::Conflict(_)))
        {
            let message = format!("Error removing the tracking finalizer from pod {}: {error}", pod.name());
            self.context.event(EventType::Warning, "FailedRemoveFinalizer", message);
        }
        result
    }

    /// A pod that is already gone is no error.
    async fn remove_finalizer(&self, pod: &Pod, lock: Option<Version>) -> Result<(), SyncError> {
        match self
            .context
            .change(
                self.pods,
                &pod.meta,
                untrack_request(&pod.meta.key, &pod.meta.uid, lock),
            )
            .await
        {
            Ok(Some(reply)) => ensure_untracked(&reply),
            Ok(None) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn write_status(&mut self) -> Result<(), ApiError> {
        let urgency = urgency(self.job, &self.stored, &self.status);
        if self.context.write_status(&self.stored, &self.status, urgency).await? {
            let before = std::mem::replace(&mut self.stored, self.status.clone());
            self.metrics.status_written(self.job, &before, &self.stored);
            self.announce(&before);
        }
        Ok(())
    }

    /// Records events for what a status write has changed.
    fn announce(&self, before: &Status) {
        let after = &self.stored;
        let event = |kind, reason: &str, message: &str| {
            self.context.log(message);
            self.context.event(kind, reason, message);
        };
        FailureCondition::announce(self.context, &before.conditions, &after.conditions);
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
                if self
                    .job
                    .spec
                    .completions
                    .is_some_and(|completions| after.succeeded > completions)
                {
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
