//! Faults that users have reported (128798, 102551, 57167, 105395, kubernaut 199).

use super::*;

scenarios![
    recreate_goes_on_beside_a_failed_pod.upstream_fails("the rollout ends", "a leftover pod keeps it from waking"),
    scaling_to_the_size_of_the_old_set_does_not_hang.upstream_fails(
        "the rollout ends",
        "the set's stale annotation is a scaling event for ever"
    ),
    an_altered_template_gets_one_set.upstream_fails("one set", "it creates sets without end"),
    a_set_that_is_altered_as_it_is_scaled_is_still_the_new_one
        .upstream_fails("no pod stops", "it takes the set for an old one"),
    failed_releases_keep_the_history_limit.upstream_fails("the limit holds", "it trims only after a success"),
    a_set_that_loses_its_labels_is_not_made_again_and_again.ours(),
    recreate_starts_no_old_pod_when_scaled_and_changed_at_once
        .upstream_fails("no old pod", "it scales the old set first"),
    an_undo_clears_the_time_out_at_once.upstream_fails(
        "timed out after the undo",
        "it keeps the time-out until there is progress"
    ),
];

async fn recreate_goes_on_beside_a_failed_pod(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(deployment(1, recreating())).await?;
    rolled_out(w).await?;
    w.report_all(&w.active(1).await?, PodState::Evicted).await?;
    let running = w.active(1).await?;
    w.until("it is replaced", |v| v.active().all(|pod| pod.has("Ready")))
        .await?;
    w.edit(image("v2")).await?;
    w.status(json!({"replicas": 0})).await?;
    w.stays(2, "no new pod", |v| v.created().len() == 2).await?;
    w.finish_stopping(&running[0], PodState::Succeeded).await?;
    rolled_out(w).await
}

async fn scaling_to_the_size_of_the_old_set_does_not_hang(w: &World<'_>) -> Result<()> {
    settle(w, deployment(5, rolling(0, 1))).await?;
    let growth = w.refuse(|request| {
        let body = String::from_utf8_lossy(&request.body);
        let sets_1 = body.contains(r#""replicas":1,"#) || body.contains(r#""/spec/replicas","value":1}"#);
        request.resource == *SET && request.subresource.is_none() && sets_1
    });
    w.edit(image("v2")).await?;
    sizes(w, &[("v1", 4), ("v2", 0)]).await?;
    w.scale(4).await?;
    w.restart().await?;
    drop(growth);
    rolled_out(w).await
}

/// A webhook that changes each new set.
fn alter_sets(w: &World<'_>, change: Value) -> FaultHandle {
    w.faults.inject(move |request| {
        if request.resource != *SET || request.verb != Verb::Create {
            return None;
        }
        let set = serde_json::from_slice(&request.body).ok()?;
        Some(Fault::Rewrite(merged(set, change.clone()).to_string().into()))
    })
}

async fn an_altered_template_gets_one_set(w: &World<'_>) -> Result<()> {
    let _webhook = alter_sets(w, json!({"spec": {"template": {"spec": {"hostname": "injected"}}}}));
    w.kubelet(by_image);
    w.start(deployment(2, json!({}))).await?;
    let has_one_set = |v: &View| v.all("ReplicaSet").count() <= 1 && v.w()["status"]["collisionCount"].is_null();
    w.stays(3, "one set", has_one_set).await?;
    w.event("TemplateAltered", "spec.template.spec.hostname").await?;
    w.scale(3).await?;
    rolled_out(w).await?;
    w.restart().await?;
    w.stays(3, "one set", has_one_set).await?;
    w.edit(image("v2")).await?;
    rolled_out(w).await?;
    w.edit(image("v1")).await?;
    rolled_out(w).await?;
    sizes(w, &[("v1", 3), ("v2", 0)]).await
}

async fn a_set_that_is_altered_as_it_is_scaled_is_still_the_new_one(w: &World<'_>) -> Result<()> {
    settle(w, deployment(2, recreating())).await?;
    let _webhook = w.faults.inject(crate::webhook::set_hostname);
    w.scale(3).await?;
    let is_undisturbed = |v: &View| v.deleted().is_empty() && v.all("ReplicaSet").count() == 1;
    w.stays(3, "no pod stops", is_undisturbed).await?;
    w.restart().await?;
    w.scale(4).await?;
    rolled_out(w).await?;
    ensure!(w.read(is_undisturbed));
    Ok(())
}

async fn failed_releases_keep_the_history_limit(w: &World<'_>) -> Result<()> {
    settle(
        w,
        deployment(1, merged(recreating(), json!({"revisionHistoryLimit": 1}))),
    )
    .await?;
    for release in 1..=5 {
        let hostname = format!("release-{release}");
        w.edit(merged(
            image("broken"),
            json!({"template": {"spec": {"hostname": hostname}}}),
        ))
        .await?;
        w.until("its pod is made", |v| {
            v.active().any(|pod| pod["spec"]["hostname"] == hostname)
        })
        .await?;
    }
    w.within(5, "the limit holds", |v| v.all("ReplicaSet").count() == 2)
        .await?;
    sizes(w, &[("v1", 0), ("broken", 1)]).await
}

async fn a_set_that_loses_its_labels_is_not_made_again_and_again(w: &World<'_>) -> Result<()> {
    let _webhook = alter_sets(w, json!({"metadata": {"labels": {"app": "mangled"}}}));
    w.start(deployment(1, json!({}))).await?;
    w.event("ReplicaSetCreateError", "labels").await?;
    w.stays(3, "one set", |v| v.all("ReplicaSet").count() == 1).await
}

async fn recreate_starts_no_old_pod_when_scaled_and_changed_at_once(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, recreating())).await?;
    w.edit(merged(image("v2"), json!({"replicas": 3}))).await?;
    rolled_out(w).await?;
    let has_grown = |set: &Value| set["spec"]["template"].image() == "v1" && size(set) > 1;
    ensure!(
        w.read(|v| !v.set_history.iter().any(has_grown)),
        "no old pod may be started"
    );
    Ok(())
}

async fn an_undo_clears_the_time_out_at_once(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, json!({"progressDeadlineSeconds": 5}))).await?;
    w.edit(image("broken")).await?;
    progresses(w, "ProgressDeadlineExceeded").await?;
    let generation = w.edit(image("v1")).await?["metadata"]["generation"].clone();
    rolled_out(w).await?;
    ensure!(
        !w.read(|v| has_claimed(v, &generation, "ProgressDeadlineExceeded")),
        "it shows as timed out after the undo"
    );
    Ok(())
}
