//! Scaling and pausing in mid-rollout, as users have reported it (40304, 105732, 115735, 103450).

use super::*;

scenarios![
    scaling_a_stuck_rollout_down_keeps_the_healthy_pods
        .upstream_fails("three healthy pods", "it keeps each set's share"),
    a_pause_starts_no_version_that_was_undone.upstream_fails("v1 runs", "it scales the youngest set"),
    a_paused_rollout_keeps_its_sizes.upstream_fails("the sizes stay", "it fills the new surge"),
    a_paused_deployment_loses_its_failure.upstream_fails("no failure", "it copies that only in a rollout"),
    ten_thousand_annotations_do_not_stop_scaling,
];

async fn scaling_a_stuck_rollout_down_keeps_the_healthy_pods(w: &World<'_>) -> Result<()> {
    settle(w, deployment(10, json!({}))).await?;
    w.edit(image("broken")).await?;
    sizes(w, &[("v1", 8), ("broken", 5)]).await?;
    w.active(13).await?;
    w.scale(3).await?;
    w.active(4).await?;
    let healthy = w.read(|v| v.active().filter(|pod| pod.has("Ready")).count());
    ensure!(healthy == 3, "three healthy pods must stay, not {healthy}");
    ensure!(w.read(|v| v.created().len()) == 15, "a pod was replaced");
    Ok(())
}

async fn a_pause_starts_no_version_that_was_undone(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({}))).await?;
    // The sets' creation times are in whole seconds.
    w.stays(1, "one set", |v| v.all("ReplicaSet").count() == 1).await?;
    for next in ["v2", "v1"] {
        w.edit(image(next)).await?;
        rolled_out(w).await?;
    }
    edit_and_wait(w, merged(image("v3"), json!({"paused": true}))).await?;
    w.scale(0).await?;
    w.active(0).await?;
    w.scale(1).await?;
    ensure!(w.active(1).await?[0].image() == "v1", "v1 runs no more");
    Ok(())
}

async fn a_paused_rollout_keeps_its_sizes(w: &World<'_>) -> Result<()> {
    settle(w, deployment(10, rolling(1, 0))).await?;
    w.edit(image("broken")).await?;
    sizes(w, &[("v1", 10), ("broken", 1)]).await?;
    edit_and_wait(w, json!({"paused": true})).await?;
    edit_and_wait(w, rolling(5, 0)).await?;
    w.stays(2, "the sizes stay", |v| peak_size(v) == 11).await
}

async fn a_paused_deployment_loses_its_failure(w: &World<'_>) -> Result<()> {
    w.limit_pods(1).await?;
    w.kubelet(by_image);
    w.start(deployment(2, json!({}))).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    edit_and_wait(w, json!({"paused": true, "replicas": 1})).await?;
    w.within(10, "no failure", |v| !v.w().has("ReplicaFailure")).await
}

async fn ten_thousand_annotations_do_not_stop_scaling(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({}))).await?;
    let annotations: Value = (0..10_001).map(|number| (format!("a{number}"), "")).collect();
    let change = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 2}});
    w.patch(&w.read(|v| v.w().clone()), change).await?;
    rolled_out(w).await?;
    ensure!(w.read(|v| set_of(v, "v1")["metadata"]["annotations"]["a10000"] == ""));
    Ok(())
}
