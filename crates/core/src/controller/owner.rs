//! An owner as its controller reads it: slim metadata, and the parts of spec and status that it declares.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cache::Cached;
use crate::object::{Decoder, Labels, Meta, RawMeta, Text, Time};

/// The name under which the API server records kube-controller-manager's writes.
pub const UPSTREAM_MANAGER: &str = "kube-controller-manager";

/// An object that a [`Workload`](super::Workload) manages.
#[derive(Debug)]
#[non_exhaustive]
pub struct Owner<Spec, Status> {
    /// Its metadata.
    pub meta: Meta,
    /// All of its annotations.
    pub annotations: Labels,
    /// What is asked for.
    pub spec: Spec,
    /// What is stored, or the default if nothing is.
    pub status: Status,
    /// When kube-controller-manager last wrote a status field that still stands.
    pub(super) upstream_wrote: Option<Time>,
}

#[derive(Deserialize)]
struct RawOwner<'a, Spec, Status> {
    #[serde(borrow)]
    metadata: ManagedFields<'a>,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct ManagedFields<'a> {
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

impl<Spec, Status> Cached for Owner<Spec, Status>
where
    Spec: DeserializeOwned + Send + Sync + 'static,
    Status: DeserializeOwned + Default + Send + Sync + 'static,
{
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let meta = RawMeta::of(json)?;
        let raw: RawOwner<Spec, Status> = serde_json::from_slice(json)?;
        let by_upstream = |writer: &&Writer| &*writer.manager == UPSTREAM_MANAGER && &*writer.subresource == "status";
        Ok(Self {
            meta: decoder.slim(&meta),
            annotations: decoder.labels(meta.annotations.iter()),
            spec: raw.spec,
            status: raw.status.unwrap_or_default(),
            upstream_wrote: raw
                .metadata
                .writers
                .iter()
                .filter(by_upstream)
                .filter_map(|writer| writer.time)
                .max(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl<Spec, Status> Owner<Spec, Status> {
    /// Reads an opt-in annotation. One that `parse` refuses reads as absent, and adds a sentence to `complaints`.
    pub fn option<T>(
        &self,
        name: &str,
        parse: fn(&str) -> Result<T, String>,
        complaints: &mut Vec<String>,
    ) -> Option<T> {
        match parse(self.annotations.get(name)?.trim()) {
            Ok(value) => Some(value),
            Err(why) => {
                complaints.push(format!("Ignoring the annotation {name}: {why}"));
                None
            }
        }
    }
}
