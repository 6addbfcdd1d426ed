//! A workload as its controller reads it.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::meta::{RawMeta, Text};
use super::{Interner, Labels, Meta, Selector, Time};
use crate::cache::Cached;

/// The name under which the API server records upstream's writes.
pub const UPSTREAM_MANAGER: &str = "kube-controller-manager";

pub trait OwnerSpec: DeserializeOwned + Send + Sync + 'static {
    fn selector(&self) -> &Selector;
}

#[derive(Debug)]
pub struct Owner<Spec, Status> {
    pub meta: Meta,
    pub annotations: Labels,
    pub spec: Spec,
    pub status: Status,
    /// When upstream last wrote a status field that still stands.
    pub upstream_wrote: Option<Time>,
}

/// A count of seconds from a spec. Negative ones, which the server refuses, read as 0.
pub fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().max(0).unsigned_abs())
}

impl<Spec: OwnerSpec, Status: DeserializeOwned + Default + Send + Sync + 'static> Cached for Owner<Spec, Status> {
    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Raw<'a, Spec, Status> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            spec: Spec,
            status: Option<Status>,
        }
        #[derive(Deserialize)]
        struct Metadata<'a> {
            #[serde(borrow, default, rename = "managedFields")]
            writers: Vec<Writer<'a>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, bound(deserialize = "'de: 'a"))]
        struct Writer<'a> {
            manager: Text<'a>,
            subresource: Text<'a>,
            time: Option<Time>,
        }

        let (meta, raw): (_, Raw<Spec, Status>) = (RawMeta::of(json)?, serde_json::from_slice(json)?);
        let by_upstream = |writer: &&Writer| &*writer.manager == UPSTREAM_MANAGER && &*writer.subresource == "status";
        Ok(Self {
            meta: meta.slim(interner),
            annotations: interner.labels(meta.annotations.iter()),
            spec: raw.spec,
            status: raw.status.unwrap_or_default(),
            upstream_wrote: raw.metadata.writers.iter().filter(by_upstream).filter_map(|writer| writer.time).max(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl<Spec, Status> Owner<Spec, Status> {
    /// Reads an opt-in annotation. One that cannot be parsed reads as absent and adds to `complaints`.
    pub fn option<T>(
        &self,
        name: &str,
        parse: fn(&str) -> Result<T, String>,
        complaints: &mut Vec<String>,
    ) -> Option<T> {
        let parsed = parse(self.annotations.get(name)?.trim());
        parsed.map_err(|why| complaints.push(format!("Ignoring the annotation {name}: {why}"))).ok()
    }
}

/// For `skip_serializing_if` on counters that the server omits at 0.
pub fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A length as a status counter.
pub fn counter(length: usize) -> i32 {
    i32::try_from(length).unwrap_or(i32::MAX)
}

/// A count from a spec or status as a length. Negative ones, which the server refuses, read as 0.
pub fn length(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}
