//! Refusals, lost replies and broken watches.

use crate::prelude::*;

scenarios![
    a_refusal_costs_one_request_a_sync_and_shows_in_status,
    a_set_recovers_as_soon_as_quota_frees.upstream_fails("its pod follows the quota", "it waits for its retry delay"),
    without_the_right_to_watch_quotas_the_retry_delay_serves.ours(),
    early_syncs_do_not_inflate_the_retry_delay.ours(),
    creates_with_no_reply_make_no_surplus_pod.ours(),
    a_deletion_missed_by_an_expired_watch_is_found,
];

async fn a_refusal_costs_one_request_a_sync_and_shows_in_status(w: &World<'_>) -> Result<()> {
    let refusal = w.refuse(|request| request.resource == *POD && request.verb == Verb::Create);
    w.start(replica_set(100, json!({}))).await?;
    ensure!(w.condition("ReplicaFailure", "FailedCreate").await? == "denied by policy");
    w.event("FailedCreate", "Error creating: denied by policy").await?;
    w.stays(2, "slow start", |_| w.writes(POD).len() < 25).await?;
    drop(refusal);
    w.scale(1).await?;
    w.status(json!({"replicas": 1, "conditions": null})).await
}

/// 98656. After 42 s the retry delay is 41 s.
async fn a_set_recovers_as_soon_as_quota_frees(w: &World<'_>) -> Result<()> {
    w.limit_pods(1).await?;
    let hog = w.create(bare_pod("hog", json!({"labels": {"app": "hog"}}))).await?;
    w.start(replica_set(1, json!({}))).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    w.stays(43, "refused", |v| v.created().len() == 1).await?;
    w.delete(&hog).await?;
    w.until("the quota has room", |v| {
        v.get("ResourceQuota", "q")["status"]["used"]["pods"] == "0" || v.created().len() == 2
    })
    .await?;
    w.within(5, "its pod follows the quota", |v| v.created().len() == 2)
        .await
}

async fn without_the_right_to_watch_quotas_the_retry_delay_serves(w: &World<'_>) -> Result<()> {
    let _denied = w.refuse(|request| request.resource == ResourceType::RESOURCE_QUOTA);
    w.limit_pods(0).await?;
    w.start(replica_set(1, json!({}))).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    w.limit_pods(1).await?;
    w.active(1).await.map(drop)
}

/// 132805, shortened: 40 early syncs would already push the delay to its limit of 1000 s. Upstream mostly fails
/// this, but passes when a retry that it scheduled earlier, with a shorter delay, happens to be still pending.
async fn early_syncs_do_not_inflate_the_retry_delay(w: &World<'_>) -> Result<()> {
    w.start(replica_set(2, json!({}))).await?;
    let pods = w.active(2).await?;
    let refusal = w.refuse(|request| request.verb == Verb::Delete);
    w.scale(1).await?;
    ensure!(w.condition("ReplicaFailure", "FailedDelete").await? == "unable to delete pods: denied by policy");
    for state in [PodState::Ready, PodState::Unready].repeat(20) {
        w.report(&pods[0], state).await?;
        w.status(json!({"readyReplicas": u8::from(state == PodState::Ready)}))
            .await?;
    }
    w.stays(2, "still refused", |v| v.active().count() == 2).await?;
    drop(refusal);
    w.until("the delete is retried", |v| v.active().count() == 1).await
}

/// 67662. Upstream makes a surplus pod or not, depending on a race with its watch.
async fn creates_with_no_reply_make_no_surplus_pod(w: &World<'_>) -> Result<()> {
    w.start(replica_set(0, json!({}))).await?;
    w.status(json!({"observedGeneration": 1})).await?;
    for (replicas, fault) in (1..).zip([Fault::LoseReply, Fault::LoseRequest, Fault::Straggle]) {
        let stall = w.faults.stall_watches(POD);
        let mut fault = Some(fault);
        let _once = w
            .faults
            .inject(move |request| fault.take_if(|_| request.verb == Verb::Create && request.resource == *POD));
        w.scale(replicas).await?;
        w.active(replicas as usize).await?;
        w.stays(3, "no surplus", |v| v.created().len() == replicas as usize)
            .await?;
        drop(stall);
        w.status(json!({"replicas": replicas})).await?;
    }
    w.stays(2, "no surplus", |v| v.created().len() == 3).await
}

async fn a_deletion_missed_by_an_expired_watch_is_found(w: &World<'_>) -> Result<()> {
    w.start(replica_set(2, json!({}))).await?;
    w.status(json!({"replicas": 2})).await?;
    let pods = w.active(2).await?;
    let stall = w.faults.stall_watches(POD);
    w.delete(&pods[0]).await?;
    w.until("it is gone", |v| v.pods().count() == 1).await?;
    w.faults
        .break_watches(POD, ApiError::new(410, "Expired", "too old resource version"));
    drop(stall);
    w.active(2).await?;
    w.stays(2, "one replacement", |v| v.created().len() == 3).await
}
