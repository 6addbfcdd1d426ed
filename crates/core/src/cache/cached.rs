//! The form in which a cache keeps objects, and the changes that it announces.

use std::sync::Arc;

use crate::api::ApiError;
use crate::object::protobuf::Malformed;
use crate::object::{Decoder, Meta};

/// A type that a [`Cache`](super::Cache) can hold. It should keep only what some controller reads.
pub trait Cached: Send + Sync + Sized + 'static {
    /// Whether lists and watches ask for protobuf, for [`decode_protobuf`](Self::decode_protobuf).
    const READS_PROTOBUF: bool = false;

    /// Whether lists and watches may leave out all but the metadata.
    const READS_ONLY_METADATA: bool = false;

    /// Reads a whole object. One that cannot be read is logged, and left out of the cache.
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error>;

    /// Reads an object's protobuf message, without its envelope.
    fn decode_protobuf(_message: &[u8], _decoder: &mut Decoder) -> Result<Self, ApiError> {
        Err(Malformed.into())
    }

    /// Its metadata.
    fn meta(&self) -> &Meta;

    /// Whether it will never change in a way that matters. Such objects are indexed apart, so that an owner of many
    /// need not pass over them in every sync, unless they have a [followed](crate::controller::Watches::follow_finalizer) finalizer.
    fn is_settled(&self) -> bool {
        false
    }

    /// Whether no controller could tell it from its earlier state. If so, the change wakes no owner.
    fn looks_like(&self, _earlier: &Self) -> bool {
        false
    }
}

/// Metadata alone, for objects whose content does not matter.
impl Cached for Meta {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        decoder.meta(json)
    }

    fn meta(&self) -> &Meta {
        self
    }
}

/// A change that a cache has just applied.
pub enum Change<'a, T> {
    /// The object is new to the cache.
    Added(&'a Arc<T>),
    /// The object changed, and kept its UID.
    Updated {
        /// Its state before.
        old: &'a Arc<T>,
        /// Its state now.
        new: &'a Arc<T>,
    },
    /// It was deleted, or it can no longer be decoded.
    Removed(&'a Arc<T>),
}

impl<T> Change<'_, T> {
    /// The latest state known.
    pub fn object(&self) -> &Arc<T> {
        match self {
            Self::Added(object) | Self::Updated { new: object, .. } | Self::Removed(object) => object,
        }
    }
}
