//! Sends a plan's writes, and folds their results into the status.

use std::sync::Arc;

use oarsman_core::internal::{
    Condition, ConditionStatus, Pass, Pod, PodDraft, SyncError, Synced, Time, Urgency, concurrently, count, name_some,
    slow_start,
};
use oarsman_core::{ApiError, EventType};

use crate::controller::Metrics;
use crate::plan::{Hold, Plan, rejection};
use crate::rejections::Rejections;
use crate::set::{PODS_REJECTED, REPLICA_FAILURE, ReplicaSet, Status};
use crate::terminating::TerminatingField;

pub struct Apply<'a> {
    pub pass: &'a Pass<'a>,
    pub set: &'a ReplicaSet,
    pub pods: &'a [Arc<Pod>],
    pub metrics: &'a Metrics,
    pub terminating: &'a TerminatingField,
}

impl Apply<'_> {
    pub async fn run(&self, mut plan: Plan, memory: &mut Rejections) -> Synced {
        memory.deleting(&plan.delete, self.pass.now);
        plan.age_ratios.iter().for_each(|ratio| self.metrics.age_ratios.observe(*ratio));
        let error = match plan.create {
            0 => self.delete(&plan.delete).await.err().map(SyncError::from),
            _ => self.create(&mut plan, memory).await.err(),
        };
        set_failure(&mut plan, error.as_ref(), self.pass.now);
        // Failed pods go only once the condition is stored: it is what a restart would find in their place.
        let rest = async {
            self.write_status(&plan).await?;
            self.delete(&plan.prune).await
        }
        .await;
        let hold = plan.hold.filter(|hold| !matches!(hold, Hold::MinReady(_)));
        Synced {
            error: error.or(rest.err().map(Into::into)),
            wake_at: plan.wake_at,
            hold: hold.map(|hold| hold.to_string()),
        }
    }

    async fn create(&self, plan: &mut Plan, memory: &mut Rejections) -> Result<(), SyncError> {
        async fn create_one(pass: &Pass<'_>, draft: &PodDraft) -> Result<(), SyncError> {
            Ok(pass.create_pod(draft).await?)
        }
        let pass = self.pass;
        let draft = self.set.spec.template.draft(&self.set.meta).map_err(ApiError::from)?;
        let (now, mut counted, mut next_probe) = (|| pass.now + pass.elapsed(), 0, None);
        let precondition = |created: usize| {
            memory.created(created - std::mem::replace(&mut counted, created), now());
            self.metrics.rejected.inc_by(memory.absorb(&pass.later_news(), now()) as u64);
            let allowed = memory.allowance(now()).map_err(|refusal| {
                next_probe = Some(refusal.next_probe);
                self.metrics.held.inc();
                SyncError::Declined(format!(
                    "the kubelet rejects the pods; the next probe is at {}",
                    refusal.next_probe
                ))
            })?;
            Ok(allowed.min(pass.turn()))
        };
        let started = slow_start((0..plan.create).map(|_| create_one(pass, &draft)).collect(), precondition).await;
        memory.created(started.succeeded - counted, now());
        if started.succeeded > 0 {
            self.pass.log(format_args!("created {}", count(started.succeeded, "pod")));
        }
        plan.wake_at = plan.wake_at.into_iter().chain(next_probe).min();
        plan.hold = rejection(self.set, self.pods, memory).or(plan.hold.take());
        started.error.map_or(Ok(()), Err)
    }

    async fn delete(&self, pods: &[Arc<Pod>]) -> Result<(), ApiError> {
        let results = concurrently(pods.iter().map(|pod| self.pass.delete_pod(pod)).collect()).await;
        results.into_iter().collect::<Result<(), _>>()?;
        if !pods.is_empty() {
            self.pass.log(format_args!("deleted {}", name_some(pods)));
        }
        Ok(())
    }

    async fn write_status(&self, plan: &Plan) -> Result<(), ApiError> {
        let (old, new) = (&self.set.status, &plan.status);
        if let Some(count) = new.terminating_replicas
            && *old == (Status { terminating_replicas: None, ..new.clone() })
            && !self.terminating.is_served(self.pass.client(), self.set, count).await?
        {
            return Ok(());
        }
        self.pass.write_status(&mut old.clone(), new, urgency(self.set, new)).await?;
        let rejected = |status: &Status| {
            status.conditions.get(REPLICA_FAILURE).is_some_and(|failure| failure.reason == PODS_REJECTED)
        };
        if let Some(hold) = plan.hold.as_ref().filter(|_| rejected(new) && !rejected(old)) {
            self.pass.event(EventType::Warning, PODS_REJECTED, format!("Creation is slowed, {hold}"));
        }
        Ok(())
    }
}

/// While its cause lasts, the condition stays as first written.
fn set_failure(plan: &mut Plan, error: Option<&SyncError>, now: Time) {
    let (reason, message) = match (&plan.hold, error) {
        (_, Some(error)) if error.is_transient() => return,
        (_, Some(SyncError::Api(error))) if !error.is_namespace_terminating() => match plan.create {
            0 => ("FailedDelete", format!("unable to delete pods: {error}")),
            _ => ("FailedCreate", error.to_string()),
        },
        (Some(Hold::Rejected(cause)), _) => (PODS_REJECTED, cause.clone()),
        _ => return plan.status.conditions.remove(REPLICA_FAILURE),
    };
    let conditions = &mut plan.status.conditions;
    if conditions.get(REPLICA_FAILURE).is_none_or(|old| (old.reason == PODS_REJECTED) != (reason == PODS_REJECTED)) {
        conditions.set(Condition::new(REPLICA_FAILURE, ConditionStatus::True, reason, message, now));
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
