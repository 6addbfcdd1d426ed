//! PersistentVolumeClaims, and the templates that they are made from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use oarsman_core::cache::Cached;
use oarsman_core::object::{Decoder, Meta, OwnerRef, drop_nulls, parse_quantity};
use oarsman_core::{ObjectKey, ResourceType};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

/// The server holds no quantity above 2⁶³.
const MOST_BYTES: f64 = 9e18;

#[derive(Debug)]
pub struct Claim {
    pub meta: Meta,
    pub owners: Vec<OwnerRef>,
    pub volume: Volume,
}

/// The size of a claim's volume in bytes, and how its growth is going.
#[derive(Debug)]
pub struct Volume {
    pub requested: f64,
    pub capacity: f64,
    pub is_bound: bool,
    pub awaits_restart: bool,
    /// The driver's.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Size {
    pub text: String,
    pub bytes: f64,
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
            #[serde(default)]
            spec: Value,
            #[serde(default)]
            status: Value,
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
            volume: Volume::of(&raw.spec, &raw.status),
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

impl Volume {
    fn of(spec: &Value, status: &Value) -> Self {
        let bytes = |quantity: &Value| quantity.as_str().and_then(parse_quantity).unwrap_or_default();
        let condition = |kind: &str| {
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            conditions.find(|one| one["type"] == kind && one["status"] == "True")
        };
        let error = condition("ControllerResizeError").or(condition("NodeResizeError"));
        Self {
            requested: bytes(&spec["resources"]["requests"]["storage"]),
            capacity: bytes(&status["capacity"]["storage"]),
            is_bound: status["phase"] == "Bound",
            awaits_restart: condition("FileSystemResizePending").is_some(),
            error: error.map(|error| error["message"].as_str().unwrap_or("its driver fails").into()),
        }
    }
}

impl Size {
    pub fn parse(text: &str) -> Result<Self, String> {
        let bytes = parse_quantity(text).filter(|bytes| (1.0..MOST_BYTES).contains(bytes));
        let bytes = bytes.ok_or_else(|| format!("{text:?} is not a size such as 20Gi"))?;
        Ok(Self {
            text: text.into(),
            bytes,
        })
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

    /// Those that this template of the set has the names of, by ordinal.
    pub fn made_from(&self, template: &ClaimTemplate, set: &str) -> Vec<&Arc<Claim>> {
        let prefix = template.claim_prefix(set);
        let numbered = self.0.iter().filter_map(|(name, claim)| {
            let ordinal: u32 = name.strip_prefix(&prefix)?.parse().ok()?;
            (**name == template.claim_name(set, ordinal)).then_some((ordinal, claim))
        });
        numbered.collect::<BTreeMap<_, _>>().into_values().collect()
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

    pub fn size(&self) -> Option<Size> {
        Size::parse(self.spec["resources"]["requests"]["storage"].as_str()?).ok()
    }

    /// A claim of this name and of at least this size, with `labels` on top of the template's.
    pub fn to_json(&self, key: &ObjectKey, labels: &BTreeMap<String, String>, least: Option<&Size>) -> String {
        let mut metadata = self.metadata.clone();
        metadata.name = key.name().into();
        metadata
            .labels
            .extend(labels.iter().map(|(name, value)| (name.clone(), json!(value))));
        metadata.other.insert("namespace".into(), key.namespace().into());
        let mut claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": self.spec});
        let larger = least.filter(|least| self.size().is_some_and(|own| own.bytes < least.bytes));
        if let Some((size, request)) = larger.zip(claim.pointer_mut("/spec/resources/requests/storage")) {
            *request = json!(size.text);
        }
        drop_nulls(&mut claim);
        claim.to_string()
    }
}
