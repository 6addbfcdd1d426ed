//! Creating and deleting pods with generated names, with the events that Kubernetes' controllers record for that.

use std::sync::Arc;

use super::draft::PodDraft;
use super::pod::Pod;
use crate::api::Request;
use crate::controller::{Event, SyncError, Write};
use crate::object::{ObjectKey, OwnerRef, ResourceType};

/// Creates `count` like pods. They start slowly, and a lost reply never leads to one more.
pub fn create(draft: PodDraft, count: usize) -> Vec<Write> {
    let prefix = ObjectKey::new(&*draft.namespace, &*draft.generate_name);
    vec![creation(prefix, move |key, owner| draft.to_json(key, owner)); count]
}

/// Creates one pod whose name begins with `prefix`. If it is sent, `adjust` is first given a copy of `common`.
pub fn create_adjusted(
    common: &Arc<PodDraft>,
    prefix: String,
    adjust: impl Fn(&mut PodDraft) + Send + Sync + 'static,
) -> Write {
    let common = common.clone();
    creation(ObjectKey::new(&*common.namespace, &*prefix), move |key, owner| {
        let mut draft = PodDraft::clone(&common);
        draft.generate_name.clone_from(&prefix);
        adjust(&mut draft);
        draft.to_json(key, owner)
    })
}

/// Deletes this very pod. One that is already gone is no failure.
pub fn delete(pod: &Pod) -> Write {
    announced(Write::delete(&ResourceType::POD, &pod.meta), pod)
}

/// For a deletion that rests on the pod's state. It fails if that has changed.
pub fn delete_if_unchanged(pod: &Pod) -> Write {
    announced(
        Write::change(&pod.meta, Request::delete_if_unchanged(&ResourceType::POD, &pod.meta)),
        pod,
    )
}

fn creation(
    prefix: ObjectKey,
    body: impl Fn(&ObjectKey, &OwnerRef) -> Result<String, SyncError> + Send + Sync + 'static,
) -> Write {
    Write::create_generated(ResourceType::POD, prefix, body)
        .on_success(Event::normal("SuccessfulCreate", "Created pod: "))
        .on_failure("FailedCreate", "Error creating: ")
}

fn announced(deletion: Write, pod: &Pod) -> Write {
    deletion
        .on_success(Event::normal(
            "SuccessfulDelete",
            format!("Deleted pod: {}", pod.name()),
        ))
        .on_failure("FailedDelete", "Error deleting: ")
}
