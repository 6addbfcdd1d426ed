//! The slim view of a node: what decides which pods belong on it.

use super::wire::RawNode;
use crate::api::ApiError;
use crate::cache::Cached;
use crate::object::protobuf::Message;
use crate::object::{Decoder, Meta, Str};

/// What controllers read of a node. A heartbeat changes none of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// Its metadata.
    pub meta: Meta,
    /// What keeps pods off it.
    pub taints: Box<[Taint]>,
    /// Whether its `Ready` condition is false or unknown.
    pub is_unready: bool,
    /// Changes when it reboots.
    pub boot_id: Str,
}

/// One of a node's taints.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Taint {
    /// Its key.
    pub key: Str,
    /// It can be empty.
    pub value: Str,
    /// Such as `NoSchedule`.
    pub effect: Str,
}

impl Cached for Node {
    const READS_PROTOBUF: bool = true;

    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        Ok(slim(&serde_json::from_slice(json)?, decoder))
    }

    fn decode_protobuf(message: &[u8], decoder: &mut Decoder) -> Result<Self, ApiError> {
        Ok(slim(&Message(message).read()?, decoder))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn looks_like(&self, earlier: &Self) -> bool {
        let mut same = earlier.clone();
        same.meta.version = self.meta.version;
        *self == same
    }
}

fn slim(raw: &RawNode, decoder: &mut Decoder) -> Node {
    let mut conditions = raw.status.conditions.iter();
    let taints = raw.spec.taints.iter().map(|taint| Taint {
        key: decoder.str(&taint.key),
        value: decoder.str(&taint.value),
        effect: decoder.str(&taint.effect),
    });
    Node {
        taints: taints.collect(),
        meta: decoder.slim(&raw.metadata),
        is_unready: conditions.any(|condition| &*condition.r#type == "Ready" && &*condition.status != "True"),
        boot_id: decoder.str(&raw.status.node_info.boot_id),
    }
}
