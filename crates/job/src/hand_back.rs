//! Removing what upstream would neither update nor remove.

use std::collections::HashMap;

use oarsman_core::cache::Cached;
use oarsman_core::controller::{SyncError, tidy_conditions};
use oarsman_core::object::{Decoder, OwnerRef, Str};
use oarsman_core::pods::FailureCondition;
use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::job::{BUILT_IN, Job};
use crate::tracking::{TRACKING_FINALIZER, untrack, untrack_request};

#[derive(Deserialize)]
struct ListedPod {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    annotations: Annotations,
    finalizers: Vec<String>,
    owner_references: Vec<OwnerRef>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "oarsman/managed-by")]
    managed_by: Option<String>,
}

/// Removes oarsman's `ReplicaFailure` condition from the Jobs of `namespace`, or of all if it is empty, and returns the
/// Jobs that had one. Run it after stopping the controller for good.
pub async fn remove_conditions(client: &Client, namespace: &str) -> Result<Vec<ObjectKey>, ApiError> {
    tidy_conditions(client, &ResourceType::JOB, namespace, FailureCondition::remove).await
}

/// Removes the tracking finalizer from the pods of finished Jobs in `namespace`, or in all if it is empty, and returns
/// how that went for each. A controller that was stopped while busy can leave some, which upstream frees only later.
pub async fn remove_finalizers(
    client: &Client,
    namespace: &str,
) -> Result<Vec<(ObjectKey, Result<(), SyncError>)>, ApiError> {
    let managers = managers_of_finished_jobs(client, namespace).await?;
    let mut results = Vec::new();
    if managers.is_empty() {
        return Ok(results);
    }
    for ListedPod { metadata: pod } in client.list(&ResourceType::POD, namespace, None).await? {
        let job = pod.owner_references.iter().find(|owner| owner.is_controller());
        let Some(manager) = job.and_then(|job| managers.get(&job.uid)) else {
            continue;
        };
        let is_ours = manager == BUILT_IN || pod.annotations.managed_by.as_ref() == Some(manager);
        if !is_ours || !pod.finalizers.iter().any(|name| name == TRACKING_FINALIZER) {
            continue;
        }
        let key = ObjectKey::new(pod.namespace, pod.name);
        let result = untrack(client, untrack_request(&key, &pod.uid, None)).await;
        results.push((key, result));
    }
    Ok(results)
}

/// By the Job's UID.
async fn managers_of_finished_jobs(client: &Client, namespace: &str) -> Result<HashMap<Str, String>, ApiError> {
    let mut decoder = Decoder::default();
    let mut managers = HashMap::new();
    for json in client
        .list::<Box<RawValue>>(&ResourceType::JOB, namespace, None)
        .await?
    {
        // A controller that cannot read a Job has not finished it.
        if let Ok(job) = Job::decode(json.get().as_bytes(), &mut decoder)
            && job.status.final_condition().is_some()
        {
            managers.insert(job.meta.uid.clone(), job.spec.manager().to_owned());
        }
    }
    Ok(managers)
}
