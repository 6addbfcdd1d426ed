//! The root cause of a workload that gets no further, in `explain`, in the `Waiting` event and in the metric.

use oarsman_core::controller::{Explanation, StuckReason};

use crate::Program;
use crate::explaining::explain;
use crate::prelude::*;

scenarios![
    pods_that_run_out_of_memory_are_told_once.ours(),
    an_init_container_is_named_with_its_last_words.ours(),
    an_unbound_claim_is_named_with_its_warning.ours(),
    a_warning_that_the_pod_has_got_past_is_no_cause.ours(),
    each_of_the_first_pods_has_its_own_cause.ours(),
    a_probe_that_kills_is_named.ours(),
    a_deployment_follows_the_present_cause_of_its_pod
        .ours()
        .needs(Need::AllSix),
    a_quota_is_named_while_upstream_is_in_charge.ours(),
    a_mount_that_fails_reaches_the_event_and_the_metric
        .ours()
        .needs(Need::Slow),
    a_deployment_that_has_never_been_ready_is_stuck
        .ours()
        .needs(Need::Fake("it takes minutes")),
    a_cron_job_whose_runs_fail_is_stuck
        .ours()
        .needs(Need::Fake("it takes minutes")),
    a_cron_job_that_forbid_blocks_is_stuck
        .ours()
        .needs(Need::Fake("it takes minutes")),
    a_rollout_is_done_as_far_as_its_spec_lets_it_go.ours(),
];

async fn explained(w: &World<'_>) -> Result<Explanation> {
    explain(&w.client, w.clock, &w.read(|v| v.w().clone())).await
}

async fn is_stuck(w: &World<'_>, reason: StuckReason, words: &[&str]) -> Result<Explanation> {
    let explanation = explained(w).await?;
    let cause = explanation.causes.first().map(ToString::to_string).unwrap_or_default();
    let is_right =
        explanation.stuck && explanation.reason == Some(reason) && words.iter().all(|word| cause.contains(word));
    ensure!(is_right && !explanation.done, "{explanation:#?}");
    Ok(explanation)
}

async fn record(w: &World<'_>, subject: &Value, kind: &str, reason: &str, message: &str) -> Result<Value> {
    let involved =
        json!({"kind": subject["kind"], "namespace": w.namespace, "name": subject.name(), "uid": subject.uid()});
    let event = json!({"involvedObject": involved, "type": kind, "reason": reason, "message": message, "lastTimestamp": w.clock.now()});
    let name = format!("{}.{}", subject.name(), reason.to_lowercase());
    w.create(object(&ResourceType::EVENT, &name, event)).await
}

fn crashed(container: &str, exit: Value) -> Value {
    json!([{
        "name": container, "image": "v1", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": exit},
    }])
}

async fn pods_that_run_out_of_memory_are_told_once(w: &World<'_>) -> Result<()> {
    w.start(replica_set(5, crate::sizes::memory("64Mi"))).await?;
    let statuses = crashed("main", json!({"exitCode": 137, "reason": "OOMKilled"}));
    for pod in w.active(5).await? {
        w.patch_status(&pod, json!({"phase": "Running", "containerStatuses": statuses}))
            .await?;
    }
    let words = ["and 2 more: container main last exited with 137", "limit of 64Mi"];
    ensure!(is_stuck(w, StuckReason::OutOfMemory, &words).await?.causes.len() == 1);
    let series = format!(
        r#"kind="ReplicaSet",namespace="{}",name="w",reason="OutOfMemory""#,
        w.namespace
    );
    w.metric(&format!("oarsman_workload_stuck{{{series}}}"), 1).await
}

async fn an_init_container_is_named_with_its_last_words(w: &World<'_>) -> Result<()> {
    let init = json!({"template": {"spec": {"initContainers": [{"name": "migrate", "image": "v1"}]}}});
    w.start(stateful_set(1, init)).await?;
    let statuses = crashed("migrate", json!({"exitCode": 3, "message": "no such table"}));
    w.patch_status(&w.pod("w-0").await?, json!({"initContainerStatuses": statuses}))
        .await?;
    let words = ["init container migrate last exited with 3: no such table"];
    let command = is_stuck(w, StuckReason::CrashLoop, &words)
        .await?
        .causes
        .remove(0)
        .command;
    ensure!(
        command == Some(format!("kubectl logs w-0 -n {} -c migrate", w.namespace)),
        "{command:?}"
    );
    Ok(())
}

async fn an_unbound_claim_is_named_with_its_warning(w: &World<'_>) -> Result<()> {
    let unplaced = json!({"template": {"spec": {"nodeName": null, "schedulerName": "none"}}});
    w.start(stateful_set(1, merged(crate::sizes::claims_in("fsat"), unplaced)))
        .await?;
    let refusal =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"});
    w.patch_status(&w.pod("w-0").await?, json!({"conditions": [refusal]}))
        .await?;
    w.until("the claim is seen", |v| v.all("PersistentVolumeClaim").count() == 1)
        .await?;
    let claim = w.read(|v| v.get("PersistentVolumeClaim", "data-w-0").clone());
    record(
        w,
        &claim,
        "Warning",
        "ProvisioningFailed",
        r#"storageclass.storage.k8s.io "fsat" not found"#,
    )
    .await?;
    is_stuck(w, StuckReason::UnboundClaim, &["claim data-w-0 is not bound", "fsat"])
        .await
        .map(drop)
}

async fn each_of_the_first_pods_has_its_own_cause(w: &World<'_>) -> Result<()> {
    w.start(stateful_set(3, json!({"podManagementPolicy": "Parallel"})))
        .await?;
    w.active(3).await?;
    for name in ["w-1", "w-2"] {
        record(w, &w.pod(name).await?, "Warning", "FailedMount", name).await?;
    }
    let causes = is_stuck(w, StuckReason::FailedMount, &[]).await?.causes;
    let names: Vec<_> = causes.iter().map(|cause| cause.pods.join(" ")).collect();
    ensure!(names == ["w-1 w-2"], "{causes:?}");
    Ok(())
}

async fn a_probe_that_kills_is_named(w: &World<'_>) -> Result<()> {
    w.start(replica_set(1, json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    let statuses = crashed("main", json!({"exitCode": 137}));
    w.patch_status(&pod, json!({"phase": "Running", "containerStatuses": statuses}))
        .await?;
    record(w, &pod, "Warning", "Unhealthy", "Liveness probe failed: 404").await?;
    record(
        w,
        &pod,
        "Normal",
        "Killing",
        "Container main failed liveness probe, will be restarted",
    )
    .await?;
    is_stuck(w, StuckReason::CrashLoop, &["137; Liveness probe failed: 404"])
        .await
        .map(drop)
}

async fn a_deployment_follows_the_present_cause_of_its_pod(w: &World<'_>) -> Result<()> {
    w.start(deployment(1, json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    let mut statuses = crashed("main", json!({"exitCode": 255}));
    for (waiting, reason) in [
        ("CrashLoopBackOff", "CrashLoop"),
        ("CreateContainerConfigError", "ContainerConfig"),
    ] {
        statuses[0]["state"]["waiting"]["reason"] = waiting.into();
        w.patch_status(&pod, json!({"phase": "Running", "containerStatuses": statuses}))
            .await?;
        let series = format!(
            r#"kind="Deployment",namespace="{}",name="w",reason="{reason}""#,
            w.namespace
        );
        w.metric(&format!("oarsman_workload_stuck{{{series}}}"), 1).await?;
    }
    Ok(())
}

async fn a_warning_that_the_pod_has_got_past_is_no_cause(w: &World<'_>) -> Result<()> {
    w.start(job(json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    record(w, &pod, "Warning", "FailedMount", r#"secret "tls" not found"#).await?;
    is_stuck(w, StuckReason::FailedMount, &["tls"]).await?;
    record(w, &pod, "Normal", "Pulling", "Pulling image").await?;
    let explanation = explained(w).await?;
    ensure!(!explanation.stuck && explanation.causes.is_empty(), "{explanation:#?}");
    Ok(())
}

async fn a_quota_is_named_while_upstream_is_in_charge(w: &World<'_>) -> Result<()> {
    w.limit_pods(0).await?;
    w.launch(Program::Upstream).await?;
    w.create(stateful_set(1, json!({}))).await?;
    w.event("FailedCreate", "exceeded quota").await?;
    is_stuck(w, StuckReason::Quota, &["exceeded quota: q"]).await.map(drop)
}

async fn a_mount_that_fails_reaches_the_event_and_the_metric(w: &World<'_>) -> Result<()> {
    w.launch(Program::Upstream).await?;
    w.launch(Program::Assist).await?;
    w.create(replica_set(1, json!({}))).await?;
    let pod = w.active(1).await?.remove(0);
    record(w, &pod, "Warning", "FailedMount", r#"secret "tls" not found"#).await?;
    let tells = |event: &Value| event["reason"] == "Waiting" && event.text("/message").contains("tls");
    w.within(100, "an event names the Secret", |v| v.all("Event").any(tells))
        .await?;
    let series = format!(
        r#"kind="ReplicaSet",namespace="{}",name="w",reason="FailedMount""#,
        w.namespace
    );
    w.metric(&format!("oarsman_workload_stuck{{{series}}}"), 1).await?;
    w.report(&pod, PodState::Ready).await?;
    w.status(json!({"readyReplicas": 1})).await?;
    w.stays(1, "it has time to notice", |_| true).await?;
    ensure!(!w.metrics().await?.contains(&series), "the series outlasts the cause");
    Ok(())
}

async fn a_deployment_that_has_never_been_ready_is_stuck(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Unready);
    w.start(deployment(1, json!({"progressDeadlineSeconds": 86_400})))
        .await?;
    let pod = w.active(1).await?.remove(0);
    ensure!(!explained(w).await?.stuck, "it has only begun");
    w.stays(310, "it waits", |v| v.active().count() == 1).await?;
    is_stuck(w, StuckReason::NotReady, &[pod.name()]).await?;
    record(w, &pod, "Warning", "Unhealthy", "Readiness probe failed: 503").await?;
    is_stuck(w, StuckReason::ProbeFailing, &["503"]).await.map(drop)
}

async fn a_cron_job_whose_runs_fail_is_stuck(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Fail(1));
    w.start(cron_job(
        "* * * * *",
        json!({"jobTemplate": {"spec": {"backoffLimit": 0}}}),
    ))
    .await?;
    let has_run = |runs| move |v: &View| v.created().len() == runs && v.all("Job").all(|job| job.has("Failed"));
    w.within(90, "one run has failed", has_run(1)).await?;
    ensure!(!explained(w).await?.stuck, "one failure is no pattern");
    w.within(90, "two have", has_run(2)).await?;
    is_stuck_though_done(w, StuckReason::RunsFailing).await?;
    w.edit(json!({"failedJobsHistoryLimit": 0})).await?;
    w.until("their Jobs are gone", |v| v.all("Job").count() == 0).await?;
    is_stuck_though_done(w, StuckReason::RunsFailing).await
}

async fn a_cron_job_that_forbid_blocks_is_stuck(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    w.start(cron_job("* * * * *", json!({"concurrencyPolicy": "Forbid"})))
        .await?;
    w.within(90, "a run has begun", |v| v.active().count() == 1).await?;
    w.stays(150, "it goes on", |v| v.created().len() == 1).await?;
    ensure!(!explained(w).await?.stuck, "it may only be late");
    w.stays(60, "it goes on", |v| v.created().len() == 1).await?;
    w.metric("oarsman_cronjob_missed_runs_total", 2).await?;
    is_stuck_though_done(w, StuckReason::RunsBlocked).await
}

/// No release waits for a CronJob's runs.
async fn is_stuck_though_done(w: &World<'_>, reason: StuckReason) -> Result<()> {
    let explanation = explained(w).await?;
    ensure!(
        explanation.done && explanation.reason == Some(reason),
        "{explanation:#?}"
    );
    Ok(())
}

async fn a_rollout_is_done_as_far_as_its_spec_lets_it_go(w: &World<'_>) -> Result<()> {
    use crate::statefulset::{hold_two_of_three, running};
    hold_two_of_three(w).await?;
    ensure!(explained(w).await?.done, "a partition is waited for");
    w.kill();
    w.edit(json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}))
        .await?;
    ensure!(!explained(w).await?.done, "the status of an older generation counts");
    w.restart().await?;
    running(w, &["v1", "v1", "v2"]).await?;
    ensure!(explained(w).await?.done, "OnDelete is waited for");
    Ok(())
}
