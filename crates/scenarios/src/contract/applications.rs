//! The contract for Deployments, CronJobs and JSON patches.

use fastrand::Rng;
use futures::{StreamExt, stream};
use oarsman_core::Subresource;
use oarsman_core::cron::Schedule;

use super::{answer, create, expect, patch};
use crate::prelude::*;

scenarios![
    deployments_and_cron_jobs_get_their_defaults,
    invalid_deployments_and_cron_jobs_are_refused,
    a_mount_needs_its_volume.needs(Need::Modern),
    a_status_write_carries_annotations_and_raises_no_generation,
    a_json_patch_applies_only_if_its_tests_hold,
    schedules_are_parsed_as_the_server_does,
];

const SCHEDULES: usize = 3000;

async fn deployments_and_cron_jobs_get_their_defaults(w: &World<'_>) -> Result<()> {
    let limits = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    let of_deployment = json!({
        "replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": limits},
        "template": {"spec": {"restartPolicy": "Always"}},
    });
    let of_cron_job = json!({
        "concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
        "jobTemplate": {"spec": {"backoffLimit": null, "template": {"spec": {"dnsPolicy": "ClusterFirst"}}}},
    });
    for (object, defaults) in [
        (deployment(1, json!({"replicas": null})), of_deployment),
        (cron_job("@yearly", json!({})), of_cron_job),
    ] {
        let stored: Value = w.client.call(create(w, &object).as_dry_run()).await?;
        let spec = &stored["spec"];
        ensure!(merged(spec.clone(), defaults) == *spec, "{spec}");
    }
    Ok(())
}

async fn invalid_deployments_and_cron_jobs_are_refused(w: &World<'_>) -> Result<()> {
    let limits = |limits: Value| deployment(1, json!({"strategy": {"rollingUpdate": limits}}));
    let yearly = |spec: Value| cron_job("@yearly", spec);
    let of_jobs = |spec: Value| yearly(json!({"jobTemplate": {"spec": spec}}));
    for object in [
        deployment(1, rolling(0, 0)),
        deployment(1, merged(rolling(1, 1), json!({"strategy": {"type": "Recreate"}}))),
        deployment(1, json!({"minReadySeconds": 600})),
        deployment(1, json!({"selector": {"matchLabels": {"app": "other"}}})),
        limits(json!({"maxUnavailable": "101%"})),
        limits(json!({"maxSurge": "3"})),
        limits(json!({"maxSurge": -1})),
        named(yearly(json!({})), &"n".repeat(53)),
        cron_job("TZ=UTC @daily", json!({})),
        yearly(json!({"timeZone": "Local"})),
        yearly(json!({"timeZone": "europe/berlin"})),
        yearly(json!({"timeZone": ""})),
        yearly(json!({"startingDeadlineSeconds": -1})),
        yearly(json!({"concurrencyPolicy": "Never"})),
        of_jobs(json!({"manualSelector": true})),
        of_jobs(json!({"parallelism": -1})),
        of_jobs(json!({"template": {"spec": {"restartPolicy": "Always"}}})),
    ] {
        expect(w, create(w, &object).as_dry_run(), "422 Invalid").await?;
    }
    Ok(())
}

async fn a_mount_needs_its_volume(w: &World<'_>) -> Result<()> {
    let container = json!({"name": "main", "image": "v1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let mounting = json!({"template": {"spec": {"containers": [container]}}});
    let volume = json!({"template": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}});
    for (object, expected) in [
        (deployment(0, mounting.clone()), "422 Invalid"),
        (deployment(0, merged(mounting.clone(), volume)), "ok"),
        (
            cron_job("@yearly", json!({"jobTemplate": {"spec": mounting}})),
            "422 Invalid",
        ),
        (stateful_set(0, mounting.clone()), "422 Invalid"),
        (stateful_set(0, merged(mounting, with_claims("Retain", "Retain"))), "ok"),
    ] {
        expect(w, create(w, &object).as_dry_run(), expected).await?;
    }
    Ok(())
}

async fn a_status_write_carries_annotations_and_raises_no_generation(w: &World<'_>) -> Result<()> {
    let note = |value: &str| annotated(json!({}), json!({"note": value}));
    let paused = deployment(0, json!({"paused": true}));
    for (object, generation) in [(paused, 2), (cron_job("@yearly", json!({})), 1)] {
        w.create(object.clone()).await?;
        let written = w.send(patch(w, &object, note("a")).on(Subresource::Status)).await?;
        ensure!(written.text("/metadata/annotations/note") == "a" && written["metadata"]["generation"] == 1);
        ensure!(w.patch(&object, note("b")).await?["metadata"]["generation"] == generation);
    }
    Ok(())
}

async fn a_json_patch_applies_only_if_its_tests_hold(w: &World<'_>) -> Result<()> {
    let set = w.create(replica_set(0, json!({}))).await?;
    let resize = || {
        let operations = json!([
            {"op": "test", "path": "/metadata/generation", "value": 1},
            {"op": "add", "path": "/spec/replicas", "value": 2},
        ]);
        Request::json_patch(&ResourceType::REPLICA_SET, &w.key(&set), &operations)
    };
    ensure!(w.send(resize()).await?["spec"]["replicas"] == 2);
    expect(w, resize(), "422 Invalid").await
}

async fn schedules_are_parsed_as_the_server_does(w: &World<'_>) -> Result<()> {
    let mut rng = Rng::with_seed(0);
    let schedules: Vec<_> = (0..SCHEDULES).map(|_| any_schedule(&mut rng)).collect();
    let verdicts = stream::iter(&schedules).map(async |schedule| {
        let verdict = answer(w, create(w, &cron_job(schedule, json!({}))).as_dry_run()).await;
        (schedule, verdict)
    });
    let mut accepted = 0;
    for (schedule, verdict) in verdicts.buffered(4).collect::<Vec<_>>().await {
        let ours = Schedule::parse(schedule);
        let expected = if ours.is_ok() { "ok" } else { "422 Invalid" };
        ensure!(
            verdict == expected,
            "the server says {verdict} to {schedule:?}, and we {ours:?}"
        );
        accepted += usize::from(ours.is_ok());
    }
    ensure!(
        (SCHEDULES / 4..SCHEDULES * 3 / 4).contains(&accepted),
        "{accepted} were valid"
    );
    Ok(())
}

fn any_of<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    let words: Vec<_> = words.split('|').collect();
    words[rng.usize(..words.len())]
}

/// Most have one odd field among plain ones, so that the odd one decides.
fn any_schedule(rng: &mut Rng) -> String {
    match rng.u32(..20) {
        0 => any_of(
            rng,
            "@yearly|@annually|@monthly|@weekly|@daily|@midnight|@hourly|@Daily|@daily | @daily|@reboot|@every|@||  ",
        )
        .into(),
        1..3 => {
            let sign = any_of(rng, "||||-|+|--| ");
            let mut part = || {
                let number = any_of(rng, "1|0|90|1.5|.5|1.|.||1e3|2562047|2562048");
                format!("{number}{}", any_of(rng, "h|m|s|s|ms|us|µs|μs|ns|d|S||"))
            };
            let parts = [part(), part()];
            format!("@every {sign}{}", parts[..rng.usize(1..=2)].concat())
        }
        _ => {
            let count = if rng.u32(..15) == 0 { rng.usize(3..8) } else { 5 };
            let mut fields: Vec<String> = (0..count).map(|_| any_of(rng, "*|1|?|2-3").into()).collect();
            let items: Vec<_> = (0..rng.usize(1..=2)).map(|_| any_item(rng)).collect();
            fields[rng.usize(..count)] = items.join(any_of(rng, ",|,|,,"));
            fields.join(any_of(rng, " | | | |  |\t|\u{a0}|\n")) + any_of(rng, "||| ")
        }
    }
}

fn any_item(rng: &mut Rng) -> String {
    let value = |rng: &mut Rng| match rng.u32(..10) {
        0..6 => rng.u32(1..7).to_string(),
        6..8 => any_of(rng, "0|7|12|13|23|24|31|32|59|60|05|+5|*|?").to_owned(),
        8 => any_of(rng, "jan|DEC|Sun|sat|frİ|sunday").to_owned(),
        _ => any_of(rng, "|L|1W|1#2|1.0|1_0|0x1|٣|99999999999999999999|**").to_owned(),
    };
    let mut item = value(rng);
    for _ in 0..[0, 0, 0, 0, 1, 1, 2][rng.usize(..7)] {
        item = format!("{item}-{}", value(rng));
    }
    item + any_of(
        rng,
        "|||||||||||/1|/2|/100|/+2|/9223372036854775807|/9223372036854775808|/0|/-1|/|/2/2|/jan",
    )
}
