//! Passing workloads between upstream and oarsman (upstream's report 134773).

use crate::Program;
use crate::prelude::*;
use crate::statefulset::{add_a_claim_template, by_image, hold_two_of_three, long_named_set, rolled_out, running};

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
    a_crowd_of_jobs_changes_hands_and_keeps_no_finalizer
        .ours()
        .needs(Need::Upstream),
    empty_resources_of_a_pod_change_hands
        .ours()
        .needs(Need::Upstream)
        .needs(Need::AllSix)
        .needs(Need::Modern),
    a_shortened_revision_changes_hands.ours().needs(Need::Upstream),
    a_held_partition_changes_hands.ours().needs(Need::Upstream),
    a_rollout_onto_new_claims_changes_hands.ours().needs(Need::Upstream),
    a_job_with_a_failure_condition_changes_hands
        .ours()
        .needs(Need::Upstream),
    a_job_that_gave_up_on_a_pod_changes_hands.ours().needs(Need::Upstream),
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
pub async fn hand_to(w: &World<'_>, program: Program) -> Result<()> {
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

async fn a_crowd_of_jobs_changes_hands_and_keeps_no_finalizer(w: &World<'_>) -> Result<()> {
    const CROWD: usize = 20;
    w.launch(Program::Subject).await?;
    for number in 0..CROWD {
        w.create(named(job(json!({})), &format!("w{number}"))).await?;
    }
    let pods = w.active(CROWD).await?;
    w.kill();
    w.report_all(&pods, PodState::Succeeded).await?;
    let refusal = w.refuse_pod_patches();
    w.launch(Program::Subject).await?;
    w.until("every finalizer is refused", |_| {
        w.writes(POD).iter().filter(|one| one.error.is_some()).count() >= CROWD
    })
    .await?;
    w.kill();
    drop(refusal);

    w.launch(Program::Upstream).await?;
    let all_counted_once = |v: &View| {
        let is_counted_once = |job: &Value| job.has("Complete") && job.count("succeeded") == 1;
        v.all("Job").all(is_counted_once) && v.created().len() == CROWD
    };
    w.until("every Job is complete", all_counted_once).await?;
    w.no_finalizers().await
}

/// Upstream's field is a pointer, so `{}` is not the same as nothing.
async fn empty_resources_of_a_pod_change_hands(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.launch(Program::Subject).await?;
    w.create(deployment(2, json!({}))).await?;
    let edits = [(json!({}), Program::Upstream), (Value::Null, Program::Subject)];
    let edits = edits
        .into_iter()
        .chain([(json!({}), Program::Upstream), (json!({}), Program::Subject)]);
    for (resources, next) in edits {
        let edited = w.edit(json!({"template": {"spec": {"resources": resources}}})).await?;
        w.until("the pods have the template", |v| {
            v.w()["status"]["observedGeneration"] == edited["metadata"]["generation"]
                && v.w().count("availableReplicas") == 2
                && v.pods().count() == 2
                && v.pods().all(|pod| pod["spec"]["resources"] == resources)
        })
        .await?;
        let pods = w.read(|v| v.created().len());
        hand_to(w, next).await?;
        w.stays(2, "no pod restarts", |v| v.created().len() == pods).await?;
    }
    Ok(())
}

/// Upstream comes first, and leaves a revision whose name no pod can carry.
async fn a_shortened_revision_changes_hands(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.launch(Program::Upstream).await?;
    let set = w.create(long_named_set(57)).await?;
    w.event("FailedCreate", "63").await?;
    for (program, replicas) in [
        (Program::Subject, 2),
        (Program::Upstream, 3),
        (Program::Subject, 4),
        (Program::Upstream, 5),
    ] {
        w.kill();
        w.launch(program).await?;
        w.patch(&set, json!({"spec": {"replicas": replicas}})).await?;
        w.until("every pod is updated", |v| {
            v.get("StatefulSet", set.name()).count("updatedReplicas") == replicas
        })
        .await?;
    }
    w.stays(2, "no restart and no revision", |v| {
        v.deleted().is_empty() && v.names("ControllerRevision").len() == 2
    })
    .await
}

async fn a_held_partition_changes_hands(w: &World<'_>) -> Result<()> {
    hold_two_of_three(w).await?;
    w.scale(0).await?;
    running(w, &[]).await?;
    w.kill();
    w.scale(3).await?;
    hand_to(w, Program::Upstream).await?;
    running(w, &["v1", "v1", "v2"]).await?;
    hand_to(w, Program::Subject).await?;
    w.stays(2, "no restart and no revision", |v| {
        v.deleted().len() == 4 && v.names("ControllerRevision").len() == 2
    })
    .await
}

async fn a_rollout_onto_new_claims_changes_hands(w: &World<'_>) -> Result<()> {
    add_a_claim_template(w, Fate::Manual).await?;
    w.until("the first is back", |v| v.created().len() == 3).await?;
    hand_to(w, Program::Upstream).await?;
    w.report(&w.pod("w-1").await?, PodState::Ready).await?;
    w.stays(3, "no restart", |v| v.deleted() == ["w-1"]).await?;
    w.kubelet(by_image);
    hand_to(w, Program::Subject).await?;
    w.until("the rollout goes on", |v| v.created().len() == 4).await
}

async fn a_job_with_a_failure_condition_changes_hands(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    w.limit_pods(0).await?;
    w.start(job(json!({}))).await?;
    w.condition("ReplicaFailure", "FailedCreate").await?;
    w.kill();
    w.limit_pods(1).await?;
    w.launch(Program::Upstream).await?;
    w.condition("Complete", "CompletionsReached").await?;
    oarsman_job::remove_conditions(&w.client, &w.namespace).await?;
    w.until("the condition has gone", |v| !v.w().has("ReplicaFailure"))
        .await
}

async fn a_job_that_gave_up_on_a_pod_changes_hands(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    let spec = json!({"podReplacementPolicy": "Failed", "template": {"spec": {"terminationGracePeriodSeconds": 1}}});
    w.start(annotated(job(spec), json!({"oarsman/terminating-timeout": "1s"})))
        .await?;
    let lost = w.active(1).await?.remove(0);
    w.delete(&lost).await?;
    w.status(json!({"failed": 1, "active": 1})).await?;
    w.kill();
    w.launch(Program::Upstream).await?;
    w.status(json!({"terminating": 1})).await?;
    w.finish_stopping(&lost, PodState::Failed(137)).await?;
    w.report_all(&w.active(1).await?, PodState::Succeeded).await?;
    w.condition("Complete", "CompletionsReached").await?;
    ensure!(w.read(|v| v.w().count("failed") == 1 && v.created().len() == 2));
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
