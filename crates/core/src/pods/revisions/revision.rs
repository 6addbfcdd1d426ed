//! A ControllerRevision as a cache holds it, and the writes to one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::canonical;
use crate::api::Request;
use crate::cache::Cached;
use crate::controller::Write;
use crate::object::{Decoder, Labels, Meta, ResourceType, Template};

/// A stored revision.
#[non_exhaustive]
pub struct Revision {
    /// Its metadata.
    pub meta: Meta,
    /// The highest is the newest.
    pub number: i64,
    /// As upstream encodes it.
    pub data: Arc<str>,
}

/// What pods need of a revision, stored or not.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionTemplate {
    /// The revision's name.
    pub name: String,
    /// See [`data_of`](super::data_of).
    pub data: Arc<str>,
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
    /// What its pods are made from.
    pub fn template(&self) -> RevisionTemplate {
        RevisionTemplate {
            name: self.meta.name().into(),
            data: self.data.clone(),
        }
    }

    /// Gives it another number, as a rollback does.
    pub(super) fn renumber(&self, number: i64) -> Write {
        let patch = json!({"metadata": {"uid": self.meta.uid}, "revision": number});
        let request = Request::merge_patch(&ResourceType::CONTROLLER_REVISION, &self.meta.key, &patch);
        Write::change(&self.meta, request)
            .called("return to")
            .logged_as("returned to")
    }
}

impl RevisionTemplate {
    /// The pod template in its data.
    pub fn decode(&self) -> Result<Template, serde_json::Error> {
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

    /// Stores it beside `owner`, with these labels and annotations.
    pub(super) fn create(
        &self,
        owner: &Meta,
        number: i64,
        labels: BTreeMap<String, String>,
        annotations: Labels,
    ) -> Write {
        let revision = self.clone();
        let key = owner.key.sibling(&*self.name);
        Write::create(ResourceType::CONTROLLER_REVISION, key, move |key, owner| {
            let metadata = json!({
                "name": key.name(), "namespace": key.namespace(), "labels": labels,
                "annotations": annotations.iter().collect::<BTreeMap<_, _>>(), "ownerReferences": [owner],
            });
            // The server stores `data` exactly as sent, so it must not pass through another encoder.
            let data = &revision.data;
            Ok(format!(
                r#"{{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{metadata},"revision":{number},"data":{data}}}"#
            ))
        })
    }
}
