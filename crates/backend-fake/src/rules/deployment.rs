//! What the server refuses in a Deployment, beyond what it refuses in any workload.

use serde_json::Value;

use super::Findings;
use super::spec::one_of;
use crate::json::number;

const LIMITS: &str = "spec.strategy.rollingUpdate";

pub(super) fn check(findings: &mut Findings, deployment: &Value) {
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
    let limits = &spec["strategy"]["rollingUpdate"];
    if spec["strategy"]["type"] != "RollingUpdate" {
        return findings.refuse_if(!limits.is_null(), LIMITS, "is only allowed for type RollingUpdate");
    }
    let surge = amount(&limits["maxSurge"]);
    let unavailable = amount(&limits["maxUnavailable"]);
    let unavailable_field = format!("{LIMITS}.maxUnavailable");
    let malformed = "must be a count, or a percentage such as 25%";
    findings.refuse_if(surge.is_none(), &format!("{LIMITS}.maxSurge"), malformed);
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
