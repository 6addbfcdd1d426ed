//! What the server refuses in a Job's status.

use std::collections::HashSet;

use serde_json::Value;

use super::Findings;
use crate::json::{items, number, text};

pub(super) fn check(findings: &mut Findings, old: &Value, new: &Value) {
    findings.non_negative(
        new,
        "status",
        &["active", "ready", "terminating", "succeeded", "failed"],
    );
    conditions(findings, old, new);
    counters(findings, old, new);
    times(findings, old, new);
    indexes(findings, old, new);
}

fn has(job: &Value, kind: &str) -> bool {
    items(job, "/status/conditions")
        .iter()
        .any(|condition| condition["type"] == kind && condition["status"] == "True")
}

fn is_finished(job: &Value) -> bool {
    has(job, "Complete") || has(job, "Failed")
}

fn conditions(findings: &mut Findings, old: &Value, new: &Value) {
    let mut refuse_if = |broken, message: String| findings.refuse_if(broken, "status.conditions", &message);
    for (last, first) in [("Failed", "FailureTarget"), ("Complete", "SuccessCriteriaMet")] {
        refuse_if(
            has(new, last) && !has(new, first),
            format!("cannot set {last} without {first}"),
        );
        for kind in [last, first] {
            refuse_if(has(old, kind) && !has(new, kind), format!("cannot withdraw {kind}"));
        }
    }
    let failing = has(new, "Failed") || has(new, "FailureTarget");
    let succeeding = has(new, "SuccessCriteriaMet");
    refuse_if(
        failing && (succeeding || has(new, "Complete")),
        "cannot both succeed and fail".into(),
    );
    let late = has(old, "Complete") && !has(old, "SuccessCriteriaMet") && succeeding;
    refuse_if(late, "cannot add SuccessCriteriaMet to a Complete job".into());
}

fn counters(findings: &mut Findings, old: &Value, new: &Value) {
    let count = |job: &Value, field: &str| job["status"][field].as_i64().unwrap_or(0);
    let uncounted = ["succeeded", "failed"]
        .map(|list| items(&new["status"]["uncountedTerminatedPods"][list], ""))
        .concat();
    let distinct: HashSet<_> = uncounted
        .iter()
        .filter_map(Value::as_str)
        .filter(|uid| !uid.is_empty())
        .collect();
    findings.refuse_if(
        distinct.len() < uncounted.len(),
        "status.uncountedTerminatedPods",
        "has an empty or repeated UID",
    );
    if is_finished(new) {
        findings.refuse_if(
            !uncounted.is_empty(),
            "status.uncountedTerminatedPods",
            "must be empty for a finished job",
        );
        for field in ["active", "terminating"] {
            findings.refuse_if(
                count(new, field) > 0,
                &format!("status.{field}"),
                "must be 0 for a finished job",
            );
        }
    }
    findings.refuse_if(
        count(new, "ready") > count(new, "active"),
        "status.ready",
        "cannot set more ready pods than active",
    );
    findings.refuse_if(
        count(new, "failed") < count(old, "failed"),
        "status.failed",
        "cannot decrease",
    );
    let elastic =
        new["spec"]["completionMode"] == "Indexed" && new["spec"]["completions"] == new["spec"]["parallelism"];
    findings.refuse_if(
        count(new, "succeeded") < count(old, "succeeded") && !elastic,
        "status.succeeded",
        "cannot decrease",
    );
}

fn times(findings: &mut Findings, old: &Value, new: &Value) {
    let old_start = text(old, "/status/startTime");
    let start = text(new, "/status/startTime");
    let old_end = text(old, "/status/completionTime");
    let end = text(new, "/status/completionTime");
    let suspended = new["spec"]["suspend"] == true;
    let excused = suspended && new["spec"]["completions"] == 0;
    findings.refuse_if(
        is_finished(new) && start.is_empty() && !excused,
        "status.startTime",
        "is required for a finished job",
    );
    let resuming = has(old, "Suspended") && !has(new, "Suspended");
    let moved = !old_start.is_empty() && start != old_start && !suspended && !resuming;
    findings.refuse_if(
        moved,
        "status.startTime",
        "cannot change for a job that is not suspended",
    );
    findings.refuse_if(
        has(new, "Complete") == end.is_empty(),
        "status.completionTime",
        "is set exactly with Complete",
    );
    findings.refuse_if(
        !old_end.is_empty() && end != old_end,
        "status.completionTime",
        "field is immutable",
    );
    findings.refuse_if(
        !end.is_empty() && end < start,
        "status.completionTime",
        "cannot be before startTime",
    );
}

fn indexes(findings: &mut Findings, old: &Value, new: &Value) {
    let spec = &new["spec"];
    let status = &new["status"];
    let changed = |field: &str| old["status"][field] != status[field];
    let [completed, failed] = ["completedIndexes", "failedIndexes"].map(|field| {
        let runs = parse_indexes(text(&status[field], ""), number(spec, "/completions"));
        findings.refuse_if(
            runs.is_none() && changed(field),
            &format!("status.{field}"),
            "must be increasing indexes below completions",
        );
        runs.unwrap_or_default()
    });
    let misplaced = !status["completedIndexes"].is_null() && spec["completionMode"] != "Indexed";
    findings.refuse_if(
        misplaced,
        "status.completedIndexes",
        "requires the Indexed completion mode",
    );
    let misplaced = !status["failedIndexes"].is_null() && spec["backoffLimitPerIndex"].is_null();
    findings.refuse_if(misplaced, "status.failedIndexes", "requires backoffLimitPerIndex");
    let mut runs = [completed, failed].concat();
    runs.sort_unstable();
    findings.refuse_if(
        runs.windows(2).any(|pair| pair[0].1 >= pair[1].0),
        "status.failedIndexes",
        "overlaps completedIndexes",
    );
}

/// Runs of indexes, unless they fail to increase strictly or reach `limit`.
pub(super) fn parse_indexes(text: &str, limit: i64) -> Option<Vec<(i64, i64)>> {
    let mut last = -1;
    let run = |item: &str| {
        let mut bounds = item.splitn(2, '-').map(|bound| {
            last = bound.parse().ok().filter(|index| (last + 1..limit).contains(index))?;
            Some(last)
        });
        let first = bounds.next()??;
        Some((first, bounds.next().unwrap_or(Some(first))?))
    };
    if text.is_empty() {
        return Some(Vec::new());
    }
    text.split(',').map(run).collect()
}
