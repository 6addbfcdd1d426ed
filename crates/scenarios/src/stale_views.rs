//! Nothing that cannot be taken back is done on the word of a cache that is behind.

use std::time::Duration;

use crate::prelude::*;
use crate::statefulset::{by_image, running};

scenarios![
    an_orphaning_deletion_that_shows_late_keeps_every_claim.ours(),
    a_scale_down_that_was_undone_before_it_showed_keeps_pods_and_claims.ours(),
    a_scale_down_that_was_undone_during_an_outage_does_nothing.ours(),
    a_rollout_keeps_its_budget_when_pods_replay_late.ours(),
    a_rollout_keeps_its_budget_when_a_large_cache_of_pods_replays_late.ours(),
    a_rollout_keeps_its_budget_when_one_watch_breaks_and_another_is_silent.ours(),
    a_suspension_that_was_undone_before_it_showed_stops_no_pod.ours(),
    a_history_limit_that_was_undone_before_it_showed_deletes_no_revision.ours(),
    a_history_limit_that_was_undone_before_it_showed_deletes_no_set
        .ours()
        .needs(Need::AllSix),
    a_history_limit_that_was_undone_before_it_showed_deletes_no_job
        .ours()
        .needs(Need::AllSix),
    recreate_waits_for_an_old_pod_that_its_cache_lacks
        .ours()
        .needs(Need::AllSix),
];

const SET: &ResourceType = &ResourceType::STATEFUL_SET;
const CLAIMS: &str = "PersistentVolumeClaim";

/// Long enough for a sync to act on each state of a replay.
const ONE_BY_ONE: Duration = Duration::from_millis(700);

/// Makes an edit and undoes it while the controller's watch is held back, and then lets it see one state at a time.
async fn flap(w: &World<'_>, resource: &ResourceType, edit: Value, undo: Value) -> Result<FaultHandle> {
    let _stall = w.faults.stall_watches(resource);
    w.edit(edit).await?;
    w.edit(undo).await?;
    Ok(w.faults.slow_watches(resource, ONE_BY_ONE))
}

/// Fails if `holds` is ever false before the controller has seen the present spec, or soon after.
async fn holds_throughout(w: &World<'_>, what: &str, holds: impl Fn(&View) -> bool) -> Result<()> {
    let is_observed = |v: &View| v.w()["status"]["observedGeneration"] == v.w()["metadata"]["generation"];
    w.until("the spec is observed", |v| is_observed(v) || !holds(v)).await?;
    w.stays(2, what, holds).await
}

fn has_lost_nothing(view: &View) -> bool {
    view.deleted().is_empty() && view.all(CLAIMS).filter(|claim| !claim.is_deleted()).count() == 3
}

async fn an_orphaning_deletion_that_shows_late_keeps_every_claim(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let set = w.start(parallel_set(3, with_claims("Delete", "Retain"))).await?;
    running(w, &["v1"; 3]).await?;
    w.until("the set owns its claims", |v| {
        v.all(CLAIMS).all(|claim| claim.controller().is_some())
    })
    .await?;
    // While its pods still seem to be its own, no adoption has the set read.
    let _stalls = [SET, POD].map(|resource| w.faults.stall_watches(resource));
    w.delete_with(&set, Propagation::Orphan).await?;
    w.until("the set has gone", |v| v.w().is_null()).await?;
    w.stays(3, "every claim stays, with no owner", |v| {
        has_lost_nothing(v) && w.writes(CLAIM).iter().filter(|one| one.error.is_none()).count() <= 6
    })
    .await
}

async fn a_scale_down_that_was_undone_before_it_showed_keeps_pods_and_claims(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(3, with_claims("Retain", "Delete"))).await?;
    running(w, &["v1"; 3]).await?;
    let _replay = flap(w, SET, json!({"replicas": 1}), json!({"replicas": 3})).await?;
    holds_throughout(w, "pods and claims stay", has_lost_nothing).await
}

/// With `Retain` no write is confirmed, so this is the caches' doing alone.
async fn a_scale_down_that_was_undone_during_an_outage_does_nothing(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(parallel_set(3, with_claims("Retain", "Retain"))).await?;
    running(w, &["v1"; 3]).await?;
    for when_scaled in ["Retain", "Delete"] {
        w.edit(with_claims("Retain", when_scaled)).await?;
        running(w, &["v1"; 3]).await?;
        let outage = w.faults.outage();
        w.scale(1).await?;
        w.scale(3).await?;
        w.stays(3, "the outage lasts", has_lost_nothing).await?;
        let _replay = w.faults.slow_watches(SET, ONE_BY_ONE);
        drop(outage);
        holds_throughout(w, "pods and claims stay", has_lost_nothing).await?;
    }
    Ok(())
}

async fn start_three(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(stateful_set(3, json!({}))).await?;
    w.status(json!({"readyReplicas": 3})).await
}

/// Pod 0 goes unready and the template changes, both unseen until `blindness` ends.
async fn keep_the_budget(w: &World<'_>, blindness: FaultHandle) -> Result<()> {
    let late = w.faults.stall_watches(POD);
    w.report(&w.pod("w-0").await?, PodState::Unready).await?;
    w.edit(image("v2")).await?;
    drop(blindness);
    let takes_no_healthy_pod = |v: &View| v.deleted().iter().all(|name| *name == "w-0");
    w.stays(3, "no healthy pod is taken", takes_no_healthy_pod).await?;
    drop(late);
    holds_throughout(w, "no healthy pod is taken", takes_no_healthy_pod).await
}

async fn a_rollout_keeps_its_budget_when_pods_replay_late(w: &World<'_>) -> Result<()> {
    start_three(w).await?;
    keep_the_budget(w, w.faults.outage()).await
}

/// More than a page of pods, so that their cache catches up by its watch.
async fn a_rollout_keeps_its_budget_when_a_large_cache_of_pods_replays_late(w: &World<'_>) -> Result<()> {
    let gated = json!({"spec": {"nodeName": null, "schedulingGates": [{"name": "example.com/never"}]}});
    for number in 0..500 {
        let filler = merged(
            bare_pod(&format!("filler{number}"), json!({"labels": null})),
            gated.clone(),
        );
        w.create(filler).await?;
    }
    start_three(w).await?;
    keep_the_budget(w, w.faults.outage()).await
}

async fn a_rollout_keeps_its_budget_when_one_watch_breaks_and_another_is_silent(w: &World<'_>) -> Result<()> {
    start_three(w).await?;
    let _silent = [SET, POD].map(|resource| w.faults.stall_watches(resource));
    w.report(&w.pod("w-0").await?, PodState::Unready).await?;
    w.edit(image("v2")).await?;
    w.faults.break_watches(SET, ApiError::no_reply("cut"));
    holds_throughout(w, "no healthy pod is taken", |v| v.deleted().is_empty()).await
}

async fn a_suspension_that_was_undone_before_it_showed_stops_no_pod(w: &World<'_>) -> Result<()> {
    w.start(job(json!({"parallelism": 2}))).await?;
    w.status(json!({"active": 2})).await?;
    let _replay = flap(
        w,
        &ResourceType::JOB,
        json!({"suspend": true}),
        json!({"suspend": false}),
    )
    .await?;
    w.stays(4, "both pods go on", |v| {
        v.deleted().is_empty() && v.pods().all(Object::is_tracked)
    })
    .await
}

/// Gives the workload a second revision, and sets its limit to 0 and back.
async fn flap_history_limit(w: &World<'_>, workload: Value, history: &'static str) -> Result<()> {
    w.kubelet(by_image);
    let resource = resource_of(&w.start(workload).await?);
    w.status(json!({"readyReplicas": 1})).await?;
    w.edit(image("v2")).await?;
    w.status(json!({"observedGeneration": 2})).await?;
    w.until("the rollout ends", |v| v.pods().map(Object::image).eq(["v2"]))
        .await?;
    w.status(json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}))
        .await?;
    // The first deletes fail, so the retries come with no status write whose lock would stop them.
    let refusal = w.refuse(|request| request.verb == Verb::Delete);
    w.edit(json!({"revisionHistoryLimit": 0})).await?;
    w.status(json!({"observedGeneration": 3})).await?;
    w.event("FailedSync", "denied").await?;
    let late = w.faults.stall_watches(&resource);
    w.edit(json!({"revisionHistoryLimit": 5})).await?;
    w.stays(1, "the history stays", |v| v.all(history).count() == 2).await?;
    drop(refusal);
    w.stays(3, "the history stays", |v| v.all(history).count() == 2).await?;
    drop(late);
    holds_throughout(w, "the history stays", |v| v.all(history).count() == 2).await
}

async fn a_history_limit_that_was_undone_before_it_showed_deletes_no_revision(w: &World<'_>) -> Result<()> {
    flap_history_limit(w, stateful_set(1, json!({})), "ControllerRevision").await
}

async fn a_history_limit_that_was_undone_before_it_showed_deletes_no_set(w: &World<'_>) -> Result<()> {
    flap_history_limit(w, deployment(1, json!({})), "ReplicaSet").await
}

async fn a_history_limit_that_was_undone_before_it_showed_deletes_no_job(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Succeed);
    let owner = w.start(cron_job("0 0 1 1 *", json!({"suspend": true}))).await?;
    let metadata = json!({"name": "run", "ownerReferences": [reference(&owner, true)]});
    w.create(merged(job(json!({})), json!({"metadata": metadata}))).await?;
    w.until("the run is recorded", |v| {
        !v.w()["status"]["lastSuccessfulTime"].is_null()
    })
    .await?;
    let [none, some] = [0, 5].map(|limit| json!({"successfulJobsHistoryLimit": limit}));
    let _replay = flap(w, &ResourceType::CRON_JOB, none, some).await?;
    w.stays(4, "the Job stays", |v| v.names("Job") == ["run"]).await
}

/// Another process runs the sets, as upstream may. Its pod has come and been deleted, and is still stopping.
async fn recreate_waits_for_an_old_pod_that_its_cache_lacks(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(deployment(0, json!({"strategy": {"type": "Recreate"}})))
        .await?;
    w.until("the set is observed", |v| {
        v.all("ReplicaSet").any(|set| set.count("observedGeneration") == 1)
    })
    .await?;
    let old = w.read(|v| v.all("ReplicaSet").next().cloned()).unwrap_or_default();
    let late = w.faults.stall_watches(POD);
    let metadata = json!({"labels": old["metadata"]["labels"], "ownerReferences": [reference(&old, true)]});
    let pod = w.create(bare_pod("old", metadata)).await?;
    w.delete(&pod).await?;
    w.edit(merged(image("v2"), json!({"replicas": 1}))).await?;
    let has_not_started = |v: &View| v.created().len() == 1;
    w.stays(3, "the new version waits", has_not_started).await?;
    drop(late);
    w.stays(1, "the new version waits", has_not_started).await?;
    w.finish_stopping(&pod, PodState::Failed(143)).await?;
    w.status(json!({"updatedReplicas": 1})).await
}
