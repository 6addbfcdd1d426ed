//! Revisions and rollouts.

use super::{by_image, rolled_out, running};
use crate::prelude::*;

scenarios![
    a_rollout_goes_from_the_top_and_a_rollback_reuses_the_revision,
    a_partition_holds_even_for_pods_that_are_deleted,
    a_parallel_rollout_keeps_all_but_one_available,
    max_unavailable_takes_several_at_once.needs(Need::Gates),
    broken_old_pods_do_not_use_up_the_budget
        .needs(Need::Gates)
        .upstream_fails("running", "they count against maxUnavailable"),
    on_delete_waits_and_then_catches_up
        .upstream_fails("currentRevision catches up", "it does so only under RollingUpdate"),
    recreate_never_runs_two_revisions.needs(Need::Fake("1.34 does not serve the Recreate strategy")),
    history_is_trimmed_to_its_limit,
    a_name_collision_raises_the_count,
    duplicate_revisions_restart_no_pod.upstream_fails("no pod restarts", "it moves to the last of the duplicates"),
    a_revision_in_the_older_form_restarts_no_pod.needs(Need::Modern),
];

fn rolling(fields: Value) -> Value {
    json!({"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": fields}})
}

/// The most pods that were missing, deleted or unready at once, from the first deletion on.
fn most_down(view: &View, replicas: usize) -> usize {
    let mut up = std::collections::BTreeMap::new();
    let mut rolling = false;
    let down = view.pod_history.iter().map(|pod| {
        up.insert(pod.name(), pod.is_active() && pod.has("Ready"));
        rolling |= pod.is_deleted();
        if rolling {
            replicas - up.values().filter(|up| **up).count()
        } else {
            0
        }
    });
    down.max().unwrap_or(0)
}

/// The conformance test of rolling updates and rollbacks.
async fn a_rollout_goes_from_the_top_and_a_rollback_reuses_the_revision(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(3, json!({}))).await?;
    running(w, &["v1"; 3]).await?;
    let first = w.read(|v| v.w().text("/status/updateRevision").to_owned());
    for version in ["v2", "v1"] {
        w.edit(image(version)).await?;
        running(w, &[version; 3]).await?;
        rolled_out(w).await?;
    }
    w.status(json!({"currentRevision": first, "currentReplicas": 3}))
        .await?;
    w.until("the first revision is the newest", |v| {
        v.get("ControllerRevision", &first)["revision"] == 3 && v.names("ControllerRevision").len() == 2
    })
    .await?;
    ensure!(w.read(|v| v.deleted() == ["w-2", "w-1", "w-0"].repeat(2) && most_down(v, 3) == 1));
    Ok(())
}

/// `TestDeletingPodForRollingUpdatePartition`, and the conformance test of canaries.
async fn a_partition_holds_even_for_pods_that_are_deleted(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(3, rolling(json!({"partition": 2})))).await?;
    running(w, &["v1"; 3]).await?;
    w.edit(image("v2")).await?;
    running(w, &["v1", "v1", "v2"]).await?;
    w.report(&w.pod("w-0").await?, PodState::Evicted).await?;
    w.delete(&w.pod("w-2").await?).await?;
    running(w, &["v1", "v1", "v2"]).await?;
    w.status(json!({"currentReplicas": 2, "updatedReplicas": 1})).await?;
    w.edit(rolling(json!({"partition": 0}))).await?;
    running(w, &["v2"; 3]).await?;
    rolled_out(w).await
}

/// 112307.
async fn a_parallel_rollout_keeps_all_but_one_available(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(5, json!({"minReadySeconds": 3}))).await?;
    w.status(json!({"availableReplicas": 5})).await?;
    let before = w.read(|v| v.history.len());
    w.edit(image("v2")).await?;
    running(w, &["v2"; 5]).await?;
    ensure!(w.read(|v| {
        v.history[before..]
            .iter()
            .all(|set| set.count("availableReplicas") >= 4)
            && most_down(v, 5) == 1
    }));
    Ok(())
}

async fn max_unavailable_takes_several_at_once(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(5, rolling(json!({"maxUnavailable": "50%"}))))
        .await?;
    running(w, &["v1"; 5]).await?;
    w.edit(image("broken")).await?;
    w.until("two go", |v| v.deleted().len() == 2).await?;
    w.stays(3, "no more", |v| v.deleted().iter().all(|name| *name >= "w-3"))
        .await
}

/// 137409.
async fn broken_old_pods_do_not_use_up_the_budget(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(
        3,
        merged(rolling(json!({"maxUnavailable": 1})), image("broken")),
    ))
    .await?;
    w.active(3).await?;
    w.edit(image("v2")).await?;
    running(w, &["v2"; 3]).await
}

/// 73492.
async fn on_delete_waits_and_then_catches_up(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(2, json!({"updateStrategy": {"type": "OnDelete"}})))
        .await?;
    running(w, &["v1"; 2]).await?;
    w.edit(image("v2")).await?;
    w.status(json!({"observedGeneration": 2, "updatedReplicas": 0})).await?;
    w.stays(2, "nothing is deleted", |v| v.deleted().is_empty()).await?;
    for pod in w.active(2).await? {
        w.delete(&pod).await?;
    }
    running(w, &["v2"; 2]).await?;
    rolled_out(w).await
}

/// `TestRecreateStatefulSetUpdate`.
async fn recreate_never_runs_two_revisions(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(stateful_set(
        2,
        merged(
            with_claims("Retain", "Retain"),
            json!({"updateStrategy": {"type": "Recreate"}}),
        ),
    ))
    .await?;
    running(w, &["v1"; 2]).await?;
    let pods = w.active(2).await?;
    w.edit(image("v2")).await?;
    ensure!(w.condition("Progressing", "RecreateInProgress").await? == "Deleting old revision pods");
    w.active(0).await?;
    for pod in &pods {
        w.stays(5, "nothing is created yet", |v| v.created().len() == 2).await?;
        w.finish_stopping(pod, PodState::Failed(143)).await?;
    }
    running(w, &["v2"; 2]).await?;
    w.until("completion", |v| {
        v.w()
            .items("/status/conditions")
            .iter()
            .any(|one| one["reason"] == "RecreateCompleted")
    })
    .await?;
    ensure!(w.writes(CLAIM).len() == 2);
    Ok(())
}

async fn history_is_trimmed_to_its_limit(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({"revisionHistoryLimit": 1}))).await?;
    for version in ["v1", "v2", "v3", "v4"] {
        w.edit(image(version)).await?;
        running(w, &[version]).await?;
    }
    w.until("the live one and one more", |v| {
        v.all("ControllerRevision")
            .filter_map(|one| one["revision"].as_i64())
            .sum::<i64>()
            == 3 + 4
    })
    .await
}

/// Starts a set, stops the controller, and returns the set's revision with the server's fields removed.
async fn settled_revision(w: &World<'_>) -> Result<(Value, Value)> {
    w.kubelet(by_image);
    w.start(stateful_set(1, json!({}))).await?;
    running(w, &["v1"]).await?;
    w.until("a revision", |v| v.all("ControllerRevision").count() == 1)
        .await?;
    w.kill();
    let revision = w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default());
    Ok((
        revision.clone(),
        merged(
            revision,
            json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
        ),
    ))
}

async fn a_name_collision_raises_the_count(w: &World<'_>) -> Result<()> {
    let (revision, _) = settled_revision(w).await?;
    w.scale(0).await?;
    w.delete(&revision).await?;
    w.create(object(
        REVISION,
        revision.name(),
        json!({"revision": 1, "data": {"other": true}}),
    ))
    .await?;
    w.restart().await?;
    w.status(json!({"collisionCount": 1})).await?;
    w.until("another name", |v| {
        v.names("ControllerRevision").len() == 2 && v.w()["status"]["updateRevision"] != revision.name()
    })
    .await
}

/// 69967.
async fn duplicate_revisions_restart_no_pod(w: &World<'_>) -> Result<()> {
    let (revision, copy) = settled_revision(w).await?;
    for name in ["w-y", "w-z"] {
        w.create(named(copy.clone(), name)).await?;
    }
    for limit in [8, 9] {
        w.restart().await?;
        let set = w.edit(json!({"revisionHistoryLimit": limit})).await?;
        w.status(json!({"observedGeneration": set["metadata"]["generation"]}))
            .await?;
        w.stays(2, "no pod restarts", |v| {
            v.deleted().is_empty() && v.w()["status"]["updateRevision"] == revision.name()
        })
        .await?;
    }
    Ok(())
}

async fn a_revision_in_the_older_form_restarts_no_pod(w: &World<'_>) -> Result<()> {
    crate::hand_over::plant_older_revision(w, settled_revision(w).await?.0).await?;
    w.restart().await?;
    w.scale(2).await?;
    running(w, &["v1"; 2]).await?;
    w.stays(2, "no restart and no revision", |v| {
        v.deleted().is_empty() && v.names("ControllerRevision") == ["w-older"]
    })
    .await
}
