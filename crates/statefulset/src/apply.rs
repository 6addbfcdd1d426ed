//! Sends a plan's pod and claim writes.

use std::fmt::Display;
use std::sync::Arc;

use oarsman_core::internal::{Cache, Pass, Pod, SyncError, concurrently, slow_start};
use oarsman_core::{ApiError, EventType, Request, ResourceType};
use serde_json::json;

use crate::claims::{Claim, OwnerFix};
use crate::draft::pod_json;
use crate::plan::Plan;
use crate::set::{INDEX_LABEL, NAME_LABEL, StatefulSet, Status, pod_name, revision_of};
use crate::status::Setback;
use crate::step::{Action, Round, Step};

#[derive(Clone, Copy, Debug)]
enum Verb {
    Create,
    Update,
    Delete,
}

pub struct Apply<'a> {
    pub pass: &'a Pass<'a>,
    pub set: &'a StatefulSet,
    pub claims: &'a Cache<Claim>,
}

impl Apply<'_> {
    pub async fn run(&self, plan: &Plan, status: &mut Status) -> Result<(), Setback> {
        let freed = self.in_rounds(plan.freed_claims.iter().map(|fix| self.fix_owners(fix)).collect()).await;
        self.pod_work(plan, status).await.and(freed)
    }

    async fn pod_work(&self, plan: &Plan, status: &mut Status) -> Result<(), Setback> {
        self.in_rounds(plan.condemned_claims.iter().map(|fix| self.fix_owners(fix)).collect()).await?;
        self.in_rounds(plan.condemned.iter().map(|pod| self.delete(pod, "it is outside the range")).collect()).await?;
        // While a claim's owners are wrong no pod is deleted, since that could take the claim along. Creating is safe.
        let owners = self.in_rounds(plan.claims.iter().map(|fix| self.fix_owners(fix)).collect()).await;
        let steps = plan.steps.iter().filter(|step| owners.is_ok() || !matches!(step.action, Action::Delete(_)));
        self.take_all(&steps.collect::<Vec<_>>()).await.and(owners)?;
        self.replace(plan, status).await
    }

    async fn replace(&self, plan: &Plan, status: &mut Status) -> Result<(), Setback> {
        let why = if plan.out_of_turn { "it is stuck on an old revision" } else { "it is on an old revision" };
        self.in_rounds(plan.outdated.iter().map(|pod| self.delete(pod, why)).collect()).await?;
        for pod in &plan.outdated {
            status.current_replicas -= i32::from(revision_of(pod) == status.current_revision);
            if plan.out_of_turn {
                self.pass.event(EventType::Warning, "ReplacedStuckPod", format!("Replaced pod {}: {why}", pod.name()));
            }
        }
        Ok(())
    }

    async fn in_rounds(&self, writes: Vec<impl Future<Output = Result<(), Setback>>>) -> Result<(), Setback> {
        slow_start(writes, |_| Ok(usize::MAX)).await.error.map_or(Ok(()), Err)
    }

    /// Of several failures, a quota's is returned, since the set is woken when that gains room. Then a create's.
    async fn take_all(&self, steps: &[&Step]) -> Result<(), Setback> {
        let (spec, mut setbacks) = (&self.set.spec, Vec::new());
        let (mut lowest_failed, mut may_yield) = (u32::MAX, false);
        for steps in steps.chunk_by(|a, b| a.round(spec) == b.round(spec)) {
            let steps: Vec<_> = steps.iter().filter(|step| step.ordinal < lowest_failed).collect();
            let Some(round) = steps.first().map(|step| step.round(spec)) else { continue };
            if may_yield && self.pass.turn() == 0 {
                break;
            }
            // Slow repairs that keep failing must not use up every turn.
            may_yield = round != Round::Repairs;
            let results = concurrently(steps.iter().map(|step| self.take(step)).collect()).await;
            let failures: Vec<_> =
                steps.iter().zip(results).filter_map(|(step, result)| Some((step.ordinal, result.err()?))).collect();
            let holds_back = |setback: &Setback| match round {
                Round::Alone(_) => true,
                Round::Repairs => false,
                // A name that is taken says nothing about other ordinals.
                _ => !matches!(setback.error, SyncError::Api(ApiError::AlreadyExists(_))),
            };
            lowest_failed =
                failures.iter().find(|(_, setback)| holds_back(setback)).map_or(lowest_failed, |(ordinal, _)| *ordinal);
            setbacks.splice(0..0, failures.into_iter().map(|(_, setback)| setback));
        }
        let is_quota = |setback: &Setback| matches!(&setback.error, SyncError::Api(error) if error.is_quota());
        setbacks.into_iter().min_by_key(|setback| !is_quota(setback)).map_or(Ok(()), Err)
    }

    async fn take(&self, step: &Step) -> Result<(), Setback> {
        let (name, pods) = (pod_name(self.set, step.ordinal), self.pass.pods());
        let claims = self.create_claims(step, &name).await;
        let declined = |message: String| Err(SyncError::Declined(message));
        match &step.action {
            Action::Delete(pod) => self.delete(pod, "it has ended").await,
            Action::OnlyClaims => claims.map_err(|error| Setback::new("FailedCreate", error)),
            Action::Create(revision) => {
                let create = async {
                    claims?;
                    self.pass
                        .create(pods, &self.set.meta.key.sibling(&*name), pod_json(self.set, revision, step.ordinal)?)
                        .await
                };
                match create.await {
                    Err(error @ ApiError::AlreadyExists(_)) => Err(Setback::new("FailedCreate", error)),
                    result => {
                        self.report(Verb::Create, &name, result.map_err(Into::into))?;
                        self.pass.log(format_args!("created pod {name} on revision {}", revision.name));
                        Ok(())
                    }
                }
            }
            Action::Relabel(pod) => {
                let patch = json!({"metadata": {"uid": pod.meta.uid, "labels": {NAME_LABEL: pod.name(), INDEX_LABEL: step.ordinal.to_string()}}});
                let result = self
                    .pass
                    .patch(pods, &pod.meta, Request::merge_patch(&ResourceType::POD, &pod.meta.key, &patch))
                    .await;
                self.report(Verb::Update, &name, result.map_err(Into::into))
            }
            Action::CannotCreate { claim } => {
                self.report(Verb::Create, &name, declined(format!("pvc {claim} is being deleted")))
            }
            Action::CannotRepair { volume } => {
                let message = format!(
                    "pod {name} lacks the claim of volume {volume}, and volumes cannot be changed; delete the pod"
                );
                self.report(Verb::Update, &name, declined(message))
            }
        }
    }

    /// Tries every claim, even after a failure.
    async fn create_claims(&self, step: &Step, pod: &str) -> Result<(), ApiError> {
        let (set, mut outcome) = (self.set.meta.name(), Ok(()));
        for template in
            step.missing_claims.iter().filter_map(|position| self.set.spec.volume_claim_templates.get(*position))
        {
            let key = self.set.meta.key.sibling(template.claim_name(self.set, step.ordinal));
            let (result, claim) =
                (self.pass.create(self.claims, &key, template.to_json(self.set, step.ordinal)).await, key.name());
            match &result {
                Ok(()) => self.pass.event(
                    EventType::Normal,
                    "SuccessfulCreate",
                    format!("Create Claim {claim} Pod {pod} in StatefulSet {set} success"),
                ),
                Err(ApiError::AlreadyExists(_)) => {}
                Err(error) => self.pass.report(
                    error,
                    "FailedCreate",
                    format!("Create Claim {claim} for Pod {pod} in StatefulSet {set} failed error: {error}"),
                ),
            }
            outcome = outcome.and(result);
        }
        outcome
    }

    async fn fix_owners(&self, fix: &OwnerFix) -> Result<(), Setback> {
        let claim = &fix.claim.meta;
        let patch = json!({"metadata": {"resourceVersion": claim.version.to_string(), "ownerReferences": fix.owners}});
        let request = Request::merge_patch(&ResourceType::PERSISTENT_VOLUME_CLAIM, &claim.key, &patch);
        match self.pass.patch(self.claims, claim, request).await {
            Ok(()) | Err(ApiError::NotFound(_)) => Ok(()),
            // The volume controller writes claims too, so a conflict is routine.
            Err(error @ ApiError::Conflict(_)) => Err(Setback::new("FailedUpdate", error)),
            Err(error) => self.report(Verb::Update, &fix.pod, Err(error.into())),
        }
    }

    async fn delete(&self, pod: &Arc<Pod>, why: impl Display) -> Result<(), Setback> {
        let result = match self.pass.delete(self.pass.pods(), &pod.meta).await {
            Err(ApiError::NotFound(_)) => Ok(()),
            other => other,
        };
        self.report(Verb::Delete, pod.name(), result.map_err(Into::into))?;
        self.pass.log(format_args!("deleted pod {}: {why}", pod.name()));
        Ok(())
    }

    fn report(&self, verb: Verb, pod: &str, result: Result<(), SyncError>) -> Result<(), Setback> {
        let subject = format!("{verb:?} Pod {pod} in StatefulSet {}", self.set.meta.name());
        let Err(error) = result else {
            self.pass.event(EventType::Normal, &format!("Successful{verb:?}"), format!("{subject} successful"));
            return Ok(());
        };
        let reason = match verb {
            Verb::Create => "FailedCreate",
            Verb::Update => "FailedUpdate",
            Verb::Delete => "FailedDelete",
        };
        let message = format!("{subject} failed error: {error}");
        match &error {
            SyncError::Api(error) => self.pass.report(error, reason, message),
            SyncError::Declined(_) => self.pass.event(EventType::Warning, reason, message),
        }
        Err(Setback::new(reason, error))
    }
}
