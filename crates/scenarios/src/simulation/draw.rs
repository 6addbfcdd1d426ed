//! Random workloads and pod fates.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::PodScript;

use crate::prelude::*;

/// The exit code that a drawn failure policy ignores.
pub const IGNORED: i32 = 7;

/// Each kind has a namespace of its own, so that a quota can be made to fit.
pub const KINDS: [(ResourceType, &str); 3] = [
    (ResourceType::JOB, "j"),
    (ResourceType::STATEFUL_SET, "s"),
    (ResourceType::REPLICA_SET, "r"),
];

pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn maybe(rng: &mut Rng, one_in: u32, value: Value) -> Value {
    if rng.u32(..one_in) == 0 { value } else { Value::Null }
}

pub fn workload(rng: &mut Rng, resource: &ResourceType) -> Value {
    match resource.kind() {
        "Job" => any_job(rng),
        "StatefulSet" => any_stateful_set(rng),
        _ => annotated(
            replica_set(rng.u32(1..9), json!({})),
            json!({"oarsman/keep-failed-pods": maybe(rng, 3, json!("1"))}),
        ),
    }
}

fn any_job(rng: &mut Rng) -> Value {
    let rule = |action, code: i32| json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
    let size = rng.u32(1..6);
    let indexed = rng.bool();
    let per_index = indexed && rng.bool();
    let rules = json!({"rules": [rule("Ignore", IGNORED), rule(if per_index { "FailIndex" } else { "FailJob" }, 42)]});
    let mut spec = json!({
        "parallelism": rng.u32(1..5), "backoffLimit": pick(rng, &[0, 2, 6, 6]), "activeDeadlineSeconds": maybe(rng, 6, json!(25)),
        "podFailurePolicy": maybe(rng, 3, rules), "podReplacementPolicy": maybe(rng, 3, json!("Failed")),
        "completions": if indexed || rng.u32(..4) > 0 { json!(size) } else { Value::Null },
    });
    if indexed {
        spec["completionMode"] = json!("Indexed");
        spec["successPolicy"] = maybe(rng, 4, json!({"rules": [{"succeededCount": 1}]}));
    }
    if per_index {
        spec["backoffLimitPerIndex"] = json!(rng.u32(..2));
        spec["maxFailedIndexes"] = maybe(rng, 2, json!(0));
    }
    annotated(
        job(spec),
        json!({"oarsman/pending-timeout": maybe(rng, 2, json!("8s")), "oarsman/backoff-base": maybe(rng, 2, json!("1s"))}),
    )
}

fn any_stateful_set(rng: &mut Rng) -> Value {
    let strategy = match rng.u32(..8) {
        0 => json!({"type": "OnDelete"}),
        1 => json!({"type": "Recreate"}),
        2..5 => json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": rng.u32(1..3)}}),
        5 => json!({"type": "RollingUpdate", "rollingUpdate": {"partition": rng.u32(1..4)}}),
        6 => json!({"type": "RollingUpdate"}),
        _ => Value::Null,
    };
    let spec = json!({"podManagementPolicy": pick(rng, &["OrderedReady", "Parallel"]), "updateStrategy": strategy, "revisionHistoryLimit": rng.u32(..3)});
    let set = stateful_set(rng.u32(2..6), merged(spec, retention(rng)));
    annotated(
        set,
        json!({"oarsman/replace-stuck-pods-after": maybe(rng, 2, json!("4s"))}),
    )
}

pub fn retention(rng: &mut Rng) -> Value {
    with_claims(pick(rng, &["Retain", "Delete"]), pick(rng, &["Retain", "Delete"]))
}

pub fn healthy(pod: &Value) -> Fate {
    if pod["spec"]["restartPolicy"] == "Never" {
        Fate::Succeed
    } else {
        Fate::Ready
    }
}

/// `trouble` is the share of pods, in percent, that something is wrong with.
pub fn script(rng: &mut Rng, pod: &Value, trouble: u32) -> PodScript {
    let mut script = PodScript::from(match healthy(pod) {
        fate if rng.u32(..100) >= trouble => fate,
        Fate::Succeed => pick(
            rng,
            &[
                Fate::Fail(1),
                Fate::Fail(1),
                Fate::Fail(IGNORED),
                Fate::Fail(42),
                Fate::Pending,
                Fate::Reject,
            ],
        ),
        _ => pick(rng, &[Fate::Reject, Fate::Reject, Fate::Reject, Fate::Unready]),
    });
    let longest_run = if healthy(pod) == Fate::Succeed { 15_000 } else { 2000 };
    [script.start, script.run, script.stop] =
        [500, longest_run, 4000].map(|most| Duration::from_millis(rng.u64(..most) * u64::from(rng.u32(..4) > 0)));
    script
}
