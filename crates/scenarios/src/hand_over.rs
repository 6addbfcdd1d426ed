//! Passing workloads between upstream and oarsman (upstream's report 134773).

use crate::Program;
use crate::prelude::*;
use crate::statefulset::{by_image, rolled_out, running};

scenarios![
    both_write_the_same_revision.ours().needs(Need::Upstream),
    a_set_changes_hands_in_mid_rollout.ours().needs(Need::Upstream),
    a_revision_in_the_older_form_changes_hands
        .ours()
        .needs(Need::Upstream)
        .needs(Need::Modern),
    a_job_changes_hands_between_the_steps_of_counting
        .ours()
        .needs(Need::Upstream),
    a_second_controller_is_reported.ours().needs(Need::Upstream),
];

/// Every kind of character and number that Go's encoder treats specially, and nested metadata.
fn awkward() -> Value {
    let args = [
        "a&&b<c>é日😀",
        "\u{2028}\u{2029}\u{1}\u{1f}\u{7f}",
        "\u{8}\u{c}\n\r\t\"\\/",
    ];
    let container = json!({"name": "main", "image": "v1", "args": args, "resources": {"limits": {"memory": "1024Mi"}}});
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let spec = json!({
        "containers": [container], "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}],
        "tolerations": [{"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1_234_567_890_123_456_789_i64}],
    });
    json!({"template": {"metadata": {"annotations": {"Z": "<", "a": "&"}}, "spec": spec}})
}

/// Switches controller, and proves by an edit that the new one has synced the set.
async fn hand_to(w: &World<'_>, program: Program) -> Result<()> {
    w.kill();
    w.launch(program).await?;
    let generation = w.read(|v| v.w()["metadata"]["generation"].as_i64().unwrap_or(0));
    w.edit(json!({"revisionHistoryLimit": 20 + generation})).await?;
    w.status(json!({"observedGeneration": generation + 1})).await
}

/// Replaces the set's only revision by one as 1.33 wrote it, from a time before some default existed.
pub async fn plant_older_revision(w: &World<'_>, revision: Value) -> Result<()> {
    let mut older = merged(
        revision.clone(),
        json!({"metadata": {"name": "w-older", "uid": null, "resourceVersion": null, "managedFields": null}}),
    );
    older["data"] = merged(
        older["data"].take(),
        json!({"spec": {"template": {"spec": {"dnsPolicy": null}}}}),
    );
    older["data"]["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    w.create(older).await?;
    w.delete(&revision).await?;
    w.patch(
        &w.pod("w-0").await?,
        json!({"metadata": {"labels": {"controller-revision-hash": "w-older"}}}),
    )
    .await?;
    let status = json!({"currentRevision": "w-older", "updateRevision": "w-older", "observedGeneration": 0});
    w.patch_status(&w.read(|v| v.w().clone()), status).await.map(drop)
}

/// The name holds the hash of the bytes, and upstream on 1.33 accepts no bytes but its own.
async fn both_write_the_same_revision(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let mut written = Vec::new();
    for (first, second) in [
        (Program::Upstream, Program::Subject),
        (Program::Subject, Program::Upstream),
    ] {
        w.kill();
        w.launch(first).await?;
        let set = w
            .create(annotated(stateful_set(1, awkward()), json!({"note": "copied"})))
            .await?;
        running(w, &["v1"]).await?;
        let pod = w.pod("w-0").await?;
        hand_to(w, second).await?;
        hand_to(w, first).await?;
        w.stays(2, "no restart and no revision", |v| {
            v.pod("w-0").uid() == pod.uid() && v.pod("w-0").is_active() && v.names("ControllerRevision").len() == 1
        })
        .await?;
        let essence = |one: &Value| {
            json!([
                one.name(),
                one["metadata"]["labels"],
                one["metadata"]["annotations"],
                one["data"],
                pod["spec"]["tolerations"]
            ])
        };
        written.push(w.read(|v| v.all("ControllerRevision").map(essence).collect::<Value>()));
        w.delete(&set).await?;
        w.until("all is gone", |v| {
            v.pods().count() + v.all("ControllerRevision").count() == 0
        })
        .await?;
    }
    ensure!(written[0] == written[1], "{written:?}");
    Ok(())
}

async fn a_set_changes_hands_in_mid_rollout(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.launch(Program::Upstream).await?;
    w.create(stateful_set(3, awkward())).await?;
    running(w, &["v1"; 3]).await?;
    w.kubelet(|_| Fate::Manual);
    w.edit(image("v2")).await?;
    for (name, program) in [
        ("w-2", Program::Subject),
        ("w-1", Program::Upstream),
        ("w-0", Program::Subject),
    ] {
        w.until("the next pod is updated", |v| v.pod(name).image() == "v2")
            .await?;
        hand_to(w, program).await?;
        w.report(&w.pod(name).await?, PodState::Ready).await?;
    }
    running(w, &["v2"; 3]).await?;
    rolled_out(w).await?;
    ensure!(w.read(|v| v.deleted() == ["w-2", "w-1", "w-0"]));
    // A rollback patches upstream's revision, escapes and all.
    w.kubelet(by_image);
    w.edit(awkward()).await?;
    running(w, &["v1"; 3]).await?;
    hand_to(w, Program::Upstream).await?;
    w.stays(2, "no restart and no revision", |v| {
        v.deleted().len() == 6 && v.names("ControllerRevision").len() == 2
    })
    .await
}

async fn a_revision_in_the_older_form_changes_hands(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.launch(Program::Upstream).await?;
    w.create(stateful_set(1, json!({}))).await?;
    running(w, &["v1"]).await?;
    w.kill();
    plant_older_revision(
        w,
        w.read(|v| v.all("ControllerRevision").next().cloned().unwrap_or_default()),
    )
    .await?;
    for program in [Program::Upstream, Program::Subject, Program::Upstream] {
        hand_to(w, program).await?;
    }
    w.stays(2, "no restart and no revision", |v| {
        v.deleted().is_empty() && v.names("ControllerRevision") == ["w-older"]
    })
    .await
}

async fn a_job_changes_hands_between_the_steps_of_counting(w: &World<'_>) -> Result<()> {
    w.launch(Program::Upstream).await?;
    w.create(job(json!({"parallelism": 3, "completions": 3}))).await?;
    for (pod, program) in w
        .active(3)
        .await?
        .iter()
        .zip([Program::Subject, Program::Upstream, Program::Subject])
    {
        let refusal = w.refuse_pod_patches();
        w.report(pod, PodState::Succeeded).await?;
        w.status(json!({"uncountedTerminatedPods": {"succeeded": [pod.uid()]}}))
            .await?;
        w.kill();
        drop(refusal);
        w.launch(program).await?;
        w.status(json!({"uncountedTerminatedPods": {}})).await?;
    }
    w.condition("Complete", "CompletionsReached").await?;
    ensure!(w.read(|v| v.w().count("succeeded") == 3 && v.created().len() == 3));
    Ok(())
}

async fn a_second_controller_is_reported(w: &World<'_>) -> Result<()> {
    w.start(replica_set(1, json!({}))).await?;
    w.status(json!({"replicas": 1})).await?;
    let _muted = w.refuse(|request| request.subresource.is_some() && request.verb != Verb::Replace);
    w.launch(Program::Upstream).await?;
    w.edit(json!({"minReadySeconds": 1})).await?;
    w.event("DuplicateController", "-replicaset-controller").await
}
