//! What Helm has recorded of a release that runs. It keeps that in a Secret.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use oarsman_core::{Client, ObjectKey, ResourceType};
use serde::Deserialize;
use serde_json::Value;

use crate::helm::RESOURCE_POLICY;
use crate::kind::{Kind, WorkloadId};
use crate::yaml;

/// Of a record, unpacked. It holds the chart too.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
struct Record {
    version: u64,
    manifest: String,
}

/// The workloads of a release, as Helm last applied them.
pub struct Release(pub BTreeMap<WorkloadId, Value>);

impl Release {
    /// The namespace and name of the release that a stored object belongs to.
    pub fn of(object: &Value) -> Option<ObjectKey> {
        let text = |name| object["metadata"]["annotations"][name].as_str();
        Some(ObjectKey::new(
            text("meta.helm.sh/release-namespace")?,
            text("meta.helm.sh/release-name")?,
        ))
    }

    /// `None` if there is no record that can be read.
    pub async fn read(client: &Client, release: &ObjectKey) -> Option<Self> {
        let name = release.name();
        if !name
            .chars()
            .all(|one| one.is_ascii_alphanumeric() || "-.".contains(one))
        {
            return None;
        }
        let secrets = ResourceType::namespaced("v1", "Secret", "secrets");
        let labels = format!("owner=helm,status=deployed,name={name}");
        let found: Vec<Value> = client.list(&secrets, release.namespace(), Some(&labels)).await.ok()?;
        let record = found.iter().filter_map(unpack).max_by_key(|record| record.version)?;
        let documents = yaml::documents(&record.manifest).ok()?.into_iter();
        let identify = |object: Value| {
            let kind = Kind::named(object["kind"].as_str()?)?;
            let metadata = &object["metadata"];
            let namespace = metadata["namespace"].as_str().unwrap_or(release.namespace());
            let key = ObjectKey::new(namespace, metadata["name"].as_str()?);
            (object["apiVersion"] == kind.resource().api_version()).then_some(((kind, key), object))
        };
        let objects = documents.flat_map(yaml::Node::objects).map(|node| node.value());
        Some(Self(objects.filter_map(identify).collect()))
    }

    /// Those that an upgrade deletes if it lacks them.
    pub fn deletable(&self) -> impl Iterator<Item = &WorkloadId> {
        let is_kept = |object: &Value| object["metadata"]["annotations"][RESOURCE_POLICY] == "keep";
        self.0
            .iter()
            .filter(move |(_, object)| !is_kept(object))
            .map(|(id, _)| id)
    }
}

/// Helm's base64 is inside the Secret's.
fn unpack(secret: &Value) -> Option<Record> {
    let data = BASE64_STANDARD.decode(secret["data"]["release"].as_str()?).ok()?;
    let packed = BASE64_STANDARD.decode(data).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(&packed[..])
        .take(MOST_BYTES)
        .read_to_end(&mut json)
        .ok()?;
    serde_json::from_slice(&json).ok()
}
