//! Creating and deleting pods with generated names, and removing the tracking finalizer.

use serde_json::json;

use super::{Interner, Meta, Pass, Pod, PodDraft, TRACKING_FINALIZER, Time, Version};
use crate::cache::Cached;
use crate::{ApiClient, ApiError, EventType, ObjectKey, Request, ResourceType, Verb};

/// Names tried for one pod before a collision counts as a failure.
const NAME_TRIES: usize = 4;

/// A name whose create got no clear answer. It may yet be stored, so the next create must use it.
pub(super) struct SpareName {
    generate_name: String,
    key: ObjectKey,
    /// When we stopped waiting for the answer. The request may have been sent only just before.
    abandoned: Time,
}

/// Removes the tracking finalizer from this very pod; given a version, only if the pod is still at it.
pub fn untrack_request(pod: &Meta, lock: Option<Version>) -> Request {
    let mut metadata = json!({"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [TRACKING_FINALIZER]});
    if let Some(version) = lock {
        metadata["resourceVersion"] = version.to_string().into();
    }
    Request::strategic_patch(&ResourceType::POD, &pod.key, &json!({"metadata": metadata})).metadata_only()
}

impl Pass<'_> {
    /// Creates a pod under a name of our choosing, so that the create is safe to repeat.
    pub async fn create_pod(&self, draft: &PodDraft) -> Result<(), ApiError> {
        if draft.labels.is_empty() {
            return Err(ApiError::new(422, "Invalid", "unable to create pods, no labels"));
        }
        let mut result = self.create_under_some_name(draft).await;
        for _ in 1..NAME_TRIES {
            if let Err(ApiError::AlreadyExists(_)) = result {
                result = self.create_under_some_name(draft).await;
            }
        }
        match &result {
            Ok(key) => self.event(EventType::Normal, "SuccessfulCreate", format!("Created pod: {}", key.name())),
            Err(error) => self.report(error, "FailedCreate", format!("Error creating: {error}")),
        }
        result.map(drop)
    }

    async fn create_under_some_name(&self, draft: &PodDraft) -> Result<ObjectKey, ApiError> {
        let spare = self.take_spare(&draft.generate_name);
        let fresh = || self.owner.key.sibling(self.tools.random.name(&draft.generate_name));
        let key = spare.as_ref().map_or_else(fresh, |spare| spare.key.clone());
        let mut in_doubt = InDoubt { pass: self, draft, key: Some(key.clone()) };
        let body = draft.to_json(&key, &self.owner.as_controller(self.resource));
        let result = match self.create(self.pods(), &key, body).await {
            Err(ApiError::AlreadyExists(_)) if spare.is_some() && self.owns_live(&key).await? => Ok(()),
            other => other,
        };
        match &result {
            Ok(()) | Err(ApiError::AlreadyExists(_)) => in_doubt.key = None,
            Err(error) if error.may_have_applied() => {}
            // A refusal neither ends an earlier doubt nor prolongs it.
            Err(_) => {
                in_doubt.key = None;
                self.state.shared.lock().spare_names.extend(spare);
            }
        }
        result.map(|()| key)
    }

    fn take_spare(&self, generate_name: &str) -> Option<SpareName> {
        let spares = &mut self.state.shared.lock().spare_names;
        let position = spares.iter().position(|spare| spare.generate_name == generate_name)?;
        Some(spares.remove(position))
    }

    /// Until when a create that got no clear answer may still be stored.
    pub fn creates_in_doubt_until(&self) -> Option<Time> {
        let last =
            self.state.shared.lock().spare_names.iter().map(|spare| spare.abandoned + Request::WRITE_LIFETIME).max();
        last.filter(|until| self.now < *until)
    }

    /// Forgets the names that did get stored. Their pods are counted like any other.
    pub(super) fn drop_used_spares(&self) {
        self.state.shared.lock().spare_names.retain(|spare| self.pods().get(&spare.key).is_none());
    }

    async fn owns_live(&self, key: &ObjectKey) -> Result<bool, ApiError> {
        let body = self.client().send(Request::get(&ResourceType::POD, key).metadata_only()).await?;
        let pod = Meta::decode(&body, &mut Interner::default())?;
        self.await_in(self.pods(), &pod);
        Ok(pod.controller.is_some_and(|owner| owner.uid == self.owner.uid))
    }

    /// A pod that is already gone is no error.
    pub async fn delete_pod(&self, pod: &Pod) -> Result<(), ApiError> {
        self.report_deletion(pod, self.delete(self.pods(), &pod.meta).await)
    }

    /// For a deletion that rests on the pod's state: a pod that has changed since answers with a conflict.
    pub async fn delete_unchanged_pod(&self, pod: &Pod) -> Result<(), ApiError> {
        let preconditions = json!({"uid": pod.meta.uid, "resourceVersion": pod.meta.version.to_string()});
        let options = json!({"preconditions": preconditions});
        let request = Request::new(Verb::Delete, &ResourceType::POD, &pod.meta.key, options.to_string());
        match self.send(self.pods().watched(), Some(&pod.meta), request).await {
            Err(changed @ ApiError::Conflict(_)) => Err(changed),
            result => self.report_deletion(pod, result.map(drop)),
        }
    }

    fn report_deletion(&self, pod: &Pod, result: Result<(), ApiError>) -> Result<(), ApiError> {
        match result {
            Ok(()) => self.event(EventType::Normal, "SuccessfulDelete", format!("Deleted pod: {}", pod.name())),
            Err(ApiError::NotFound(_)) => {}
            Err(error) => {
                self.report(&error, "FailedDelete", format!("Error deleting: {error}"));
                return Err(error);
            }
        }
        Ok(())
    }

    /// A pod that is already gone is no error.
    pub async fn untrack_pod(&self, pod: &Pod, lock: Option<Version>) -> Result<(), ApiError> {
        match self.send(self.pods().watched(), Some(&pod.meta), untrack_request(&pod.meta, lock)).await {
            Ok(Some(reply)) if reply.tracked => {
                Err(ApiError::new(403, "Forbidden", "admission put the finalizer back"))
            }
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// Keeps a name for reuse unless told otherwise, even if the sync is cancelled.
struct InDoubt<'a> {
    pass: &'a Pass<'a>,
    draft: &'a PodDraft,
    key: Option<ObjectKey>,
}

impl Drop for InDoubt<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            let abandoned = self.pass.now + self.pass.elapsed();
            let name = SpareName { generate_name: self.draft.generate_name.clone(), key, abandoned };
            self.pass.state.shared.lock().spare_names.push(name);
        }
    }
}
