//! ControllerRevisions: the templates that a set has had.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_core::cache::Cached;
use oarsman_core::object::{Decoder, Meta, Template};
use serde::Deserialize;
use serde_json::Value;

use crate::canonical;

pub struct Revision {
    pub meta: Meta,
    pub number: i64,
    pub data: Arc<str>,
}

/// What pods need of a revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub name: String,
    pub data: Arc<str>,
}

/// The revisions that pods are made from.
pub struct Revisions {
    /// For the pods that a rollout has not reached.
    pub current: Blueprint,
    /// The set's template.
    pub update: Blueprint,
    /// By ordinal, the revision that the last pod had, for those below the partition.
    pub held: BTreeMap<u32, Blueprint>,
    /// Of all the set's revisions.
    pub names: Vec<String>,
    /// How many names were taken by other revisions. It goes into the hash.
    pub collisions: i32,
}

impl Cached for Revision {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Raw {
            revision: i64,
            data: Value,
        }
        let raw: Raw = serde_json::from_slice(json)?;
        Ok(Self {
            meta: decoder.meta(json)?,
            number: raw.revision,
            data: canonical::encode(&raw.data).into(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Revision {
    pub fn blueprint(&self) -> Blueprint {
        Blueprint {
            name: self.meta.name().into(),
            data: self.data.clone(),
        }
    }
}

impl Blueprint {
    pub fn template(&self) -> Result<Template, serde_json::Error> {
        #[derive(Deserialize)]
        struct Data {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            template: Template,
        }
        serde_json::from_str(&self.data).map(|data: Data| data.spec.template)
    }
}
