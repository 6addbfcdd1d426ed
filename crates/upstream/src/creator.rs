//! Who created a child, as its `managedFields` show.

use oarsman_core::controller::StatusWriter;
use oarsman_core::object::{Str, Time};
use oarsman_core::{Client, ObjectKey, Request, ResourceType};
use serde::Deserialize;

pub enum Creator {
    /// oarsman, or someone with kubectl.
    NoRival,
    Named(Str),
    /// The child has gone, or does not say.
    Unknown,
}

#[derive(Deserialize)]
struct Child {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    entries: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    manager: Str,
    subresource: String,
    time: Option<Time>,
}

impl Creator {
    /// Reads the child, since caches drop `managedFields`.
    pub async fn of(client: &Client, kind: &ResourceType, child: &ObjectKey) -> Self {
        let Ok(Child { metadata }) = client.call(Request::get(kind, child).metadata_only()).await else {
            return Self::Unknown;
        };
        // Those who edit it later come later, and the kubelet writes to a subresource.
        let whole = metadata
            .entries
            .into_iter()
            .filter(|entry| entry.subresource.is_empty());
        match whole.min_by_key(|entry| (entry.time, !StatusWriter::is_upstreams_name(&entry.manager))) {
            Some(first) if &*first.manager == "oarsman" || first.manager.starts_with("kubectl") => Self::NoRival,
            Some(first) => Self::Named(first.manager),
            None => Self::Unknown,
        }
    }
}
