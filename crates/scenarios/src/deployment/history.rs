//! Which sets are a Deployment's, their revisions, and going back.

use super::*;

scenarios![
    a_set_is_adopted_and_found_by_the_value_of_its_template,
    revisions_count_on_from_an_adopted_set,
    returning_to_a_template_reuses_its_set,
    old_sets_go_beyond_the_history_limit,
    a_set_that_is_edited_gives_way_to_another_name,
    a_relabelled_set_is_released_and_replaced,
    the_rollback_annotation_restores_a_revision,
];

fn with_memory(memory: &str) -> Value {
    let container = json!({"name": "main", "image": "v1", "resources": {"limits": {"memory": memory}}});
    json!({"template": {"spec": {"containers": [container]}}})
}

async fn plant_orphan(w: &World<'_>, spec: Value, annotations: Value) -> Result<Value> {
    let metadata = json!({"name": "orphan", "labels": {"app": "w"}, "annotations": annotations});
    w.create(merged(replica_set(1, spec), json!({"metadata": metadata})))
        .await
}

async fn a_set_is_adopted_and_found_by_the_value_of_its_template(w: &World<'_>) -> Result<()> {
    plant_orphan(w, with_memory("1073741824"), Value::Null).await?;
    settle(w, deployment(1, with_memory("1Gi"))).await?;
    ensure!(w.read(|v| v.names("ReplicaSet") == ["orphan"] && annotation(set_of(v, "v1"), "revision") == "1"));
    Ok(())
}

async fn revisions_count_on_from_an_adopted_set(w: &World<'_>) -> Result<()> {
    let revision = json!({"deployment.kubernetes.io/revision": "3546343826724305832"});
    plant_orphan(w, json!({}), revision).await?;
    settle(w, deployment(1, image("v2"))).await?;
    ensure!(w.read(|v| annotation(v.w(), "revision") == "3546343826724305833"));
    sizes(w, &[("v1", 0), ("v2", 1)]).await
}

async fn roll_through(w: &World<'_>, images: &[&str]) -> Result<()> {
    for next in images {
        w.edit(image(next)).await?;
        rolled_out(w).await?;
    }
    Ok(())
}

async fn returning_to_a_template_reuses_its_set(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({}))).await?;
    roll_through(w, &["v2", "v1", "v2", "v1"]).await?;
    sizes(w, &[("v1", 1), ("v2", 0)]).await?;
    let set = w.read(|v| set_of(v, "v1").clone());
    ensure!([annotation(&set, "revision"), annotation(&set, "revision-history")] == ["5", "1,3"]);
    Ok(())
}

async fn old_sets_go_beyond_the_history_limit(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({"revisionHistoryLimit": 1}))).await?;
    roll_through(w, &["v2", "v3"]).await?;
    sizes(w, &[("v2", 0), ("v3", 1)]).await?;
    w.edit(json!({"revisionHistoryLimit": 0})).await?;
    sizes(w, &[("v3", 1)]).await
}

async fn a_set_that_is_edited_gives_way_to_another_name(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({}))).await?;
    w.patch(&w.read(|v| set_of(v, "v1").clone()), json!({"spec": image("edited")}))
        .await?;
    w.status(json!({"collisionCount": 1})).await?;
    sizes(w, &[("edited", 0), ("v1", 1)]).await
}

async fn a_relabelled_set_is_released_and_replaced(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({}))).await?;
    let first = w.read(|v| set_of(v, "v1").clone());
    w.patch(&first, json!({"metadata": {"labels": {"app": "other"}}}))
        .await?;
    w.until("it is released, and another is made", |v| {
        v.get("ReplicaSet", first.name()).controller().is_none() && v.all("ReplicaSet").count() == 2
    })
    .await?;
    w.status(json!({"collisionCount": 1})).await
}

async fn the_rollback_annotation_restores_a_revision(w: &World<'_>) -> Result<()> {
    const TO: &str = "deprecated.deployment.rollback.to";
    settle(w, annotated(deployment(1, json!({})), json!({"first": "yes"}))).await?;
    let deployment = w.read(|v| v.w().clone());
    let second = annotated(json!({"spec": image("v2")}), json!({"first": null, "second": "yes"}));
    w.patch(&deployment, second).await?;
    rolled_out(w).await?;
    w.patch(&deployment, annotated(json!({}), json!({TO: "9"}))).await?;
    w.event("DeploymentRollbackRevisionNotFound", "").await?;
    w.until("it is removed", |v| v.w()["metadata"]["annotations"][TO].is_null())
        .await?;
    w.patch(&deployment, annotated(json!({}), json!({TO: "0"}))).await?;
    w.event("DeploymentRollback", "to revision 1").await?;
    sizes(w, &[("v1", 1), ("v2", 0)]).await?;
    let expected = json!({"first": "yes", "deployment.kubernetes.io/revision": "3"});
    w.until("the annotations are restored", |v| {
        v.w()["metadata"]["annotations"] == expected
    })
    .await
}
