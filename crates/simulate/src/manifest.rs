//! One object of the input: checked, and stripped of what a server had put into it.

use oarsman_core::object::drop_nulls;
use oarsman_core::{ApiError, ObjectKey, ResourceType};
use serde_json::Value;

use crate::error::Error;
use crate::kind::Kind;
use crate::outline::{Metadata, Outline};
use crate::schema;
use crate::yaml::{NO_KIND, Node, SECOND_KIND};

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
    pub source: Source,
    pub names_its_namespace: bool,
    file: String,
    node: Node,
}

/// Where a manifest's body is from, which decides how it is applied.
pub enum Source {
    Written,
    /// From `kubectl get`, with what was last applied.
    Exported(Value),
    /// The same, without a record of that.
    Guessed(Value),
    /// What a cluster has made of it, in place of an object that it has.
    Answered,
}

/// How manifests are read.
#[derive(Clone)]
pub struct Reader {
    /// A workload of another kind is skipped.
    pub kinds: Vec<Kind>,
    /// For objects that name none.
    pub namespace: String,
    /// Whether a cluster will judge the workloads, which may have fields that are not known here.
    pub is_live: bool,
}

pub enum Reading {
    Simulated(Box<Manifest>),
    /// With the name of its kind.
    Skipped(String),
    /// Something that would have pods, such as `Rollout web`.
    SkippedWorkload(String),
}

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn limit_ranges() -> ResourceType {
    ResourceType::namespaced("v1", "LimitRange", "limitranges")
}

impl Manifest {
    pub fn read(file: &str, node: Node, reader: &Reader) -> Result<Reading, Error> {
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
            return Err(invalid(node.line, NO_KIND));
        }
        if let Some(line) = node.second_kind() {
            return Err(invalid(line, SECOND_KIND));
        }
        let Some(resource) = simulated(&kind_name, &api_version, &reader.kinds) else {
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
            "" => reader.namespace.clone(),
            given => given.into(),
        };
        let key = ObjectKey::new(namespace, text("/metadata/name"));
        let names_its_namespace = !text("/metadata/namespace").is_empty();
        let is_exported = !text("/metadata/resourceVersion").is_empty();
        strip(&mut body, &resource);
        let template = body.pointer("/spec/template").or(body.pointer("/spec/jobTemplate"));

        let mut manifest = Self {
            template_size: template.unwrap_or(&body).to_string().len() as u64,
            kind: Kind::of(&resource),
            resource,
            key,
            body,
            outline: Outline::default(),
            source: Source::Written,
            names_its_namespace,
            file: file.into(),
            node,
        };
        if kind_name != manifest.resource.kind() {
            return Err(manifest.fault("kind", &format!("must be {}", manifest.resource.kind())));
        }
        if api_version != manifest.resource.api_version() {
            return Err(manifest.fault("apiVersion", &format!("must be {}", manifest.resource.api_version())));
        }
        if !reader.is_live || manifest.kind.is_none() {
            manifest.decode()?;
        }
        if is_exported {
            let guess = || Source::Guessed(guess_applied(&manifest.body));
            manifest.source = last_applied(&manifest.body).map_or_else(guess, Source::Exported);
        }
        manifest.read_outline()?;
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

    /// What a later manifest removes fields of.
    pub fn as_applied(&self) -> &Value {
        match &self.source {
            Source::Exported(applied) | Source::Guessed(applied) => applied,
            Source::Written | Source::Answered => &self.body,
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
        let text = error.to_string();
        if let Some((_, rest)) = text.rsplit_once("unknown field \"") {
            return self.fault(rest.split('"').next().unwrap_or_default(), "unknown field");
        }
        match error.status().and_then(|status| status.causes.first()) {
            // This quotes the whole object first, which may hold secrets.
            Some(cause) if cause.field == "patch" => {
                self.fault("spec", cause.message.rsplit("\": ").next().unwrap_or_default())
            }
            Some(cause)
                if self.kind == Some(Kind::Job)
                    && cause.field == "spec.template"
                    && cause.message.contains("immutable") =>
            {
                let why = "field is immutable, so a changed Job needs another name. If the name holds the release's \
                    revision, `helm template` has rendered that as 1 both times: rename the Job in one file";
                self.fault(&cause.field, why)
            }
            Some(cause) if cause.field == "spec.volumeClaimTemplates" => {
                let advice = "to grow the claims, annotate the set with oarsman/claim-size.<template>";
                self.fault(&cause.field, &format!("{}; {advice}", cause.message))
            }
            Some(cause) if !cause.field.is_empty() => self.fault(&cause.field, &cause.message),
            _ => self.fault("metadata", &error.to_string()),
        }
    }

    /// Does to its body what the server would as it reads it.
    pub fn decode(&mut self) -> Result<(), Error> {
        let decoded = schema::decode(self.resource.kind(), &mut self.body);
        treat_as_ours(&mut self.body, &self.resource);
        decoded.map_err(|fault| self.fault(&fault.field, &fault.cause))
    }

    /// Takes what a cluster has made of it. `stored` says whether it has such an object already.
    pub fn take_answer(&mut self, mut answer: Value, stored: Option<&Value>) -> Result<(), Error> {
        if stored.is_some() {
            self.source = Source::Answered;
        } else {
            strip(&mut answer, &self.resource);
        }
        treat_as_ours(&mut answer, &self.resource);
        self.body = answer;
        self.read_outline()
    }

    /// Whether its file gives the number of replicas.
    pub fn names_its_replicas(&self) -> bool {
        let replicas = self.node.child("spec").and_then(|spec| spec.child("replicas"));
        replicas.is_some_and(|replicas| !replicas.value().is_null())
    }

    fn read_outline(&mut self) -> Result<(), Error> {
        let outline = serde_path_to_error::deserialize(&self.body);
        self.outline = outline.map_err(|error| self.fault(&error.path().to_string(), &error.inner().to_string()))?;
        self.outline.lift_job_template();
        Ok(())
    }
}

/// A kind in the wrong case is found too, so that it gets an error and is not skipped.
fn simulated(kind_name: &str, api_version: &str, kinds: &[Kind]) -> Option<ResourceType> {
    let is_custom = api_version
        .split_once('/')
        .is_some_and(|(group, _)| group.contains('.'));
    if is_custom {
        return None;
    }
    let others = [
        ResourceType::NAMESPACE,
        ResourceType::NODE,
        ResourceType::POD,
        ResourceType::RESOURCE_QUOTA,
        ResourceType::PERSISTENT_VOLUME_CLAIM,
        limit_ranges(),
    ];
    let mut resources = kinds.iter().map(|kind| kind.resource()).chain(others);
    resources.find(|resource| resource.kind().eq_ignore_ascii_case(kind_name))
}

fn has_controller(body: &Value) -> bool {
    let owners = body.pointer("/metadata/ownerReferences").and_then(Value::as_array);
    owners.into_iter().flatten().any(|owner| owner["controller"] == true)
}

/// Makes the output of `kubectl get -o yaml` fit to be applied.
fn strip(object: &mut Value, resource: &ResourceType) {
    drop_nulls(object);
    let generated_selector = *resource == ResourceType::JOB && object["spec"]["manualSelector"] != true;
    let mut remove = |pointer: &str, unwanted: &dyn Fn(&str) -> bool| {
        if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            fields.retain(|field, _| !unwanted(field));
        }
    };
    remove("", &|field| field == "status");
    remove("/metadata", &|field| {
        !["name", "namespace", "generateName", "labels", "annotations"].contains(&field)
    });
    if generated_selector {
        remove("/spec", &|field| field == "selector");
        remove("/spec/template/metadata/labels", &|label| {
            label.ends_with("controller-uid")
        });
    }
}

/// A Job whose manager is an oarsman runs like any other.
pub fn treat_as_ours(object: &mut Value, resource: &ResourceType) {
    let spec = if *resource == ResourceType::CRON_JOB {
        "/spec/jobTemplate/spec"
    } else {
        "/spec"
    };
    if let Some(spec) = object.pointer_mut(spec).and_then(Value::as_object_mut) {
        spec.retain(|field, value| {
            field != "managedBy" || !value.as_str().is_some_and(|name| name.starts_with("oarsman/"))
        });
    }
}

/// What `kubectl apply` has recorded on an object.
pub fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

/// All of an export, but for what `kubectl rollout restart` adds, and the server to a Job.
fn guess_applied(export: &Value) -> Value {
    let mut applied = export.clone();
    for pointer in ["/spec/template/metadata/annotations", "/spec/template/metadata/labels"] {
        if let Some(Value::Object(entries)) = applied.pointer_mut(pointer) {
            entries.retain(|name, _| name != "kubectl.kubernetes.io/restartedAt" && !name.ends_with("job-name"));
        }
    }
    applied
}
