//! What upstream does not offer.

use super::{by_image, running};
use crate::prelude::*;

scenarios![
    a_rejected_pod_is_replaced_ever_more_slowly
        .upstream_fails("at most 10 pods", "it replaces each failed pod at once"),
    a_failing_ordinal_holds_back_no_other_and_a_new_revision_resets_it.ours(),
    conditions_say_whether_it_is_available_and_why_not.upstream_fails("condition Available", "it sets no conditions"),
    the_failure_condition_follows_its_cause.ours(),
    two_kinds_of_refusal_do_not_make_a_set_spin.ours(),
    a_failed_pod_goes_although_quota_refuses_a_lower_one.ours(),
    a_stuck_pod_waits_for_a_person_by_default,
    a_stuck_pod_is_replaced_rolling_back_and_forward.ours(),
    a_first_revision_that_is_broken_is_replaced.ours(),
];

fn impatient(set: Value) -> Value {
    annotated(set, json!({"oarsman/replace-stuck-pods-after": "5s"}))
}

/// 89067.
async fn a_rejected_pod_is_replaced_ever_more_slowly(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Reject);
    w.start(stateful_set(1, json!({}))).await?;
    w.stays(30, "at most 10 pods", |v| v.created().len() <= 10).await?;
    ensure!(
        w.condition("ReplicaFailure", "PodsRejected")
            .await?
            .contains("OutOfcpu")
    );
    w.until("the evidence stays", |v| {
        v.pod("w-0").has_ended() && v.created().len() > 3
    })
    .await?;
    w.kubelet(by_image);
    running(w, &["v1"]).await?;
    w.until("the condition goes", |v| !v.w().has("ReplicaFailure")).await?;
    w.report(&w.pod("w-0").await?, PodState::Evicted).await?;
    w.within(15, "readiness has reset the delay", |v| v.active().count() == 1)
        .await
}

async fn a_failing_ordinal_holds_back_no_other_and_a_new_revision_resets_it(w: &World<'_>) -> Result<()> {
    w.kubelet(|pod| {
        if pod.name() == "w-0" && pod.image() == "v1" {
            Fate::Reject
        } else {
            Fate::Ready
        }
    });
    w.start(parallel_set(1, json!({}))).await?;
    w.within(90, "a delay of 32 s", |v| {
        v.created().len() == 7 && v.pod("w-0").has_ended()
    })
    .await?;
    w.scale(3).await?;
    w.status(json!({"readyReplicas": 2})).await?;
    w.edit(image("v2")).await?;
    w.within(15, "the new revision is tried at once", |v| {
        v.pod("w-0").image() == "v2"
    })
    .await
}

/// 79606, and the conformance test of `/status`.
async fn conditions_say_whether_it_is_available_and_why_not(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.limit_pods(1).await?;
    let set = w.create(stateful_set(1, json!({}))).await?;
    w.patch_status(&set, json!({"conditions": [{"type": "Custom", "status": "True"}]}))
        .await?;
    w.restart().await?;
    w.condition("Available", "AllReplicasAvailable").await?;
    w.scale(2).await?;
    ensure!(
        w.condition("ReplicaFailure", "FailedCreate")
            .await?
            .contains("exceeded quota")
            && w.read(|v| !v.w().has("Available"))
    );
    w.limit_pods(2).await?;
    w.until("recovery", |v| {
        v.w().has("Available") && !v.w().has("ReplicaFailure") && v.w().has("Custom")
    })
    .await?;
    w.kill();
    ensure!(oarsman_statefulset::remove_conditions(&w.client, &w.namespace).await? == [w.key(&set)]);
    w.until("only theirs is left", |v| {
        v.w().has("Custom") && v.w().items("/status/conditions").len() == 1
    })
    .await
}

async fn the_failure_condition_follows_its_cause(w: &World<'_>) -> Result<()> {
    let is_create = |request: &Request| request.verb == Verb::Create && request.resource == *POD;
    let refusal = w.refuse(is_create);
    w.start(stateful_set(1, json!({}))).await?;
    ensure!(
        w.condition("ReplicaFailure", "FailedCreate")
            .await?
            .contains("denied by policy")
    );
    let error = ApiError::new(403, "Forbidden", "another cause");
    let _other = w
        .faults
        .inject(move |request| is_create(request).then(|| Fault::Refuse(error.clone())));
    drop(refusal);
    let is_new = |condition: &Value| condition.text("/message").contains("another cause");
    w.until("the new cause", |v| {
        v.w().condition("ReplicaFailure").is_some_and(is_new)
    })
    .await
}

/// Leaves `w-0` missing and `w-1` failed, with no controller running.
async fn lose_two_pods(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(2, json!({}))).await?;
    running(w, &["v1"; 2]).await?;
    w.kill();
    w.report(&w.pod("w-1").await?, PodState::Evicted).await?;
    w.delete(&w.pod("w-0").await?).await?;
    w.until("it has gone", |v| v.names("Pod") == ["w-1"]).await
}

async fn two_kinds_of_refusal_do_not_make_a_set_spin(w: &World<'_>) -> Result<()> {
    lose_two_pods(w).await?;
    let _refusal = w.refuse(|request| request.is_write() && request.resource == *POD);
    let statuses = || w.writes(&ResourceType::STATEFUL_SET).len();
    let before = statuses();
    w.restart().await?;
    w.until("it says so", |v| v.w().has("ReplicaFailure")).await?;
    w.stays(4, "few status writes", |_| statuses() < before + 5).await
}

async fn a_failed_pod_goes_although_quota_refuses_a_lower_one(w: &World<'_>) -> Result<()> {
    lose_two_pods(w).await?;
    let _full = w.faults.inject(|request| {
        let is_create = request.verb == Verb::Create && request.resource == *POD;
        is_create.then(|| Fault::Refuse(ApiError::new(403, "Forbidden", "exceeded quota: q")))
    });
    w.restart().await?;
    w.until("the failed pod goes", |v| v.pods().count() == 0).await
}

async fn break_rollout(w: &World<'_>) -> Result<()> {
    w.edit(image("broken")).await?;
    w.until("the rollout is stuck", |v| {
        v.pod("w-2").image() == "broken" && v.pod("w-2")["status"]["phase"] == "Running"
    })
    .await
}

async fn a_stuck_pod_waits_for_a_person_by_default(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(3, json!({}))).await?;
    running(w, &["v1"; 3]).await?;
    break_rollout(w).await?;
    w.edit(image("v2")).await?;
    w.stays(8, "it waits", |v| v.deleted() == ["w-2"]).await?;
    w.delete(&w.pod("w-2").await?).await?;
    running(w, &["v2"; 3]).await
}

/// 67250.
async fn a_stuck_pod_is_replaced_rolling_back_and_forward(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(impatient(stateful_set(3, json!({})))).await?;
    running(w, &["v1"; 3]).await?;
    for version in ["v1", "v2"] {
        break_rollout(w).await?;
        w.edit(image(version)).await?;
        running(w, &[version; 3]).await?;
    }
    w.event("ReplacedStuckPod", "w-2").await?;
    break_rollout(w).await?;
    w.stays(8, "a pod on the update revision stays", |v| {
        v.deleted() == ["w-2", "w-2", "w-2", "w-2", "w-1", "w-0", "w-2"]
    })
    .await
}

async fn a_first_revision_that_is_broken_is_replaced(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(impatient(stateful_set(
        2,
        merged(image("broken"), json!({"updateStrategy": {"type": "RollingUpdate"}})),
    )))
    .await?;
    w.status(json!({"currentReplicas": 1})).await?;
    w.edit(image("v2")).await?;
    running(w, &["v2"; 2]).await?;
    ensure!(w.read(|v| v.deleted() == ["w-0"]));
    Ok(())
}
