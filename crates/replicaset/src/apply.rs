//! Sends a plan's writes, and folds their results into the status.

use std::sync::Arc;

use oarsman_core::ApiError;
use oarsman_core::cache::Cache;
use oarsman_core::controller::{OwnershipPatches, SyncContext, SyncError, Synced, Urgency};
use oarsman_core::object::{Condition, ConditionStatus, Time, length, plural};
use oarsman_core::pods::{self, Damper, Failure, FailureCondition, Pod, PodDraft, REPLICA_FAILURE, Waste, name_some};

use crate::hold::Hold;
use crate::metrics::Metrics;
use crate::plan::{Plan, Scaling};
use crate::set::{ReplicaSet, Status};
use crate::terminating::TerminatingField;

pub struct Apply<'a> {
    pub context: &'a SyncContext<'a>,
    pub set: &'a ReplicaSet,
    pub pods: &'a Cache<Pod>,
    pub metrics: &'a Metrics,
    pub terminating: &'a TerminatingField,
}

impl Apply<'_> {
    pub async fn run(&self, mut plan: Plan, damper: &mut Damper) -> Synced {
        let settled = plan
            .pods
            .apply(self.context, self.pods, &OwnershipPatches::default())
            .await;
        if let Err(error) = &settled {
            return self.report_alone(error.clone()).await;
        }
        if plan.pods.is_adopting() {
            return Synced::default();
        }
        for complaint in &plan.complaints {
            self.context.warn_once("InvalidAnnotation", complaint);
        }
        if plan.held_back > 0 {
            self.metrics.held.inc();
        }
        let scaled = match &plan.scaling {
            Scaling::Nothing => Ok(()),
            Scaling::Create(count) => self.create(*count, &mut plan, damper).await,
            Scaling::Delete { pods, age_ratios } => {
                for ratio in age_ratios {
                    self.metrics.age_ratios.observe(*ratio);
                }
                self.delete(pods).await
            }
        };
        let failure = failure(&plan, scaled.as_ref().err());
        if !scaled.as_ref().is_err_and(SyncError::is_transient) {
            set_failure(&mut plan.status, failure, self.context.now);
        }
        let stored = self.write_status_and_prune(&plan).await;
        // Waiting for `minReadySeconds` is too ordinary to log.
        let hold = plan.hold.filter(|hold| !matches!(hold, Hold::MinReady(_)));
        Synced::from(scaled.and(stored)).wake_at(plan.wake_at).holding(hold)
    }

    /// Ends a sync that got no further than `error`. The counters stay as they are, since the members are in doubt.
    async fn report_alone(&self, error: SyncError) -> Synced {
        if !error.is_transient() {
            let mut status = self.set.status.clone();
            set_failure(
                &mut status,
                Some(Failure::new("FailedSync", error.to_string())),
                self.context.now,
            );
            // The first error is the one to report, and the retry writes this again.
            let _ = self.context.write_status(&self.set.status, &status, Urgency::Now).await;
        }
        Err(error).into()
    }

    async fn create(&self, count: usize, plan: &mut Plan, damper: &mut Damper) -> Result<(), SyncError> {
        let context = self.context;
        let spec = &self.set.spec;
        let draft = PodDraft::new(&spec.template, &self.set.meta)?;
        let creates = (0..count).map(|_| pods::create(context, self.pods, &draft)).collect();
        let started = damper.slow_start(context, self.pods, spec, creates).await;
        if started.succeeded > 0 {
            context.log(format_args!("created {}", plural(started.succeeded, "pod")));
        }
        // Rejections may have come in meanwhile.
        if let Some(damping) = damper.damping(&plan.pods.members, length(spec.replicas)) {
            plan.hold = Some(Hold::Damped(damping));
        }
        started.into_result()
    }

    async fn delete(&self, pods: &[Arc<Pod>]) -> Result<(), SyncError> {
        let results = self
            .context
            .send_all(
                pods.iter()
                    .map(|pod| pods::delete(self.context, self.pods, pod))
                    .collect(),
            )
            .await;
        results.into_iter().collect::<Result<(), _>>()?;
        if !pods.is_empty() {
            self.context.log(format_args!("deleted {}", name_some(pods)));
        }
        Ok(())
    }

    /// Failed pods go only once the condition is stored: it is what a restart would find in their place.
    async fn write_status_and_prune(&self, plan: &Plan) -> Result<(), SyncError> {
        self.write_status(plan).await?;
        self.delete(&plan.prune).await
    }

    async fn write_status(&self, plan: &Plan) -> Result<(), ApiError> {
        let old = &self.set.status;
        let new = &plan.status;
        if let Some(count) = new.terminating_replicas
            && *old
                == (Status {
                    terminating_replicas: None,
                    ..new.clone()
                })
            && !self
                .terminating
                .is_served(self.context.client(), self.set, count)
                .await?
        {
            return Ok(());
        }
        self.context.write_status(old, new, urgency(self.set, new)).await?;
        FailureCondition::announce(self.context, &old.conditions, &new.conditions);
        Ok(())
    }
}

fn failure(plan: &Plan, error: Option<&SyncError>) -> Option<Failure> {
    let refusal = error.filter(|error| !error.api().is_some_and(ApiError::is_namespace_terminating));
    match (refusal, &plan.hold) {
        (Some(error), _) if matches!(plan.scaling, Scaling::Delete { .. }) => {
            Some(Failure::new("FailedDelete", format!("unable to delete pods: {error}")))
        }
        (Some(error), _) => Some(Failure::new("FailedCreate", error.to_string())),
        (None, Some(Hold::Damped(damping))) => Some(damping.clone().into()),
        (None, _) => None,
    }
}

/// As under upstream, the condition stays as first written while the server goes on refusing. A Deployment copies it.
fn set_failure(status: &mut Status, failure: Option<Failure>, now: Time) {
    let Some(Failure { reason, message, .. }) = failure else {
        return status.conditions.remove(REPLICA_FAILURE);
    };
    let stored = status.conditions.get(REPLICA_FAILURE);
    if stored.is_none_or(|stored| Waste::of_reason(&stored.reason) != Waste::of_reason(reason)) {
        let condition = Condition::new(REPLICA_FAILURE, ConditionStatus::True, reason, message, now);
        status.conditions.set(condition);
    }
}

/// A Deployment acts on these counts, so only growth that is still short of the goal may wait.
fn urgency(set: &ReplicaSet, new: &Status) -> Urgency {
    let old = &set.status;
    let progress = (old.observed_generation, &old.conditions) == (new.observed_generation, &new.conditions)
        && new.replicas >= old.replicas
        && new.ready_replicas >= old.ready_replicas
        && (old.available_replicas..set.spec.replicas).contains(&new.available_replicas);
    if progress { Urgency::Soon } else { Urgency::Now }
}
