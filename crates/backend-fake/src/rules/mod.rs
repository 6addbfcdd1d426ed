//! What the server knows about particular kinds: defaults, and what it refuses.

mod containers;
mod cron_job;
mod defaults;
mod job_status;
mod pod_defaults;
mod sizes;
mod spec;
mod strategy;

use oarsman_core::{ApiError, Cause, ResourceType, Status, Subresource};
use serde_json::Value;

pub use defaults::{default, default_changed, default_new};
pub use sizes::{is_grown, resized};

use crate::json::{items, number, text};

pub fn is_custom(resource: &ResourceType) -> bool {
    // Other groups under `k8s.io`, such as the Gateway API's, come from CRDs.
    const BUILT_IN: &str = "admissionregistration apiextensions apiregistration authentication authorization certificates \
        coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource \
        scheduling storage storagemigration";
    let prefix = resource.group().strip_suffix(".k8s.io");
    resource.group().contains('.') && !prefix.is_some_and(|prefix| BUILT_IN.split(' ').any(|name| name == prefix))
}

/// Whether the status of a built-in kind is written apart from the rest.
pub fn has_status(resource: &ResourceType) -> bool {
    let built_in = [
        "pods",
        "jobs",
        "statefulsets",
        "replicasets",
        "deployments",
        "daemonsets",
        "cronjobs",
        "resourcequotas",
        "persistentvolumeclaims",
    ];
    built_in.contains(&resource.plural())
}

/// Tests of operators often need some parent or child, and give a Deployment or a CronJob no template. Unlike a real
/// server, the fake stores those as they are.
fn is_stand_in(resource: &ResourceType, object: &Value) -> bool {
    let spec = &object["spec"];
    *resource == ResourceType::DEPLOYMENT && spec["template"].is_null()
        || *resource == ResourceType::CRON_JOB && spec["jobTemplate"].is_null()
}

pub fn is_terminal(pod: &Value) -> bool {
    matches!(text(pod, "/status/phase"), "Succeeded" | "Failed")
}

/// The faults found in one object.
#[derive(Default)]
struct Findings(Vec<Cause>);

impl Findings {
    fn refuse_if(&mut self, broken: bool, field: &str, message: &str) {
        if broken {
            self.0.push(Cause {
                reason: "FieldValueInvalid".into(),
                field: field.into(),
                message: message.into(),
            });
        }
    }

    fn non_negative(&mut self, object: &Value, part: &str, fields: &[&str]) {
        for field in fields {
            let negative = number(&object[part], &format!("/{}", field.replace('.', "/"))) < 0;
            self.refuse_if(
                negative,
                &format!("{part}.{field}"),
                "must be greater than or equal to 0",
            );
        }
    }
}

pub fn validate(
    resource: &ResourceType,
    old: Option<&Value>,
    new: &Value,
    part: Option<Subresource>,
) -> Result<(), ApiError> {
    let mut findings = Findings::default();
    match (part, old) {
        (Some(Subresource::Status), Some(old)) if *resource == ResourceType::JOB => {
            job_status::check(&mut findings, old, new);
        }
        (Some(Subresource::Status), Some(old)) => check_replica_status(&mut findings, resource, old, new),
        (Some(Subresource::Resize), Some(old)) => sizes::check_resize(&mut findings, old, new),
        (Some(Subresource::Binding), _) => {}
        _ if is_stand_in(resource, new) => check_metadata(&mut findings, old, new),
        _ => {
            check_metadata(&mut findings, old, new);
            spec::check(&mut findings, resource, old, new);
            match old {
                Some(old) if *resource == ResourceType::POD => sizes::check_unresized(&mut findings, old, new),
                Some(old) if *resource == ResourceType::PERSISTENT_VOLUME_CLAIM => {
                    sizes::check_claim(&mut findings, old, new);
                }
                _ => {}
            }
            if *resource == ResourceType::DEPLOYMENT {
                strategy::of_deployment(&mut findings, new);
            }
            if *resource == ResourceType::DAEMON_SET {
                strategy::of_daemon_set(&mut findings, new);
            }
            if *resource == ResourceType::CRON_JOB {
                cron_job::check(&mut findings, old, new);
            }
        }
    }
    if findings.0.is_empty() {
        return Ok(());
    }
    let details: Vec<_> = findings
        .0
        .iter()
        .map(|cause| format!("{}: {}", cause.field, cause.message))
        .collect();
    let message = format!(
        "{} {:?} is invalid: {}",
        resource.kind(),
        text(new, "/metadata/name"),
        details.join(", ")
    );
    let mut status = Status::new(422, "Invalid", message);
    status.causes = findings.0;
    Err(status.into())
}

fn check_metadata(findings: &mut Findings, old: Option<&Value>, new: &Value) {
    let name = text(new, "/metadata/name");
    let valid = name.len() <= 253 && name.split('.').all(is_dns_word);
    findings.refuse_if(
        !valid,
        "metadata.name",
        "must be lower-case letters, digits, '-' and '.', and cannot be empty",
    );
    check_labels(findings, &new["metadata"]["labels"], "metadata.labels");
    let controllers = items(new, "/metadata/ownerReferences")
        .iter()
        .filter(|owner| owner["controller"] == true);
    findings.refuse_if(
        controllers.count() > 1,
        "metadata.ownerReferences",
        "Only one reference can have Controller set to true",
    );
    if let Some(old) = old.filter(|old| old.pointer("/metadata/deletionTimestamp").is_some()) {
        let added = items(new, "/metadata/finalizers")
            .iter()
            .any(|one| !items(old, "/metadata/finalizers").contains(one));
        findings.refuse_if(
            added,
            "metadata.finalizers",
            "no new finalizers can be added if the object is being deleted",
        );
    }
}

fn check_labels(findings: &mut Findings, labels: &Value, field: &str) {
    let valid =
        |value: &str| value.len() <= 63 && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    for (key, value) in labels.as_object().into_iter().flatten() {
        let message = format!("the value of {key} must be no more than 63 letters, digits, '-', '_' and '.'");
        findings.refuse_if(!value.as_str().is_some_and(valid), field, &message);
    }
}

fn is_dns_word(word: &str) -> bool {
    let allowed = word.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    allowed && !word.is_empty() && word.trim_matches('-') == word
}

fn check_replica_status(findings: &mut Findings, resource: &ResourceType, old: &Value, new: &Value) {
    let parts: &[&str] = match resource.kind() {
        "ReplicaSet" => &["readyReplicas", "availableReplicas", "fullyLabeledReplicas"],
        "Deployment" => &["readyReplicas", "availableReplicas", "updatedReplicas"],
        "StatefulSet" => &[
            "readyReplicas",
            "availableReplicas",
            "currentReplicas",
            "updatedReplicas",
        ],
        _ => return,
    };
    let count = |field: &str| new["status"][field].as_i64().unwrap_or(0);
    findings.non_negative(new, "status", parts);
    findings.non_negative(
        new,
        "status",
        &[
            "replicas",
            "observedGeneration",
            "unavailableReplicas",
            "terminatingReplicas",
            "collisionCount",
        ],
    );
    for part in parts {
        findings.refuse_if(
            count(part) > count("replicas"),
            &format!("status.{part}"),
            "cannot be greater than status.replicas",
        );
    }
    let excess = count("availableReplicas") > count("readyReplicas");
    findings.refuse_if(
        excess,
        "status.availableReplicas",
        "cannot be greater than status.readyReplicas",
    );
    let lowered = count("collisionCount") < number(old, "/status/collisionCount");
    findings.refuse_if(lowered, "status.collisionCount", "cannot be decremented");
}
