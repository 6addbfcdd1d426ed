//! Nothing fails again and again, or waits for long, without saying why (velero 3130, 90124).

use crate::explaining::explains;
use crate::prelude::*;
use crate::statefulset::{by_image, running};

scenarios![
    a_refused_job_has_a_condition_until_it_gets_its_pod
        .upstream_fails("condition ReplicaFailure", "only an event tells of it"),
    a_denial_is_a_refusal_whatever_its_code.ours(),
    hand_back_removes_a_jobs_condition.ours(),
    restored_revisions_that_cannot_be_patched_restart_no_pod
        .upstream_fails("the set works", "it fails each sync on the adoption"),
    a_refused_adoption_shows_for_every_kind.ours(),
    a_refused_revision_shows.ours(),
    a_status_that_keeps_conflicting_shows.ours(),
    a_long_hold_shows.ours().needs(Need::Slow),
    a_stalled_watch_shows.ours().needs(Need::Slow),
];

async fn a_refused_job_has_a_condition_until_it_gets_its_pod(w: &World<'_>) -> Result<()> {
    w.limit_pods(0).await?;
    w.start(job(json!({}))).await?;
    let message = w.condition("ReplicaFailure", "FailedCreate").await?;
    ensure!(message.contains("exceeded quota"), "{message}");
    explains(w, "exceeded quota").await?;
    w.limit_pods(1).await?;
    w.status(json!({"active": 1, "conditions": null})).await?;
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await.map(drop)
}

async fn a_denial_is_a_refusal_whatever_its_code(w: &World<'_>) -> Result<()> {
    let _webhook = w.faults.inject(|request| {
        let denial = ApiError::new(
            503,
            "",
            r#"admission webhook "a.example.com" denied the request: not today"#,
        );
        (request.resource == *POD && request.verb == Verb::Create).then_some(Fault::Refuse(denial))
    });
    w.start(replica_set(1, json!({}))).await?;
    let message = w.condition("ReplicaFailure", "FailedCreate").await?;
    ensure!(message.contains("not today"), "{message}");
    Ok(())
}

async fn hand_back_removes_a_jobs_condition(w: &World<'_>) -> Result<()> {
    w.limit_pods(0).await?;
    let job = w.start(job(json!({}))).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    w.kill();
    ensure!(oarsman_job::remove_conditions(&w.client, &w.namespace).await? == [w.key(&job)]);
    w.until("it is gone", |v| !v.w().has("ReplicaFailure")).await
}

async fn restored_revisions_that_cannot_be_patched_restart_no_pod(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let set = w.start(stateful_set(2, json!({}))).await?;
    running(w, &["v1"; 2]).await?;
    w.kill();
    let revision = w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default());
    w.delete_with(&set, Propagation::Orphan).await?;
    w.until("the set has gone", |v| v.w().is_null()).await?;
    w.delete(&revision).await?;
    let metadata = json!({"name": revision.name(), "labels": revision["metadata"]["labels"]});
    let restored = object(
        REVISION,
        "",
        json!({"metadata": metadata, "revision": 1, "data": revision["data"]}),
    );
    let indented = serde_json::to_string_pretty(&restored)?;
    w.send(Request::create(REVISION, &w.key(&restored), indented)).await?;
    // The fake does not keep the bytes, so there a fault stands in for the refusal.
    let is_refused = w
        .patch(&restored, annotated(json!({}), json!({"probe": "1"})))
        .await
        .is_err();
    let restored_key = w.key(&restored);
    let _stand_in = w.faults.inject(move |request| {
        let is_patch = request.key == restored_key && matches!(request.verb, Verb::Patch(_));
        (is_patch && !is_refused).then(|| Fault::Refuse(ApiError::new(422, "Invalid", "data: field is immutable")))
    });

    w.restart().await?;
    w.create(stateful_set(3, json!({}))).await?;
    w.within(20, "the set works", |v| v.w().count("readyReplicas") == 3)
        .await?;
    ensure!(w.read(|v| v.deleted().is_empty() && v.names("ControllerRevision").len() == 1));
    w.event("UnpatchableRevision", "restored").await?;
    for wanted in ["v2", "v1"] {
        w.edit(image(wanted)).await?;
        running(w, &[wanted; 3]).await?;
    }
    w.status(json!({"updateRevision": revision.name()})).await
}

/// Checks that the refusal shows in a condition, an event and `explain`, and that the condition then goes.
async fn shows(w: &World<'_>, refusal: FaultHandle) -> Result<()> {
    let message = w.condition("ReplicaFailure", "FailedSync").await?;
    ensure!(message.contains("denied by policy"), "{message}");
    let workload = w.read(|v| v.w().clone());
    w.until("an event", |v| {
        let mut events = v
            .all("Event")
            .filter(|event| event["involvedObject"]["uid"] == workload.uid());
        events.any(|event| event.text("/message").contains("denied by policy"))
    })
    .await?;
    explains(w, "denied by policy").await?;
    drop(refusal);
    w.until("the condition goes", |v| !v.w().has("ReplicaFailure")).await
}

async fn a_refused_adoption_shows_for_every_kind(w: &World<'_>) -> Result<()> {
    let selected = json!({"manualSelector": true, "selector": {"matchLabels": {"app": "w"}}});
    for workload in [job(selected), replica_set(1, json!({})), stateful_set(1, json!({}))] {
        w.create(bare_pod("w-0", json!({}))).await?;
        let refusal = w.refuse_pod_patches();
        let workload = w.start(workload).await?;
        shows(w, refusal).await?;
        w.delete(&workload).await?;
        w.until("all has gone", |v| v.pods().count() == 0).await?;
    }
    Ok(())
}

async fn a_refused_revision_shows(w: &World<'_>) -> Result<()> {
    let refusal = w.refuse(|request| request.is_write() && request.resource == *REVISION);
    w.start(stateful_set(1, json!({}))).await?;
    shows(w, refusal).await
}

async fn a_status_that_keeps_conflicting_shows(w: &World<'_>) -> Result<()> {
    let _conflicts = w.faults.inject(|request| {
        let conflict = ApiError::new(409, "Conflict", "someone is always quicker");
        request.subresource.is_some().then_some(Fault::Refuse(conflict))
    });
    w.start(replica_set(1, json!({}))).await?;
    w.event("FailedSync", "always quicker").await?;
    explains(w, "always quicker").await
}

async fn a_long_hold_shows(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Pending);
    w.start(stateful_set(2, json!({}))).await?;
    w.event("Waiting", "pod w-0 to become ready (ImagePullBackOff").await?;
    explains(w, "pod w-0 to become ready (ImagePullBackOff").await
}

async fn a_stalled_watch_shows(w: &World<'_>) -> Result<()> {
    w.start(replica_set(1, json!({}))).await?;
    w.status(json!({"replicas": 1})).await?;
    let _stall = w.faults.stall_watches(POD);
    w.scale(2).await?;
    w.event("StaleCache", "the watch of pods").await?;
    explains(w, "the watch of pods").await
}
