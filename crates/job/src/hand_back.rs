//! Removing what upstream would neither update nor remove.

use oarsman_core::controller::{Failure, tidy_conditions};
use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};

/// Removes oarsman's `ReplicaFailure` condition from the Jobs of `namespace`, or of all if it is empty, and returns the
/// Jobs that had one. Run it after stopping the controller for good.
pub async fn remove_conditions(client: &Client, namespace: &str) -> Result<Vec<ObjectKey>, ApiError> {
    tidy_conditions(client, &ResourceType::JOB, namespace, Failure::remove_from).await
}
