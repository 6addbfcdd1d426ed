//! Removing what upstream would neither update nor remove.

use oarsman_core::object::Conditions;
use oarsman_core::{ApiClient, ApiError, Client, ObjectKey, Request, ResourceType, Subresource};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::status::{AVAILABLE, OUR_REASONS, REPLICA_FAILURE};

/// Tries for each set, since upstream may be writing its status at the same time.
const TRIES: usize = 5;

/// Removes oarsman's `Available` and `ReplicaFailure` conditions from the StatefulSets of `namespace`, or of all if it
/// is empty, and returns the sets that had one. Run it after stopping the controller for good.
pub async fn remove_conditions(client: &Client, namespace: &str) -> Result<Vec<ObjectKey>, ApiError> {
    let mut changed = Vec::new();
    for _ in 1..TRIES {
        match remove_from_all(client, namespace, &mut changed).await {
            Err(ApiError::Conflict(_)) => {}
            other => return other.map(|()| changed),
        }
    }
    remove_from_all(client, namespace, &mut changed).await.map(|()| changed)
}

/// All that is read of a set, so that a spec which we cannot decode does not matter.
#[derive(Deserialize)]
struct Set {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

/// A conflict on one set is returned only after the others have been tried.
async fn remove_from_all(client: &Client, namespace: &str, changed: &mut Vec<ObjectKey>) -> Result<(), ApiError> {
    let mut outcome = Ok(());
    for raw in client
        .list::<Box<RawValue>>(&ResourceType::STATEFUL_SET, namespace, None)
        .await?
    {
        // A controller that cannot read a set's conditions has written none.
        let Ok(Set { metadata, status }) = serde_json::from_str(raw.get()) else {
            continue;
        };
        let conditions = without_ours(&status.conditions);
        if conditions == status.conditions {
            continue;
        }
        let key = ObjectKey::new(metadata.namespace, metadata.name);
        let patch = json!({
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": {"conditions": conditions},
        });
        let request = Request::merge_patch(&ResourceType::STATEFUL_SET, &key, &patch).on(Subresource::Status);
        match client.send(request).await {
            Ok(_) => changed.push(key),
            Err(ApiError::NotFound(_)) => {}
            Err(conflict @ ApiError::Conflict(_)) => outcome = Err(conflict),
            Err(error) => return Err(error),
        }
    }
    outcome
}

fn without_ours(conditions: &Conditions) -> Conditions {
    let mut rest = conditions.clone();
    for kind in [AVAILABLE, REPLICA_FAILURE] {
        if conditions
            .get(kind)
            .is_some_and(|condition| OUR_REASONS.contains(&condition.reason.as_str()))
        {
            rest.remove(kind);
        }
    }
    rest
}
