//! What a controller has concluded about upstream's, kept on its Lease for whoever leads next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

use super::survey::Leader;
use crate::api::{ApiClient, ApiError, Client, Priority, Request};
use crate::object::{ObjectKey, ResourceType, Time};

/// Its value is a [`Verdict`] as JSON.
const ANNOTATION: &str = "oarsman-verdict";
const LEASE: &ResourceType = &ResourceType::LEASE;

/// Whether one of upstream's controllers is on. Upstream's flags change only with a restart, so a verdict holds for as
/// long as the same process leads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verdict {
    /// What was concluded.
    pub upstream: Switch,
    /// The holder of upstream's Lease at the time, if one could be seen.
    pub(super) holder: Option<String>,
    /// The newest status that upstream had written by then. A newer one overturns `Off`.
    pub(super) last_status: Option<Time>,
}

/// Whether a controller runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Switch {
    /// It does.
    On,
    /// It does not.
    Off,
}

/// Where one controller's verdict is kept. Failures cost the next leader a wait, and nothing more.
pub(in crate::controller) struct VerdictStore {
    pub client: Client,
    /// `None` to keep it nowhere.
    pub lease: Option<ObjectKey>,
}

#[derive(Deserialize)]
struct RawLease {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Verdict {
    /// Reads the verdict on one of our Leases. One that cannot be parsed counts as none.
    pub async fn read(client: &Client, lease: &ObjectKey) -> Result<Option<Self>, ApiError> {
        let request = Request::get(LEASE, lease).with_priority(Priority::Urgent);
        let lease: RawLease = match client.call(request).await {
            Err(ApiError::NotFound(_)) => return Ok(None),
            other => other?,
        };
        let text = lease.metadata.annotations.get(ANNOTATION);
        Ok(text.and_then(|text| serde_json::from_str(text).ok()))
    }

    /// Whether it still holds, since no other process is seen to lead upstream.
    pub fn holds_under(&self, leader: &Leader) -> bool {
        leader.identity().is_none() || leader.identity() == self.holder.as_deref()
    }
}

impl VerdictStore {
    pub(super) async fn load(&self) -> Option<Verdict> {
        Verdict::read(&self.client, self.lease.as_ref()?).await.ok()?
    }

    /// Says whether there is no need to try again.
    pub(super) async fn save(&self, verdict: &Verdict) -> bool {
        let Some(lease) = &self.lease else { return true };
        let Err(error) = self.write(lease, verdict).await else {
            return true;
        };
        let is_final = matches!(error, ApiError::Forbidden(_) | ApiError::NotFound(_));
        if is_final {
            warn!(%lease, %error, "cannot keep what is known of upstream, so a restart may wait for it again");
        }
        is_final
    }

    async fn write(&self, lease: &ObjectKey, verdict: &Verdict) -> Result<(), ApiError> {
        let send = |request: Request| self.client.send(request.with_priority(Priority::Urgent));
        let annotations = json!({ANNOTATION: serde_json::to_string(verdict)?});
        let patch = json!({"metadata": {"annotations": annotations}});
        match send(Request::merge_patch(LEASE, lease, &patch)).await {
            // Without an election nothing else creates it.
            Err(ApiError::NotFound(_)) => {}
            other => return other.map(drop),
        }
        let metadata = json!({"name": lease.name(), "namespace": lease.namespace(), "annotations": annotations});
        let body = json!({"apiVersion": LEASE.api_version(), "kind": LEASE.kind(), "metadata": metadata});
        send(Request::create(LEASE, lease, body.to_string())).await.map(drop)
    }
}
