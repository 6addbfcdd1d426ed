//! `oarsman simulate` on Deployments, CronJobs and Helm's output.

use crate::common::simulate;
use serde_json::{Value, json};

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

fn workload(kind: &str, name: &str, patch: &Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "v1"}]}});
    let base = json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    });
    merged(base, patch)
}

fn job_spec(pods: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "v1"}]});
    json!({"backoffLimit": 0, "template": {"metadata": {"annotations": {"oarsman/simulate-pods": pods}}, "spec": pod}})
}

fn cron_job(name: &str, spec: &Value) -> Value {
    let base = json!({"schedule": "* * * * *", "jobTemplate": {"spec": job_spec("succeed")}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": merged(base, spec)})
}

fn hook(name: &str, phases: &str, weight: i32, pods: &str) -> Value {
    let annotations = json!({"helm.sh/hook": phases, "helm.sh/hook-weight": weight.to_string()});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": annotations}, "spec": job_spec(pods)})
}

/// As `helm template` writes it.
fn chart(name: &str, objects: &[Value]) -> String {
    let document = |object| format!("---\n# Source: {name}/templates/all.yaml\n{object}\n");
    objects.iter().map(document).collect()
}

/// The exit status, and the JSON.
fn run(flags: &str, files: &[String]) -> (i32, Value) {
    let folder = tempfile::tempdir().unwrap();
    for (number, text) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.yaml")), text).unwrap();
    }
    let (status, output, errors) = simulate(&format!("{} -o json{flags}", folder.path().display()), "");
    (status, serde_json::from_str(&output).unwrap_or_else(|_| errors.into()))
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

/// The workloads that got pods, in the order in which they did.
fn order_of_pods(report: &Value) -> Vec<&Value> {
    let timeline = report["timeline"].as_array().unwrap().iter();
    let creations = timeline.filter(|entry| entry["type"] == "Created");
    creations.map(|entry| &entry["workload"]["name"]).collect()
}

#[test]
fn a_rollout_is_summed_up_and_its_sets_are_no_workloads() {
    let strategy = json!({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}});
    let first = workload(
        "Deployment",
        "web",
        &json!({"spec": {"replicas": 6, "minReadySeconds": 10, "strategy": strategy}}),
    );
    let second = merged(
        first.clone(),
        &json!({"spec": {"template": {"spec": {"hostname": "new"}}}}),
    );
    let (status, report) = run("", &[first.to_string(), second.to_string()]);
    let [web] = &report["workloads"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    let figures = ["result", "seconds", "mostPods", "fewestAvailable"].map(|field| &web[field]);
    assert_eq!((status, json!(figures)), (0, json!(["Ready", 32, 8, 5])));
}

#[test]
fn a_stuck_deployment_names_its_pod_and_a_cron_job_beside_it_is_complete() {
    let input = format!(
        "{}\n---\n{}",
        workload("Deployment", "web", &json!({})),
        cron_job("c", &json!({}))
    );
    let (status, report) = run(" --pods pending", &[input]);
    assert_eq!(
        (status, json!(each(&report["workloads"], "result"))),
        (1, json!(["Stuck", "Complete"]))
    );
    assert!(report["workloads"][0]["reason"].as_str().unwrap().contains("pod web-"));
    assert_eq!(report["workloads"][1]["runs"]["started"], 3);
}

#[test]
fn a_cron_jobs_runs_overlaps_and_skips_are_counted() {
    let policy = |name: &str| json!({"concurrencyPolicy": name});
    let berlin = json!({"schedule": "30 * * * *", "timeZone": "Europe/Berlin"});
    let failing = json!({"jobTemplate": {"spec": job_spec("fail")}});
    for (spec, flags, expected) in [
        (json!({"schedule": "@yearly"}), "", json!(["Complete", 3, 0, 0])),
        (json!({}), " --for 10m", json!(["Complete", 9, 0, 0])),
        (policy("Allow"), " --run-time 90s", json!(["Complete", 3, 2, 0])),
        (policy("Forbid"), " --run-time 10m", json!(["Complete", 1, 0, 2])),
        (policy("Replace"), " --run-time 90s", json!(["Failed", 3, 0, 0])),
        (json!({"startingDeadlineSeconds": 0}), "", json!(["Stuck", 0, 0, 3])),
        (json!({"suspend": true}), "", json!(["Complete", 0, 0, 0])),
        (json!({"schedule": "0 0 31 2 *"}), "", json!(["Stuck", 0, 0, 0])),
        (failing, "", json!(["Failed", 3, 0, 0])),
        (
            berlin,
            " --start 2026-10-25T00:00+02:00 --for 4h",
            json!(["Complete", 4, 0, 0]),
        ),
    ] {
        let (_, report) = run(flags, &[cron_job("c", &spec).to_string()]);
        let cron_job = &report["workloads"][0];
        let runs = &cron_job["runs"];
        let found = json!([cron_job["result"], runs["started"], runs["overlaps"], runs["skips"]]);
        assert_eq!(found, expected, "{spec}{flags}");
    }
}

#[test]
fn hooks_run_by_phase_and_weight_and_an_upgrade_deletes_what_it_drops() {
    let web = workload("Deployment", "web", &json!({}));
    let hooks = [
        hook("after", "post-install", 0, "succeed"),
        hook("a-second", "pre-install, pre-upgrade", 5, "succeed"),
        hook("z-first", "pre-install", -1, "succeed"),
        hook("smoke", "test", 0, "fail"),
    ];
    let first = [&hooks[..], &[web.clone(), workload("StatefulSet", "old", &json!({}))]].concat();
    let second = [hook("a-second", "pre-install,pre-upgrade", 5, "succeed,succeed"), web];
    let other = [workload("Deployment", "other", &json!({}))];
    let (status, report) = run(
        "",
        &[chart("shop", &first), chart("other", &other), chart("shop", &second)],
    );
    let order = order_of_pods(&report);
    assert_eq!((status, json!(order[..2])), (0, json!(["z-first", "a-second"])));
    assert_eq!(json!(order[5..]), json!(["other", "a-second"]));
    let names = json!(each(&report["workloads"], "name"));
    assert_eq!(names, json!(["a-second", "after", "z-first", "other", "web"]));
    assert!(report["warnings"].to_string().contains("Job smoke, a hook"));
}

#[test]
fn a_failed_hook_ends_its_release() {
    let objects = [
        workload("Deployment", "web", &json!({})),
        hook("migrate", "pre-install", 0, "fail"),
    ];
    let (status, report) = run("", &[chart("shop", &objects)]);
    assert_eq!(
        (status, json!(each(&report["workloads"], "name"))),
        (1, json!(["migrate"]))
    );
    assert!(
        report["warnings"]
            .to_string()
            .contains("the hook Job migrate did not complete")
    );
}

#[test]
fn files_that_are_parts_of_one_release_delete_nothing() {
    let labels =
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop"}}});
    let parts = ["a", "b"].map(|name| workload("Deployment", name, &labels).to_string());
    assert_eq!(json!(each(&run("", &parts).1["workloads"], "name")), json!(["a", "b"]));
}

#[test]
fn it_says_what_it_skips_what_does_not_roll_and_what_the_server_refuses() {
    let set = workload(
        "StatefulSet",
        "db",
        &json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}),
    );
    let edited = merged(
        set.clone(),
        &json!({"spec": {"template": {"spec": {"hostname": "new"}}}}),
    );
    let agent = workload("Rollout", "agent", &json!({}));
    let (_, report) = run("", &[set.to_string(), edited.to_string(), agent.to_string()]);
    assert_eq!(report["warnings"], json!(["Not simulated: Rollout agent"]));
    assert!(
        report["workloads"][0]["summary"]
            .as_str()
            .unwrap()
            .contains("under OnDelete")
    );

    let container = json!({"name": "c", "image": "v1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let mounting = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let bulky =
        json!({"spec": {"replicas": 50_000, "template": {"metadata": {"annotations": {"a": "x".repeat(100_000)}}}}});
    for (object, expected) in [
        (
            workload("Deployment", "web", &mounting),
            r#"volumeMounts[0].name: there is no volume "data""#,
        ),
        (
            workload("Deployment", "web", &json!({"spec": {"template": null}})),
            "spec.template: is required",
        ),
        (
            workload("Deployment", "web", &bulky),
            "spec.replicas: 50000 pods are too many",
        ),
        (
            cron_job("c", &json!({"schedule": "0 0 * * 7"})),
            "spec.schedule: the day of the week",
        ),
    ] {
        let (status, error) = run("", &[object.to_string()]);
        assert!(status == 2 && error.as_str().unwrap().contains(expected), "{error}");
    }
}

fn names(report: &Value) -> Value {
    json!(each(&report["workloads"], "name"))
}

#[test]
fn templates_of_one_chart_and_releases_in_two_namespaces_delete_nothing() {
    let deployment = |name| [workload("Deployment", name, &json!({}))];
    let templates = ["a", "b"].map(|name| chart("shop", &deployment(name)).replace("all.yaml", name));
    assert_eq!(names(&run("", &templates).1), json!(["a", "b"]));

    let placed = |namespace| {
        [workload(
            "Deployment",
            "web",
            &json!({"metadata": {"namespace": namespace}}),
        )]
    };
    let releases = ["staging", "prod"].map(|namespace| chart("shop", &placed(namespace)));
    assert_eq!(names(&run("", &releases).1), json!(["web", "web"]));
}

#[test]
fn the_upgrade_after_a_failed_one_deletes_what_that_dropped() {
    let web = workload("Deployment", "web", &json!({}));
    let files = [
        chart("shop", &[web.clone(), workload("Deployment", "old", &json!({}))]),
        chart("shop", &[web.clone(), hook("migrate", "pre-upgrade", 0, "fail")]),
        chart("shop", &[web]),
    ];
    assert_eq!(names(&run("", &files).1), json!(["migrate", "web"]));
}

#[test]
fn a_deployment_can_change_to_recreate() {
    let patches = [json!({}), json!({"spec": {"strategy": {"type": "Recreate"}}})];
    let (status, report) = run(
        "",
        &patches.map(|patch| workload("Deployment", "web", &patch).to_string()),
    );
    assert_eq!(status, 0, "{report}");
}

#[test]
fn a_run_that_never_ends_is_stuck_however_long_the_simulation() {
    let version = |pods| {
        let spec = json!({"concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job_spec(pods)}});
        cron_job("report", &spec).to_string()
    };
    // It keeps the first version in place for a few runs.
    let slow = workload("Deployment", "slow", &json!({"spec": {"minReadySeconds": 150}}));
    let files = [version("succeed"), slow.to_string(), version("pending")];
    let (status, report) = run(" --for 2h", &files);
    let results = json!(each(&report["workloads"], "result"));
    assert_eq!((status, results), (1, json!(["Ready", "Stuck"])));
}

#[test]
fn a_daemon_set_rolls_over_plain_nodes_or_those_of_the_input() {
    let agent = |hostname: &str| {
        workload(
            "DaemonSet",
            "agent",
            &json!({"spec": {"template": {"spec": {"hostname": hostname}}}}),
        )
        .to_string()
    };
    let node = |name: &str, taints: Value| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": taints}});
    let nodes = format!(
        "{}\n{}",
        node("a", json!([])),
        node("b", json!([{"key": "k", "effect": "NoSchedule"}]))
    );
    for (flags, files, pods) in [
        ("", vec![agent("a"), agent("b")], 3),
        (" --nodes 7", vec![agent("a"), agent("b")], 7),
        ("", vec![nodes, agent("a"), agent("b")], 1),
    ] {
        let (status, report) = run(flags, &files);
        let set = &report["workloads"][0];
        assert_eq!(
            json!([status, set["mostPods"], set["fewestAvailable"]]),
            json!([0, pods, pods - 1]),
            "{set}"
        );
    }
}
