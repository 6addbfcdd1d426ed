//! Templates, kept as raw JSON so that a newer cluster's fields reach the objects made from them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A `template` field of a spec, exactly as the server sent it.
#[derive(Clone, Debug)]
pub struct Template(Box<RawValue>);

impl Template {
    /// Its text.
    pub fn json(&self) -> &str {
        self.0.get()
    }

    /// Changes when the template does. It is for use within one process, and must not be stored.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.json().hash(&mut hasher);
        hasher.finish()
    }

    /// Its `metadata.labels`.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.metadata().labels
    }

    /// Its `metadata.annotations`.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        self.metadata().annotations
    }

    fn metadata(&self) -> Metadata {
        serde_json::from_str(self.json())
            .map(|object: Object| object.metadata)
            .unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self)
    }
}
