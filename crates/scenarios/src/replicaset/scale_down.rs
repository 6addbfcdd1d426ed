//! Which of a ReplicaSet's pods go (122122, 102948, 124306).

use crate::prelude::*;

scenarios![
    pods_that_a_shutdown_ends_as_succeeded_are_pruned.ours(),
    the_ranking_is_taken_anew_after_each_choice.upstream_fails("the pods that stay", "it empties the fuller node"),
    a_scale_down_keeps_the_spread_over_zones.upstream_fails("the pods that stay", "it knows nothing of zones"),
    without_nodes_a_scale_down_goes_by_node_alone.ours(),
];

async fn pods_that_a_shutdown_ends_as_succeeded_are_pruned(w: &World<'_>) -> Result<()> {
    let keep_none = json!({"oarsman/keep-failed-pods": "0"});
    w.start(annotated(replica_set(3, json!({})), keep_none)).await?;
    let pods = w.active(3).await?;
    w.report(&pods[0], PodState::Succeeded).await?;
    w.report(&pods[1], PodState::Evicted).await?;
    w.until("both are replaced and pruned", |v| {
        v.created().len() == 5 && v.pods().count() == 3
    })
    .await
}

/// Runs a Deployment's set with a ready pod on each of `nodes`. A node's zone is the first letter of its name.
async fn spread_over(w: &World<'_>, nodes: &[&str], spec: Value) -> Result<()> {
    w.kubelet(|_| Fate::Ready);
    for (number, node) in nodes.iter().enumerate() {
        let name = format!("{node}.{}", w.namespace);
        if !nodes[..number].contains(node) {
            let metadata = json!({"name": name, "labels": {"zone": node[..1]}});
            w.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))
                .await?;
        }
        let pod = bare_pod(&format!("{node}-{number}"), json!({}));
        w.create(merged(pod, json!({"spec": {"nodeName": name}}))).await?;
    }
    // Any controller makes a set count the pods of its siblings.
    let deployment = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "deployment"}});
    let owner = reference(&w.create(deployment).await?, true);
    let set = replica_set(u32::try_from(nodes.len())?, spec);
    w.start(merged(set, json!({"metadata": {"ownerReferences": [owner]}})))
        .await?;
    w.status(json!({"readyReplicas": nodes.len()})).await
}

/// The zones of the pods that stay when the set is scaled to `replicas`.
async fn zones_after_scaling(w: &World<'_>, replicas: u32) -> Result<String> {
    w.scale(replicas).await?;
    let pods = w.active(replicas as usize).await?;
    Ok(pods.iter().map(|pod| &pod.name()[..1]).collect())
}

fn over_zones() -> Value {
    let constraint = json!({
        "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "w"}},
    });
    json!({"template": {"spec": {"topologySpreadConstraints": [constraint]}}})
}

const THREE_ZONES: [&str; 9] = ["a", "a", "a", "b1", "b2", "b3", "c1", "c2", "c3"];

async fn the_ranking_is_taken_anew_after_each_choice(w: &World<'_>) -> Result<()> {
    spread_over(w, &["a", "a", "a", "b", "b"], json!({})).await?;
    let zones = zones_after_scaling(w, 2).await?;
    ensure!(zones == "ab", "the pods that stay are on {zones}");
    Ok(())
}

async fn a_scale_down_keeps_the_spread_over_zones(w: &World<'_>) -> Result<()> {
    spread_over(w, &THREE_ZONES, over_zones()).await?;
    let zones = zones_after_scaling(w, 6).await?;
    ensure!(zones == "aabbcc", "the pods that stay are in {zones}");
    Ok(())
}

async fn without_nodes_a_scale_down_goes_by_node_alone(w: &World<'_>) -> Result<()> {
    let _refusal = w.refuse(|request| request.resource.kind() == "Node");
    spread_over(w, &THREE_ZONES, over_zones()).await?;
    let zones = zones_after_scaling(w, 7).await?;
    ensure!(zones == "abbbccc", "the pods that stay are in {zones}");
    Ok(())
}
