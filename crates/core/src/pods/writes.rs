//! Creating and deleting pods with generated names, with the events that Kubernetes' controllers record for that.

use super::draft::PodDraft;
use super::pod::Pod;
use crate::api::{ApiError, Request};
use crate::cache::Cache;
use crate::controller::{Started, SyncContext, SyncError};
use crate::events::EventType;
use crate::object::{ObjectKey, plural};

/// Creates one pod. A lost reply never leads to a second.
pub async fn create(context: &SyncContext<'_>, cache: &Cache<Pod>, draft: &PodDraft) -> Result<(), SyncError> {
    if draft.labels.is_empty() {
        return Err(SyncError::Declined("unable to create pods, no labels".into()));
    }
    let body = |key: &ObjectKey| draft.to_json(key, &context.owner_reference());
    match context.create_generated(cache, &draft.generate_name, body).await {
        Ok(key) => {
            context.event(
                EventType::Normal,
                "SuccessfulCreate",
                format!("Created pod: {}", key.name()),
            );
            Ok(())
        }
        Err(error) => Err(reported(context, error, "FailedCreate", "Error creating")),
    }
}

/// Creates `count` like pods by [slow start](SyncContext::slow_start). If others wait for their turn, it leaves some to the next sync.
pub async fn create_many(
    context: &SyncContext<'_>,
    cache: &Cache<Pod>,
    draft: &PodDraft,
    count: usize,
) -> Started<SyncError> {
    let creates = (0..count).map(|_| create(context, cache, draft)).collect();
    let started = context
        .slow_start(creates, |_| if context.must_yield() { 0 } else { count })
        .await;
    if started.succeeded > 0 {
        context.log(format_args!("created {}", plural(started.succeeded, "pod")));
    }
    started
}

/// Deletes this very pod. One that is already gone is no error.
pub async fn delete(context: &SyncContext<'_>, cache: &Cache<Pod>, pod: &Pod) -> Result<(), SyncError> {
    report_deletion(context, pod, context.delete(cache, &pod.meta).await)
}

/// For a deletion that rests on the pod's state: a pod that has changed since answers with a conflict.
pub async fn delete_if_unchanged(context: &SyncContext<'_>, cache: &Cache<Pod>, pod: &Pod) -> Result<(), SyncError> {
    let request = Request::delete_if_unchanged(cache.resource(), &pod.meta);
    match context.change(cache, &pod.meta, request).await {
        Err(changed @ ApiError::Conflict(_)) => Err(changed.into()),
        result => report_deletion(context, pod, result.map(drop)),
    }
}

fn report_deletion(context: &SyncContext<'_>, pod: &Pod, result: Result<(), ApiError>) -> Result<(), SyncError> {
    match result {
        Ok(()) => context.event(
            EventType::Normal,
            "SuccessfulDelete",
            format!("Deleted pod: {}", pod.name()),
        ),
        Err(ApiError::NotFound(_)) => {}
        Err(error) => return Err(reported(context, error, "FailedDelete", "Error deleting")),
    }
    Ok(())
}

fn reported(context: &SyncContext<'_>, error: ApiError, reason: &str, lead: &str) -> SyncError {
    let error = SyncError::from(error);
    context.report(&error, reason, format!("{lead}: {error}"));
    error
}
