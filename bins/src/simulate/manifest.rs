//! One object of the input: checked, and stripped of what a server had put into it.

use anyhow::{Result, anyhow};
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota};
use oarsman_core::internal::defaults::drop_nulls;
use oarsman_core::{ApiError, ObjectKey, ResourceType};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::script;
use super::yaml::Node;
use crate::Linked;
use crate::cli::Kind;

pub struct Manifest {
    pub resource: ResourceType,
    /// `None` for what is not a workload.
    pub kind: Option<Kind>,
    pub key: ObjectKey,
    pub object: Value,
    file: String,
    node: Node,
}

pub enum Reading {
    Simulated(Box<Manifest>),
    /// With the name of its kind.
    Skipped(String),
}

/// Decodes an object into its API type and encodes it again, which drops unknown fields.
type RoundTrip = fn(&Value) -> Result<Value, serde_path_to_error::Error<serde_json::Error>>;

const SIMULATED: [(ResourceType, Option<Kind>, RoundTrip); 6] = [
    (ResourceType::JOB, Some(Kind::Job), round_trip::<Job>),
    (ResourceType::STATEFUL_SET, Some(Kind::Statefulset), round_trip::<StatefulSet>),
    (ResourceType::REPLICA_SET, Some(Kind::Replicaset), round_trip::<ReplicaSet>),
    (ResourceType::POD, None, round_trip::<Pod>),
    (ResourceType::RESOURCE_QUOTA, None, round_trip::<ResourceQuota>),
    (ResourceType::PERSISTENT_VOLUME_CLAIM, None, round_trip::<PersistentVolumeClaim>),
];

/// The opt-in annotations, and the kind that reads each.
const OPTIONS: [(&str, Kind); 5] = [
    ("oarsman/backoff-base", Kind::Job),
    ("oarsman/backoff-max", Kind::Job),
    ("oarsman/pending-timeout", Kind::Job),
    ("oarsman/replace-stuck-pods-after", Kind::Statefulset),
    ("oarsman/keep-failed-pods", Kind::Replicaset),
];

impl Manifest {
    pub fn read(file: &str, node: Node, linked: &[Linked], warnings: &mut Vec<String>) -> Result<Reading> {
        let mut object = node.value();
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (kind_name, api_version) = (text("/kind"), text("/apiVersion"));
        if kind_name.is_empty() {
            return Err(anyhow!("{file}:{}: this is not a Kubernetes object: it has no `kind`", node.line));
        }
        if let Some(line) = node.second_kind() {
            return Err(anyhow!("{file}:{line}: a second `kind` in one document; is a `---` missing?"));
        }
        let foreign = api_version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
        let known =
            SIMULATED.into_iter().find(|(resource, ..)| resource.kind().eq_ignore_ascii_case(&kind_name) && !foreign);
        let Some((resource, kind, round_trip)) =
            known.filter(|(_, kind, _)| kind.is_none_or(|kind| kind.find(linked).is_ok()))
        else {
            return Ok(Reading::Skipped(kind_name));
        };
        let owners = object.pointer("/metadata/ownerReferences").and_then(Value::as_array);
        if resource == ResourceType::POD && owners.into_iter().flatten().any(|owner| owner["controller"] == true) {
            return Ok(Reading::Skipped("Pod with a controller".into()));
        }
        let namespace = Some(text("/metadata/namespace")).filter(|name| !name.is_empty()).unwrap_or("default".into());
        let key = ObjectKey::new(namespace, text("/metadata/name"));
        strip(&mut object, &resource);
        let manifest = Self { resource, kind, key, object, file: file.into(), node };

        for (field, given, right) in [
            ("kind", &kind_name, manifest.resource.kind()),
            ("apiVersion", &api_version, manifest.resource.api_version()),
        ] {
            if given != right {
                return Err(manifest.fault(field, &format!("must be {right}")));
            }
        }
        let understood = round_trip(&manifest.object)
            .map_err(|error| manifest.fault(&error.path().to_string(), &error.inner().to_string()))?;
        let mut unknown = Vec::new();
        if kind.is_some() {
            unknown_fields(&manifest.object, &understood, "", &mut unknown);
        }
        let warn =
            |(field, why): (String, &str)| format!("Warning: {}", manifest.fault(field.trim_start_matches('.'), why));
        let unknown = unknown.into_iter().map(|field| (field, "unknown field; it may be a typo, or a newer cluster's"));
        warnings.extend(unknown.chain(manifest.without_effect()?).map(warn));
        let (path, meta) = manifest.pod_metadata();
        script::check(meta).map_err(|(name, why)| manifest.fault(&format!("{path}.annotations.{name}"), &why))?;
        Ok(Reading::Simulated(Box::new(manifest)))
    }

    /// The fields that ask for something which the simulation will not do, and why.
    fn without_effect(&self) -> Result<Vec<(String, &'static str)>> {
        let (spec, mut found) = (&self.object["spec"], Vec::new());
        for (name, limit) in spec["hard"].as_object().into_iter().flatten() {
            let is_count =
                limit.is_u64() || limit.as_str().is_some_and(|text| text.trim_end_matches('k').parse::<u32>().is_ok());
            match ["pods", "count/pods"].contains(&name.as_str()) {
                true if !is_count => return Err(self.fault(&format!("spec.hard.{name}"), "must be a number of pods")),
                true => {}
                false => found
                    .push((format!("spec.hard.{name}"), "ignored; only limits on the number of pods are simulated")),
            }
        }
        let misplaced = script::settings(&self.object["metadata"]).filter(|_| self.kind.is_some());
        found.extend(
            misplaced
                .map(|(name, ..)| (format!("metadata.annotations.{name}"), "ignored; it belongs on the pod template")),
        );
        found.extend(self.stray_options());
        if !spec["template"]["spec"]["activeDeadlineSeconds"].is_null() {
            let why = "ignored; the kubelet's deadline for a pod is not simulated";
            found.push(("spec.template.spec.activeDeadlineSeconds".into(), why));
        }
        let first = spec["ordinals"]["start"].as_i64().unwrap_or(0);
        let indexes = match self.kind {
            Some(Kind::Statefulset) => first..first + spec["replicas"].as_i64().unwrap_or(1),
            _ => 0..spec["completions"].as_i64().filter(|_| spec["completionMode"] == "Indexed").unwrap_or(0),
        };
        let (path, meta) = self.pod_metadata();
        for (name, index) in script::settings(meta).filter_map(|(name, ..)| Some((name, name.split_once('.')?.1))) {
            if !index.parse().is_ok_and(|number: i64| indexes.contains(&number) && number.to_string() == index) {
                found.push((format!("{path}.annotations.{name}"), "ignored; no pod has that index"));
            }
        }
        Ok(found)
    }

    fn stray_options(&self) -> impl Iterator<Item = (String, &'static str)> {
        let places = [("metadata", &self.object["metadata"]), self.pod_metadata()];
        let names = places.into_iter().filter(|_| self.kind.is_some()).flat_map(|(path, meta)| {
            meta["annotations"].as_object().into_iter().flatten().map(move |(name, _)| (path, name))
        });
        let ours = names.filter(|(_, name)| name.starts_with("oarsman/") && !name.starts_with(script::PREFIX));
        ours.filter_map(|(path, name)| {
            let why = match OPTIONS.iter().any(|(known, kind)| known == name && Some(*kind) == self.kind) {
                true if path == "metadata" => return None,
                true => "ignored; it belongs on the workload, not on its pod template",
                false => "ignored; this kind has no such option",
            };
            Some((format!("{path}.annotations.{name}"), why))
        })
    }

    /// The metadata that its pods get, and the path to it.
    pub fn pod_metadata(&self) -> (&'static str, &Value) {
        match self.kind {
            Some(_) => ("spec.template.metadata", &self.object["spec"]["template"]["metadata"]),
            None => ("metadata", &self.object["metadata"]),
        }
    }

    pub fn fault(&self, field: &str, cause: &str) -> anyhow::Error {
        let (line, object) = (self.node.line_of(field), format!("{} {}", self.resource.kind(), self.key.name()));
        anyhow!("{}:{line}: {}: {field}: {cause}", self.file, object.trim_end())
    }

    pub fn refused(&self, error: &ApiError) -> anyhow::Error {
        match error.status().and_then(|status| status.causes.first()) {
            Some(cause) => self.fault(&cause.field, &cause.message),
            None => self.fault("metadata", &error.to_string()),
        }
    }
}

fn round_trip<T: DeserializeOwned + Serialize>(
    object: &Value,
) -> Result<Value, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(object).map(|typed: T| json!(typed))
}

/// Makes the output of `kubectl get -o yaml` fit to be applied.
fn strip(object: &mut Value, resource: &ResourceType) {
    drop_nulls(object);
    let generated_selector = *resource == ResourceType::JOB && object["spec"]["manualSelector"] != true;
    let is_ours = object["spec"]["managedBy"].as_str().is_some_and(|name| name.starts_with("oarsman/"));
    let mut remove = |pointer, unwanted: &dyn Fn(&str) -> bool| {
        object
            .pointer_mut(pointer)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|fields| fields.retain(|field, _| !unwanted(field)));
    };
    remove("", &|field| field == "status");
    remove("/metadata", &|field| !["name", "namespace", "generateName", "labels", "annotations"].contains(&field));
    // Every pod gets a node, whichever scheduler it names.
    remove("/spec/template/spec", &|field| field == "schedulerName");
    remove("/spec", &|field| field == "managedBy" && is_ours);
    if generated_selector {
        remove("/spec", &|field| field == "selector");
        remove("/spec/template/metadata/labels", &|label| label.ends_with("controller-uid"));
    }
}

/// Templates are passed on as they are, so their fields are not the workload's own.
fn unknown_fields(given: &Value, understood: &Value, path: &str, found: &mut Vec<String>) {
    for (position, item) in given.as_array().into_iter().flatten().enumerate() {
        unknown_fields(item, &understood[position], &format!("{path}[{position}]"), found);
    }
    for (field, value) in given.as_object().into_iter().flatten() {
        match understood.get(field) {
            _ if ["template", "volumeClaimTemplates"].contains(&field.as_str()) => {}
            Some(known) => unknown_fields(value, known, &format!("{path}.{field}"), found),
            None => found.push(format!("{path}.{field}")),
        }
    }
}
