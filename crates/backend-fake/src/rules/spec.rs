//! What the server refuses in the spec of a workload, a pod or a revision.

use std::collections::HashSet;

use oarsman_core::ResourceType;
use oarsman_core::object::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::job_status::parse_indexes;
use super::{Findings, check_labels, containers, is_dns_word};
use crate::json::{items, mean_the_same, number, text};

pub(super) const JOB_RESTART_POLICIES: &[&str] = &["Never", "OnFailure"];

pub(super) fn check(findings: &mut Findings, resource: &ResourceType, old: Option<&Value>, new: &Value) {
    let immutable: &[&str] = match (resource.group(), resource.kind()) {
        ("", "Pod") => {
            pod(findings, &new["spec"], "spec", &[]);
            &[
                "spec.nodeName",
                "spec.volumes",
                "spec.hostname",
                "spec.subdomain",
                "spec.restartPolicy",
            ]
        }
        ("batch", "Job") => {
            workload(findings, new, JOB_RESTART_POLICIES);
            job(findings, old, new);
            &[
                "spec.selector",
                "spec.completionMode",
                "spec.podFailurePolicy",
                "spec.backoffLimitPerIndex",
                "spec.successPolicy",
                "spec.managedBy",
            ]
        }
        ("apps", "ReplicaSet" | "Deployment" | "DaemonSet") => {
            workload(findings, new, &["Always"]);
            &["spec.selector"]
        }
        ("apps", "StatefulSet") => {
            workload(findings, new, &["Always"]);
            stateful_set(findings, new);
            &[
                "spec.selector",
                "spec.serviceName",
                "spec.podManagementPolicy",
                "spec.volumeClaimTemplates",
            ]
        }
        ("apps", "ControllerRevision") => &["data"],
        _ => &[],
    };
    for field in immutable {
        findings.refuse_if(
            old.is_some_and(|old| !mean_the_same(at(old, field), at(new, field))),
            field,
            "field is immutable",
        );
    }
}

fn at<'a>(object: &'a Value, field: &str) -> &'a Value {
    field.split('.').fold(object, |value, step| &value[step])
}

pub(super) fn one_of(findings: &mut Findings, object: &Value, field: &str, allowed: &[&str]) {
    let value = at(object, field);
    let unsupported = !value.is_null() && !allowed.iter().any(|allowed| value == allowed);
    findings.refuse_if(
        unsupported,
        field,
        &format!("{value} is not supported; use {}", allowed.join(" or ")),
    );
}

/// A StatefulSet's `claim_templates` each give its pods a volume.
fn pod(findings: &mut Findings, spec: &Value, field: &str, claim_templates: &[Value]) {
    mounts(findings, spec, field, claim_templates);
    containers::check(findings, spec, field);
    findings.refuse_if(
        text(spec, "/hostname").len() > 63,
        &format!("{field}.hostname"),
        "must be no more than 63 characters",
    );
}

fn mounts(findings: &mut Findings, spec: &Value, field: &str, claim_templates: &[Value]) {
    let own = items(spec, "/volumes").iter().map(|volume| text(volume, "/name"));
    let claimed = claim_templates.iter().map(|claim| text(claim, "/metadata/name"));
    let volumes: HashSet<_> = own.chain(claimed).collect();
    for list in ["containers", "initContainers"] {
        for (container, entry) in spec[list].as_array().into_iter().flatten().enumerate() {
            for (position, mount) in items(entry, "/volumeMounts").iter().enumerate() {
                let name = text(mount, "/name");
                if !volumes.contains(name) {
                    let field = format!("{field}.{list}[{container}].volumeMounts[{position}].name");
                    findings.refuse_if(true, &field, &format!("there is no volume {name:?}"));
                }
            }
        }
    }
}

fn workload(findings: &mut Findings, object: &Value, restart_policies: &[&str]) {
    let spec = &object["spec"];
    let labels = at(object, "spec.template.metadata.labels");
    findings.non_negative(object, "spec", &["replicas", "minReadySeconds"]);
    match Selector::deserialize(&spec["selector"]) {
        Ok(selector) if !selector.is_empty() => {
            let missed = !selector.matches_with(|key| labels[key].as_str());
            findings.refuse_if(
                missed,
                "spec.template.metadata.labels",
                "`selector` does not match template `labels`",
            );
        }
        _ => findings.refuse_if(true, "spec.selector", "a valid selector that is not empty is required"),
    }
    pod_template(findings, object, restart_policies);
}

pub(super) fn pod_template(findings: &mut Findings, object: &Value, restart_policies: &[&str]) {
    let labels = "spec.template.metadata.labels";
    check_labels(findings, at(object, labels), labels);
    let claim_templates = items(object, "/spec/volumeClaimTemplates");
    pod(
        findings,
        at(object, "spec.template.spec"),
        "spec.template.spec",
        claim_templates,
    );
    one_of(findings, object, "spec.template.spec.restartPolicy", restart_policies);
}

pub(super) fn job(findings: &mut Findings, old: Option<&Value>, new: &Value) {
    let counts = [
        "parallelism",
        "completions",
        "backoffLimit",
        "backoffLimitPerIndex",
        "maxFailedIndexes",
        "activeDeadlineSeconds",
    ];
    findings.non_negative(new, "spec", &counts);
    one_of(findings, new, "spec.completionMode", &["NonIndexed", "Indexed"]);
    let spec = &new["spec"];
    let has = |field: &str| !spec[field].is_null();
    let indexed = spec["completionMode"] == "Indexed";
    findings.refuse_if(
        indexed && !has("completions"),
        "spec.completions",
        "is required when the completion mode is Indexed",
    );
    for field in ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"] {
        findings.refuse_if(
            has(field) && !indexed,
            &format!("spec.{field}"),
            "requires the Indexed completion mode",
        );
    }
    findings.refuse_if(
        has("maxFailedIndexes") && !has("backoffLimitPerIndex"),
        "spec.backoffLimitPerIndex",
        "is required by maxFailedIndexes",
    );
    let last_host = format!(
        "{}-{}",
        text(new, "/metadata/name"),
        number(spec, "/completions").max(1) - 1
    );
    findings.refuse_if(
        indexed && (last_host.len() > 63 || !is_dns_word(&last_host)),
        "metadata.name",
        "with an index, it must be a DNS label",
    );
    if has("podFailurePolicy") {
        one_of(findings, new, "spec.template.spec.restartPolicy", &["Never"]);
        one_of(findings, new, "spec.podReplacementPolicy", &["Failed"]);
    } else {
        one_of(
            findings,
            new,
            "spec.podReplacementPolicy",
            &["Failed", "TerminatingOrFailed"],
        );
    }
    for (position, rule) in items(spec, "/podFailurePolicy/rules").iter().enumerate() {
        let action = text(rule, "/action");
        let known =
            ["FailJob", "Ignore", "Count"].contains(&action) || action == "FailIndex" && has("backoffLimitPerIndex");
        let message = "must be FailJob, Ignore, Count or, with backoffLimitPerIndex, FailIndex";
        findings.refuse_if(
            !known,
            &format!("spec.podFailurePolicy.rules[{position}].action"),
            message,
        );
    }
    for (position, rule) in items(spec, "/successPolicy/rules").iter().enumerate() {
        let invalid = parse_indexes(text(rule, "/succeededIndexes"), number(spec, "/completions")).is_none();
        let field = format!("spec.successPolicy.rules[{position}].succeededIndexes");
        findings.refuse_if(invalid, &field, "must be increasing indexes below completions");
    }
    let Some(old) = old else { return };
    let resized = old["spec"]["completions"] != spec["completions"];
    let elastic = indexed && spec["completions"] == spec["parallelism"];
    findings.refuse_if(
        resized && !elastic,
        "spec.completions",
        "can only change on an Indexed Job, in tandem with parallelism",
    );
    let at_rest = old["spec"]["suspend"] == true && old["status"]["startTime"].is_null();
    findings.refuse_if(
        !mean_the_same(&old["spec"]["template"], &spec["template"]) && !at_rest,
        "spec.template",
        "field is immutable",
    );
}

fn stateful_set(findings: &mut Findings, set: &Value) {
    findings.non_negative(
        set,
        "spec",
        &["ordinals.start", "updateStrategy.rollingUpdate.partition"],
    );
    one_of(findings, set, "spec.podManagementPolicy", &["OrderedReady", "Parallel"]);
    one_of(
        findings,
        set,
        "spec.updateStrategy.type",
        &["RollingUpdate", "OnDelete", "Recreate"],
    );
    for when in ["whenDeleted", "whenScaled"] {
        one_of(
            findings,
            set,
            &format!("spec.persistentVolumeClaimRetentionPolicy.{when}"),
            &["Retain", "Delete"],
        );
    }
    let strategy = at(set, "spec.updateStrategy");
    let misplaced = strategy["type"] != "RollingUpdate" && !strategy["rollingUpdate"].is_null();
    findings.refuse_if(
        misplaced,
        "spec.updateStrategy.rollingUpdate",
        "is only allowed for type RollingUpdate",
    );
    let budget = &strategy["rollingUpdate"]["maxUnavailable"];
    let percent = budget
        .as_str()
        .and_then(|text| text.strip_suffix('%')?.parse::<i64>().ok())
        .filter(|percent| *percent <= 100);
    let invalid = !budget.is_null() && budget.as_i64().or(percent).is_none_or(|amount| amount <= 0);
    findings.refuse_if(
        invalid,
        "spec.updateStrategy.rollingUpdate.maxUnavailable",
        "must be a count or a percentage above 0",
    );
}
