//! An owner as its controller reads it: slim metadata, and the parts of spec and status that it declares.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cache::Cached;
use crate::controller::runtime::status_writer::{ManagedFields, StatusWriter};
use crate::object::{Decoder, Labels, Meta, RawMeta, from_slice_naming_field};

/// An object that a [`Workload`](crate::controller::Workload) manages.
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
    pub(crate) status_writer: Option<StatusWriter>,
    /// Core sets this before each plan. It is `None` while there are none.
    pub(crate) overrides: Mutex<Option<Arc<Overrides>>>,
}

/// Where an owner's options are not what its own annotations say.
#[derive(Debug, Default)]
pub(crate) struct Overrides {
    pub inherited: Vec<Inherited>,
    /// Those that are to have no effect.
    pub withheld: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Inherited {
    pub name: &'static str,
    pub value: String,
    /// Such as `Namespace shop`.
    pub from: String,
}

#[derive(Deserialize)]
struct RawOwner<'a, Spec, Status> {
    #[serde(borrow)]
    metadata: ManagedFields<'a>,
    spec: Spec,
    status: Option<Status>,
}

impl<Spec, Status> Cached for Owner<Spec, Status>
where
    Spec: DeserializeOwned + Send + Sync + 'static,
    Status: DeserializeOwned + Default + Send + Sync + 'static,
{
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let meta = RawMeta::of(json)?;
        let raw: RawOwner<Spec, Status> = from_slice_naming_field(json)?;
        Ok(Self {
            meta: decoder.slim(&meta),
            annotations: decoder.labels(meta.annotations.iter()),
            spec: raw.spec,
            status: raw.status.unwrap_or_default(),
            status_writer: raw.metadata.last_status_writer(),
            overrides: Mutex::default(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
