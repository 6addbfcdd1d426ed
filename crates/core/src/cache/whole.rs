//! Whole objects of any type in a cache.

use std::ops::Deref;

use serde::de::DeserializeOwned;

use super::cached::Cached;
use crate::object::{Decoder, Meta};

/// Lets a [`Cache`](super::Cache) hold a k8s-openapi type, or any other that can be deserialised. It derefs to that.
#[derive(Debug)]
pub struct Whole<K> {
    meta: Meta,
    object: K,
}

impl<K: DeserializeOwned + Send + Sync + 'static> Cached for Whole<K> {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        Ok(Self {
            meta: decoder.meta(json)?,
            object: serde_json::from_slice(json)?,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl<K> Deref for Whole<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}
