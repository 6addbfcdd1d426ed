//! Tables of snapshot in, plan out.

use std::time::Duration;

use oarsman_core::fixture::{self, NOW};
use oarsman_core::pods::Phase;
use serde_json::{Value, json};

use super::*;
use crate::annotations::{ALTERED, DESIRED_REPLICAS, MAX_REPLICAS, REVISION, REVISION_HISTORY, ROLLBACK_TO};
use crate::conditions::{PROGRESSING, Progress};
use crate::deployment::Status;
use crate::{labels, status};

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"image": image}]}})
}

/// It wants the image `new`.
fn deployment(replicas: i32, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    let limits = json!({"maxSurge": surge.into(), "maxUnavailable": unavailable.into()});
    json!({
        "metadata": {"name": "d", "uid": "owner", "generation": 1},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": {"app": "a"}}, "template": template("new"),
            "strategy": {"type": "RollingUpdate", "rollingUpdate": limits},
            "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
        },
    })
}

fn recreating(replicas: i32) -> Value {
    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    merged(deployment(replicas, 0, 0), &json!({"spec": {"strategy": strategy}}))
}

/// Named after its image. The sets `a`, `b` and `new` are of revisions 1, 2 and 3, and as old.
fn set(name: &str, size: i32, available: i32) -> Value {
    let revision = ["a", "b", "new"].iter().position(|other| *other == name).unwrap() as i64 + 1;
    json!({
        "metadata": {
            "name": name, "uid": name, "generation": 2, "labels": {"app": "a"},
            "creationTimestamp": Time::from_seconds(revision), "annotations": {REVISION: revision.to_string()},
        },
        "spec": {"replicas": size, "template": template(name)},
        "status": {"observedGeneration": 2, "replicas": size, "readyReplicas": available, "availableReplicas": available},
    })
}

fn annotated(object: Value, annotations: &Value) -> Value {
    merged(object, &json!({"metadata": {"annotations": annotations}}))
}

/// Last resized when the Deployment had these bounds.
fn sized_for(set: Value, wanted: i32, most: i32) -> Value {
    annotated(
        set,
        &json!({DESIRED_REPLICAS: wanted.to_string(), MAX_REPLICAS: most.to_string()}),
    )
}

fn unobserved(set: Value) -> Value {
    merged(set, &json!({"metadata": {"generation": 3}}))
}

fn progressing(deployment: Value, progress: Progress, seconds_ago: u64) -> Value {
    let since = NOW - Duration::from_secs(seconds_ago);
    let mut conditions = oarsman_core::object::Conditions::default();
    progress.set(&mut conditions, r#"About "new"."#.into(), since, since);
    merged(deployment, &json!({"status": {"conditions": conditions}}))
}

fn plan_with_pods(deployment: &Value, sets: &[Value], pods: HashMap<Str, Vec<Arc<Pod>>>) -> Decision {
    let snapshot = Snapshot {
        sets: fixture::owned(sets.iter().map(fixture::decode)),
        pods,
    };
    decide(&fixture::decode(deployment), &snapshot, &mut Memory::default(), NOW)
}

fn plan_for(deployment: &Value, sets: &[Value]) -> Decision {
    plan_with_pods(deployment, sets, HashMap::new())
}

/// Such as `+3 a=8`: a set is created with 3, and `a` is resized to 8.
fn sizes(plan: &Decision) -> String {
    let created = plan.create.iter().map(|new| format!("+{}", new.size));
    let resized = plan
        .updates
        .iter()
        .filter_map(|update| Some(format!("{}={}", update.set.meta.name(), update.size?)));
    created.chain(resized).collect::<Vec<_>>().join(" ")
}

/// With the time at which the rollout will have timed out.
fn status_at(deployment: &Value, sets: &[Value], now: Time) -> (Status, Option<Time>) {
    status::of(&fixture::decode(deployment), &plan_for(deployment, sets), now)
}

fn reason(status: &Status) -> &str {
    &status.conditions.get(PROGRESSING).unwrap().reason
}

fn labelled(set: Value, labels: &Value) -> Value {
    merged(set, &json!({"metadata": {"labels": labels}}))
}

#[test]
fn a_rolling_update_stays_within_its_bounds() {
    let ten = deployment(10, "25%", "25%");
    let lagging = merged(set("a", 8, 10), &json!({"status": {"replicas": 10}}));
    for (deployment, sets, expected) in [
        (&ten, vec![], "+10"),
        (&ten, vec![set("a", 10, 10)], "+3 a=8"),
        (&ten, vec![set("a", 8, 8), set("new", 3, 0)], "new=5"),
        (&ten, vec![set("a", 8, 8), set("new", 5, 0)], ""),
        (&ten, vec![set("a", 8, 8), set("new", 5, 2)], "a=6"),
        (&ten, vec![set("a", 8, 8), unobserved(set("new", 5, 2))], ""),
        (&ten, vec![lagging, set("new", 5, 0)], ""),
        (&ten, vec![set("a", 8, 8), set("b", 5, 0), set("new", 0, 0)], "b=0"),
        (&ten, vec![set("a", 10, 0), set("new", 3, 0)], "a=8"),
        (&ten, vec![set("new", 12, 12)], "new=10"),
        (&deployment(3, "0%", "10%"), vec![set("a", 3, 3)], "+0 a=2"),
        (&deployment(0, 1, 0), vec![set("a", 0, 0)], "+0"),
        (
            &deployment(i32::MAX, "99999999999%", 0),
            vec![set("a", 1, 1)],
            "+2147483646",
        ),
    ] {
        assert_eq!(sizes(&plan_for(deployment, &sets)), expected, "{sets:?}");
    }
}

#[test]
fn an_old_pod_that_is_up_is_not_taken_for_down_while_its_sets_status_lags() {
    let sets = [sized_for(set("a", 2, 0), 3, 4), sized_for(set("new", 2, 0), 3, 4)];
    assert_eq!(sizes(&plan_for(&deployment(2, 1, 0), &sets)), "a=1");
    let up = ["p", "q"].map(|name| Arc::new(fixture::pod(name, Phase::Running)));
    let plan = plan_with_pods(&deployment(2, 1, 0), &sets, HashMap::from([("a".into(), up.into())]));
    assert_eq!(sizes(&plan), "new=1");
}

#[test]
fn no_pod_goes_on_the_word_of_an_old_set_that_has_yet_to_see_its_size() {
    let plan = |second| plan_for(&deployment(3, 1, 0), &[set("a", 3, 3), second, set("new", 0, 0)]);
    assert_eq!(sizes(&plan(set("b", 1, 1))), "a=2");
    assert_eq!(sizes(&plan(unobserved(set("b", 1, 1)))), "b=0");
}

#[test]
fn scaling_keeps_each_sets_share() {
    let stuck = [sized_for(set("a", 8, 8), 10, 13), sized_for(set("new", 5, 0), 10, 13)];
    let equal = [sized_for(set("a", 2, 2), 3, 4), sized_for(set("new", 2, 0), 3, 4)];
    for (deployment, sets, expected) in [
        (deployment(30, 3, 2), &stuck[..], "new=13 a=20"),
        (deployment(5, 3, 2), &stuck, "new=3 a=5"),
        (deployment(3, 1, 0), &stuck, "new=1 a=3"),
        (deployment(0, 3, 2), &stuck, "new=0 a=0"),
        (deployment(4, 1, 0), &equal, "new=3"),
        (deployment(2, 1, 0), &equal, "new=1"),
        (deployment(20, 3, 2), &stuck[..1], "a=20"),
    ] {
        assert_eq!(sizes(&plan_for(&deployment, sets)), expected, "{}", deployment["spec"]);
    }
}

#[test]
fn a_paused_rollout_keeps_its_sizes_until_replicas_changes() {
    let paused = |replicas| merged(deployment(replicas, 5, 0), &json!({"spec": {"paused": true}}));
    let sets = [sized_for(set("a", 10, 10), 10, 11), sized_for(set("new", 1, 0), 10, 11)];
    assert_eq!(sizes(&plan_for(&paused(10), &sets)), "");
    assert_eq!(sizes(&plan_for(&paused(17), &sets)), "new=2 a=20");
}

#[test]
fn a_set_that_has_the_new_size_already_records_it() {
    let plan = plan_for(
        &deployment(4, 0, 1),
        &[sized_for(set("a", 4, 4), 5, 5), set("new", 0, 0)],
    );
    assert_eq!(sizes(&plan), "");
    assert_eq!(plan.updates[0].annotations[DESIRED_REPLICAS], "4");
}

#[test]
fn recreate_starts_nothing_until_the_old_pods_have_ended() {
    for (sets, expected) in [
        (vec![sized_for(set("a", 2, 2), 2, 2)], "a=0"),
        (vec![unobserved(set("a", 0, 0))], ""),
        (vec![set("a", 0, 0)], "+5"),
        (vec![set("a", 0, 0), set("new", 0, 0)], "new=5"),
    ] {
        assert_eq!(sizes(&plan_for(&recreating(5), &sets)), expected, "{sets:?}");
    }
    let pods = HashMap::from([("a".into(), vec![Arc::new(fixture::pod("p", Phase::Running))])]);
    let plan = plan_with_pods(&recreating(5), &[set("a", 0, 0)], pods);
    assert!(plan.create.is_none() && matches!(plan.hold, Some(Hold::OldPods(_))));
}

#[test]
fn a_paused_deployment_scales_and_creates_no_set() {
    let paused = merged(deployment(3, 1, 0), &json!({"spec": {"paused": true}}));
    assert_eq!(plan_for(&paused, &[]).hold, Some(Hold::Paused));
    let sets = [set("a", 0, 0), set("b", 0, 0)];
    assert_eq!(sizes(&plan_for(&paused, &sets)), "b=3");
    assert_eq!(reason(&status_at(&paused, &sets, NOW).0), "DeploymentPaused");
}

#[test]
fn the_deadline_counts_from_the_last_progress() {
    let counted = json!({"status": {"replicas": 2, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
    let stalled = merged(deployment(1, 1, 0), &counted);
    let sets = [set("a", 1, 1), set("new", 1, 0)];
    let (_, due) = status_at(&progressing(stalled.clone(), Progress::Advancing, 600), &sets, NOW);
    assert_eq!(due, Some(NOW + Duration::from_secs(1)));
    let (late, due) = status_at(&progressing(stalled, Progress::Advancing, 601), &sets, NOW);
    assert_eq!((reason(&late), due), ("ProgressDeadlineExceeded", None));

    let finished = progressing(deployment(1, 1, 0), Progress::Complete, 9999);
    let (pod_is_down, due) = status_at(&finished, &[set("new", 1, 0)], NOW);
    assert_eq!((reason(&pod_is_down), due), ("NewReplicaSetAvailable", None));
}

#[test]
fn only_getting_further_than_before_is_progress() {
    let mut deployment = deployment(2, 2, 0);
    // Each step is 100 s after the last, and knows only the stored status.
    for (step, (ready, last_progress)) in [(0, 0), (1, 1), (0, 1), (1, 1), (2, 4), (0, 4), (2, 4)]
        .into_iter()
        .enumerate()
    {
        let at = |step: u32| NOW + Duration::from_secs(100) * step;
        let new = merged(set("new", 2, 0), &json!({"status": {"readyReplicas": ready}}));
        let (status, due) = status_at(&deployment, &[set("a", 2, 2), new], at(step as u32));
        assert_eq!(due, Some(at(last_progress) + Duration::from_secs(601)), "step {step}");
        deployment["status"] = json!(status);
    }
}

#[test]
fn returning_to_an_old_set_raises_its_revision_and_clears_a_time_out() {
    let counted = json!({"status": {"replicas": 2, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
    let mut undone = progressing(merged(deployment(1, 1, 0), &counted), Progress::TimedOut, 9999);
    undone["status"]["conditions"][0]["message"] = json!(r#"About "b"."#);
    let sets = [set("b", 1, 0), annotated(set("new", 1, 1), &json!({REVISION: "1"}))];
    let plan = plan_for(&undone, &sets);
    assert_eq!(reason(&status_at(&undone, &sets, NOW).0), "FoundNewReplicaSet");
    assert_eq!(plan.revision(&fixture::decode(&undone)), Some(3));
    assert_eq!(plan.updates[0].annotations[REVISION_HISTORY], "1");
}

#[test]
fn a_set_with_our_hash_is_new_only_if_it_came_out_different_at_creation() {
    let wanted = deployment(1, 1, 0);
    let new = plan_for(&wanted, &[]).create.unwrap();
    let identity = json!({"metadata": {"name": new.name, "labels": {template::HASH_LABEL: new.hash}}});
    let edited = merged(set("a", 1, 1), &identity);
    let sets = [edited.clone()];
    assert_eq!(sizes(&plan_for(&wanted, &sets)), "");
    assert_eq!(status_at(&wanted, &sets, NOW).0.collision_count, Some(1));

    let noted_by_release = annotated(edited.clone(), &json!({ALTERED: "true"}));
    assert!(plan_for(&wanted, &[noted_by_release]).sets.new.is_some());

    let altered = plan_for(&wanted, &[merged(edited, &json!({"metadata": {"generation": 1}}))]);
    assert_eq!(
        altered.sets.alteration.unwrap(),
        "spec.template.spec.containers[0].image"
    );
    assert!(altered.create.is_none() && altered.updates[0].annotations.contains_key(ALTERED));
}

#[test]
fn history_keeps_its_limit_but_never_loses_a_set_with_pods_or_the_last_that_worked() {
    let limited = merged(deployment(1, 1, 0), &json!({"spec": {"revisionHistoryLimit": 1}}));
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
    let complete = merged(limited.clone(), &json!({"status": status}));
    let ours = |name| labelled(set(name, 0, 0), &json!({labels::TEMPLATE: "0-3"}));
    let worked = labelled(ours("a"), &json!({labels::WORKED: "1"}));
    for (deployment, a, b, expected) in [
        (&complete, worked.clone(), ours("b"), "a"),
        (&complete, unobserved(ours("a")), ours("b"), "b"),
        (&limited, ours("a"), ours("b"), "a"),
        (&limited, worked, ours("b"), "b"),
        (&limited, set("a", 0, 0), set("b", 0, 0), ""),
    ] {
        let plan = plan_for(deployment, &[a, b, set("new", 1, 1)]);
        assert_eq!(fixture::names(&plan.expired).join(" "), expected);
    }
}

#[test]
fn a_pause_notes_on_the_set_that_it_has_worked() {
    let paused = progressing(
        merged(recreating(1), &json!({"spec": {"paused": true}})),
        Progress::Complete,
        1,
    );
    let plan = plan_for(&paused, &[sized_for(set("new", 1, 0), 1, 1)]);
    assert!(plan.updates[0].labels.contains(&(labels::WORKED, "3".into())));
}

#[test]
fn a_templates_identity_is_stored_and_so_never_changes() {
    let identity = plan_for(&deployment(1, 1, 0), &[]).sets.template;
    assert_eq!(labels::template_label(identity, 0), "09cf5a230100350d-1");
}

#[test]
fn a_rollback_to_0_means_the_revision_before() {
    let target = |asked: &str| {
        let deployment = annotated(deployment(1, 1, 0), &json!({ROLLBACK_TO: asked}));
        match plan_for(&deployment, &[set("a", 0, 0), set("b", 0, 0), set("new", 1, 1)]).path {
            Path::Rollback(Rollback::To(set)) => set.meta.name().to_owned(),
            Path::Rollback(Rollback::Unchanged(_)) => "unchanged".into(),
            Path::Rollback(Rollback::NotFound) => "not found".into(),
            _ => "ignored".into(),
        }
    };
    assert_eq!(
        ["0", "1", "3", "9", "x"].map(target),
        ["b", "a", "unchanged", "not found", "ignored"]
    );
}
