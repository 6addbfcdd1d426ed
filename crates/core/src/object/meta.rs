//! The slim form of an object's metadata: what controllers decide by, cheap to keep and to clone.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::protobuf::message;
use super::resource::{ObjectKey, ResourceType};
use super::time::Time;

/// A shared string.
pub type Str = Arc<str>;

/// A `resourceVersion`. Only versions of one resource can be compared; one that is not a number reads as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

/// An object's metadata.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Meta {
    /// Its namespace and name.
    pub key: ObjectKey,
    /// Tells it from an earlier or later object of the same name.
    pub uid: Str,
    /// Changes with every write.
    pub version: Version,
    /// Changes with the spec.
    pub generation: i64,
    /// The `creationTimestamp`.
    pub created: Time,
    /// The `deletionTimestamp`.
    pub deleted: Option<Time>,
    /// Its labels.
    pub labels: Labels,
    /// The owner reference that has `controller: true`.
    pub controller: Option<Arc<OwnerRef>>,
    /// What keeps it from going once it is deleted.
    pub finalizers: Finalizers,
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OwnerRef {
    /// Such as `apps/v1`.
    pub api_version: Str,
    /// Such as `StatefulSet`.
    pub kind: Str,
    /// The owner's name.
    pub name: Str,
    /// The owner's UID.
    pub uid: Str,
    /// See [`is_controller`](Self::is_controller).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    /// Whether a foreground deletion of the owner waits for this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

message!(OwnerRef { 1 kind, 3 name, 4 uid, 5 api_version, 6 controller, 7 block_owner_deletion });

/// A small, shared map of strings: labels, annotations and the like.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(pub(super) Arc<[(Str, Str)]>);

/// A shared list of finalizers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finalizers(pub(super) Arc<[Str]>);

impl Version {
    /// Above every version that a server gives.
    pub const MAX: Self = Self(u64::MAX);

    /// Reads the text of a `resourceVersion`.
    pub fn parse(text: &str) -> Self {
        Self(text.parse().unwrap_or(0))
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Meta {
    /// The object's name.
    pub fn name(&self) -> &str {
        self.key.name()
    }

    /// Whether its controller is an earlier object of this kind with the name of `owner`.
    pub fn belongs_to_predecessor_of(&self, kind: &ResourceType, owner: &Self) -> bool {
        let Some(controller) = &self.controller else {
            return false;
        };
        *controller.name == *owner.name() && controller.uid != owner.uid && controller.is_a(kind)
    }

    /// The reference that makes this object, of kind `resource`, another's controller.
    pub fn as_controller(&self, resource: &ResourceType) -> OwnerRef {
        OwnerRef {
            api_version: resource.api_version().into(),
            kind: resource.kind().into(),
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

impl OwnerRef {
    /// Whether the owner is the one that manages the object. At most one is.
    pub fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }

    /// Whether the owner is of this kind, in any version of its group.
    pub fn is_a(&self, resource: &ResourceType) -> bool {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        *self.kind == *resource.kind() && group == resource.group()
    }
}

impl Labels {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Keys and values, in the order in which the server sent them.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl Finalizers {
    /// Whether `name` is among them.
    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|finalizer| finalizer == name)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Their names.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }
}
