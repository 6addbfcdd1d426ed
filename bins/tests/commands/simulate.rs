//! `oarsman simulate`, as a user runs it.

use crate::common::simulate;
use serde_json::{Value, json};

const JOB: &str = "apiVersion: batch/v1
kind: Job
metadata:
  name: j
spec:
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: i}]
";

fn job_with(lines: &str) -> String {
    JOB.replace("  completions: 2\n", &format!("{lines}\n"))
}

#[test]
fn the_examples_tell_their_stories() {
    for (example, code) in [
        ("job-retries.yaml", 0),
        ("statefulset-rollout", 0),
        ("scale-down-under-quota", 0),
        ("rejected-replicaset.yaml", 1),
        ("application", 0),
        ("nightly-backup.yaml", 0),
    ] {
        let (status, output, warnings) = simulate(&format!("examples/{example}"), "");
        assert_eq!((status, warnings.as_str()), (code, ""));
        insta::assert_snapshot!(example.trim_end_matches(".yaml"), output);
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let exported = JOB.replace(
        "  name: j\n",
        "  name: j\n  uid: u\n  resourceVersion: \"7\"\n  creationTimestamp: null\n",
    ) + "  selector: {matchLabels: {controller-uid: u}}\nstatus: {succeeded: 9}\n";
    let json = r#"{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": {"completions": 2,
        "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}}}}"#;
    let clean = simulate("-", JOB);
    assert_eq!(clean.0, 0);
    for variant in [
        format!("\u{feff}{}", JOB.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{JOB}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!("---\n# Source: empty.yaml\n---\n{JOB}---\n").into(),
        JOB.replace("name: j", "name: &name j")
            .replace("name: c", "name: *name")
            .into(),
        exported.into(),
        format!(r#"{{"kind": "List", "items": [{json}]}}"#).into(),
        format!("{{}}\n{json}\n").into(),
    ] {
        assert_eq!(simulate("-", &variant), clean, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn control_characters_in_a_manifest_reach_no_terminal() {
    let hostile = r#""a\e[2J\a\r\nforged""#;
    let other_kind = format!("{JOB}---\n{{apiVersion: v1, kind: {hostile}, metadata: {{name: {hostile}}}}}");
    for input in [JOB.replace("name: j", &format!("name: {hostile}")), other_kind] {
        let (_, output, errors) = simulate("-", input);
        let all = output + &errors;
        assert!(all.contains("forged") && !all.contains("\nforged"), "{all}");
        assert!(!all.contains(['\x1b', '\x07', '\r']), "{all:?}");
    }
}

#[test]
fn bad_input_gets_its_line_and_cause() {
    let laughs = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    for (input, expected) in [
        (
            job_with("  completions: two"),
            ":6: Job j: spec.completions: invalid type",
        ),
        (
            job_with("  parallelism: -1"),
            ":6: Job j: spec.parallelism: must be greater than or equal to 0",
        ),
        (
            job_with("  manualSelector: true\n  selector: {matchLabels: {a: b}}"),
            "`selector` does not match",
        ),
        (
            job_with("  completions: 9999999"),
            ":6: Job j: spec.completions: 9999999 pods are too many",
        ),
        (
            job_with("  completons: 2"),
            ":6: Job j: spec.completons: unknown field; did you mean completions?",
        ),
        (job_with("  completions: [2"), "(standard input):"),
        (
            JOB.replace(
                "    spec:",
                "    metadata: {annotations: {oarsman/simulate-pods: explode}}\n    spec:",
            ),
            ":8: Job j",
        ),
        (format!("{JOB}{JOB}"), ":12: a second `kind`"),
        ("kind: Service\n".into(), "skipped: Service"),
        ("[".repeat(10_000), "(standard input):1"),
        (laughs, "(standard input):"),
        (" ".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        let (status, output, error) = simulate("-", input);
        assert!(
            status == 2 && output.is_empty() && error.contains(expected),
            "{expected}: {status} {error}"
        );
    }
}

#[test]
fn other_kinds_get_one_line() {
    let (status, _, warnings) = simulate("-", format!("{JOB}---\nkind: Service\n---\nkind: Secret\n"));
    assert_eq!(
        (status, &*warnings),
        (0, "Skipped, since they are not simulated: Secret, Service\n")
    );
}

#[test]
fn pods_follow_flags_and_annotations_by_index() {
    let indexed = job_with("  completions: 3\n  completionMode: Indexed\n  backoffLimitPerIndex: 0");
    let annotated = indexed.replace(
        "    spec:",
        "    metadata: {annotations: {oarsman/simulate-pods.1: succeed}}\n    spec:",
    );
    let (status, output, _) = simulate("- --pods fail:3 -o json", annotated);
    let report: Value = serde_json::from_str(&output).unwrap();
    let failure = report["timeline"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["type"] == "Failed")
        .unwrap();
    assert_eq!(
        failure["workload"],
        json!({"kind": "Job", "namespace": "default", "name": "j"})
    );
    assert_eq!(failure["object"]["kind"], "Pod");
    let workload = &report["workloads"][0];
    assert_eq!(
        (status, &workload["result"], &workload["status"]["failedIndexes"]),
        (1, &"Failed".into(), &"0,2".into())
    );
}

#[test]
fn time_is_bounded_and_the_seed_decides_the_names() {
    let (status, output, _) = simulate("- --run-time 2h --for 3h", JOB);
    assert!(
        status == 1 && output.contains("Unfinished: waiting for pod j-"),
        "{output}"
    );
    assert_eq!(simulate("- --run-time 2h", JOB).0, 0);
    assert_ne!(simulate("- --seed 1", JOB), simulate("- --seed 2", JOB));
}

#[test]
fn many_pods_are_folded() {
    let (status, output, _) = simulate("-", job_with("  completions: 1000\n  parallelism: 10"));
    assert!(
        status == 0 && output.lines().count() < 160 && output.contains("1000/1000"),
        "{output}"
    );
}

#[test]
fn a_job_that_keeps_retrying_is_not_stuck() {
    let (status, output, _) = simulate(
        "- --pods fail",
        job_with("  backoffLimit: 12").replace("Never", "OnFailure"),
    );
    assert!(
        status == 1 && output.contains("job/j: Failed: Job has reached"),
        "{output}"
    );
}

#[test]
fn a_container_that_restarts_in_place_takes_the_next_fate() {
    let job = job_with("  backoffLimit: 3").replace("Never", "OnFailure");
    let (status, output, _) = simulate("- --pods fail,fail,succeed", &job);
    let (_, timeline) = output.split_once("apply").unwrap();
    let count = |word| timeline.matches(word).count();
    assert_eq!(
        (status, count(" created"), count(" restarted"), count(" succeeded\n")),
        (0, 1, 2, 1),
        "{output}"
    );
    let (status, output, _) = simulate("- --pods fail,fail,fail,succeed", &job);
    assert!(
        status == 1 && output.contains("job/j: Failed: Job has reached"),
        "{output}"
    );
}

#[test]
fn a_stuck_workload_says_why() {
    let quota = "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 1}}}";
    let set = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s}, spec: {replicas: 2, \
        podManagementPolicy: Parallel, selector: {matchLabels: {a: b}}, \
        template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}\n";
    for (input, why) in [
        (
            job_with("  parallelism: 0"),
            "waiting for spec.parallelism to be raised",
        ),
        (job_with("  parallelism: 2") + quota, "exceeded quota"),
        (format!("{set}{quota}"), "exceeded quota"),
    ] {
        let (status, output, _) = simulate("- --pods unready", input);
        assert!(
            status == 1 && output.lines().last().is_some_and(|last| last.contains(why)),
            "{output}"
        );
    }
}

#[test]
fn what_will_have_no_effect_gets_a_warning() {
    let own = "{oarsman/simulate-pods: fail, oarsman/backof-base: 1s, oarsman/backoff-max: 1s}";
    let job = job_with("  managedBy: oarsman/job").replace("  name: j", &format!("  name: j\n  annotations: {own}"));
    let pods = "{oarsman/simulate-pods.0: fail, oarsman/pending-timeout: 1m}";
    let job = job.replace(
        "    spec:",
        &format!("    metadata: {{annotations: {pods}}}\n    spec:\n      activeDeadlineSeconds: 1"),
    );
    let quota = "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {secrets: 1}}}";
    let (status, _, warnings) = simulate("-", job + quota);
    assert_eq!((status, warnings.matches("ignored; ").count()), (0, 6), "{warnings}");
}
