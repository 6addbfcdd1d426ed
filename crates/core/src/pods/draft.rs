//! From a pod template to the pod that is sent.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::object::{Meta, ObjectKey, OwnerRef, Template};

const LONGEST_NAME: usize = 253;

/// A pod about to be created. A controller can add to it first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PodDraft {
    /// What its name begins with.
    pub generate_name: String,
    /// The template's labels.
    pub labels: BTreeMap<String, String>,
    /// The template's annotations.
    pub annotations: BTreeMap<String, String>,
    /// The template's finalizers.
    pub finalizers: Vec<String>,
    /// The template's spec, with every field that it has, known to us or not.
    pub spec: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    metadata: TemplateMeta,
    spec: Map<String, Value>,
}

/// The only template metadata that reaches a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
}

impl PodDraft {
    /// A pod of `template`, named after `owner`.
    pub fn new(template: &Template, owner: &Meta) -> Result<Self, serde_json::Error> {
        let PodTemplate { metadata, spec } = serde_json::from_str(template.json())?;
        let TemplateMeta {
            labels,
            annotations,
            finalizers,
        } = metadata;
        let name = owner.name();
        let generate_name = if name.len() < LONGEST_NAME {
            format!("{name}-")
        } else {
            name.to_owned()
        };
        Ok(Self {
            generate_name,
            labels,
            annotations,
            finalizers,
            spec,
        })
    }

    /// The body of its create, under this name and controller.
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
