//! Sends a plan's pod and claim writes.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use oarsman_core::cache::Cache;
use oarsman_core::controller::{SyncContext, SyncError};
use oarsman_core::pods::{Damper, Pod, Setback};
use oarsman_core::{ApiError, EventType, Request, ResourceType};
use serde_json::json;

use crate::claims::Claim;
use crate::draft::pod_json;
use crate::goal::SetGoal;
use crate::plan::PodWork;
use crate::retention::{ClaimOwner, OwnerFix};
use crate::revision::Blueprint;
use crate::set::{INDEX_LABEL, NAME_LABEL, StatefulSet, Status, pod_name, revision_of};
use crate::step::{Action, Round, Step};

#[derive(Clone, Copy, Debug)]
enum Verb {
    Create,
    Update,
    Delete,
}

pub struct Apply<'a> {
    pub context: &'a SyncContext<'a>,
    pub pods: &'a Cache<Pod>,
    pub set: &'a StatefulSet,
    pub claims: &'a Cache<Claim>,
    pub goal: SetGoal<'a>,
    pub work: &'a PodWork,
}

impl Apply<'_> {
    pub async fn run(&self, status: &mut Status) -> Result<(), Setback> {
        let work = self.work;
        let freed = self
            .in_rounds(work.freed_claims.iter().map(|fix| self.fix_owners(fix)).collect())
            .await;
        self.pod_work(work, status).await.and(freed)
    }

    async fn pod_work(&self, work: &PodWork, status: &mut Status) -> Result<(), Setback> {
        self.in_rounds(work.condemned_claims.iter().map(|fix| self.fix_owners(fix)).collect())
            .await?;
        self.in_rounds(
            work.condemned
                .iter()
                .map(|pod| self.delete(pod, "it is outside the range"))
                .collect(),
        )
        .await?;
        if work.starts_new_version {
            self.confirm_set("FailedCreate").await?;
        }
        // While a claim's owners are wrong no pod is deleted, since that could take the claim along. Creating is safe.
        let owners = self
            .in_rounds(work.claims.iter().map(|fix| self.fix_owners(fix)).collect())
            .await;
        let steps = work
            .steps
            .iter()
            .filter(|step| owners.is_ok() || !matches!(step.action, Action::Delete(_)));
        self.take_all(&steps.collect::<Vec<_>>()).await.and(owners)?;
        self.replace(work, status).await
    }

    async fn replace(&self, work: &PodWork, status: &mut Status) -> Result<(), Setback> {
        let why = if work.out_of_turn {
            "it is stuck on an old revision"
        } else {
            "it is on an old revision"
        };
        self.in_rounds(work.outdated.iter().map(|pod| self.delete(pod, why)).collect())
            .await?;
        for pod in &work.outdated {
            status.current_replicas -= i32::from(revision_of(pod) == status.current_revision);
            if work.out_of_turn {
                self.context.event(
                    EventType::Warning,
                    "ReplacedStuckPod",
                    format!("Replaced pod {}: {why}", pod.name()),
                );
            }
        }
        Ok(())
    }

    async fn in_rounds(&self, writes: Vec<impl Future<Output = Result<(), Setback>>>) -> Result<(), Setback> {
        self.context.slow_start(writes, |_| usize::MAX).await.into_result()
    }

    /// Sends the steps round by round. A failure keeps higher ordinals from being tried.
    ///
    /// Of several failures, a quota's is returned, since the set is woken when that gains room. Then a create's.
    async fn take_all(&self, steps: &[&Step]) -> Result<(), Setback> {
        let spec = &self.set.spec;
        let mut setbacks = Vec::new();
        let lowest_failed = AtomicU32::new(u32::MAX);
        let mut may_yield = false;
        for steps in steps.chunk_by(|a, b| a.round(spec) == b.round(spec)) {
            let steps: Vec<_> = steps
                .iter()
                .filter(|step| step.ordinal < lowest_failed.load(Ordering::Relaxed))
                .collect();
            let Some(round) = steps.first().map(|step| step.round(spec)) else {
                continue;
            };
            if may_yield && self.context.must_yield() {
                break;
            }
            if Damper::has_just_made_a_stray(self.context, self.pods, &self.goal) {
                self.context.again();
                break;
            }
            // Slow repairs that keep failing must not use up every turn.
            may_yield = round != Round::Repairs;
            let attempts = steps
                .iter()
                .map(|step| self.take_unless_held_back(step, &lowest_failed));
            let results = self.context.send_all(attempts.collect()).await;
            let of_this_round = results.into_iter().filter_map(Result::err);
            // Creates come in the later rounds, so these go first.
            setbacks.splice(0..0, of_this_round);
        }
        let is_quota = |setback: &Setback| setback.error.api().is_some_and(ApiError::is_quota);
        setbacks
            .into_iter()
            .min_by_key(|setback| !is_quota(setback))
            .map_or(Ok(()), Err)
    }

    async fn take_unless_held_back(&self, step: &Step, lowest_failed: &AtomicU32) -> Result<(), Setback> {
        if step.ordinal > lowest_failed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let result = self.take(step).await;
        if let Err(setback) = &result
            && holds_back(step.round(&self.set.spec), setback)
        {
            lowest_failed.fetch_min(step.ordinal, Ordering::Relaxed);
        }
        result
    }

    async fn take(&self, step: &Step) -> Result<(), Setback> {
        let name = pod_name(self.set, step.ordinal);
        let claims = self.create_claims(step, &name).await;
        let declined = |message: String| Err(SyncError::Declined(message));
        match &step.action {
            Action::Delete(pod) => self.delete(pod, "it has ended").await,
            Action::OnlyClaims => claims.map_err(|error| Setback::new("FailedCreate", error)),
            Action::Create(revision) => self.create_pod(&name, step.ordinal, revision, claims).await,
            Action::Relabel(pod) => self.report(Verb::Update, &name, self.relabel(pod, step.ordinal).await),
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

    /// `claims` is how the creation of its claims went.
    async fn create_pod(
        &self,
        name: &str,
        ordinal: u32,
        revision: &Blueprint,
        claims: Result<(), ApiError>,
    ) -> Result<(), Setback> {
        let create = async {
            claims?;
            let body = pod_json(self.set, revision, ordinal)?;
            self.context
                .create(self.pods, &self.set.meta.key.sibling(name), body)
                .await
        };
        let result = create.await;
        // Like upstream, this records no event for a name that is taken.
        if let Err(error @ ApiError::AlreadyExists(_)) = result {
            return Err(Setback::new("FailedCreate", error));
        }
        self.report(Verb::Create, name, result.map_err(Into::into))?;
        self.context
            .log(format_args!("created pod {name} on revision {}", revision.name));
        Ok(())
    }

    async fn relabel(&self, pod: &Pod, ordinal: u32) -> Result<(), SyncError> {
        let labels = json!({NAME_LABEL: pod.name(), INDEX_LABEL: ordinal.to_string()});
        let patch = json!({"metadata": {"uid": pod.meta.uid, "labels": labels}});
        let request = Request::merge_patch(&ResourceType::POD, &pod.meta.key, &patch);
        self.context.change(self.pods, &pod.meta, request).await?;
        Ok(())
    }

    /// Tries every claim, even after a failure.
    async fn create_claims(&self, step: &Step, pod: &str) -> Result<(), ApiError> {
        let set = self.set.meta.name();
        let mut outcome = Ok(());
        for position in &step.missing_claims {
            let Some(template) = self.set.spec.volume_claim_templates.get(*position) else {
                continue;
            };
            let key = self.set.meta.key.sibling(template.claim_name(set, step.ordinal));
            let claim = key.name();
            let body = template.to_json(&key, &self.set.spec.selector.match_labels);
            let result = self.context.create(self.claims, &key, body).await;
            match &result {
                Ok(()) => {
                    let message = format!("Create Claim {claim} Pod {pod} in StatefulSet {set} success");
                    self.context.event(EventType::Normal, "SuccessfulCreate", message);
                }
                Err(ApiError::AlreadyExists(_)) => {}
                Err(error) => {
                    let message =
                        format!("Create Claim {claim} for Pod {pod} in StatefulSet {set} failed error: {error}");
                    self.context.report(&error.clone().into(), "FailedCreate", message);
                }
            }
            outcome = outcome.and(result);
        }
        outcome
    }

    async fn fix_owners(&self, fix: &OwnerFix) -> Result<(), Setback> {
        if fix.owner != ClaimOwner::Nobody {
            self.confirm_set("FailedUpdate").await?;
        }
        let claim = &fix.claim.meta;
        let patch = json!({"metadata": {"resourceVersion": claim.version.to_string(), "ownerReferences": fix.owners}});
        let request = Request::merge_patch(&ResourceType::PERSISTENT_VOLUME_CLAIM, &claim.key, &patch);
        match self.context.change(self.claims, claim, request).await {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            // The volume controller writes claims too, so a conflict is routine.
            Err(error @ ApiError::Conflict(_)) => Err(Setback::new("FailedUpdate", error)),
            Err(error) => self.report(Verb::Update, &fix.pod, Err(error.into())),
        }
    }

    async fn delete(&self, pod: &Arc<Pod>, why: impl Display) -> Result<(), Setback> {
        if self.work.claim_owners.contains(pod.name()) {
            self.confirm_set("FailedDelete").await?;
        }
        let result = match self.context.delete(self.pods, &pod.meta).await {
            Err(ApiError::NotFound(_)) => Ok(()),
            other => other,
        };
        self.report(Verb::Delete, pod.name(), result.map_err(Into::into))?;
        self.context.log(format_args!("deleted pod {}: {why}", pod.name()));
        Ok(())
    }

    async fn confirm_set(&self, reason: &'static str) -> Result<(), Setback> {
        let confirmed = self.context.confirm_owner().await;
        confirmed.map_err(|error| Setback::new(reason, error))
    }

    fn report(&self, verb: Verb, pod: &str, result: Result<(), SyncError>) -> Result<(), Setback> {
        let subject = format!("{verb:?} Pod {pod} in StatefulSet {}", self.set.meta.name());
        let Err(error) = result else {
            self.context.event(
                EventType::Normal,
                &format!("Successful{verb:?}"),
                format!("{subject} successful"),
            );
            return Ok(());
        };
        let reason = match verb {
            Verb::Create => "FailedCreate",
            Verb::Update => "FailedUpdate",
            Verb::Delete => "FailedDelete",
        };
        self.context
            .report(&error, reason, format!("{subject} failed error: {error}"));
        Err(Setback::new(reason, error))
    }
}

/// Whether a failure in this round keeps higher ordinals from being tried.
fn holds_back(round: Round, setback: &Setback) -> bool {
    match round {
        Round::Alone(_) => true,
        Round::Repairs => false,
        // A name that is taken says nothing about other ordinals.
        Round::Pods(_) | Round::PodsAndClaims(_) => !matches!(setback.error.api(), Some(ApiError::AlreadyExists(_))),
    }
}
