//! PersistentVolumeClaims, and the templates that they are made from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use oarsman_core::cache::Cached;
use oarsman_core::object::{Decoder, Meta, OwnerRef, drop_nulls};
use oarsman_core::{ObjectKey, ResourceType};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug)]
pub struct Claim {
    pub meta: Meta,
    pub owners: Vec<OwnerRef>,
}

/// Claims of one namespace, by name.
#[derive(Default)]
pub struct Claims(HashMap<Box<str>, Arc<Claim>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimTemplate {
    metadata: TemplateMeta,
    #[serde(default)]
    spec: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TemplateMeta {
    #[serde(default)]
    name: String,
    #[serde(default)]
    labels: Map<String, Value>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Cached for Claim {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Raw {
            metadata: Owners,
        }
        #[derive(Deserialize)]
        struct Owners {
            #[serde(default, rename = "ownerReferences")]
            owners: Vec<OwnerRef>,
        }
        let raw: Raw = serde_json::from_slice(json)?;
        Ok(Self {
            meta: decoder.meta(json)?,
            owners: raw.metadata.owners,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Claim {
    pub fn is_owned_by(&self, set: &Meta) -> bool {
        self.owners.iter().any(|owner| owner.uid == set.uid)
    }

    pub fn is_owned_by_pod(&self, name: &str) -> bool {
        self.owners
            .iter()
            .any(|owner| owner.is_a(&ResourceType::POD) && *owner.name == *name)
    }
}

impl Claims {
    pub fn extend(&mut self, claims: Vec<Arc<Claim>>) {
        self.0
            .extend(claims.into_iter().map(|claim| (claim.meta.name().into(), claim)));
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Claim>> {
        self.0.get(name)
    }
}

impl ClaimTemplate {
    /// The server accepts templates of one name, but no pod with two such volumes.
    pub fn last_of_each_name<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Self>, D::Error> {
        let mut templates = Vec::<Self>::deserialize(list)?;
        let mut seen = HashSet::new();
        templates.reverse();
        templates.retain(|one| seen.insert(one.volume().to_owned()));
        templates.reverse();
        Ok(templates)
    }

    pub fn volume(&self) -> &str {
        &self.metadata.name
    }

    /// What the names of all its claims for this set begin with.
    pub fn claim_prefix(&self, set: &str) -> String {
        format!("{}-{set}-", self.volume())
    }

    pub fn claim_name(&self, set: &str, ordinal: u32) -> String {
        format!("{}-{set}-{ordinal}", self.volume())
    }

    /// A claim of this name, with `labels` on top of the template's.
    pub fn to_json(&self, key: &ObjectKey, labels: &BTreeMap<String, String>) -> String {
        let mut metadata = self.metadata.clone();
        metadata.name = key.name().into();
        metadata
            .labels
            .extend(labels.iter().map(|(name, value)| (name.clone(), json!(value))));
        metadata.other.insert("namespace".into(), key.namespace().into());
        let mut claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": self.spec});
        drop_nulls(&mut claim);
        claim.to_string()
    }
}
