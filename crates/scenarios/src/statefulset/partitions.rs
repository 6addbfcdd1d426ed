//! A StatefulSet's budget, partition and revisions (96218, 121534, 136831, 64023).

use crate::prelude::*;
use crate::statefulset::{by_image, hold_two_of_three, long_named_set, partition, rolled_out, running};

scenarios![
    no_healthy_pod_goes_while_another_is_down.upstream_fails(
        "the pod that is down goes first",
        "it starts at the top whatever is down"
    ),
    pods_that_are_only_maturing_go_one_at_a_time.ours(),
    pods_that_are_down_go_one_at_a_time_and_return_updated.ours(),
    a_reverted_canary_does_not_spread.ours(),
    an_updated_pod_below_a_raised_partition_returns_updated.ours(),
    a_partition_holds_through_a_scale_to_zero.upstream_fails("running", "it takes no pods for a finished rollout"),
    a_partition_holds_when_the_pods_and_the_status_are_lost.ours(),
    a_partition_holds_for_a_set_that_is_made_again.ours(),
    each_pod_below_a_partition_returns_on_its_own_revision.ours(),
    the_current_revision_waits_for_availability.upstream_fails("the old revision stays", "it moves on readiness"),
    a_set_with_a_long_name_gets_its_pods.upstream_fails("its pods", "their revision label is too long"),
    a_set_whose_name_fits_only_some_hashes_always_rolls.ours(),
];

async fn no_healthy_pod_goes_while_another_is_down(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(3, json!({}))).await?;
    running(w, &["v1"; 3]).await?;
    w.report(&w.pod("w-0").await?, PodState::Unready).await?;
    w.status(json!({"readyReplicas": 2})).await?;
    w.kubelet(|_| Fate::Manual);
    w.edit(image("v2")).await?;
    w.until("a pod goes", |v| !v.deleted().is_empty()).await?;
    w.stays(3, "the pod that is down goes first, and alone", |v| {
        v.deleted() == ["w-0"]
    })
    .await?;
    w.until("it is back", |v| v.pod("w-0").image() == "v2").await?;
    w.kubelet(by_image);
    w.report(&w.pod("w-0").await?, PodState::Ready).await?;
    running(w, &["v2"; 3]).await
}

async fn pods_that_are_only_maturing_go_one_at_a_time(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(3, json!({"minReadySeconds": 4}))).await?;
    running(w, &["v1"; 3]).await?;
    w.edit(image("broken")).await?;
    w.until("a pod goes", |v| !v.deleted().is_empty()).await?;
    w.stays(3, "the others stay", |v| v.deleted() == ["w-2"]).await
}

async fn pods_that_are_down_go_one_at_a_time_and_return_updated(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Unready);
    w.start(parallel_set(3, json!({"updateStrategy": {"type": "RollingUpdate"}})))
        .await?;
    w.status(json!({"currentReplicas": 3})).await?;
    w.report(&w.pod("w-2").await?, PodState::Ready).await?;
    w.status(json!({"readyReplicas": 1})).await?;
    w.edit(image("v2")).await?;
    w.until("a pod is updated", |v| v.pod("w-1").image() == "v2").await?;
    w.stays(3, "the others stay", |v| v.deleted() == ["w-1"]).await
}

async fn a_reverted_canary_does_not_spread(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    w.edit(merged(partition(3), image("v1"))).await?;
    scale_to_zero(w).await?;
    w.scale(3).await?;
    running(w, &["v1", "v1", "v2"]).await
}

async fn an_updated_pod_below_a_raised_partition_returns_updated(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    w.edit(partition(3)).await?;
    scale_to_zero(w).await?;
    w.scale(3).await?;
    running(w, &["v1", "v1", "v2"]).await
}

async fn scale_to_zero(w: &World<'_>) -> Result<()> {
    w.scale(0).await?;
    w.until("all have gone", |v| v.pods().count() == 0).await?;
    w.status(json!({"replicas": 0})).await
}

async fn a_partition_holds_through_a_scale_to_zero(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    scale_to_zero(w).await?;
    w.restart().await?;
    w.scale(3).await?;
    running(w, &["v1", "v1", "v2"]).await?;
    w.edit(partition(0)).await?;
    running(w, &["v2"; 3]).await?;
    rolled_out(w).await?;
    w.until("no revision is held", |v| {
        let mut revisions = v.all("ControllerRevision");
        revisions.all(|revision| revision["metadata"]["labels"]["oarsman/held-by-partition"].is_null())
    })
    .await
}

async fn a_partition_holds_when_the_pods_and_the_status_are_lost(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    scale_to_zero(w).await?;
    w.kill();
    let set = w.read(|v| v.w().clone());
    w.patch_status(&set, json!({"currentRevision": null, "updateRevision": null}))
        .await?;
    w.scale(3).await?;
    w.restart().await?;
    running(w, &["v1", "v1", "v2"]).await
}

async fn a_partition_holds_for_a_set_that_is_made_again(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    w.delete_with(&w.read(|v| v.w().clone()), Propagation::Orphan).await?;
    w.until("the set has gone", |v| v.w().is_null()).await?;
    w.create(stateful_set(3, merged(partition(2), image("v2")))).await?;
    running(w, &["v1", "v1", "v2"]).await?;
    w.delete(&w.pod("w-1").await?).await?;
    w.until("it is back", |v| v.created().len() == 5).await?;
    running(w, &["v1", "v1", "v2"]).await
}

async fn each_pod_below_a_partition_returns_on_its_own_revision(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    w.edit(merged(partition(3), image("v3"))).await?;
    running(w, &["v1", "v1", "v2"]).await?;
    w.delete(&w.pod("w-2").await?).await?;
    w.until("it is back", |v| v.created().len() == 5).await?;
    running(w, &["v1", "v1", "v2"]).await?;

    w.kill();
    w.delete(&w.pod("w-2").await?).await?;
    w.until("it has gone", |v| v.all("Pod").count() == 2).await?;
    w.restart().await?;
    running(w, &["v1", "v1", "v2"]).await
}

async fn the_current_revision_waits_for_availability(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({"minReadySeconds": 8}))).await?;
    w.status(json!({"availableReplicas": 1})).await?;
    let old = w.read(|v| v.w()["status"]["currentRevision"].clone());
    w.edit(image("v2")).await?;
    running(w, &["v2"]).await?;
    w.stays(3, "the old revision stays", |v| {
        v.w()["status"]["currentRevision"] == old
    })
    .await?;
    rolled_out(w).await?;
    w.status(json!({"availableReplicas": 1})).await
}

async fn both_run(w: &World<'_>, image: &str) -> Result<()> {
    w.within(20, "its pods", |v| {
        v.active()
            .filter(|pod| pod.image() == image && pod.has("Ready"))
            .count()
            == 2
    })
    .await
}

async fn a_set_with_a_long_name_gets_its_pods(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(long_named_set(57)).await?;
    both_run(w, "v1").await
}

async fn a_set_whose_name_fits_only_some_hashes_always_rolls(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let set = w.start(long_named_set(53)).await?;
    for version in 1..=8 {
        let wanted = format!("v{version}");
        w.patch(&set, json!({"spec": image(&wanted)})).await?;
        both_run(w, &wanted).await?;
    }
    let is_whole = |name: &&str| name.starts_with(set.name());
    let whole = w.read(|v| v.names("ControllerRevision").into_iter().filter(is_whole).count());
    ensure!((1..8).contains(&whole), "{whole} of 8 revisions have upstream's name");
    Ok(())
}
