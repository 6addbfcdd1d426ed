//! One object of the input: checked, and stripped of what a server had put into it.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Node as ClusterNode, PersistentVolumeClaim, Pod, ResourceQuota};
use oarsman_core::object::drop_nulls;
use oarsman_core::{ApiError, ObjectKey, ResourceType};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::Error;
use crate::kind::Kind;
use crate::outline::{Metadata, Outline};
use crate::yaml::Node;

pub struct Manifest {
    pub resource: ResourceType,
    /// `None` for what is not a workload.
    pub kind: Option<Kind>,
    pub key: ObjectKey,
    /// What is applied.
    pub body: Value,
    pub outline: Outline,
    /// Of its pod template, in bytes of JSON.
    pub template_size: u64,
    /// The paths of a workload's fields that its API type does not have.
    pub unknown_fields: Vec<String>,
    file: String,
    node: Node,
}

pub enum Reading {
    Simulated(Box<Manifest>),
    /// With the name of its kind.
    Skipped(String),
    /// Something that would have pods, such as `Rollout web`.
    SkippedWorkload(String),
}

type FieldError = serde_path_to_error::Error<serde_json::Error>;

/// Decodes an object into its API type and encodes it again, which drops unknown fields.
type RoundTrip = fn(&Value) -> Result<Value, FieldError>;

const SIMULATED: [(ResourceType, RoundTrip); 10] = [
    (ResourceType::NODE, round_trip::<ClusterNode>),
    (ResourceType::DAEMON_SET, round_trip::<DaemonSet>),
    (ResourceType::DEPLOYMENT, round_trip::<Deployment>),
    (ResourceType::CRON_JOB, round_trip::<CronJob>),
    (ResourceType::JOB, round_trip::<Job>),
    (ResourceType::STATEFUL_SET, round_trip::<StatefulSet>),
    (ResourceType::REPLICA_SET, round_trip::<ReplicaSet>),
    (ResourceType::POD, round_trip::<Pod>),
    (ResourceType::RESOURCE_QUOTA, round_trip::<ResourceQuota>),
    (
        ResourceType::PERSISTENT_VOLUME_CLAIM,
        round_trip::<PersistentVolumeClaim>,
    ),
];

impl Manifest {
    /// A workload that is not of one of `kinds` is skipped.
    pub fn read(file: &str, node: Node, kinds: &[Kind]) -> Result<Reading, Error> {
        let mut body = node.value();
        let text = |pointer| {
            body.pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let invalid = |line, cause: &str| Error::Invalid {
            file: file.into(),
            line,
            cause: cause.into(),
        };
        let kind_name = text("/kind");
        let api_version = text("/apiVersion");
        if kind_name.is_empty() {
            return Err(invalid(node.line, "this is not a Kubernetes object: it has no `kind`"));
        }
        if let Some(line) = node.second_kind() {
            return Err(invalid(line, "a second `kind` in one document; is a `---` missing?"));
        }
        let Some((resource, round_trip)) = simulated(&kind_name, &api_version, kinds) else {
            let templates = ["/spec/template/spec/containers", "/spec/jobTemplate"];
            if templates.iter().any(|pointer| body.pointer(pointer).is_some()) {
                return Ok(Reading::SkippedWorkload(format!(
                    "{kind_name} {}",
                    text("/metadata/name")
                )));
            }
            return Ok(Reading::Skipped(kind_name));
        };
        if resource == ResourceType::POD && has_controller(&body) {
            return Ok(Reading::Skipped("Pod with a controller".into()));
        }
        let namespace = match &*text("/metadata/namespace") {
            _ if !resource.is_namespaced() => String::new(),
            "" => "default".into(),
            given => given.into(),
        };
        let key = ObjectKey::new(namespace, text("/metadata/name"));
        strip(&mut body, &resource);
        let template = body.pointer("/spec/template").or(body.pointer("/spec/jobTemplate"));

        let mut manifest = Self {
            template_size: template.unwrap_or(&body).to_string().len() as u64,
            kind: Kind::of(&resource),
            resource,
            key,
            body,
            outline: Outline::default(),
            unknown_fields: Vec::new(),
            file: file.into(),
            node,
        };
        if kind_name != manifest.resource.kind() {
            return Err(manifest.fault("kind", &format!("must be {}", manifest.resource.kind())));
        }
        if api_version != manifest.resource.api_version() {
            return Err(manifest.fault("apiVersion", &format!("must be {}", manifest.resource.api_version())));
        }
        manifest
            .decode(round_trip)
            .map_err(|error| manifest.fault(&error.path().to_string(), &error.inner().to_string()))?;
        Ok(Reading::Simulated(Box::new(manifest)))
    }

    /// The path to the spec that has the pod template.
    pub fn spec_path(&self) -> &'static str {
        match self.kind {
            Some(Kind::CronJob) => "spec.jobTemplate.spec",
            _ => "spec",
        }
    }

    /// The path to the metadata that its pods get, and that metadata.
    pub fn pod_metadata(&self) -> (String, &Metadata) {
        match self.kind {
            Some(_) => (
                format!("{}.template.metadata", self.spec_path()),
                &self.outline.spec.template.metadata,
            ),
            None => ("metadata".into(), &self.outline.metadata),
        }
    }

    /// Such as `Job migrate`.
    pub fn title(&self) -> String {
        format!("{} {}", self.resource.kind(), self.key.name())
            .trim_end()
            .into()
    }

    pub fn fault(&self, field: &str, cause: &str) -> Error {
        Error::Invalid {
            file: self.file.clone(),
            line: self.node.line_of(field),
            cause: format!("{}: {field}: {cause}", self.title()),
        }
    }

    pub fn refused(&self, error: &ApiError) -> Error {
        match error.status().and_then(|status| status.causes.first()) {
            Some(cause) => self.fault(&cause.field, &cause.message),
            None => self.fault("metadata", &error.to_string()),
        }
    }

    fn decode(&mut self, round_trip: RoundTrip) -> Result<(), FieldError> {
        let understood = round_trip(&self.body)?;
        if self.kind.is_some() {
            find_unknown_fields(&self.body, &understood, "", &mut self.unknown_fields);
        }
        self.outline = serde_path_to_error::deserialize(&understood)?;
        self.outline.lift_job_template();
        Ok(())
    }
}

/// A kind in the wrong case is found too, so that it gets an error and is not skipped.
fn simulated(kind_name: &str, api_version: &str, kinds: &[Kind]) -> Option<(ResourceType, RoundTrip)> {
    let is_custom = api_version
        .split_once('/')
        .is_some_and(|(group, _)| group.contains('.'));
    if is_custom {
        return None;
    }
    let (resource, round_trip) = SIMULATED
        .into_iter()
        .find(|(resource, _)| resource.kind().eq_ignore_ascii_case(kind_name))?;
    Kind::of(&resource)
        .is_none_or(|kind| kinds.contains(&kind))
        .then_some((resource, round_trip))
}

fn has_controller(body: &Value) -> bool {
    let owners = body.pointer("/metadata/ownerReferences").and_then(Value::as_array);
    owners.into_iter().flatten().any(|owner| owner["controller"] == true)
}

fn round_trip<T: DeserializeOwned + Serialize>(body: &Value) -> Result<Value, FieldError> {
    serde_path_to_error::deserialize(body).map(|typed: T| json!(typed))
}

/// Makes the output of `kubectl get -o yaml` fit to be applied.
fn strip(object: &mut Value, resource: &ResourceType) {
    drop_nulls(object);
    let generated_selector = *resource == ResourceType::JOB && object["spec"]["manualSelector"] != true;
    let spec = if *resource == ResourceType::CRON_JOB {
        "/spec/jobTemplate/spec"
    } else {
        "/spec"
    };
    let is_ours = object
        .pointer(&format!("{spec}/managedBy"))
        .and_then(Value::as_str)
        .is_some_and(|name| name.starts_with("oarsman/"));
    let mut remove = |pointer: &str, unwanted: &dyn Fn(&str) -> bool| {
        if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            fields.retain(|field, _| !unwanted(field));
        }
    };
    remove("", &|field| field == "status");
    remove("/metadata", &|field| {
        !["name", "namespace", "generateName", "labels", "annotations"].contains(&field)
    });
    // Every pod gets a node, whichever scheduler it names.
    remove(&format!("{spec}/template/spec"), &|field| field == "schedulerName");
    remove(spec, &|field| field == "managedBy" && is_ours);
    if generated_selector {
        remove("/spec", &|field| field == "selector");
        remove("/spec/template/metadata/labels", &|label| {
            label.ends_with("controller-uid")
        });
    }
}

/// Templates are passed on as they are, so their fields are not the workload's own.
fn find_unknown_fields(given: &Value, understood: &Value, path: &str, found: &mut Vec<String>) {
    for (position, item) in given.as_array().into_iter().flatten().enumerate() {
        find_unknown_fields(item, &understood[position], &format!("{path}[{position}]"), found);
    }
    for (field, value) in given.as_object().into_iter().flatten() {
        if field == "template" || field == "volumeClaimTemplates" {
            continue;
        }
        match understood.get(field) {
            Some(known) => find_unknown_fields(value, known, &format!("{path}.{field}"), found),
            None => found.push(format!("{path}.{field}").trim_start_matches('.').into()),
        }
    }
}
