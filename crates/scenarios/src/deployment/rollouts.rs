//! Rolling, recreating, scaling and pausing.

use oarsman_core::ApiClient;

use super::*;
use crate::Program;
use crate::explaining::explains;

scenarios![
    a_new_deployment_gets_one_set,
    a_rolling_update_keeps_within_its_bounds,
    a_second_change_rolls_over_a_stuck_one,
    scaling_in_mid_rollout_keeps_the_shares,
    recreate_waits_for_terminating_pods,
    a_paused_deployment_scales_and_does_not_roll,
    a_rollout_times_out_and_then_completes,
    availability_follows_min_ready_seconds,
    a_sets_failure_shows_on_the_deployment,
    a_refused_set_shows_in_the_condition,
    a_lost_reply_makes_no_second_set.ours(),
    a_resize_that_lands_after_an_undo_is_refused.ours(),
    a_takeover_of_a_settled_deployment_writes_nothing,
    a_deployment_changes_hands_settled_and_in_mid_rollout
        .ours()
        .needs(Need::Upstream),
];

async fn a_new_deployment_gets_one_set(w: &World<'_>) -> Result<()> {
    let notes = json!({"note": "copied", "kubectl.kubernetes.io/last-applied-configuration": "{}"});
    settle(w, annotated(deployment(2, json!({})), notes)).await?;
    let set = w.read(|v| set_of(v, "v1").clone());
    let hash = set.text("/metadata/labels/pod-template-hash");
    let labels = json!({"app": "w", "pod-template-hash": hash});
    ensure!(set.name() == format!("w-{hash}") && set.own_labels() == labels);
    ensure!(set["spec"]["selector"] == json!({"matchLabels": labels}));
    let expected = json!({
        "note": "copied", "deployment.kubernetes.io/revision": "1",
        "deployment.kubernetes.io/desired-replicas": "2", "deployment.kubernetes.io/max-replicas": "3",
    });
    ensure!(set["metadata"]["annotations"] == expected, "{}", set["metadata"]);
    ensure!(w.read(|v| annotation(v.w(), "revision") == "1" && v.w()["metadata"]["generation"] == 1));
    let message = w.condition("Progressing", "NewReplicaSetAvailable").await?;
    ensure!(message == format!("ReplicaSet {:?} has successfully progressed.", set.name()));
    w.condition("Available", "MinimumReplicasAvailable").await?;
    let scaled = format!("Scaled up replica set {} from 0 to 2", set.name());
    w.event("ScalingReplicaSet", &scaled).await
}

async fn a_rolling_update_keeps_within_its_bounds(w: &World<'_>) -> Result<()> {
    settle(w, deployment(6, rolling(2, 1))).await?;
    let before = w.read(|v| v.history.len());
    w.edit(image("v2")).await?;
    rolled_out(w).await?;
    sizes(w, &[("v1", 0), ("v2", 6)]).await?;
    ensure!(w.read(peak_size) <= 8 && w.read(|v| v.created().len()) == 12);
    ensure!(w.read(|v| {
        v.history[before..]
            .iter()
            .all(|state| state.count("availableReplicas") >= 5)
    }));
    ensure!(w.read(|v| annotation(v.w(), "revision") == "2"));
    Ok(())
}

async fn a_second_change_rolls_over_a_stuck_one(w: &World<'_>) -> Result<()> {
    settle(w, deployment(2, rolling(1, 0))).await?;
    w.edit(image("broken")).await?;
    sizes(w, &[("v1", 2), ("broken", 1)]).await?;
    w.status(json!({"updatedReplicas": 1})).await?;
    w.active(3).await?;
    explains(w, "to become ready").await?;
    w.edit(image("v3")).await?;
    rolled_out(w).await?;
    sizes(w, &[("v1", 0), ("broken", 0), ("v3", 2)]).await
}

async fn scaling_in_mid_rollout_keeps_the_shares(w: &World<'_>) -> Result<()> {
    settle(w, deployment(10, rolling(3, 2))).await?;
    w.edit(image("broken")).await?;
    sizes(w, &[("v1", 8), ("broken", 5)]).await?;
    w.status(json!({"replicas": 13, "updatedReplicas": 5})).await?;
    w.scale(30).await?;
    sizes(w, &[("v1", 20), ("broken", 13)]).await
}

async fn recreate_waits_for_terminating_pods(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(deployment(2, json!({"strategy": {"type": "Recreate"}})))
        .await?;
    rolled_out(w).await?;
    let old = w.active(2).await?;
    w.edit(image("v2")).await?;
    w.status(json!({"replicas": 0})).await?;
    w.finish_stopping(&old[0], PodState::Succeeded).await?;
    w.stays(3, "no new pod", |v| v.created().len() == 2).await?;
    explains(w, old[1].name()).await?;
    w.finish_stopping(&old[1], PodState::Succeeded).await?;
    rolled_out(w).await
}

async fn a_paused_deployment_scales_and_does_not_roll(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({}))).await?;
    w.edit(merged(image("v2"), json!({"paused": true}))).await?;
    progresses(w, "DeploymentPaused").await?;
    w.scale(3).await?;
    w.status(json!({"availableReplicas": 3})).await?;
    sizes(w, &[("v1", 3)]).await?;
    w.edit(json!({"paused": false})).await?;
    rolled_out(w).await?;
    ensure!(w.read(|v| v.history.iter().any(|state| progress(state) == "DeploymentResumed")));
    sizes(w, &[("v1", 0), ("v2", 3)]).await
}

async fn a_rollout_times_out_and_then_completes(w: &World<'_>) -> Result<()> {
    w.start(deployment(1, json!({"progressDeadlineSeconds": 3}))).await?;
    progresses(w, "ProgressDeadlineExceeded").await?;
    w.report_all(&w.active(1).await?, PodState::Ready).await?;
    rolled_out(w).await
}

async fn availability_follows_min_ready_seconds(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(deployment(1, json!({"minReadySeconds": 500}))).await?;
    w.status(json!({"readyReplicas": 1, "availableReplicas": 0, "unavailableReplicas": 1}))
        .await?;
    ensure!(w.read(|v| !v.w().has("Available")));
    w.edit(json!({"minReadySeconds": 0})).await?;
    rolled_out(w).await?;
    sizes(w, &[("v1", 1)]).await
}

async fn a_sets_failure_shows_on_the_deployment(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let refusal = w.refuse(|request| request.resource == *POD && request.verb == Verb::Create);
    w.start(deployment(1, json!({}))).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    explains(w, "denied by policy").await?;
    drop(refusal);
    rolled_out(w).await?;
    w.until("the condition goes", |v| !v.w().has("ReplicaFailure")).await
}

async fn a_refused_set_shows_in_the_condition(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let refusal = w.refuse(|request| request.resource == *SET && request.verb == Verb::Create);
    w.start(deployment(1, json!({}))).await?;
    progresses(w, "ReplicaSetCreateError").await?;
    w.event("ReplicaSetCreateError", "denied by policy").await?;
    explains(w, "denied by policy").await?;
    drop(refusal);
    rolled_out(w).await
}

async fn a_lost_reply_makes_no_second_set(w: &World<'_>) -> Result<()> {
    let _loss = w
        .faults
        .inject(|request| (request.resource == *SET && request.verb == Verb::Create).then_some(Fault::LoseReply));
    settle(w, deployment(1, json!({}))).await?;
    ensure!(w.read(|v| v.w()["status"]["collisionCount"].is_null()));
    sizes(w, &[("v1", 1)]).await
}

async fn a_takeover_of_a_settled_deployment_writes_nothing(w: &World<'_>) -> Result<()> {
    settle(w, deployment(2, json!({}))).await?;
    let version = w.read(|v| v.w()["metadata"]["resourceVersion"].clone());
    w.restart().await?;
    w.stays(3, "nothing changes", |v| {
        v.w()["metadata"]["resourceVersion"] == version && v.all("ReplicaSet").count() == 1
    })
    .await
}

async fn a_deployment_changes_hands_settled_and_in_mid_rollout(w: &World<'_>) -> Result<()> {
    let hand_to = async |program| {
        let state = |v: &View| {
            (
                v.set_history.len(),
                v.history.len(),
                v.created().len(),
                v.deleted().len(),
            )
        };
        w.kill();
        let before = w.read(state);
        w.launch(program).await?;
        w.stays(3, "a hand-over writes nothing", |v| state(v) == before).await
    };
    let resources = json!({"limits": {"memory": "1024Mi", "cpu": "0.5"}});
    let container = json!({"name": "main", "image": "v1", "resources": resources});
    let spec = merged(
        rolling(1, 0),
        json!({"template": {"spec": {"containers": [container]}}}),
    );
    w.launch(Program::Upstream).await?;
    settle(w, deployment(2, spec)).await?;
    for (next, first, second) in [
        ("v2", Program::Subject, Program::Upstream),
        ("v3", Program::Upstream, Program::Subject),
    ] {
        if first == Program::Subject {
            hand_to(first).await?;
        }
        w.kubelet(|_| Fate::Manual);
        w.edit(image(next)).await?;
        w.status(json!({"replicas": 3, "updatedReplicas": 1, "unavailableReplicas": 1}))
            .await?;
        hand_to(second).await?;
        w.kubelet(by_image);
        let mut waiting = w.active(3).await?;
        waiting.retain(|pod| pod.image() == next);
        w.report_all(&waiting, PodState::Ready).await?;
        rolled_out(w).await?;
        w.until("the old pods have gone", |v| v.pods().count() == 2).await?;
    }
    hand_to(Program::Upstream).await?;
    ensure!(w.read(|v| v.created().len() == 6 && v.all("ReplicaSet").count() == 3));
    Ok(())
}

async fn a_resize_that_lands_after_an_undo_is_refused(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, rolling(1, 0))).await?;
    let old = w.key(&w.read(|v| set_of(v, "v1").clone()));
    let is_resize =
        move |request: &Request| request.key == old && request.subresource.is_none() && request.verb != Verb::Get;
    let is_held = is_resize.clone();
    let held = w
        .faults
        .inject(move |request| is_held(request).then_some(Fault::LoseRequest));
    let before = w.faults.log().len();
    let sent = || {
        w.faults
            .log()
            .into_iter()
            .skip(before)
            .map(|one| one.request)
            .find(&is_resize)
    };
    w.edit(image("v2")).await?;
    w.until("the old set is being scaled down", |_| sent().is_some())
        .await?;
    w.kill();
    drop(held);
    let late = sent().ok_or_else(|| anyhow::anyhow!("no resize was sent"))?;
    w.edit(image("v1")).await?;
    w.restart().await?;
    sizes(w, &[("v1", 1), ("v2", 0)]).await?;
    let operations = serde_json::from_slice(&late.body)?;
    let landed = w
        .client
        .send(Request::json_patch(&late.resource, &late.key, &operations))
        .await;
    ensure!(landed.is_err(), "the late resize has been applied");
    Ok(())
}
