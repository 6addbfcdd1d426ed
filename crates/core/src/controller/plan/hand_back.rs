//! Removing what upstream would neither update nor remove.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::api::{ApiClient, ApiError, Client, Request, Subresource};
use crate::object::{Conditions, ObjectKey, ResourceType};

/// Tries for each object, since upstream may be writing its status at the same time.
const TRIES: usize = 5;

/// Applies `tidy` to the conditions of each object in `namespace`, or in all if that is empty, and returns the objects
/// that it changed. It is for removing a controller's own conditions after stopping it for good.
pub async fn tidy_conditions(
    client: &Client,
    resource: &ResourceType,
    namespace: &str,
    tidy: fn(&mut Conditions),
) -> Result<Vec<ObjectKey>, ApiError> {
    let mut changed = Vec::new();
    for _ in 1..TRIES {
        match tidy_all(client, resource, namespace, tidy, &mut changed).await {
            Err(ApiError::Conflict(_)) => {}
            other => return other.map(|()| changed),
        }
    }
    tidy_all(client, resource, namespace, tidy, &mut changed).await?;
    Ok(changed)
}

/// All that is read of an object, so that a spec which we cannot decode does not matter.
#[derive(Deserialize)]
struct Object {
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

/// A conflict on one object is returned only after the others have been tried.
async fn tidy_all(
    client: &Client,
    resource: &ResourceType,
    namespace: &str,
    tidy: fn(&mut Conditions),
    changed: &mut Vec<ObjectKey>,
) -> Result<(), ApiError> {
    let mut outcome = Ok(());
    for raw in client.list::<Box<RawValue>>(resource, namespace, None).await? {
        // A controller that cannot read an object's conditions has written none.
        let Ok(Object { metadata, status }) = serde_json::from_str(raw.get()) else {
            continue;
        };
        let mut conditions = status.conditions.clone();
        tidy(&mut conditions);
        if conditions == status.conditions {
            continue;
        }
        let key = ObjectKey::new(metadata.namespace, metadata.name);
        let patch = json!({
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": {"conditions": conditions},
        });
        let request = Request::merge_patch(resource, &key, &patch).on(Subresource::Status);
        match client.send(request).await {
            Ok(_) => changed.push(key),
            Err(ApiError::NotFound(_)) => {}
            Err(conflict @ ApiError::Conflict(_)) => outcome = Err(conflict),
            Err(error) => return Err(error),
        }
    }
    outcome
}
