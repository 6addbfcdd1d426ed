//! Sends a plan's writes. The status follows only if they all succeed, since it says that they were made.

use oarsman_core::cache::{Cache, Cached};
use oarsman_core::controller::{OwnershipPatches, SyncContext, SyncError, Synced, Urgency};
use oarsman_core::object::{Conditions, Decoder};
use oarsman_core::pods::{Pod, REPLICA_FAILURE};
use oarsman_core::{ApiClient, ApiError, EventType, Request, ResourceType};
use serde_json::value::RawValue;

use crate::annotations::REVISION;
use crate::conditions::{AVAILABLE, PROGRESSING, Progress};
use crate::deployment::{Deployment, Status};
use crate::history::Rollback;
use crate::lineup::SizedSet;
use crate::plan::{Memory, Path, Plan};
use crate::set::{ReplicaSet, revision};
use crate::writes::{NewSet, SetUpdate, rollback_patch};

pub struct Apply<'a> {
    pub context: &'a SyncContext<'a>,
    pub deployment: &'a Deployment,
    pub sets: &'a Cache<ReplicaSet>,
    pub pods: &'a Cache<Pod>,
}

impl Apply<'_> {
    pub async fn run(&self, plan: Plan, memory: &mut Memory) -> Synced {
        let result = self.send_writes(&plan, memory).await;
        // Outside a rollout, a pod that is down holds nothing up.
        let is_under_way = plan.lineup.new.is_none()
            || plan.lineup.old.iter().any(SizedSet::is_active)
            || !Progress::Complete.is_in(&plan.status.conditions) && !self.deployment.spec.paused;
        let hold = if is_under_way { plan.hold } else { None };
        Synced::from(result).wake_at(plan.wake_at).holding(hold)
    }

    async fn send_writes(&self, plan: &Plan, memory: &mut Memory) -> Result<(), SyncError> {
        plan.sets
            .apply(self.context, self.sets, &OwnershipPatches::default())
            .await?;
        if plan.sets.is_adopting() {
            return Ok(());
        }
        match &plan.path {
            Path::Rollback(rollback) => return self.roll_back(rollback).await,
            Path::Collision(name) => self.context.log(format_args!("the name {name} is taken")),
            _ => {}
        }
        if let Some(warning) = crate::explain::alteration(&plan.lineup) {
            self.context.warn_once("TemplateAltered", &warning);
        }
        if plan.starts_new_version(self.deployment) {
            self.confirm_old_version_is_gone(plan).await?;
        }
        if let Some(new) = &plan.create {
            self.create(new, memory).await?;
        }
        for update in &plan.updates {
            self.update(update).await?;
        }
        self.write_status(plan).await?;
        for set in &plan.expired {
            self.context.confirm_owner().await?;
            let request = Request::delete_if_unchanged(&ResourceType::REPLICA_SET, &set.meta);
            match self.context.change(self.sets, &set.meta, request).await {
                Ok(_) | Err(ApiError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The cache of pods can be behind that of sets, and lack a pod that is stopping.
    async fn confirm_old_version_is_gone(&self, plan: &Plan) -> Result<(), SyncError> {
        let namespace = self.deployment.meta.key.namespace();
        let selector = self.deployment.spec.selector.to_string();
        let client = self.context.client();
        let pods: Vec<Box<RawValue>> = client.list(&ResourceType::POD, namespace, Some(&selector)).await?;
        let mut decoder = Decoder::default();
        for json in pods {
            let pod = Pod::decode(json.get().as_bytes(), &mut decoder)?;
            if !pod.is_terminal() && plan.lineup.old.iter().any(|old| old.controls(&pod)) {
                self.context.await_in(self.pods, &pod.meta);
                return Err(SyncError::Overtaken("an old pod is still there"));
            }
        }
        self.context.confirm_owner().await
    }

    async fn create(&self, new: &NewSet, memory: &mut Memory) -> Result<(), SyncError> {
        let key = self.deployment.meta.key.sibling(new.name.as_str());
        let body = new.body(self.deployment, &self.context.owner_reference())?;
        match self.context.create(self.sets, &key, body).await {
            Ok(()) => {
                memory.unconfirmed_set = Some(new.name.clone());
                self.announce_size(&new.name, 0, new.size);
                Ok(())
            }
            // Another name would fare no better.
            Err(ApiError::AlreadyExists(_)) if memory.unconfirmed_set.as_ref() == Some(&new.name) => {
                let cause =
                    "it was stored without the labels or the owner that it was given; see to admission, and delete it";
                self.report_failed_create(new, SyncError::Declined(cause.into())).await
            }
            Err(ApiError::AlreadyExists(_)) => {
                // It may be ours, from a create whose reply was lost. Once the cache shows it, the plan can tell.
                let read = Request::get(&ResourceType::REPLICA_SET, &key).metadata_only();
                let namesake = Decoder::default().meta(&self.context.client().send(read).await?)?;
                self.context.await_in(self.sets, &namesake);
                memory.taken_name = Some(new.name.clone());
                Err(SyncError::Overtaken("the new set's name is taken"))
            }
            Err(error) => self.report_failed_create(new, error.into()).await,
        }
    }

    async fn report_failed_create(&self, new: &NewSet, error: SyncError) -> Result<(), SyncError> {
        if error.is_transient() || error.api().is_some_and(ApiError::is_namespace_terminating) {
            return Err(error);
        }
        let message = format!("Failed to create new replica set {:?}: {error}", new.name);
        self.context
            .report(&error, Progress::CreateFailed.reason(), message.clone());
        if self.deployment.spec.progress_deadline().is_some() {
            let stored = &self.deployment.status;
            let mut status = stored.clone();
            Progress::CreateFailed.set(&mut status.conditions, message, self.context.now);
            // The first error is the one to report, and the retry writes this again.
            let _ = self.context.write_status(stored, &status, Urgency::Now).await;
        }
        Err(error)
    }

    async fn update(&self, update: &SetUpdate) -> Result<(), ApiError> {
        let set = &update.set;
        self.context.change(self.sets, &set.meta, update.request()).await?;
        if let Some(size) = update.size {
            self.announce_size(set.meta.name(), set.spec.replicas.into(), size);
        }
        Ok(())
    }

    fn announce_size(&self, set: &str, before: i64, after: i64) {
        if before == after {
            return;
        }
        let direction = if after > before { "up" } else { "down" };
        let message = format!("Scaled {direction} replica set {set} from {before} to {after}");
        self.context.log(&message);
        self.context.event(EventType::Normal, "ScalingReplicaSet", message);
    }

    async fn write_status(&self, plan: &Plan) -> Result<(), ApiError> {
        let stored = &self.deployment.status;
        if let Some(revision) = plan.revision {
            let annotations = [(REVISION, Some(revision.to_string()))];
            return self
                .context
                .write_annotated_status(stored, &plan.status, &annotations)
                .await;
        }
        let urgency = urgency(stored, &plan.status);
        self.context.write_status(stored, &plan.status, urgency).await.map(drop)
    }

    async fn roll_back(&self, rollback: &Rollback) -> Result<(), SyncError> {
        let name = self.deployment.meta.name();
        let mut target = None;
        let (kind, reason, message) = match rollback {
            Rollback::To(set) => {
                target = Some(&**set);
                let message = format!("Rolled back deployment {name:?} to revision {}", revision(set));
                (EventType::Normal, "DeploymentRollback", message)
            }
            Rollback::Unchanged(revision) => {
                let message = format!("Revision {revision} has the template that deployment {name:?} has now");
                (EventType::Warning, "DeploymentRollbackTemplateUnchanged", message)
            }
            Rollback::NotFound => {
                let message = "There is no such revision to roll back to".to_owned();
                (EventType::Warning, "DeploymentRollbackRevisionNotFound", message)
            }
        };
        self.context
            .patch_owner(rollback_patch(self.deployment, target)?)
            .await?;
        self.context.event(kind, reason, message);
        Ok(())
    }
}

/// Counters on their way can wait. What someone acts on is a new generation, a verdict, or the end of a rollout.
fn urgency(old: &Status, new: &Status) -> Urgency {
    let verdicts = |conditions: &Conditions| {
        let status_of = |kind| conditions.get(kind).map(|condition| condition.status.clone());
        let failure = conditions.get(REPLICA_FAILURE).cloned();
        (status_of(AVAILABLE), status_of(PROGRESSING), failure)
    };
    let is_settled = new.unavailable_replicas == 0 && Progress::Complete.is_in(&new.conditions);
    let is_mere_progress = old.observed_generation == new.observed_generation
        && old.collision_count == new.collision_count
        && verdicts(&old.conditions) == verdicts(&new.conditions)
        && !Progress::Resumed.is_in(&new.conditions)
        && !is_settled;
    if is_mere_progress { Urgency::Soon } else { Urgency::Now }
}
