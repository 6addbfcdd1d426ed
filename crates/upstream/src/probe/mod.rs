//! Asking whether one of upstream's controllers is on: it is exactly when it corrects the status of a probe.
//!
//! A probe lives beside oarsman's Lease, where no tenant can write, restore or block it. It also holds the last answer.

mod objects;

use oarsman_core::controller::{PROBE_LABEL, Permission};
use oarsman_core::object::{Decoder, ObjectKey, ResourceType};
use oarsman_core::{ApiClient, ApiError, Bytes, Client, Priority, Request, Subresource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::objects::{Inert, budgets};
use crate::survey::Leader;

/// Its value is a [`Note`] as JSON.
const ANNOTATION: &str = "oarsman/probe";

/// The probe of one controller, or its control.
pub struct Probe {
    resource: ResourceType,
    lease: ObjectKey,
    key: ObjectKey,
    inert: Inert,
}

/// Whether a controller runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// It does.
    On,
    /// It does not.
    Off,
}

/// A probe as it is stored.
#[derive(Clone, Debug)]
pub struct ProbeState {
    version: String,
    pub(crate) is_touched: bool,
    /// `None` if it has never been given its wrong status.
    note: Option<Note>,
}

/// Written along with the wrong status.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Note {
    /// The holder of upstream's Lease at the time, if it had one.
    leader: Option<String>,
    /// Whether that has had the time to answer, and has not.
    unanswered: bool,
}

impl Probe {
    /// For the controller of `resource` whose Lease is `lease`. `None` for a kind that upstream has no controller for.
    pub fn of(resource: &ResourceType, lease: &ObjectKey) -> Option<Self> {
        let key = lease.sibling(format!("{}-probe", lease.name()));
        Some(Self {
            inert: Inert::of(resource, key.name())?,
            resource: resource.clone(),
            lease: lease.clone(),
            key,
        })
    }

    /// All that it takes to ask, each with where. An empty name stands for any, since RBAC cannot limit a create by name.
    pub fn permissions(&self) -> Vec<(Permission, ObjectKey)> {
        let anywhere = self.key.sibling("");
        let mut permissions = vec![
            (
                Permission::on(self.resource.clone(), &["list", "watch"]),
                anywhere.clone(),
            ),
            (Permission::on(ResourceType::LEASE, &["get"]), self.lease.clone()),
        ];
        for resource in [self.resource.clone(), budgets()] {
            permissions.push((Permission::on(resource.clone(), &["create"]), anywhere.clone()));
            permissions.push((Permission::on(resource.clone(), &["get"]), self.key.clone()));
            permissions.push((Permission::on(resource, &["patch"]).part("status"), self.key.clone()));
        }
        permissions
    }

    /// `None` if there is none.
    pub async fn read(&self, client: &Client) -> Result<Option<ProbeState>, ApiError> {
        let object: Value = match send(client, Request::get(&self.resource, &self.key)).await {
            Err(ApiError::NotFound(_)) => return Ok(None),
            other => serde_json::from_slice(&other?)?,
        };
        let note = object["metadata"]["annotations"][ANNOTATION].as_str();
        Ok(Some(ProbeState {
            version: object["metadata"]["resourceVersion"]
                .as_str()
                .unwrap_or_default()
                .into(),
            is_touched: self.inert.is_corrected(&object["status"]),
            note: note.and_then(|text| serde_json::from_str(text).ok()),
        }))
    }

    /// What upstream's disruption controller answers, whichever of the others are on. It waits for the same caches.
    pub(crate) fn control(&self) -> Option<Self> {
        Self::of(&budgets(), &self.lease)
    }

    pub(crate) fn resource(&self) -> &ResourceType {
        &self.resource
    }

    pub(crate) fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// Gives it the wrong status, and makes it first if need be.
    pub(crate) async fn ask(&self, client: &Client, leader: &Leader) -> Result<(), ApiError> {
        let note = Note {
            leader: leader.identity().map(Into::into),
            unanswered: false,
        };
        let request = self.noting(&note, json!({"status": self.inert.wrong_status}))?;
        if let Err(error) = send(client, request.clone()).await {
            let ApiError::NotFound(_) = error else {
                return Err(error);
            };
            self.create(client).await?;
            send(client, request).await?;
        }
        Ok(())
    }

    /// Fails with a conflict if the probe has been touched since `state`.
    pub(crate) async fn note_unanswered(
        &self,
        client: &Client,
        state: &ProbeState,
        leader: &Leader,
    ) -> Result<(), ApiError> {
        let note = Note {
            leader: leader.identity().map(Into::into),
            unanswered: true,
        };
        let request = self.noting(&note, json!({"metadata": {"resourceVersion": state.version}}))?;
        send(client, request).await.map(drop)
    }

    fn noting(&self, note: &Note, mut patch: Value) -> Result<Request, ApiError> {
        patch["metadata"]["annotations"][ANNOTATION] = serde_json::to_string(note)?.into();
        Ok(Request::merge_patch(&self.resource, &self.key, &patch).on(Subresource::Status))
    }

    /// The Lease owns it, so that it goes when oarsman is uninstalled.
    async fn create(&self, client: &Client) -> Result<(), ApiError> {
        let mut metadata =
            json!({"name": self.key.name(), "namespace": self.key.namespace(), "labels": {PROBE_LABEL: "true"}});
        match send(client, Request::get(&ResourceType::LEASE, &self.lease)).await {
            Ok(lease) => {
                let uid = Decoder::default().meta(&lease)?.uid;
                let kind = ResourceType::LEASE;
                metadata["ownerReferences"] = json!([{"apiVersion": kind.api_version(), "kind": kind.kind(), "name": self.lease.name(), "uid": uid}]);
            }
            Err(ApiError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        let object = json!({"apiVersion": self.resource.api_version(), "kind": self.resource.kind(), "metadata": metadata, "spec": self.inert.spec});
        send(client, Request::create(&self.resource, &self.key, object.to_string()))
            .await
            .map(drop)
    }
}

impl ProbeState {
    /// What it shows of the process that leads upstream now. Upstream's flags change only with a restart.
    pub fn answer(&self, leader: &Leader) -> Option<Switch> {
        let note = self.note.as_ref()?;
        let has_same_leader = leader.identity().is_none() || leader.identity() == note.leader.as_deref();
        match (self.is_touched, note.unanswered) {
            (true, true) if self.contradicts(leader) => None,
            (true, _) if has_same_leader => Some(Switch::On),
            (false, true) if has_same_leader => Some(Switch::Off),
            _ => None,
        }
    }

    /// Whether it has been touched under the very leader that had left it alone. Either that was very slow, or the write
    /// is another program's.
    pub(crate) fn contradicts(&self, leader: &Leader) -> bool {
        let asked = self.note.as_ref().and_then(|note| note.leader.as_deref());
        self.shows_a_return() && asked.is_some() && asked == leader.identity()
    }

    /// Whether upstream has touched it since oarsman found its controller off, as happens on switching back.
    pub fn shows_a_return(&self) -> bool {
        self.is_touched && self.note.as_ref().is_some_and(|note| note.unanswered)
    }
}

/// No backlog of work may delay the question.
async fn send(client: &Client, request: Request) -> Result<Bytes, ApiError> {
    client.send(request.with_priority(Priority::Urgent)).await
}
