//! Tables of snapshot in, plan out. Times are in seconds from the start of minute 100.

use oarsman_core::fixture;
use serde_json::{Value, json};

use super::*;
use crate::edits::SEEN_TIMING;

fn at(seconds: i64) -> Time {
    Time::from_seconds(6000 + seconds)
}

/// It runs every minute, and was created a second before minute 100.
fn cron_job(patch: &Value) -> CronJob {
    let mut object = json!({
        "metadata": {"name": "c", "uid": "owner", "creationTimestamp": at(-1)},
        "spec": {
            "schedule": "* * * * *", "jobTemplate": {"spec": {}},
            "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0,
        },
    });
    json_patch::merge(&mut object, patch);
    fixture::decode(&object)
}

/// `ending` is a condition's type, or empty.
fn job(name: &str, ending: &str, started: i64) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "owner", "controller": true});
    json!({
        "metadata": {"name": name, "uid": name, "creationTimestamp": at(started), "ownerReferences": [owner]},
        "status": {
            "startTime": at(started), "completionTime": at(started + 1),
            "conditions": [{"type": ending, "status": "True"}],
        },
    })
}

fn listing(name: &str) -> Value {
    json!({"active": [{"name": name, "uid": name}], "lastScheduleTime": at(0)})
}

fn plan_with(memory: &mut Memory, cron_job: &CronJob, jobs: &[Value], now: i64) -> Decision {
    decide(cron_job, &snapshot(cron_job, jobs), memory, at(now))
}

fn snapshot(cron_job: &CronJob, jobs: &[Value]) -> Snapshot {
    let candidates = fixture::owned::<Job>(jobs.iter().map(fixture::decode));
    let listed = candidates.iter().filter(|job| cron_job.status.lists(&job.meta));
    Snapshot {
        listed: listed.cloned().collect(),
        jobs: candidates,
        namesakes: Vec::new(),
        default_zone: Zone::UTC,
        edit_times: EditTimes::default(),
        events: Vec::new(),
    }
}

fn plan_for(patch: &Value, jobs: &[Value], now: i64) -> Decision {
    plan_with(&mut Memory::default(), &cron_job(patch), jobs, now)
}

fn started(decision: &Decision) -> &str {
    decision.start.as_ref().map_or("", |start| &start.name)
}

#[test]
fn the_latest_slot_starts_while_it_is_within_the_deadline() {
    let deadline = |seconds: i64| json!({"spec": {"startingDeadlineSeconds": seconds}});
    let every = json!({"spec": {"schedule": "@every 5m", "startingDeadlineSeconds": 10}});
    let prefixed = json!({"spec": {"schedule": "TZ=Asia/Kolkata 10 7 * * *"}});
    for (patch, now, expected, cause) in [
        (json!({}), -1, "", None),
        (json!({}), 0, "c-100", None),
        (json!({}), 179, "c-102", Some(Cause::Superseded)),
        (json!({"spec": {"suspend": true}}), 179, "", None),
        (deadline(20), 19, "c-100", None),
        (deadline(20), 20, "", Some(Cause::Deadline(20))),
        (deadline(0), 0, "", Some(Cause::Deadline(0))),
        (every, 300, "c-104", None),
        (prefixed, 0, "c-100", None),
    ] {
        let decision = plan_for(&patch, &[], now);
        assert_eq!(started(&decision), expected, "{patch} at {now}");
        assert_eq!(decision.miss.map(|miss| miss.cause), cause, "{patch} at {now}");
    }
}

#[test]
fn a_miss_is_reported_once_with_those_before_it() {
    let late = cron_job(&json!({"spec": {"startingDeadlineSeconds": 20}}));
    let mut memory = Memory::default();
    let miss = plan_with(&mut memory, &late, &[], 150).miss.unwrap();
    assert_eq!(
        miss.message(),
        "Missed scheduled time to start a job: Thu, 01 Jan 1970 01:42:00 +0000, since it could not start within its \
         deadline of 20s; 2 earlier runs did not start either"
    );
    assert_eq!(plan_with(&mut memory, &late, &[], 151).miss, None);
    let on_time = plan_with(&mut memory, &late, &[], 180);
    assert_eq!((started(&on_time), &on_time.miss), ("c-103", &None));
}

#[test]
fn each_policy_looks_at_the_active_jobs() {
    let running = [job("c-100", "", 0)];
    let under = |policy: &str| json!({"spec": {"concurrencyPolicy": policy}, "status": listing("c-100")});
    assert!(
        plan_for(&under("Allow"), &running, 60)
            .start
            .unwrap()
            .replaces
            .is_empty()
    );
    let forbidden = plan_for(&under("Forbid"), &running, 60);
    assert_eq!(
        (started(&forbidden), &forbidden.hold),
        ("", &Some(Hold::Forbidden("c-100".into())))
    );
    assert_eq!(
        started(&plan_for(&under("Forbid"), &[job("c-100", "Failed", 0)], 70)),
        "c-101"
    );
    let replacing = plan_for(&under("Replace"), &running, 60).start.unwrap();
    assert_eq!(fixture::names(&replacing.replaces), ["c-100"]);
}

#[test]
fn a_job_that_the_status_lacks_is_recorded_before_anything_is_decided() {
    let forbid = json!({"spec": {"concurrencyPolicy": "Forbid"}});
    let decision = plan_for(&forbid, &[job("c-100", "", 0)], 60);
    assert_eq!(
        (started(&decision), decision.record.status.last_schedule_time),
        ("", Some(at(0)))
    );

    let mut memory = Memory::default();
    plan_with(&mut memory, &cron_job(&forbid), &[job("c-100", "Complete", 0)], 10);
    let after_it_went = plan_with(&mut memory, &cron_job(&forbid), &[], 20);
    assert_eq!(started(&after_it_went), "");
    assert_eq!(after_it_went.record.status.last_successful_time, Some(at(1)));
}

#[test]
fn only_jobs_of_past_slots_join_the_active_list() {
    let mut manual = job("c-99", "", 0);
    manual["metadata"]["annotations"] = json!({"cronjob.kubernetes.io/instantiate": "manual"});
    let decision = plan_for(&json!({}), &[manual, job("c-999999", "", 0), job("other", "", 0)], 0);
    assert_eq!(fixture::names(&decision.record.unexpected), ["c-999999", "other"]);
    assert_eq!((started(&decision), decision.record.status.active.len()), ("c-100", 0));
}

#[test]
fn no_slot_from_before_an_edit_starts() {
    let mut memory = Memory::default();
    plan_with(
        &mut memory,
        &cron_job(&json!({"spec": {"schedule": "@yearly"}})),
        &[],
        10,
    );
    let edited = cron_job(&json!({}));
    assert_eq!(started(&plan_with(&mut memory, &edited, &[], 150)), "");
    let next = plan_with(&mut memory, &edited, &[], 180);
    assert_eq!((started(&next), &next.miss), ("c-103", &None));
}

#[test]
fn a_new_leader_dates_an_edit_by_the_managed_fields() {
    let seen = json!({"schedule": "@yearly"}).to_string();
    let edited = cron_job(&json!({"metadata": {"annotations": {SEEN_TIMING: seen}}}));
    for (edit_time, expected) in [(57, "c-101"), (61, "")] {
        let mut snapshot = snapshot(&edited, &[]);
        snapshot.edit_times.schedule = Some(at(edit_time));
        assert_eq!(
            started(&decide(&edited, &snapshot, &mut Memory::default(), at(62))),
            expected
        );
    }
}

#[test]
fn a_due_slot_is_tried_often_and_once_more_before_its_deadline() {
    let patch = json!({"spec": {"startingDeadlineSeconds": 30}});
    assert_eq!(
        [1, 25].map(|now| plan_for(&patch, &[], now).wake_at),
        [Some(at(11)), Some(at(28))]
    );
}

#[test]
fn each_history_is_trimmed_from_the_earliest_start() {
    let jobs = [
        job("b", "Complete", 1),
        job("a", "Complete", 2),
        job("f", "Failed", 3),
        job("r", "", 0),
    ];
    assert_eq!(
        fixture::names(&plan_for(&json!({}), &jobs, 10).record.expired),
        ["b", "f"]
    );
}

#[test]
fn a_schedule_that_cannot_be_used_holds_with_no_timer() {
    for (spec, reason) in [
        (json!({"timeZone": "Mars/Olympus", "suspend": true}), "UnknownTimeZone"),
        (json!({"schedule": "TZ=UTC"}), "UnparseableSchedule"),
        (json!({"schedule": "0 0 31 2 *"}), "InvalidSchedule"),
    ] {
        let decision = plan_for(&json!({"spec": spec}), &[], 0);
        assert_eq!(
            (decision.hold.unwrap().warning().unwrap().0, decision.wake_at),
            (reason, None)
        );
    }
}
