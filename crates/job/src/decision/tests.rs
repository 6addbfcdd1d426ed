use oarsman_core::fixture::{self, NOW, names};
use oarsman_core::object::Decoder;
use oarsman_core::pods::{Pending, Phase};
use serde_json::{Value, json};

use super::*;
use crate::status::finish;
use crate::tracking::{COMPLETION_INDEX, TRACKING_FINALIZER};

/// A tracked pod whose index is the first character of its name.
fn pod(name: &str, phase: Phase) -> Pod {
    let mut pod = fixture::pod(name, phase);
    pod.meta.finalizers = Decoder::default().finalizers([TRACKING_FINALIZER]);
    pod.annotations = Decoder::default().labels([(COMPLETION_INDEX, &name[..1])]);
    pod
}

fn deleted(mut pod: Pod) -> Pod {
    pod.meta.deleted = Some(NOW);
    pod
}

fn job(changes: Value, status: Value) -> Job {
    let template = json!({"spec": {"restartPolicy": "OnFailure"}});
    let mut spec = json!({"parallelism": 2, "backoffLimit": 6, "selector": {}, "template": template});
    json_patch::merge(&mut spec, &changes);
    fixture::decode(
        &json!({"metadata": {"annotations": {"oarsman/pending-timeout": "1m"}}, "spec": spec, "status": status}),
    )
}

fn check(job: &Job, pods: impl IntoIterator<Item = Pod>) -> Decision {
    decide(
        job,
        &Snapshot {
            pods: fixture::owned(pods),
            recorded_crashes: Vec::new(),
        },
        &mut Memory::default(),
        NOW,
    )
}

#[test]
fn a_failure_after_the_deadline_undoes_no_success_from_before_it() {
    let spec = json!({"completions": 1, "activeDeadlineSeconds": 5, "backoffLimit": 0});
    let job = job(spec, json!({"startTime": NOW - Duration::from_secs(9)}));
    let pods = [("a", Phase::Succeeded, 8), ("b", Phase::Failed, 1)].map(|(name, phase, seconds_ago)| {
        let mut pod = pod(name, phase);
        pod.finished = NOW - Duration::from_secs(seconds_ago);
        pod
    });
    assert_eq!(check(&job, pods).verdict.unwrap().reason, "CompletionsReached");
}

#[test]
fn the_first_verdict_that_applies_wins() {
    let restarted = |times| {
        let mut pod = pod("a", Phase::Running);
        pod.total_restarts = times;
        pod
    };
    let succeeded = |seconds_ago| {
        let mut pod = pod("a", Phase::Succeeded);
        pod.finished = NOW - Duration::from_secs(seconds_ago);
        pod
    };
    let past = json!({"startTime": NOW - Duration::from_secs(5)});
    for (spec, status, pod, reason) in [
        (
            json!({"completions": 1}),
            json!({}),
            pod("a", Phase::Succeeded),
            Some("CompletionsReached"),
        ),
        (
            json!({"completions": 1, "activeDeadlineSeconds": 5}),
            past.clone(),
            succeeded(0),
            Some("DeadlineExceeded"),
        ),
        (
            json!({"completions": 1, "activeDeadlineSeconds": 5}),
            past.clone(),
            succeeded(1),
            Some("CompletionsReached"),
        ),
        (
            json!({"completions": 2, "activeDeadlineSeconds": 5}),
            past.clone(),
            succeeded(1),
            Some("DeadlineExceeded"),
        ),
        (
            json!({"activeDeadlineSeconds": i64::MAX}),
            past.clone(),
            pod("a", Phase::Running),
            None,
        ),
        (
            json!({"activeDeadlineSeconds": 5, "backoffLimit": 0}),
            past,
            pod("a", Phase::Failed),
            Some("BackoffLimitExceeded"),
        ),
        (json!({"backoffLimit": 1}), json!({}), pod("a", Phase::Failed), None),
        (
            json!({"backoffLimit": 2}),
            json!({}),
            restarted(2),
            Some("BackoffLimitExceeded"),
        ),
        (json!({"backoffLimit": 0}), json!({}), restarted(0), None),
        (
            json!({"backoffLimit": 0}),
            json!({}),
            deleted(pod("a", Phase::Running)),
            Some("BackoffLimitExceeded"),
        ),
        (
            json!({"backoffLimit": 0, "podReplacementPolicy": "Failed"}),
            json!({}),
            deleted(pod("a", Phase::Running)),
            None,
        ),
    ] {
        let verdict = check(&job(spec.clone(), status), [pod]).verdict;
        assert_eq!(
            verdict.as_ref().map(|verdict| verdict.reason.as_str()),
            reason,
            "{spec}"
        );
    }
}

#[test]
fn a_listed_pod_keeps_its_first_listing() {
    let job = job(
        json!({"completions": 1, "backoffLimit": 0}),
        json!({"uncountedTerminatedPods": {"succeeded": ["a"]}}),
    );
    let decision = check(&job, [pod("a", Phase::Failed)]);
    assert_eq!(
        decision.status.uncounted_terminated_pods,
        job.status.uncounted_terminated_pods
    );
    assert_eq!(
        (decision.verdict.unwrap().outcome, names(&decision.recorded.untrack)),
        (Outcome::Success, vec!["a"])
    );
}

#[test]
fn one_sync_records_at_most_500_pods_but_decides_on_all() {
    let decision = check(
        &job(json!({"completions": 600}), json!({})),
        (0..600).map(|n| pod(&format!("p{n}"), Phase::Succeeded)),
    );
    assert_eq!(
        (
            decision.recorded.untrack.len(),
            decision.leaves_tracked,
            decision.verdict.is_some()
        ),
        (500, true, true)
    );
}

#[test]
fn misfits_go_first_and_then_the_least_advanced() {
    let job = job(json!({"completions": 3, "completionMode": "Indexed"}), json!({}));
    let pods = [
        ("0-new", Phase::Pending),
        ("0-old", Phase::Running),
        ("1", Phase::Pending),
        ("2", Phase::Running),
        ("7", Phase::Running),
    ];
    assert_eq!(
        names(&check(&job, pods.map(|(name, phase)| pod(name, phase))).scaling.remove),
        ["7", "0-new", "1"]
    );
}

#[test]
fn a_waiting_index_keeps_its_slot_and_its_failed_pod() {
    let job = job(
        json!({"completions": 4, "completionMode": "Indexed", "backoffLimitPerIndex": 1}),
        json!({}),
    );
    let decision = check(&job, [pod("0", Phase::Failed)]);
    assert_eq!(
        decision.scaling.create.iter().map(|pod| pod.index).collect::<Vec<_>>(),
        [Some(1)]
    );
    assert_eq!(
        (decision.recorded.untrack.len(), decision.wake_at),
        (0, Some(NOW + Duration::from_secs(10)))
    );
}

#[test]
fn gates_and_init_containers_stop_the_pending_clock() {
    let long_ago = NOW - Duration::from_secs(100);
    let scheduled = |change: fn(&mut Pending)| {
        let mut pending = Pending::default();
        pending.scheduled = Some(long_ago);
        change(&mut pending);
        pending
    };
    let mut gated = Pending::default();
    gated.gated = true;
    for (pending, timed_out, wait) in [
        (scheduled(|_| {}), 1, None),
        (
            scheduled(|pending| pending.init_time = Duration::from_secs(70)),
            0,
            Some(30),
        ),
        (scheduled(|pending| pending.initializing = true), 0, None),
        (gated, 0, None),
        (Pending::default(), 0, Some(60)),
    ] {
        let mut pod = pod("a", Phase::Pending);
        pod.pending = Some(Box::new(pending));
        pod.meta.created = long_ago;
        let decision = check(&job(json!({}), json!({})), [pod]);
        assert_eq!(
            (
                decision.timed_out.len(),
                decision.wake_at.map(|at| at.since(NOW).as_secs())
            ),
            (timed_out, wait)
        );
    }
}

#[test]
fn completion_is_never_before_the_start() {
    let start = NOW + Duration::from_secs(9);
    let job = job(json!({"completions": 0}), json!({"startTime": start}));
    let mut decision = check(&job, []);
    finish(
        &job,
        &decision.verdict.unwrap(),
        StatusLimits::default(),
        &mut decision.status,
        NOW,
    );
    assert_eq!(decision.status.completion_time, Some(start));
}

#[test]
fn all_scheduling_but_the_basic_policy_gets_the_warning() {
    let asks = |policy| {
        job(json!({"scheduling": {"policy": policy}}), json!({}))
            .spec
            .asks_for_gang_scheduling()
    };
    assert_eq!((asks(json!({"gang": {}})), asks(json!({"basic": {}}))), (true, false));
    let constrained = json!({"schedulingPolicy": {"basic": {}}, "schedulingConstraints": {"topology": []}});
    assert!(
        job(json!({"scheduling": constrained}), json!({}))
            .spec
            .asks_for_gang_scheduling()
    );
}
