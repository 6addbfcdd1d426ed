use serde_json::{Value, json};

use super::*;
use crate::cache::Cached;
use crate::object::{Decoder, Time};

fn pod(status: Value) -> Pod {
    let metadata = json!({"name": "p", "creationTimestamp": at(1)});
    let spec = json!({"initContainers": [{"name": "side", "restartPolicy": "Always"}, {"name": "init"}]});
    let json = json!({"metadata": metadata, "spec": spec, "status": status}).to_string();
    Pod::decode(json.as_bytes(), &mut Decoder::default()).unwrap()
}

fn at(seconds: i64) -> Time {
    Time::from_seconds(seconds)
}

#[test]
fn the_finish_time_needs_every_container_and_sidecar_to_have_ended() {
    let ended = |name, time| json!({"name": name, "state": {"terminated": {"finishedAt": at(time)}}});
    let unready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": at(3)}]);
    let finished = |regular, init| {
        pod(json!({"conditions": unready, "containerStatuses": [regular], "initContainerStatuses": init})).finished
    };
    assert_eq!(
        finished(ended("main", 5), json!([ended("side", 7), ended("init", 9)])),
        at(7)
    );
    assert_eq!(finished(json!({"name": "main"}), json!([ended("side", 7)])), at(3));
    assert_eq!(pod(json!({})).finished, at(1));
}

#[test]
fn a_container_that_never_started_leaves_the_pod_rejected() {
    let failed = |run| pod(json!({"phase": "Failed", "containerStatuses": [{"state": {"terminated": run}}]}));
    assert!(failed(json!({"exitCode": 137, "startedAt": null})).is_rejected());
    assert!(!failed(json!({"exitCode": 137, "startedAt": at(2)})).is_rejected());
}

#[test]
fn a_pending_pod_says_whether_it_records_all_its_init_time() {
    let ended = json!({"terminated": {"startedAt": at(2), "finishedAt": at(5)}});
    for (init, expected) in [
        (json!({"name": "init", "state": ended}), (3, false)),
        (
            json!({"name": "init", "state": ended, "lastState": ended, "restartCount": 1}),
            (6, false),
        ),
        (
            json!({"name": "init", "state": ended, "lastState": ended, "restartCount": 2}),
            (6, true),
        ),
        (json!({"name": "init", "state": {"running": {}}}), (0, true)),
        (json!({"name": "side", "lastState": ended}), (0, true)),
        (json!({"name": "side"}), (0, false)),
    ] {
        let pending = pod(json!({"initContainerStatuses": [init]})).pending.unwrap();
        assert_eq!(
            (pending.init_time.as_secs(), pending.has_unrecorded_runs),
            expected,
            "{init}"
        );
    }
}

#[test]
fn a_pod_is_still_pending_until_every_container_has_run() {
    let is_pending = |containers| pod(json!({"containerStatuses": containers})).pending.is_some();
    let ran = json!({"state": {"running": {}}});
    let waits = json!({"state": {"waiting": {}}});
    assert_eq!(
        [json!([]), json!([ran, waits]), json!([ran, ran])].map(is_pending),
        [true, true, false]
    );
}

#[test]
fn a_running_pod_says_why_its_container_waits() {
    let containers = json!([{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let pod = pod(json!({"phase": "Running", "containerStatuses": containers}));
    assert_eq!(pod.explanation.as_deref(), Some("CrashLoopBackOff"));
}

#[test]
fn an_unreadable_status_leaves_an_active_pod() {
    let pod = pod(json!({"phase": 7}));
    assert_eq!((pod.phase, pod.is_active()), (Phase::Unknown, true));
}

#[test]
fn only_the_annotations_that_were_asked_for_are_kept() {
    let json = json!({"metadata": {"annotations": {"wanted": "1", "other": "2"}}}).to_string();
    let pod = Pod::decode(json.as_bytes(), &mut Decoder::keeping_annotations(&["wanted"])).unwrap();
    assert_eq!(pod.annotations.iter().collect::<Vec<_>>(), [("wanted", "1")]);
}
