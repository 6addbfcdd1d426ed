//! An object of which only some annotations matter.

use super::cached::Cached;
use crate::object::{Decoder, Labels, Meta, RawMeta};

pub(crate) struct Annotated {
    pub meta: Meta,
    /// Only those that the cache has been asked to [keep](super::Cache::keep_annotations).
    pub annotations: Labels,
}

impl Cached for Annotated {
    const READS_ONLY_METADATA: bool = true;

    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let raw = RawMeta::of(json)?;
        Ok(Self {
            meta: decoder.slim(&raw),
            annotations: decoder.kept_annotations(&raw),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
