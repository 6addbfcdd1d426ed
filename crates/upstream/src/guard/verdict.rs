//! What a controller has concluded about upstream's, kept on its Lease for whoever leads next.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use crate::survey::Leader;
use oarsman_core::object::{ObjectKey, ResourceType, Time};
use oarsman_core::{ApiClient, ApiError, Client, Priority, Request};

/// Its value is a [`Verdict`] as JSON.
const ANNOTATION: &str = "oarsman-verdict";
const RETRY: Duration = Duration::from_secs(2);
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

/// One controller's verdict, and its copy on the Lease. A failure to store it costs the next leader a wait.
pub(crate) struct VerdictStore {
    client: Client,
    /// `None` to keep it in memory alone.
    lease: Option<ObjectKey>,
    current: watch::Sender<Option<Verdict>>,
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
    pub fn new(client: Client, lease: Option<ObjectKey>) -> Self {
        Self {
            client,
            lease,
            current: watch::Sender::new(None),
        }
    }

    /// The verdict, if it still holds under this leader.
    pub(super) fn under(&self, leader: &Leader) -> Option<Verdict> {
        self.current
            .borrow()
            .clone()
            .filter(|verdict| verdict.holds_under(leader))
    }

    pub(super) fn set_on(&self, leader: &Leader) {
        self.set(Switch::On, leader, None);
    }

    pub(super) fn set_off(&self, leader: &Leader, last_status: Option<Time>) {
        self.set(Switch::Off, leader, last_status);
    }

    /// Takes on what the last leader stored, and returns a future that stores each later change.
    pub(super) async fn load(&self) -> impl Future<Output = ()> {
        if let Some(lease) = &self.lease {
            self.current
                .send_replace(Verdict::read(&self.client, lease).await.unwrap_or_default());
        }
        let mut verdicts = self.current.subscribe();
        async move {
            while verdicts.changed().await.is_ok() {
                while !self.try_to_store().await {
                    sleep(RETRY).await;
                }
            }
        }
    }

    fn set(&self, upstream: Switch, leader: &Leader, last_status: Option<Time>) {
        // A newest status that has since been overwritten or deleted is no reason to write again.
        let known = self.under(leader);
        if known.is_some_and(|known| known.upstream == upstream && known.last_status >= last_status) {
            return;
        }
        self.current.send_replace(Some(Verdict {
            upstream,
            holder: leader.identity().map(Into::into),
            last_status,
        }));
    }

    /// Says whether there is no need to try again.
    async fn try_to_store(&self) -> bool {
        let verdict = self.current.borrow().clone();
        let (Some(lease), Some(verdict)) = (&self.lease, verdict) else {
            return true;
        };
        match self.write(lease, &verdict).await {
            Ok(()) => true,
            Err(error @ (ApiError::Forbidden(_) | ApiError::NotFound(_))) => {
                warn!(%lease, %error, "cannot keep what is known of upstream, so a restart may wait for it again");
                true
            }
            Err(_) => false,
        }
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
