//! An object's `metadata` as it is on the wire, borrowed. A [`Decoder`](super::Decoder) makes the lasting form.

use serde::Deserialize;

use super::meta::OwnerRef;
use super::protobuf::{Malformed, Message, message};
use super::text::{Pairs, Text};
use super::time::Time;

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
}
