//! Pods that the kubelet rejects (72593).

use std::time::Duration;

use oarsman_backend_fake::PodScript;

use crate::prelude::*;

scenarios![
    rejected_pods_slow_to_a_trickle.upstream_fails("at most 60 pods", "it replaces each failed pod at once"),
    one_replica_keeps_the_bound_for_minutes.ours().needs(Need::Slow),
    a_large_set_that_fails_late_keeps_the_bound_for_minutes
        .ours()
        .needs(Need::Slow),
    collected_pods_and_a_restart_let_no_wave_through.ours(),
    a_restart_does_not_trust_start_times_again.ours(),
    an_accepted_probe_lets_the_set_fill.ours(),
    a_new_template_starts_afresh_and_scaling_up_does_not.ours(),
    occasional_rejections_and_evictions_cost_nothing,
    only_the_newest_failed_pods_are_kept.ours(),
];

fn created(w: &World<'_>) -> usize {
    w.read(|v| v.created().len())
}

async fn rejected_pods_slow_to_a_trickle(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Reject);
    w.start(replica_set(10, json!({}))).await?;
    w.stays(30, "at most 60 pods", |v| v.pods().count() <= 60).await?;
    ensure!(
        w.condition("ReplicaFailure", "PodsRejected")
            .await?
            .contains("OutOfcpu")
    );
    w.event("PodsRejected", "OutOfcpu").await?;
    ensure!(
        w.read(|v| v.history.iter().map(|set| set.has("ReplicaFailure")).is_sorted()),
        "the condition flapped"
    );
    w.scale(0).await?;
    w.status(json!({"conditions": null})).await
}

/// Through the end of the five-minute window, where forgetting could let a wave through.
async fn expect_trickle(w: &World<'_>) -> Result<()> {
    w.condition("ReplicaFailure", "PodsRejected").await?;
    w.stays(100, "the condition stays", |v| v.w().has("ReplicaFailure"))
        .await?;
    for _ in 0..5 {
        let before = created(w);
        w.stays(62, "at most 10 pods a minute", |v| {
            v.pods().count() <= before + 10 && v.w().has("ReplicaFailure")
        })
        .await?;
        ensure!(created(w) > before, "a minute passed with no probe");
    }
    Ok(())
}

async fn one_replica_keeps_the_bound_for_minutes(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Reject);
    w.start(replica_set(1, json!({}))).await?;
    expect_trickle(w).await
}

async fn a_large_set_that_fails_late_keeps_the_bound_for_minutes(w: &World<'_>) -> Result<()> {
    let mut late = PodScript::from(Fate::Reject);
    late.start = Duration::from_secs(10);
    w.kubelet(move |_| late);
    w.start(replica_set(500, json!({}))).await?;
    expect_trickle(w).await?;
    ensure!(created(w) < 550, "a second wave: {} pods", created(w));
    Ok(())
}

async fn collected_pods_and_a_restart_let_no_wave_through(w: &World<'_>) -> Result<()> {
    let mut room = 12_u32;
    w.kubelet(move |_| {
        let Some(left) = room.checked_sub(1) else {
            return Fate::Reject;
        };
        room = left;
        Fate::Ready
    });
    w.start(annotated(
        replica_set(40, json!({})),
        json!({"oarsman/keep-failed-pods": "0"}),
    ))
    .await?;
    w.condition("ReplicaFailure", "PodsRejected").await?;
    w.until("the failed pods are collected", |v| v.pods().count() == 12)
        .await?;
    let before = created(w);
    w.restart().await?;
    w.stays(15, "only probes", |v| {
        v.created().len() <= before + 8 && v.w().has("ReplicaFailure")
    })
    .await?;
    w.until("probing goes on", |v| v.created().len() > before).await
}

async fn a_restart_does_not_trust_start_times_again(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Reject);
    w.start(replica_set(30, json!({}))).await?;
    w.condition("ReplicaFailure", "PodsRejected").await?;
    w.active(0).await?;
    w.kill();
    // Such a pod has a start time, and may yet be rejected.
    w.kubelet(|_| Fate::Pending);
    let before = created(w);
    w.restart().await?;
    w.stays(10, "only probes", |v| v.created().len() <= before + 10).await
}

async fn an_accepted_probe_lets_the_set_fill(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Reject);
    w.start(replica_set(30, json!({}))).await?;
    w.condition("ReplicaFailure", "PodsRejected").await?;
    w.kubelet(|_| Fate::Ready);
    w.status(json!({"readyReplicas": 30, "conditions": null})).await
}

async fn a_new_template_starts_afresh_and_scaling_up_does_not(w: &World<'_>) -> Result<()> {
    w.kubelet(|pod| {
        if pod.image() == "v1" {
            Fate::Reject
        } else {
            Fate::Manual
        }
    });
    w.start(replica_set(10, json!({}))).await?;
    w.condition("ReplicaFailure", "PodsRejected").await?;
    w.active(0).await?;
    let before = created(w);
    w.scale(30).await?;
    w.stays(3, "only probes", |v| v.created().len() <= before + 12).await?;
    w.edit(image("v2")).await?;
    w.status(json!({"replicas": 30, "conditions": null})).await
}

async fn occasional_rejections_and_evictions_cost_nothing(w: &World<'_>) -> Result<()> {
    let mut fates = (0..10).map(|n| if n == 0 { Fate::Reject } else { Fate::Ready }).cycle();
    w.kubelet(move |_| fates.next().unwrap_or(Fate::Ready));
    w.start(replica_set(60, json!({}))).await?;
    w.status(json!({"readyReplicas": 60, "conditions": null})).await?;
    w.kubelet(|_| Fate::Manual);
    w.report_all(&w.active(60).await?, PodState::Evicted).await?;
    w.status(json!({"replicas": 60, "readyReplicas": 0, "conditions": null}))
        .await
}

/// 99986.
async fn only_the_newest_failed_pods_are_kept(w: &World<'_>) -> Result<()> {
    let set = w
        .start(annotated(
            replica_set(1, json!({})),
            json!({"oarsman/keep-failed-pods": "many"}),
        ))
        .await?;
    w.event("InvalidAnnotation", "oarsman/keep-failed-pods").await?;
    let mut failed = Vec::new();
    for _ in 0..4 {
        failed.push(w.active(1).await?.remove(0));
        w.report(&failed[failed.len() - 1], PodState::Evicted).await?;
    }
    w.until("all are kept", |v| v.pods().count() == 5).await?;
    w.patch(&set, annotated(json!({}), json!({"oarsman/keep-failed-pods": "2"})))
        .await?;
    w.until("the oldest two go", |v| {
        failed
            .iter()
            .map(|pod| v.pod(pod.name()).is_null())
            .eq([true, true, false, false])
    })
    .await
}
