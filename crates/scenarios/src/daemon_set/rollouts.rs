//! Rolling updates and history (123232, 118823, 117204, 73011, 111073, 106417, 122527, kruise 1323, website 16235).

use super::*;

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

scenarios![
    broken_releases_take_one_node_and_an_undo_restarts_no_other,
    a_surge_starts_each_pod_beside_the_old_one,
    a_surge_removes_the_pod_of_a_node_that_is_no_longer_tolerated,
    on_delete_replaces_only_what_is_deleted,
    history_keeps_its_limit_and_tolerates_a_twin,
    a_lost_node_does_not_stop_a_rollout.upstream_fails("the rollout ends", "the lost node spends the budget"),
    a_node_that_went_down_with_its_new_pod_stops_a_rollout,
    a_lost_node_that_is_still_wanted_is_named.upstream_fails("a warning", "it waits in silence"),
    ready_pods_are_replaced_within_the_budget_before_they_are_available
        .upstream_fails("one pod", "it takes them for down"),
    unready_pods_take_turns_if_asked.ours(),
    a_surge_that_a_host_port_blocks_says_so.upstream_fails("a warning", "it waits in silence"),
    a_node_is_updated_once_its_old_pod_is_stopping.upstream_fails("the rollout ends", "it counts the oldest pod"),
    adopted_pods_of_another_template_are_rolled
        .upstream_fails("the rollout ends", "it goes by the other set's generation"),
];

/// Makes a change also remove this field of the pods' spec.
fn without(mut change: Value, field: &str) -> Value {
    change["template"]["spec"][field] = Value::Null;
    change
}

async fn broken_releases_take_one_node_and_an_undo_restarts_no_other(w: &World<'_>) -> Result<()> {
    settle(w, 3, json!({})).await?;
    for release in ["a", "b", "c"] {
        w.edit(merged(
            image("broken"),
            json!({"template": {"spec": {"hostname": release}}}),
        ))
        .await?;
        w.until("its pod runs", |v| {
            v.active()
                .any(|pod| pod["spec"]["hostname"] == release && pod["status"]["phase"] == "Running")
        })
        .await?;
        w.stays(1, "two nodes stay served", |v| with_image(v, "v1") == 2)
            .await?;
    }
    w.edit(without(image("v1"), "hostname")).await?;
    rolled_out(w, 3).await?;
    ensure!(w.read(|v| v.created().len()) == 7);
    let numbers = |v: &View| {
        v.all("ControllerRevision")
            .map(|one| one["revision"].as_i64().unwrap_or(0))
            .sum::<i64>()
    };
    ensure!(
        w.read(numbers) == 2 + 3 + 4 + 5,
        "the first revision has not become the fifth"
    );
    Ok(())
}

async fn a_surge_starts_each_pod_beside_the_old_one(w: &World<'_>) -> Result<()> {
    settle(w, 3, updating(1, 0)).await?;
    w.edit(image("broken")).await?;
    w.active(4).await?;
    w.stays(2, "the old pods stay", |v| {
        with_image(v, "v1") == 3 && v.created().len() == 4
    })
    .await?;
    w.edit(image("v2")).await?;
    rolled_out(w, 3).await?;
    w.active(3).await.map(drop)
}

async fn a_surge_removes_the_pod_of_a_node_that_is_no_longer_tolerated(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 3, merged(tolerating_all(), updating(1, 0))).await?;
    taint(w, &nodes[0], "k", &["NoSchedule"]).await?;
    w.edit(without(image("v2"), "tolerations")).await?;
    rolled_out(w, 2).await?;
    w.active(2).await?;
    ensure!(w.read(|v| v.created().len()) == 5);
    Ok(())
}

async fn on_delete_replaces_only_what_is_deleted(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 2, json!({"updateStrategy": {"type": "OnDelete"}})).await?;
    w.edit(image("v2")).await?;
    w.status(json!({"observedGeneration": 2, "updatedNumberScheduled": 0}))
        .await?;
    w.delete(&pod_on(w, &nodes[0]).await?).await?;
    w.status(json!({"updatedNumberScheduled": 1, "numberAvailable": 2}))
        .await?;
    w.stays(2, "the other stays", |v| with_image(v, "v1") == 1).await
}

async fn history_keeps_its_limit_and_tolerates_a_twin(w: &World<'_>) -> Result<()> {
    settle(w, 1, json!({"revisionHistoryLimit": 1})).await?;
    let first = w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default());
    let metadata = json!({"name": "w-twin", "uid": null, "resourceVersion": null, "managedFields": null, "labels": {HASH: "twin"}});
    w.create(merged(first.clone(), json!({"metadata": metadata, "revision": 2})))
        .await?;
    w.delete(&first).await?;
    for next in ["v2", "v3"] {
        w.edit(image(next)).await?;
        rolled_out(w, 1).await?;
    }
    w.until("two revisions are left", |v| {
        let mut numbers: Vec<_> = v
            .all("ControllerRevision")
            .map(|one| one["revision"].as_i64())
            .collect();
        numbers.sort_unstable();
        numbers == [Some(3), Some(4)]
    })
    .await
}

/// Its pods turn unready, and never finish stopping.
async fn settle_and_lose_a_node(w: &World<'_>, spec: Value) -> Result<Value> {
    let lost = format!("{}-0", w.namespace);
    w.kubelet(move |pod| {
        let mut script = oarsman_backend_fake::PodScript::from(Fate::Ready);
        script.stop = std::time::Duration::from_secs(if node_of(pod) == lost { 3600 } else { 0 });
        script
    });
    let node = settle_as_scripted(w, 4, spec).await?.remove(0);
    taint(w, &node, UNREACHABLE, &["NoSchedule", "NoExecute"]).await?;
    w.report(&pod_on(w, &node).await?, PodState::Unready).await?;
    w.status(json!({"numberAvailable": 3})).await?;
    Ok(node)
}

async fn a_lost_node_does_not_stop_a_rollout(w: &World<'_>) -> Result<()> {
    settle_and_lose_a_node(w, json!({})).await?;
    w.edit(image("v2")).await?;
    rolled_out(w, 3).await
}

async fn a_node_that_went_down_with_its_new_pod_stops_a_rollout(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 3, json!({})).await?;
    w.edit(image("broken")).await?;
    w.until("a node has the new pod", |v| with_image(v, "broken") == 1)
        .await?;
    for node in nodes {
        if pod_on(w, &node).await?.image() == "broken" {
            taint(w, &node, UNREACHABLE, &["NoSchedule", "NoExecute"]).await?;
        }
    }
    w.edit(json!({"revisionHistoryLimit": 9})).await?;
    w.stays(3, "the others stay", |v| with_image(v, "v1") == 2).await
}

async fn a_lost_node_that_is_still_wanted_is_named(w: &World<'_>) -> Result<()> {
    let node = settle_and_lose_a_node(w, tolerating_all()).await?;
    w.edit(image("v2")).await?;
    w.stays(2, "the budget holds", |v| v.deleted().len() <= 1).await?;
    w.within(3, "a warning", |v| warns_of(v, node.name())).await?;
    crate::explaining::explains(w, &format!("node {}, which is down", node.name())).await
}

async fn ready_pods_are_replaced_within_the_budget_before_they_are_available(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.add_nodes(3).await?;
    w.start(daemon_set(&w.namespace, json!({"minReadySeconds": 600})))
        .await?;
    w.status(json!({"numberReady": 3})).await?;
    w.edit(image("v2")).await?;
    w.until("the rollout begins", |v| with_image(v, "v2") > 0).await?;
    w.stays(2, "one pod", |v| v.deleted().len() == 1).await
}

async fn unready_pods_take_turns_if_asked(w: &World<'_>) -> Result<()> {
    w.add_nodes(3).await?;
    w.start(annotated(
        daemon_set(&w.namespace, json!({})),
        json!({"oarsman/max-updating": "1"}),
    ))
    .await?;
    w.report_all(&w.active(3).await?, PodState::Unready).await?;
    w.edit(image("v2")).await?;
    for updated in 1..=3 {
        w.until("the next node has its turn", |v| with_image(v, "v2") == updated)
            .await?;
        w.stays(1, "the others wait", |v| v.deleted().len() == updated).await?;
        let new: Vec<_> = w.read(|v| v.active().filter(|pod| pod.image() == "v2").cloned().collect());
        w.report_all(&new, PodState::Ready).await?;
    }
    rolled_out(w, 3).await
}

async fn a_surge_that_a_host_port_blocks_says_so(w: &World<'_>) -> Result<()> {
    let on_port = |image| json!({"template": {"spec": {"containers": [{"name": "main", "image": image, "ports": [{"containerPort": 80, "hostPort": 8053}]}]}}});
    settle(w, 2, merged(on_port("v1"), updating(1, 0))).await?;
    w.edit(merged(
        on_port("v2"),
        json!({"template": {"spec": {"schedulerName": "none"}}}),
    ))
    .await?;
    w.within(25, "a warning", |v| warns_of(v, "port 8053")).await?;
    ensure!(w.read(|v| with_image(v, "v1")) == 2);
    Ok(())
}

async fn a_node_is_updated_once_its_old_pod_is_stopping(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    settle_as_scripted(w, 2, updating("100%", 0)).await?;
    // Upstream ranks pods by their creation, in whole seconds.
    w.stays(1, "it is at rest", |v| v.created().len() == 2).await?;
    w.kubelet(|_| Fate::Manual);
    w.edit(image("v2")).await?;
    w.active(4).await?;
    w.stays(1, "no node is updated", |v| {
        v.w().count("observedGeneration") == 1 || v.w().count("updatedNumberScheduled") == 0
    })
    .await?;
    let new: Vec<_> = w.read(|v| v.active().filter(|pod| pod.image() == "v2").cloned().collect());
    w.report_all(&new, PodState::Ready).await?;
    rolled_out(w, 2).await
}

async fn adopted_pods_of_another_template_are_rolled(w: &World<'_>) -> Result<()> {
    settle(w, 2, json!({})).await?;
    for (next, pods_made) in [("v1", 2), ("v2", 4)] {
        w.delete_with(&w.read(|v| v.w().clone()), Propagation::Orphan).await?;
        w.until("the set has gone", |v| v.w().is_null()).await?;
        w.create(daemon_set(&w.namespace, image(next))).await?;
        rolled_out(w, 2).await?;
        ensure!(w.read(|v| v.created().len()) == pods_made);
    }
    Ok(())
}
