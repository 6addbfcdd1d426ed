//! Reads and writes one Lease. Every update is locked by `resourceVersion`, and keeps the fields that we do not know.

use std::collections::BTreeMap;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::api::{ApiClient, ApiError, Client, Priority, Request, Verb, WatchRequest};
use crate::object::{ObjectKey, ResourceType, Str};

/// The duration that a leader leaves on a Lease that it gives up.
pub(super) const RELEASED_SECONDS: i32 = 1;
const LEASE: &ResourceType = &ResourceType::LEASE;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lease {
    pub metadata: LeaseMeta,
    #[serde(default)]
    pub spec: Record,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LeaseMeta {
    pub uid: Str,
    pub resource_version: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// A Lease's `spec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// Empty if the Lease is free.
    pub holder_identity: String,
    pub lease_duration_seconds: i32,
    pub acquire_time: Option<String>,
    pub renew_time: Option<String>,
    pub lease_transitions: i32,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Record {
    /// A record that has just been renewed, with `identity` as its holder from then on.
    pub fn claimed_by(self, identity: &str) -> Self {
        let transitions = i32::from(self.holder_identity != identity);
        Self {
            holder_identity: identity.into(),
            acquire_time: self.renew_time.clone(),
            lease_transitions: self.lease_transitions.saturating_add(transitions),
            ..self
        }
    }
}

pub(crate) struct LeaseClient {
    pub key: ObjectKey,
    pub client: Client,
}

impl LeaseClient {
    pub(super) async fn read(&self) -> Result<Option<Lease>, ApiError> {
        match self.send(Request::get(LEASE, &self.key)).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn create(&self, record: &Record) -> Result<Lease, ApiError> {
        let metadata = json!({"name": self.key.name(), "namespace": self.key.namespace()});
        let body = json!({"apiVersion": LEASE.api_version(), "kind": "Lease", "metadata": metadata, "spec": record});
        self.send(Request::create(LEASE, &self.key, body.to_string())).await
    }

    /// Stores `lease`, unless the stored one has changed since that was read. An overloaded server reserves capacity for
    /// leader election, but not for a PATCH.
    pub(super) async fn update(&self, lease: &Lease) -> Result<Lease, ApiError> {
        let body = serde_json::to_vec(lease)?;
        self.send(Request::new(Verb::Replace, LEASE, &self.key, body)).await
    }

    /// Completes when the Lease changes. If it cannot be watched, the caller's polling has to do.
    pub(super) async fn changed_since(&self, version: String) {
        let request = WatchRequest {
            key: self.key.clone(),
            ..WatchRequest::new(LEASE, "").since(version)
        };
        if let Ok(mut events) = self.client.watch(request).await
            && let Some(Ok(_)) = events.next().await
        {
            return;
        }
        std::future::pending::<()>().await;
    }

    async fn send(&self, request: Request) -> Result<Lease, ApiError> {
        self.client.call(request.with_priority(Priority::Urgent)).await
    }
}
