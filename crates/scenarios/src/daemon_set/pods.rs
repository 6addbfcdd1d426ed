//! A node's one pod, as it ends, stops or is refused (118587, 77203, 100683, 138285, 124388, 131684, talos 9870, antrea 1312).

use oarsman_core::object::seconds;

use super::*;

scenarios![
    pods_that_have_ended_are_replaced_under_new_names,
    a_pod_gets_available_although_its_nodes_clock_is_ahead,
    a_quota_shows_and_its_end_brings_the_pod.upstream_fails("the pod comes", "its retry is minutes away"),
    a_node_that_rejects_every_pod_gets_few_under_surge
        .needs(Need::Slow)
        .upstream_fails("9 pods at most", "it replaces each at once"),
    a_node_whose_pods_succeed_gets_few
        .needs(Need::Slow)
        .upstream_fails("9 pods at most", "it replaces each at once"),
    a_rebooted_node_gets_its_pod_at_once.upstream_fails("a pod that runs", "its back-off goes on"),
    a_pod_that_is_stopping_is_not_available.upstream_fails("it is unavailable", "it goes by Ready alone"),
    a_pod_waits_for_that_of_an_earlier_set.upstream_fails("one pod", "it sees only its own pods"),
    a_create_that_lands_after_a_restart_makes_no_second_pod.ours(),
];

async fn pods_that_have_ended_are_replaced_under_new_names(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 2, json!({})).await?;
    let held = pod_on(w, &nodes[0]).await?;
    w.patch(&held, json!({"metadata": {"finalizers": [HOLD]}})).await?;
    w.report(&held, PodState::Succeeded).await?;
    let failed = pod_on(w, &nodes[1]).await?;
    w.report(&failed, PodState::Evicted).await?;
    w.event("FailedDaemonPod", nodes[1].name()).await?;
    w.event("SucceededDaemonPod", nodes[0].name()).await?;
    w.active(2).await?;
    ensure!(
        pod_on(w, &nodes[1]).await?.name() != failed.name(),
        "a name has come back"
    );
    Ok(())
}

async fn a_pod_gets_available_although_its_nodes_clock_is_ahead(w: &World<'_>) -> Result<()> {
    let nodes = w.add_nodes(1).await?;
    w.start(daemon_set(&w.namespace, json!({"minReadySeconds": 2}))).await?;
    let pod = pod_on(w, &nodes[0]).await?;
    w.send(PodState::Ready.request(&pod, w.clock.now() + seconds(3)))
        .await?;
    w.stays(3, "it is not available yet", |v| v.w().count("numberAvailable") == 0)
        .await?;
    rolled_out(w, 1).await
}

async fn a_quota_shows_and_its_end_brings_the_pod(w: &World<'_>) -> Result<()> {
    w.limit_pods(0).await?;
    w.add_nodes(1).await?;
    let set = w.start(daemon_set(&w.namespace, json!({}))).await?;
    w.status(json!({"desiredNumberScheduled": 1, "numberUnavailable": 1}))
        .await?;
    w.event("FailedCreate", "exceeded quota").await?;
    for number in 0..25 {
        w.patch(&set, annotated(json!({}), json!({"woken": number.to_string()})))
            .await?;
    }
    w.stays(6, "no pod", |v| v.created().is_empty()).await?;
    w.limit_pods(1).await?;
    w.within(5, "the pod comes", |v| v.created().len() == 1).await
}

async fn a_storm_is_slowed(w: &World<'_>, fate: Fate, spec: Value) -> Result<()> {
    let nodes = w.add_nodes(2).await?;
    let bad = nodes[0].name().to_owned();
    w.kubelet(move |pod| if node_of(pod) == bad { fate } else { Fate::Ready });
    w.start(daemon_set(&w.namespace, spec)).await?;
    let made_for = |v: &View, node: &Value| v.created().iter().filter(|pod| node_of(pod) == node.name()).count();
    w.stays(60, "9 pods at most", |v| made_for(v, &nodes[0]) <= 9).await?;
    ensure!(w.read(|v| made_for(v, &nodes[0]) > 4 && v.w().has("ReplicaFailure")));
    w.delete(&pod_on(w, &nodes[1]).await?).await?;
    w.within(3, "the other node does not wait", |v| made_for(v, &nodes[1]) == 2)
        .await
}

async fn a_node_that_rejects_every_pod_gets_few_under_surge(w: &World<'_>) -> Result<()> {
    a_storm_is_slowed(w, Fate::Reject, updating(1, 0)).await
}

async fn a_node_whose_pods_succeed_gets_few(w: &World<'_>) -> Result<()> {
    a_storm_is_slowed(w, Fate::Succeed, json!({})).await
}

async fn a_rebooted_node_gets_its_pod_at_once(w: &World<'_>) -> Result<()> {
    let node = w.add_nodes(1).await?.remove(0);
    set_ready(w, &node, "False", "1").await?;
    w.kubelet(|_| Fate::Reject);
    w.start(daemon_set(&w.namespace, tolerating_all())).await?;
    w.until("six pods were rejected", |v| {
        v.created().len() == 6 && v.active().count() == 0
    })
    .await?;
    w.stays(1, "it waits", |v| v.created().len() == 6).await?;
    w.kubelet(by_image);
    set_ready(w, &node, "True", "2").await?;
    w.within(4, "a pod that runs", |v| v.active().any(|pod| pod.has("Ready")))
        .await
}

async fn a_pod_that_is_stopping_is_not_available(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    let nodes = settle_as_scripted(w, 1, json!({})).await?;
    let pod = pod_on(w, &nodes[0]).await?;
    w.delete(&pod).await?;
    w.within(4, "it is unavailable", |v| v.w().count("numberUnavailable") == 1)
        .await?;
    w.stays(2, "its successor waits", |v| v.created().len() == 1).await?;
    w.finish_stopping(&pod, PodState::Succeeded).await?;
    rolled_out(w, 1).await
}

async fn a_pod_waits_for_that_of_an_earlier_set(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    let nodes = settle_as_scripted(w, 1, json!({})).await?;
    let pod = pod_on(w, &nodes[0]).await?;
    w.delete(&w.read(|v| v.w().clone())).await?;
    w.create(daemon_set(&w.namespace, json!({}))).await?;
    w.stays(3, "one pod", |v| v.created().len() == 1).await?;
    crate::explaining::explains(w, "earlier DaemonSet").await?;
    w.finish_stopping(&pod, PodState::Succeeded).await?;
    rolled_out(w, 1).await
}

async fn a_create_that_lands_after_a_restart_makes_no_second_pod(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 1, json!({})).await?;
    let hold = w.faults.inject(|request| {
        (request.resource == *POD && request.verb == Verb::Create).then_some(Fault::Hold(seconds(5)))
    });
    w.delete(&pod_on(w, &nodes[0]).await?).await?;
    w.until("the pod has gone", |v| v.pods().count() == 0).await?;
    w.stays(1, "its successor is held", |v| v.created().len() == 1).await?;
    drop(hold);
    w.restart().await?;
    w.stays(6, "one successor", |v| v.created().len() <= 2).await?;
    rolled_out(w, 1).await
}
