//! What can be asked of an API server.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;

use super::backlog::{Backlog, Waiting};
use super::error::ApiError;
use super::fence::Fence;
use crate::object::{Meta, ObjectKey, ResourceType};

/// One request other than a watch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What to do.
    pub verb: Verb,
    /// The kind of object.
    pub resource: ResourceType,
    /// The object. The name is empty for a list and may be for a create; the namespace is empty for a list of all.
    pub key: ObjectKey,
    /// The part of the object addressed, if not the whole.
    pub subresource: Option<Subresource>,
    /// JSON: the object, the patch or the delete options. Empty for a read.
    pub body: Bytes,
    /// How much of the object the caller reads.
    pub reply: Reply,
    /// Who goes first when requests have to wait.
    pub priority: Priority,
    /// If set, the request must not be sent once this fence has closed.
    pub fence: Option<Fence>,
    /// If set, the server checks and answers a write as usual, and stores nothing. A backend must pass this on. One that
    /// ignores it leaves an inert PodTemplate, `oarsman-dry-run`, where the StatefulSet controller asked about defaults.
    pub dry_run: bool,
    /// If set, the server refuses a field that it does not know. Otherwise it drops that.
    pub is_strict: bool,
    /// Under whose name the server records the fields that a write sets. An apply needs one.
    pub field_manager: Option<String>,
    /// That of the client that it was given to.
    pub(crate) backlog: Option<Arc<Backlog>>,
}

/// The action of a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A consistent read of one object.
    Get,
    /// A consistent read of one page of objects.
    List(ListOptions),
    /// `POST`.
    Create,
    /// `PUT`.
    Replace,
    /// `PATCH`.
    Patch(PatchKind),
    /// `DELETE`.
    Delete,
}

/// How a patch is merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PatchKind {
    /// JSON merge patch: lists are replaced whole, and `null` removes.
    Merge,
    /// Strategic merge patch. Custom resources refuse it.
    Strategic,
    /// JSON patch: a list of operations, of which a `test` can make the others conditional.
    Json,
    /// Server-side apply. It creates the object if there is none, and fails with a conflict on a field of another manager.
    Apply,
    /// The same, but it takes such fields over.
    ForcedApply,
}

/// A part of an object with an endpoint of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subresource {
    /// `/status`.
    Status,
    /// `/scale`.
    Scale,
    /// A pod's `/binding`.
    Binding,
    /// A pod's `/resize`.
    Resize,
}

/// How much of a reply the caller reads. A server may send more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// The whole object.
    Full,
    /// Only `metadata`, which is cheaper for the server.
    Metadata,
    /// The whole object, in Kubernetes' protobuf, which starts with `k8s\0`, or else in JSON. For lists and watches.
    /// A backend may ignore it. [`Client`](crate::Client) reads only JSON, so whoever asks for this decodes the bytes.
    Protobuf,
}

/// A request's claim on the client's request budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Priority {
    /// Gives way to all other work. For events.
    Background,
    /// Namespaces take turns, and within one it is first come, first served.
    Normal,
    /// Never waits and gives up early, since a late answer is useless. For Leases.
    Urgent,
}

/// What happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Propagation {
    /// They are deleted after it.
    Background,
    /// They are deleted before it.
    Foreground,
    /// They lose their owner reference and stay.
    Orphan,
}

/// Which objects a list returns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListOptions {
    /// As in `kubectl get -l`.
    pub label_selector: Option<String>,
    /// As in `kubectl get --field-selector`.
    pub field_selector: Option<String>,
    /// The most objects in one page.
    pub limit: Option<u32>,
    /// The `continue` token of the page before.
    pub continue_token: Option<String>,
}

/// A watch of one resource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WatchRequest {
    /// The kind of object.
    pub resource: ResourceType,
    /// An empty namespace or name matches all.
    pub key: ObjectKey,
    /// As in `kubectl get -l`.
    pub label_selector: Option<String>,
    /// As in `kubectl get --field-selector`.
    pub field_selector: Option<String>,
    /// Changes after this `resourceVersion` are sent. Without one, existing objects come first, as additions,
    /// which a server on an older etcd refuses.
    pub since: Option<String>,
    /// How each object is read. A backend may give whole objects for `Metadata`.
    pub reply: Reply,
    /// Asks for a bookmark within a few seconds. The watch may end soon after, and a backend may ignore this.
    pub early_bookmark: bool,
}

impl Request {
    /// The longest that a write can take, from the moment that it is sent. An API server allows admission 34 s.
    pub const WRITE_LIFETIME: Duration = Duration::from_secs(40);

    /// A request with every option at its default.
    pub fn new(verb: Verb, resource: &ResourceType, key: &ObjectKey, body: impl Into<Bytes>) -> Self {
        Self {
            verb,
            resource: resource.clone(),
            key: key.clone(),
            subresource: None,
            body: body.into(),
            reply: Reply::Full,
            priority: Priority::Normal,
            fence: None,
            dry_run: false,
            is_strict: false,
            field_manager: None,
            backlog: None,
        }
    }

    /// Reads one object.
    pub fn get(resource: &ResourceType, key: &ObjectKey) -> Self {
        Self::new(Verb::Get, resource, key, Bytes::new())
    }

    /// Reads one page of a namespace's objects, or of all if `namespace` is empty.
    pub fn list(resource: &ResourceType, namespace: &str, options: ListOptions) -> Self {
        Self::new(
            Verb::List(options),
            resource,
            &ObjectKey::new(namespace, ""),
            Bytes::new(),
        )
    }

    /// Creates the object in `body`.
    pub fn create(resource: &ResourceType, key: &ObjectKey, body: impl Into<Bytes>) -> Self {
        Self::new(Verb::Create, resource, key, body)
    }

    /// Applies a JSON merge patch.
    pub fn merge_patch(resource: &ResourceType, key: &ObjectKey, patch: &serde_json::Value) -> Self {
        Self::new(Verb::Patch(PatchKind::Merge), resource, key, patch.to_string())
    }

    /// Applies a strategic merge patch.
    pub fn strategic_patch(resource: &ResourceType, key: &ObjectKey, patch: &serde_json::Value) -> Self {
        Self::new(Verb::Patch(PatchKind::Strategic), resource, key, patch.to_string())
    }

    /// Applies a JSON patch. If a `test` fails, the server answers 422.
    pub fn json_patch(resource: &ResourceType, key: &ObjectKey, operations: &serde_json::Value) -> Self {
        Self::new(Verb::Patch(PatchKind::Json), resource, key, operations.to_string())
    }

    /// Applies `object` on the server's side, and takes over those of its fields that others have set.
    pub fn apply(resource: &ResourceType, key: &ObjectKey, object: &serde_json::Value, field_manager: &str) -> Self {
        Self {
            field_manager: Some(field_manager.into()),
            ..Self::new(Verb::Patch(PatchKind::ForcedApply), resource, key, object.to_string())
        }
    }

    /// Deletes the object with this UID. A namesake with another UID answers with a conflict.
    pub fn delete(resource: &ResourceType, key: &ObjectKey, uid: &str, propagation: Propagation) -> Self {
        let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": propagation});
        Self::new(Verb::Delete, resource, key, options.to_string())
    }

    /// Deletes the object with this UID, and names no policy for its dependents. The object's own `orphan` or
    /// `foregroundDeletion` finalizer then decides, which a named policy would override.
    pub fn delete_by_uid(resource: &ResourceType, key: &ObjectKey, uid: &str) -> Self {
        Self::new(
            Verb::Delete,
            resource,
            key,
            json!({"preconditions": {"uid": uid}}).to_string(),
        )
    }

    /// As [`delete_by_uid`](Self::delete_by_uid), for a deletion that rests on the object's state. One that has changed
    /// since answers with a conflict.
    pub fn delete_if_unchanged(resource: &ResourceType, object: &Meta) -> Self {
        let options = json!({"preconditions": {"uid": object.uid, "resourceVersion": object.version.to_string()}});
        Self::new(Verb::Delete, resource, &object.key, options.to_string())
    }

    /// Asks what the server would make of a write, without storing it.
    pub fn as_dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Addresses a subresource.
    pub fn on(mut self, subresource: Subresource) -> Self {
        self.subresource = Some(subresource);
        self
    }

    /// Asks for a reply with `metadata` alone.
    pub fn metadata_only(mut self) -> Self {
        self.reply = Reply::Metadata;
        self
    }

    /// Sets the priority.
    pub fn with_priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// Whether it can change anything.
    pub fn is_write(&self) -> bool {
        !self.dry_run && !matches!(self.verb, Verb::Get | Verb::List(_))
    }

    /// Fails with [`ApiError::Fenced`] if the request may no longer be sent.
    pub fn check_fence(&self) -> Result<(), ApiError> {
        if self.fence.as_ref().is_none_or(Fence::is_open) {
            Ok(())
        } else {
            Err(ApiError::Fenced)
        }
    }

    /// For a backend to call when it holds the request back. While the guard lives, controllers know that starting
    /// more work in this namespace would only lengthen the line.
    pub fn begin_waiting(&self) -> Option<Waiting> {
        if self.priority != Priority::Normal {
            return None;
        }
        Some(self.backlog.as_ref()?.join(&self.key.namespace))
    }
}

impl WatchRequest {
    /// How long a backend should ask the server to keep a watch open. A cache takes an end at any other time for a gap,
    /// and stops syncs until it has caught up.
    pub const LENGTH: Duration = Duration::from_secs(25);

    /// Watches a namespace's objects, or all if `namespace` is empty.
    pub fn new(resource: &ResourceType, namespace: &str) -> Self {
        Self {
            resource: resource.clone(),
            key: ObjectKey::new(namespace, ""),
            label_selector: None,
            field_selector: None,
            since: None,
            reply: Reply::Full,
            early_bookmark: false,
        }
    }

    /// Starts after this `resourceVersion`.
    pub fn since(mut self, version: impl Into<String>) -> Self {
        self.since = Some(version.into());
        self
    }

    pub(crate) fn with_early_bookmark(mut self) -> Self {
        self.early_bookmark = true;
        self
    }
}

impl Subresource {
    /// The last segment of its path.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Scale => "scale",
            Self::Binding => "binding",
            Self::Resize => "resize",
        }
    }
}

impl PatchKind {
    /// The `Content-Type` that announces it.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Merge => "application/merge-patch+json",
            Self::Apply | Self::ForcedApply => "application/apply-patch+yaml",
            Self::Json => "application/json-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
        }
    }
}
