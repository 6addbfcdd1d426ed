//! Events as the server holds them, for those who read what a controller has reported.

use serde::Deserialize;

use crate::cache::Cached;
use crate::object::{Decoder, Meta, OwnerRef, Str, Time};

/// An event in a cache. [`Cache::owned_by`](crate::cache::Cache::owned_by) finds those about an object.
#[derive(Debug)]
#[non_exhaustive]
pub struct StoredEvent {
    /// Its metadata, with the UID of the object that it is about in place of a controller.
    pub meta: Meta,
    /// Whether its type is `Warning`.
    pub is_warning: bool,
    /// One word in CamelCase.
    pub reason: String,
    /// What happened, in a sentence.
    pub message: String,
    /// When it last happened.
    pub time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawEvent {
    involved_object: Involved,
    r#type: String,
    reason: String,
    message: String,
    last_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    uid: Str,
}

impl Cached for StoredEvent {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let raw: RawEvent = serde_json::from_slice(json)?;
        let subject = OwnerRef {
            uid: raw.involved_object.uid,
            ..OwnerRef::default()
        };
        let mut meta = decoder.meta(json)?;
        meta.controller = Some(subject.into());
        Ok(Self {
            meta,
            is_warning: raw.r#type == "Warning",
            reason: raw.reason,
            message: raw.message,
            time: raw.last_timestamp,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
