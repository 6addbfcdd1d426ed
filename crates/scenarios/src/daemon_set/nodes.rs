//! Which nodes get a pod, and how the set follows their changes (132459, 71349, 111590, karpenter 2009).

use super::*;

scenarios![
    each_selected_node_gets_one_pod_that_is_pinned_to_it,
    pods_follow_labels_and_taints,
    the_counts_follow_a_taint_both_ways.upstream_fails("the node is misscheduled", "nothing wakes the set"),
    an_unbound_pod_goes_with_its_node.upstream_fails("the pod goes", "nothing wakes the set"),
    a_node_that_the_runtime_class_rules_out_gets_no_pod.upstream_fails("one pod", "it reads no RuntimeClass"),
    a_node_that_is_down_and_being_deleted_gets_no_pod.upstream_fails("no new pod", "it goes by taints alone"),
    a_node_whose_pod_is_refused_holds_up_no_other.ours(),
    a_node_whose_pod_is_refused_holds_up_no_rollout.ours(),
    pods_that_lose_their_node_to_a_webhook_are_few.ours(),
    nodes_that_get_no_new_pod_lose_the_old_in_turn.ours(),
    a_nodes_heartbeat_wakes_no_set.needs(Need::Fake("other scenarios add nodes")),
];

async fn each_selected_node_gets_one_pod_that_is_pinned_to_it(w: &World<'_>) -> Result<()> {
    w.create(node(&format!("{}-other", w.namespace), "other")).await?;
    let own = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5});
    let nodes = settle(w, 2, json!({"template": {"spec": {"tolerations": [own]}}})).await?;
    w.status(json!({"currentNumberScheduled": 2, "numberReady": 2, "numberMisscheduled": 0, "numberUnavailable": 0}))
        .await?;
    let pod = pod_on(w, &nodes[1]).await?;
    let revision = w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default());
    let hash = &revision["metadata"]["labels"][HASH];
    ensure!(
        pod["metadata"]["labels"] == json!({"app": "w", HASH: hash, "pod-template-generation": "1"}),
        "{pod}"
    );
    ensure!(revision["revision"] == 1 && pod["spec"]["nodeName"] == nodes[1].name());
    let tolerations = pod.items("/spec/tolerations");
    let keys: Vec<_> = tolerations
        .iter()
        .map(|one| one.text("/key").trim_start_matches("node.kubernetes.io/"))
        .collect();
    ensure!(
        keys == [
            "unreachable",
            "not-ready",
            "disk-pressure",
            "memory-pressure",
            "pid-pressure",
            "unschedulable"
        ],
        "{keys:?}"
    );
    ensure!(tolerations[0]["tolerationSeconds"].is_null() && w.read(|v| v.created().len()) == 2);
    Ok(())
}

async fn pods_follow_labels_and_taints(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 3, json!({})).await?;
    let in_group = |group: &str| json!({"metadata": {"labels": {NODE_GROUP: group}}});
    taint(w, &nodes[0], "k", &["NoSchedule"]).await?;
    taint(w, &nodes[1], "k", &["NoExecute"]).await?;
    w.patch(&nodes[2], in_group("other")).await?;
    ensure!(node_of(&w.active(1).await?[0]) == nodes[0].name());
    w.patch(&nodes[2], in_group(&w.namespace)).await?;
    pod_on(w, &nodes[2]).await?;
    w.status(json!({"desiredNumberScheduled": 1, "numberAvailable": 1, "numberMisscheduled": 1}))
        .await
}

async fn the_counts_follow_a_taint_both_ways(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 2, json!({})).await?;
    w.stays(1, "it is at rest", |v| v.active().count() == 2).await?;
    taint(w, &nodes[0], "k", &["NoSchedule"]).await?;
    w.within(4, "the node is misscheduled", |v| {
        v.w().count("numberMisscheduled") == 1
    })
    .await?;
    taint(w, &nodes[0], "k", &[]).await?;
    w.status(json!({"desiredNumberScheduled": 2, "numberMisscheduled": 0}))
        .await
}

async fn an_unbound_pod_goes_with_its_node(w: &World<'_>) -> Result<()> {
    let nodes = w.add_nodes(2).await?;
    w.start(daemon_set(
        &w.namespace,
        json!({"template": {"spec": {"schedulerName": "none"}}}),
    ))
    .await?;
    w.status(json!({"currentNumberScheduled": 2})).await?;
    w.stays(1, "it is at rest", |v| v.active().count() == 2).await?;
    w.delete(&nodes[0]).await?;
    w.within(4, "the pod goes", |v| {
        v.active().count() == 1 && v.w().count("desiredNumberScheduled") == 1
    })
    .await
}

async fn a_node_that_the_runtime_class_rules_out_gets_no_pod(w: &World<'_>) -> Result<()> {
    let class = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": w.namespace}, "handler": "h",
        "scheduling": {"nodeSelector": {"sandbox": "yes"}},
    });
    w.create(class).await?;
    let nodes = w.add_nodes(2).await?;
    let sandbox = |value: Value| json!({"metadata": {"labels": {"sandbox": value}}});
    w.patch(&nodes[0], sandbox(json!("yes"))).await?;
    w.kubelet(by_image);
    w.start(daemon_set(
        &w.namespace,
        json!({"template": {"spec": {"runtimeClassName": w.namespace}}}),
    ))
    .await?;
    pod_on(w, &nodes[0]).await?;
    w.stays(2, "one pod", |v| v.created().len() == 1).await?;
    rolled_out(w, 1).await?;
    w.patch(&nodes[0], sandbox(Value::Null)).await?;
    w.status(json!({"desiredNumberScheduled": 0})).await?;
    w.stays(2, "the running pod stays", |v| v.deleted().is_empty()).await
}

async fn a_node_that_is_down_and_being_deleted_gets_no_pod(w: &World<'_>) -> Result<()> {
    let node = settle(w, 1, tolerating_all()).await?.remove(0);
    w.patch(&node, json!({"metadata": {"finalizers": [HOLD]}})).await?;
    w.delete(&node).await?;
    w.delete(&pod_on(w, &node).await?).await?;
    w.until("a node that is draining gets its pod", |v| {
        v.active().any(|pod| pod.has("Ready"))
    })
    .await?;
    set_ready(w, &node, "False", "1").await?;
    w.stays(1, "the pod stays", |v| v.active().count() == 1).await?;
    w.report(&pod_on(w, &node).await?, PodState::Evicted).await?;
    w.stays(3, "no new pod", |v| v.created().len() == 2).await
}

async fn a_node_whose_pod_is_refused_holds_up_no_other(w: &World<'_>) -> Result<()> {
    let nodes = w.add_nodes(3).await?;
    let first = format!("{:?}", nodes[0].name());
    let _policy =
        w.refuse(move |request| request.resource == *POD && String::from_utf8_lossy(&request.body).contains(&first));
    w.start(daemon_set(&w.namespace, json!({}))).await?;
    w.active(2).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    w.kill();
    ensure!(
        oarsman_daemonset::remove_conditions(&w.client, &w.namespace)
            .await?
            .len()
            == 1
    );
    w.until("hand-back removes the condition", |v| !v.w().has("ReplicaFailure"))
        .await
}

async fn a_nodes_heartbeat_wakes_no_set(w: &World<'_>) -> Result<()> {
    let node = settle(w, 1, json!({})).await?.remove(0);
    let adds = async || {
        w.stays(1, "it is at rest", |v| v.created().len() == 1).await?;
        let metrics = w.metrics().await?;
        let line = metrics
            .lines()
            .find(|line| line.starts_with(r#"workqueue_adds_total{name="daemonset"}"#));
        anyhow::Ok(line.map(str::to_owned))
    };
    let before = adds().await?;
    w.patch_status(&node, json!({"conditions": [{"type": "Ready", "status": "True"}]}))
        .await?;
    w.patch(&node, json!({"metadata": {"labels": {"unrelated": "yes"}}}))
        .await?;
    ensure!(before.is_some() && adds().await? == before);
    Ok(())
}

async fn a_node_whose_pod_is_refused_holds_up_no_rollout(w: &World<'_>) -> Result<()> {
    let first = format!("{:?}", settle(w, 3, updating(1, 0)).await?[0].name());
    let _policy =
        w.refuse(move |request| request.resource == *POD && String::from_utf8_lossy(&request.body).contains(&first));
    w.edit(image("v2")).await?;
    w.within(15, "the others are updated", |v| with_image(v, "v2") == 2)
        .await
}

async fn pods_that_lose_their_node_to_a_webhook_are_few(w: &World<'_>) -> Result<()> {
    let _webhook = w.faults.inject(|request| {
        let is_new_pod = request.verb == Verb::Create && request.resource == *POD;
        let pod: Value = serde_json::from_slice(&request.body).ok().filter(|_| is_new_pod)?;
        Some(Fault::Rewrite(
            merged(pod, json!({"spec": {"affinity": null}})).to_string().into(),
        ))
    });
    w.add_nodes(1).await?;
    w.start(daemon_set(&w.namespace, json!({}))).await?;
    w.until("it says so", |v| warns_of(v, "is not pinned to its node"))
        .await?;
    w.stays(3, "few pods", |v| v.created().len() < 8).await
}

async fn nodes_that_get_no_new_pod_lose_the_old_in_turn(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    for node in settle_as_scripted(w, 3, json!({})).await? {
        taint(w, &node, "maintenance", &["NoSchedule"]).await?;
    }
    w.status(json!({"desiredNumberScheduled": 0})).await?;
    w.edit(image("v2")).await?;
    w.active(2).await?;
    w.stays(2, "one stops at a time", |v| v.deleted().len() == 1).await
}
