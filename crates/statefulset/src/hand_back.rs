//! Removing what upstream would neither update nor remove.

use oarsman_core::internal::{Conditions, Meta};
use oarsman_core::{ApiClient, ApiError, Client, ObjectKey, Request, ResourceType, Subresource};
use serde_json::json;

use crate::set::StatefulSet;
use crate::status::{AVAILABLE, OUR_REASONS, REPLICA_FAILURE};

/// Tries for each set, since upstream may be writing its status at the same time.
const TRIES: usize = 5;

/// Removes oarsman's `Available` and `ReplicaFailure` conditions from the StatefulSets of `namespace`, or of all if it
/// is empty, and returns the sets that had one. Run it after stopping the controller for good.
pub async fn remove_conditions(client: &Client, namespace: &str) -> Result<Vec<ObjectKey>, ApiError> {
    let (mut changed, mut tries) = (Vec::new(), 1..=TRIES);
    loop {
        let sets =
            oarsman_core::internal::list::<StatefulSet>(client, &ResourceType::STATEFUL_SET, namespace, None).await?;
        let mut conflict = None;
        for set in sets {
            let (Meta { key, version, .. }, conditions) = (&set.meta, without_ours(&set.status.conditions));
            if conditions == set.status.conditions {
                continue;
            }
            let patch =
                json!({"metadata": {"resourceVersion": version.to_string()}, "status": {"conditions": conditions}});
            match client
                .send(Request::merge_patch(&ResourceType::STATEFUL_SET, key, &patch).on(Subresource::Status))
                .await
            {
                Ok(_) => changed.push(key.clone()),
                Err(ApiError::NotFound(_)) => {}
                Err(error @ ApiError::Conflict(_)) => conflict = Some(error),
                Err(error) => return Err(error),
            }
        }
        match conflict {
            None => return Ok(changed),
            Some(error) => tries.next().ok_or(error)?,
        };
    }
}

fn without_ours(conditions: &Conditions) -> Conditions {
    let mut rest = conditions.clone();
    for kind in [AVAILABLE, REPLICA_FAILURE] {
        if conditions.get(kind).is_some_and(|condition| OUR_REASONS.contains(&condition.reason.as_str())) {
            rest.remove(kind);
        }
    }
    rest
}
