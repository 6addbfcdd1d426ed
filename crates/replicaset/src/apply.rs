//! Sends a plan's writes, and folds their results into the status.

use std::sync::Arc;

use oarsman_core::cache::Cache;
use oarsman_core::controller::{SyncContext, SyncError, Synced, Urgency};
use oarsman_core::object::{Condition, ConditionStatus, Time, plural};
use oarsman_core::pods::{self, Pod, PodDraft, name_some};
use oarsman_core::{ApiError, EventType};

use crate::hold::Hold;
use crate::metrics::Metrics;
use crate::plan::{Plan, Scaling, rejection};
use crate::rejections::{Allowance, Rejections};
use crate::set::{PODS_REJECTED, REPLICA_FAILURE, ReplicaSet, Status};
use crate::terminating::TerminatingField;

pub struct Apply<'a> {
    pub context: &'a SyncContext<'a>,
    pub set: &'a ReplicaSet,
    pub pods: &'a Cache<Pod>,
    pub metrics: &'a Metrics,
    pub terminating: &'a TerminatingField,
}

impl Apply<'_> {
    pub async fn run(&self, mut plan: Plan, memory: &mut Rejections) -> Synced {
        let scaled = match &plan.scaling {
            Scaling::Nothing => Ok(()),
            Scaling::Create(count) => self.create(*count, &mut plan, memory).await,
            Scaling::AwaitProbe => {
                self.metrics.held.inc();
                Ok(())
            }
            Scaling::Delete { pods, age_ratios } => {
                memory.deleting(pods, self.context.now);
                for ratio in age_ratios {
                    self.metrics.age_ratios.observe(*ratio);
                }
                self.delete(pods).await
            }
        };
        set_failure(&mut plan, scaled.as_ref().err(), self.context.now);
        let stored = self.write_status_and_prune(&plan).await;
        // Waiting for `minReadySeconds` is too ordinary to log.
        let hold = plan.hold.filter(|hold| !matches!(hold, Hold::MinReady(_)));
        Synced::from(scaled.and(stored)).wake_at(plan.wake_at).holding(hold)
    }

    /// Along the way, `memory` takes in what became of the earlier pods, so that a wave of rejections ends it.
    async fn create(&self, count: usize, plan: &mut Plan, memory: &mut Rejections) -> Result<(), SyncError> {
        let context = self.context;
        let draft = PodDraft::new(&self.set.spec.template, &self.set.meta)?;
        let now = || context.now + context.elapsed();
        let mut told_of = 0;
        let allowance = |created: usize| {
            memory.created(created - told_of, now());
            told_of = created;
            self.metrics
                .rejected
                .inc_by(memory.absorb(&context.later_news(self.pods), now()) as u64);
            match memory.allowance(now()) {
                Allowance::Pods(_) if context.must_yield() => 0,
                Allowance::Pods(allowed) => allowed,
                Allowance::NoneUntil(next_probe) => {
                    plan.wake_at = plan.wake_at.into_iter().chain([next_probe]).min();
                    self.metrics.held.inc();
                    0
                }
            }
        };
        let started = self
            .context
            .slow_start(
                (0..count).map(|_| pods::create(context, self.pods, &draft)).collect(),
                allowance,
            )
            .await;
        memory.created(started.succeeded - told_of, now());
        if started.succeeded > 0 {
            context.log(format_args!("created {}", plural(started.succeeded, "pod")));
        }
        plan.hold = rejection(self.set, &plan.pods.members, memory).or(plan.hold.take());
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
        let rejected = |status: &Status| {
            status
                .conditions
                .get(REPLICA_FAILURE)
                .is_some_and(|failure| failure.reason == PODS_REJECTED)
        };
        if let Some(hold) = &plan.hold
            && rejected(new)
            && !rejected(old)
        {
            self.context
                .event(EventType::Warning, PODS_REJECTED, format!("Creation is slowed, {hold}"));
        }
        Ok(())
    }
}

/// While its cause lasts, the condition stays as first written.
fn set_failure(plan: &mut Plan, error: Option<&SyncError>, now: Time) {
    if error.is_some_and(SyncError::is_transient) {
        return;
    }
    let refusal = error.filter(|error| !error.api().is_some_and(ApiError::is_namespace_terminating));
    let (reason, message) = match (refusal, &plan.hold) {
        (Some(error), _) if matches!(plan.scaling, Scaling::Delete { .. }) => {
            ("FailedDelete", format!("unable to delete pods: {error}"))
        }
        (Some(error), _) => ("FailedCreate", error.to_string()),
        (None, Some(Hold::Rejected(cause))) => (PODS_REJECTED, cause.clone()),
        (None, _) => return plan.status.conditions.remove(REPLICA_FAILURE),
    };
    let conditions = &mut plan.status.conditions;
    if conditions
        .get(REPLICA_FAILURE)
        .is_none_or(|old| (old.reason == PODS_REJECTED) != (reason == PODS_REJECTED))
    {
        conditions.set(Condition::new(
            REPLICA_FAILURE,
            ConditionStatus::True,
            reason,
            message,
            now,
        ));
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
