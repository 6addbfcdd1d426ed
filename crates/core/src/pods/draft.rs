//! From a pod template to the pod that is sent.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::ApiError;
use crate::controller::SyncError;
use crate::object::{Meta, ObjectKey, OwnerRef, Template};

const LONGEST_NAME: usize = 253;

/// A pod about to be created. A controller can add to it first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PodDraft {
    /// The owner's or, if that has none, the template's.
    pub namespace: String,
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
    /// Why the template cannot be read.
    fault: Option<ApiError>,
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
    namespace: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
}

impl PodDraft {
    /// A pod of `template`, named after `owner`. If the template cannot be read, its create fails and says so.
    pub fn new(template: &Template, owner: &Meta) -> Self {
        let (PodTemplate { metadata, spec }, fault) = match serde_json::from_str(template.json()) {
            Ok(template) => (template, None),
            Err(error) => (PodTemplate::default(), Some(error.into())),
        };
        let TemplateMeta {
            mut namespace,
            labels,
            annotations,
            finalizers,
        } = metadata;
        if !owner.key.namespace().is_empty() {
            namespace = owner.key.namespace().into();
        }
        let name = owner.name();
        let generate_name = if name.len() < LONGEST_NAME {
            format!("{name}-")
        } else {
            name.to_owned()
        };
        Self {
            namespace,
            generate_name,
            labels,
            annotations,
            finalizers,
            spec,
            fault,
        }
    }

    /// The body of its create, under this name and controller.
    pub fn to_json(&self, key: &ObjectKey, owner: &OwnerRef) -> Result<String, SyncError> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone().into());
        }
        if self.labels.is_empty() {
            return Err(SyncError::declined("unable to create pods, no labels"));
        }
        let metadata = json!({
            "name": key.name(), "generateName": self.generate_name, "namespace": key.namespace(),
            "labels": self.labels, "annotations": self.annotations, "finalizers": self.finalizers,
            "ownerReferences": [owner],
        });
        let spec = serde_json::to_string(&self.spec)?;
        Ok(format!(
            r#"{{"apiVersion":"v1","kind":"Pod","metadata":{metadata},"spec":{spec}}}"#
        ))
    }
}
