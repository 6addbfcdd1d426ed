//! Where a reflector's objects become one cache's type. Several caches of one resource share a reflector.

use std::any::Any;

use tracing::warn;

use super::cached::Cached;
use super::encoded::Encoded;
use super::{Cache, Undecodable};
use crate::api::{ApiError, Reply};
use crate::object::{Decoder, Meta, Version};

/// A [`Decoding`], whatever its cache holds.
pub(super) trait Feed: Any + Send + Sync {
    /// The least that it needs of each object.
    fn reads(&self, reply: Reply) -> bool;
    /// Takes on the settings that controllers have given the cache. Call it before the first object.
    fn start(&mut self);
    fn len(&self) -> usize;
    /// Returns the object's version.
    fn put(&mut self, object: Encoded, list: u64) -> Result<Version, ApiError>;
    fn remove(&mut self, object: Encoded) -> Result<Version, ApiError>;
    fn end_list(&self, list: u64);
}

pub(super) struct Decoding<T: Cached> {
    pub cache: Cache<T>,
    pub decoder: Decoder,
}

impl<T: Cached> Decoding<T> {
    /// Acting on the last readable state would be acting on a spec that has since changed.
    fn remove_undecodable(&mut self, object: Encoded) -> Result<Meta, ApiError> {
        let meta = object.meta(&mut self.decoder)?;
        self.cache.remove(&meta.key, None);
        Ok(meta)
    }
}

impl<T: Cached> Feed for Decoding<T> {
    fn reads(&self, reply: Reply) -> bool {
        match reply {
            Reply::Metadata => T::READS_ONLY_METADATA,
            Reply::Protobuf => T::READS_PROTOBUF,
            Reply::Full => true,
        }
    }

    fn start(&mut self) {
        self.decoder = self.cache.decoder();
    }

    fn len(&self) -> usize {
        self.cache.0.store.lock().len()
    }

    fn put(&mut self, object: Encoded, list: u64) -> Result<Version, ApiError> {
        match object.decode::<T>(&mut self.decoder) {
            Ok(decoded) => {
                let version = decoded.meta().version;
                self.cache.put(decoded, list);
                Ok(version)
            }
            Err(error) => {
                let meta = self.remove_undecodable(object)?;
                let version = meta.version;
                warn!(kind = self.cache.resource().kind(), object = %meta.key, %error, "leaving the object alone");
                self.cache.note_undecodable(Undecodable { meta, error, list });
                Ok(version)
            }
        }
    }

    fn remove(&mut self, object: Encoded) -> Result<Version, ApiError> {
        let Ok(last) = object.decode::<T>(&mut self.decoder) else {
            return Ok(self.remove_undecodable(object)?.version);
        };
        let Meta { key, version, .. } = last.meta().clone();
        self.cache.remove(&key, Some(last));
        Ok(version)
    }

    fn end_list(&self, list: u64) {
        self.cache.remove_missing_from(list);
    }
}

impl<T: Cached> Drop for Decoding<T> {
    fn drop(&mut self) {
        self.cache.drop_handlers();
    }
}
