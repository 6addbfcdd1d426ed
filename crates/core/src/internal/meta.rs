//! The slim form of an object's metadata, with repeated strings shared.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Time;
use super::protobuf::{Field, Malformed, Merge, Message, message};
use crate::cache::Cached;
use crate::{ObjectKey, ResourceType};

/// Keeps a Job's pod until the Job has counted it.
pub const TRACKING_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

pub type Str = Arc<str>;

/// A `resourceVersion`. Only versions of one resource can be compared; one that is not a number reads as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub struct Meta {
    pub key: ObjectKey,
    pub uid: Str,
    pub version: Version,
    pub generation: i64,
    pub created: Time,
    /// The `deletionTimestamp`.
    pub deleted: Option<Time>,
    pub labels: Labels,
    pub controller: Option<Arc<OwnerRef>>,
    /// Whether it holds the tracking finalizer.
    pub tracked: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Str,
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

message!(OwnerRef { 1 kind, 3 name, 4 uid, 5 api_version, 6 controller, 7 block_owner_deletion });

/// A small, shared map of strings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Arc<[(Str, Str)]>);

/// Hands out one shared copy of equal values.
#[derive(Default)]
pub struct Interner {
    strings: Pool<str>,
    maps: Pool<[(Str, Str)]>,
    owners: Pool<OwnerRef>,
}

impl Version {
    pub fn parse(text: &str) -> Self {
        Self(text.parse().unwrap_or(0))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Meta {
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

    pub fn name(&self) -> &str {
        self.key.name()
    }
}

impl Cached for Meta {
    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, serde_json::Error> {
        Ok(RawMeta::of(json)?.slim(interner))
    }

    fn meta(&self) -> &Meta {
        self
    }
}

impl OwnerRef {
    pub fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }

    pub fn is_a(&self, resource: &ResourceType) -> bool {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        *self.kind == *resource.kind() && group == resource.group()
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl Interner {
    pub fn str(&mut self, text: &str) -> Str {
        self.strings.share(text, || text.into())
    }

    pub fn labels<'a>(&mut self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
        let pairs: Vec<_> = pairs.into_iter().map(|(key, value)| (self.str(key), self.str(value))).collect();
        Labels(self.maps.share(&pairs, || pairs.as_slice().into()))
    }
}

struct Pool<T: ?Sized>(HashSet<Arc<T>>);

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    fn share(&mut self, value: &T, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        if let Some(shared) = self.0.get(value) {
            return shared.clone();
        }
        // Unused values go whenever the table would otherwise grow; the headroom keeps that amortised.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|shared| Arc::strong_count(shared) > 1);
            self.0.reserve(self.0.len() / 4);
        }
        let shared = make();
        self.0.insert(shared.clone());
        shared
    }
}

/// A string borrowed from the reply unless it has escapes.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> Merge<'a> for Text<'a> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
        self.0.merge(field)
    }
}

/// A map of strings, borrowed.
#[derive(Default)]
pub(crate) struct Pairs<'a>(Vec<(Text<'a>, Text<'a>)>);

impl Pairs<'_> {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|pair| pair.0 == key).map(|pair| pair.1)
    }
}

impl<'a> Merge<'a> for Pairs<'a> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
        #[derive(Default)]
        struct Entry<'a> {
            key: Text<'a>,
            value: Text<'a>,
        }
        message!(Entry<'a> { 1 key, 2 value });
        field.message()?.read().map(|Entry { key, value }| self.0.push((key, value)))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Pairs<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of strings")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Pairs)
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct RawMeta<'a> {
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub uid: Text<'a>,
    pub resource_version: Text<'a>,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: i64,
    pub labels: Pairs<'a>,
    pub annotations: Pairs<'a>,
    pub owner_references: Vec<OwnerRef>,
    pub finalizers: Vec<Text<'a>>,
}

message!(RawMeta<'a> {
    1 name, 3 namespace, 5 uid, 6 resource_version, 7 generation, 8 creation_timestamp, 9 deletion_timestamp,
    10 deletion_grace_period_seconds, 11 labels, 12 annotations, 13 owner_references, 14 finalizers,
});

impl<'a> RawMeta<'a> {
    /// The metadata of a whole object.
    pub fn of(json: &'a [u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: RawMeta<'a>,
        }
        serde_json::from_slice(json).map(|object: Object| object.metadata)
    }

    pub fn of_message(object: Message<'a>) -> Result<Self, Malformed> {
        object.part(1)?.read()
    }

    pub fn slim(&self, interner: &mut Interner) -> Meta {
        let controller = self.owner_references.iter().find(|owner| owner.is_controller());
        Meta {
            key: ObjectKey::new(interner.str(&self.namespace), &*self.name),
            uid: Str::from(&*self.uid),
            version: Version::parse(&self.resource_version),
            generation: self.generation,
            created: self.creation_timestamp.unwrap_or_default(),
            deleted: self.deletion_timestamp,
            labels: interner.labels(self.labels.iter()),
            controller: controller.map(|owner| interner.owners.share(owner, || owner.clone().into())),
            tracked: self.finalizers.iter().any(|finalizer| &**finalizer == TRACKING_FINALIZER),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_are_shared_and_unused_ones_are_let_go() {
        let mut interner = Interner::default();
        let kept = interner.str("kept");
        (0..10_000).for_each(|n| drop(interner.str(&n.to_string())));
        assert!(Arc::ptr_eq(&kept, &interner.str("kept")));
        assert!(interner.strings.0.len() < 10);
    }
}
