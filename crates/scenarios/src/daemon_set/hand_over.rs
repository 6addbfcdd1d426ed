//! Passing a set between upstream and oarsman restarts no pod (78633).

use super::*;
use crate::Program;
use crate::hand_over::hand_to;

scenarios![
    a_set_of_upstreams_changes_hands_in_every_state
        .ours()
        .needs(Need::Upstream),
    a_set_of_ours_changes_hands_in_every_state.ours().needs(Need::Upstream),
    pods_that_outlived_an_undo_outlive_an_upgrade.ours(),
    pods_that_outlived_an_upgrade_outlive_the_hand_back
        .ours()
        .needs(Need::Upstream)
        .needs(Need::Modern),
];

async fn a_set_of_upstreams_changes_hands_in_every_state(w: &World<'_>) -> Result<()> {
    change_hands(w, Program::Upstream, Program::Subject).await
}

async fn a_set_of_ours_changes_hands_in_every_state(w: &World<'_>) -> Result<()> {
    change_hands(w, Program::Subject, Program::Upstream).await
}

/// Settled, in mid-rollout, and after an undo.
async fn change_hands(w: &World<'_>, first: Program, second: Program) -> Result<()> {
    let nothing_changes = async |program, pods: usize, revisions: usize| {
        hand_to(w, program).await?;
        w.stays(2, "no restart and no revision", |v| {
            v.created().len() == pods && v.active().count() == 3 && v.names("ControllerRevision").len() == revisions
        })
        .await
    };
    w.launch(first).await?;
    settle(w, 3, json!({})).await?;
    nothing_changes(second, 3, 1).await?;
    w.edit(image("broken")).await?;
    w.until("one node has the new pod", |v| with_image(v, "broken") == 1)
        .await?;
    nothing_changes(first, 4, 2).await?;
    w.edit(image("v1")).await?;
    rolled_out(w, 3).await?;
    nothing_changes(second, 5, 2).await
}

async fn pods_that_outlived_an_undo_outlive_an_upgrade(w: &World<'_>) -> Result<()> {
    let nodes = settle(w, 1, json!({})).await?;
    w.kill();
    w.edit(image("v2")).await?;
    w.edit(image("v1")).await?;
    // As 1.33 wrote it, at a time before some default existed.
    let revision = w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default());
    let metadata = json!({"name": "w-older", "uid": null, "resourceVersion": null, "managedFields": null, "labels": {HASH: "older"}});
    let change = json!({"metadata": metadata, "data": {"spec": {"template": {"spec": {"dnsPolicy": null}}}}});
    let mut older = merged(revision.clone(), change);
    older["data"]["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    w.create(older).await?;
    w.delete(&revision).await?;
    w.patch(
        &pod_on(w, &nodes[0]).await?,
        json!({"metadata": {"labels": {HASH: "older"}}}),
    )
    .await?;

    hand_to(w, Program::Subject).await?;
    w.until("the pod has the generation", |v| {
        v.pods()
            .all(|pod| pod["metadata"]["labels"]["pod-template-generation"] == "3")
    })
    .await?;
    w.stays(2, "no restart", |v| {
        v.deleted().is_empty() && v.names("ControllerRevision") == ["w-older"]
    })
    .await
}

async fn pods_that_outlived_an_upgrade_outlive_the_hand_back(w: &World<'_>) -> Result<()> {
    pods_that_outlived_an_undo_outlive_an_upgrade(w).await?;
    hand_to(w, Program::Upstream).await?;
    w.stays(2, "no restart", |v| v.deleted().is_empty()).await
}
