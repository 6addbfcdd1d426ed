//! What the server refuses in how a Deployment or a DaemonSet is rolled out, beyond what it refuses in any workload.

use serde_json::Value;

use super::Findings;
use super::spec::one_of;
use crate::json::number;

pub(super) fn of_deployment(findings: &mut Findings, deployment: &Value) {
    let spec = &deployment["spec"];
    findings.non_negative(deployment, "spec", &["revisionHistoryLimit", "progressDeadlineSeconds"]);
    findings.refuse_if(
        number(spec, "/progressDeadlineSeconds") <= number(spec, "/minReadySeconds"),
        "spec.progressDeadlineSeconds",
        "must be greater than minReadySeconds",
    );
    one_of(
        findings,
        deployment,
        "spec.strategy.type",
        &["RollingUpdate", "Recreate"],
    );
    let field = "spec.strategy.rollingUpdate";
    let limits = &spec["strategy"]["rollingUpdate"];
    if spec["strategy"]["type"] != "RollingUpdate" {
        return findings.refuse_if(!limits.is_null(), field, "is only allowed for type RollingUpdate");
    }
    check_limits(findings, limits, field);
}

pub(super) fn of_daemon_set(findings: &mut Findings, set: &Value) {
    findings.non_negative(set, "spec", &["revisionHistoryLimit"]);
    one_of(
        findings,
        set,
        "spec.updateStrategy.type",
        &["RollingUpdate", "OnDelete"],
    );
    let strategy = &set["spec"]["updateStrategy"];
    if strategy["type"] != "RollingUpdate" {
        return;
    }
    let limits = &strategy["rollingUpdate"];
    check_limits(findings, limits, "spec.updateStrategy.rollingUpdate");
    let surge = amount(&limits["maxSurge"]);
    let field = "spec.updateStrategy.rollingUpdate.maxSurge";
    let has_both = surge > Some(0) && amount(&limits["maxUnavailable"]) > Some(0);
    findings.refuse_if(has_both, field, "may not be set when maxUnavailable is non-zero");
    findings.refuse_if(
        limits["maxSurge"].is_string() && surge > Some(100),
        field,
        "must not be greater than 100%",
    );
}

fn check_limits(findings: &mut Findings, limits: &Value, field: &str) {
    let surge = amount(&limits["maxSurge"]);
    let unavailable = amount(&limits["maxUnavailable"]);
    let unavailable_field = format!("{field}.maxUnavailable");
    let malformed = "must be a count, or a percentage such as 25%";
    findings.refuse_if(surge.is_none(), &format!("{field}.maxSurge"), malformed);
    findings.refuse_if(unavailable.is_none(), &unavailable_field, malformed);
    findings.refuse_if(
        limits["maxUnavailable"].is_string() && unavailable > Some(100),
        &unavailable_field,
        "must not be greater than 100%",
    );
    findings.refuse_if(
        surge == Some(0) && unavailable == Some(0),
        &unavailable_field,
        "may not be 0 when maxSurge is 0",
    );
}

/// The number in a count or a percentage.
fn amount(value: &Value) -> Option<u64> {
    let Some(text) = value.as_str() else {
        return value.as_u64();
    };
    let digits = text.strip_suffix('%').filter(|digits| !digits.starts_with('+'))?;
    digits.parse().ok()
}
