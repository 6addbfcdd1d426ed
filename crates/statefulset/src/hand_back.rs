//! Removing what upstream would neither update nor remove.

use oarsman_core::controller::{Failure, tidy_conditions};
use oarsman_core::object::Conditions;

use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};

use crate::growth::CLAIMS_GROWN;
use crate::status::{ALL_AVAILABLE, AVAILABLE, SOME_UNAVAILABLE};

/// Removes oarsman's `Available`, `ClaimsGrown` and `ReplicaFailure` conditions from the StatefulSets of `namespace`, or of all if it
/// is empty, and returns the sets that had one. Run it after stopping the controller for good.
pub async fn remove_conditions(client: &Client, namespace: &str) -> Result<Vec<ObjectKey>, ApiError> {
    tidy_conditions(client, &ResourceType::STATEFUL_SET, namespace, remove_ours).await
}

fn remove_ours(conditions: &mut Conditions) {
    Failure::remove_from(conditions);
    conditions.remove(CLAIMS_GROWN);
    let available = conditions.get(AVAILABLE);
    if available.is_some_and(|one| [ALL_AVAILABLE, SOME_UNAVAILABLE].contains(&one.reason.as_str())) {
        conditions.remove(AVAILABLE);
    }
}
