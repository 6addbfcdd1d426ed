//! Pod templates, kept as raw JSON so that a newer cluster's fields reach the pods.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Meta, OwnerRef};
use crate::ObjectKey;

#[derive(Clone, Debug)]
pub struct Template(Box<RawValue>);

/// A pod about to be created.
#[derive(Clone, Debug)]
pub struct PodDraft {
    pub generate_name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub spec: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts<Spec> {
    metadata: TemplateMeta,
    spec: Spec,
}

/// The only template metadata that reaches a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
}

impl Template {
    pub fn json(&self) -> &str {
        self.0.get()
    }

    /// Changes when the template does.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.json().hash(&mut hasher);
        hasher.finish()
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        let parts = serde_json::from_str::<Parts<serde::de::IgnoredAny>>(self.json());
        parts.map(|parts| parts.metadata.labels).unwrap_or_default()
    }

    pub fn draft(&self, owner: &Meta) -> Result<PodDraft, serde_json::Error> {
        let Parts { metadata: TemplateMeta { labels, annotations, finalizers }, spec } =
            serde_json::from_str(self.json())?;
        let name = owner.name();
        let generate_name = if name.len() < 253 { format!("{name}-") } else { name.to_owned() };
        Ok(PodDraft { generate_name, labels, annotations, finalizers, spec })
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self)
    }
}

impl PodDraft {
    pub fn to_json(&self, key: &ObjectKey, owner: &OwnerRef) -> String {
        let metadata = json!({
            "name": key.name(), "generateName": self.generate_name, "namespace": key.namespace(),
            "labels": self.labels, "annotations": self.annotations, "finalizers": self.finalizers,
            "ownerReferences": [owner],
        });
        let spec = serde_json::to_string(&self.spec).unwrap_or_default();
        format!(r#"{{"apiVersion":"v1","kind":"Pod","metadata":{metadata},"spec":{spec}}}"#)
    }
}
