//! `oarsman/resize-in-place` (136697).

use std::time::Duration;

use oarsman_backend_fake::{PodScript, Verdict};
use oarsman_core::Subresource;

use super::*;
use crate::hand_over::hand_to;
use crate::statefulset::partition;
use crate::{Program, View};

scenarios![
    pods_are_resized_from_the_top_within_the_partition,
    a_container_that_restarts_is_waited_for,
    what_admission_added_stays,
    // A 1.33 server refuses the lower memory limit of an undo.
    an_undo_between_the_writes_restores_the_size.needs(Need::Modern),
    on_delete_deletes_nothing_and_recovers_by_an_undo.needs(Need::Modern),
    a_pod_that_is_down_is_given_more_memory,
    a_change_that_the_server_refuses_replaces_the_pod,
    a_size_that_is_infeasible_replaces_the_pod,
    a_size_that_stays_deferred_replaces_the_pod.needs(Need::Slow),
    upstream_keeps_a_resized_pod.needs(Need::Upstream),
    daemons_are_resized_and_upstream_keeps_them
        .needs(Need::Upstream)
        .needs(Need::AllSix)
        .needs(Need::MadeUpNodes),
    a_surge_replaces_a_daemon_that_a_resize_would_restart
        .needs(Need::AllSix)
        .needs(Need::MadeUpNodes),
];

fn script(verdict: Verdict) -> PodScript {
    let mut script = PodScript::from(Fate::Ready);
    script.run = Duration::from_millis(300);
    script.resize = verdict;
    script
}

async fn start(w: &World<'_>, workload: Value, verdict: Verdict) -> Result<Value> {
    w.kubelet(move |_| script(verdict));
    w.start(annotated(workload, json!({IN_PLACE: "true"}))).await
}

fn limit(pod: &Value) -> &str {
    pod.text("/spec/containers/0/resources/limits/memory")
}

/// Waits until the pods, in order, are ready and have these limits by their spec, their status and their revision.
pub async fn settled_at(w: &World<'_>, limits: &[&str]) -> Result<()> {
    let is_settled = |v: &View, pod: &Value| {
        let hash = pod.text("/metadata/labels/controller-revision-hash");
        let revision = v.all("ControllerRevision").find(|one| one.name().ends_with(hash));
        revision.is_some_and(|one| limit(&one["data"]["spec"]["template"]) == limit(pod))
            && pod.text("/status/containerStatuses/0/resources/limits/memory") == limit(pod)
            && pod["metadata"]["labels"][MARK].is_null()
            && pod.is_active()
            && pod.has("Ready")
    };
    w.until(&format!("pods of {limits:?}"), |v| {
        v.pods().map(limit).eq(limits.iter().copied()) && v.pods().all(|pod| is_settled(v, pod))
    })
    .await
}

fn ensure_none_was_replaced(w: &World<'_>) -> Result<()> {
    ensure!(w.read(|v| v.deleted().is_empty()), "a pod was replaced");
    Ok(())
}

fn resized(w: &World<'_>) -> Vec<String> {
    let writes = w.writes(POD).into_iter();
    let resizes = writes.filter(|one| one.request.subresource == Some(Subresource::Resize) && one.error.is_none());
    resizes.map(|one| one.request.key.name().into()).collect()
}

async fn pods_are_resized_from_the_top_within_the_partition(w: &World<'_>) -> Result<()> {
    let spec = merged(memory("1Gi"), merged(partition(1), json!({"revisionHistoryLimit": 0})));
    start(w, stateful_set(3, spec), Verdict::Applied).await?;
    settled_at(w, &["1Gi"; 3]).await?;
    w.edit(memory("2Gi")).await?;
    settled_at(w, &["1Gi", "2Gi", "2Gi"]).await?;
    w.edit(partition(0)).await?;
    settled_at(w, &["2Gi"; 3]).await?;
    w.status(json!({"updatedReplicas": 3, "currentReplicas": 3})).await?;
    ensure!(resized(w) == ["w-2", "w-1", "w-0"], "{:?}", resized(w));
    w.event("SuccessfulResize", "limits.memory of main to 2Gi").await?;
    ensure_none_was_replaced(w)
}

async fn a_container_that_restarts_is_waited_for(w: &World<'_>) -> Result<()> {
    start(w, parallel_set(3, sized("1Gi", "RestartContainer")), Verdict::Applied).await?;
    settled_at(w, &["1Gi"; 3]).await?;
    let before = w.read(|v| v.pod_history.len());
    w.edit(sized("2Gi", "RestartContainer")).await?;
    settled_at(w, &["2Gi"; 3]).await?;
    let mut busy = std::collections::BTreeSet::new();
    for pod in w.read(|v| v.pod_history[before..].to_vec()) {
        if pod.has("Ready") && pod["metadata"]["labels"][MARK].is_null() {
            busy.remove(pod.name());
        } else {
            busy.insert(pod.name().to_owned());
        }
        ensure!(busy.len() <= 1, "{busy:?} are resized at once");
    }
    ensure_none_was_replaced(w)
}

async fn what_admission_added_stays(w: &World<'_>) -> Result<()> {
    let _webhook = w.faults.inject(|request| {
        let is_new_pod = request.verb == Verb::Create && request.resource == *POD;
        let mut pod: Value = serde_json::from_slice(&request.body).ok().filter(|_| is_new_pod)?;
        let containers = pod["spec"]["containers"].as_array_mut()?;
        containers[0]["resources"]["limits"]["cpu"] = json!("3");
        containers.push(json!({"name": "proxy", "image": "v1", "resources": {"limits": {"memory": "64Mi"}}}));
        Some(Fault::Rewrite(pod.to_string().into()))
    });
    start(w, stateful_set(1, memory("1Gi")), Verdict::Applied).await?;
    settled_at(w, &["1Gi"]).await?;
    w.edit(memory("2Gi")).await?;
    settled_at(w, &["2Gi"]).await?;
    let containers = w.pod("w-0").await?["spec"]["containers"].take();
    ensure!(
        containers[0]["resources"]["limits"]["cpu"] == "3" && containers[1]["resources"]["limits"]["memory"] == "64Mi"
    );
    ensure_none_was_replaced(w)
}

async fn an_undo_between_the_writes_restores_the_size(w: &World<'_>) -> Result<()> {
    let spec = merged(memory("1Gi"), json!({"revisionHistoryLimit": 0}));
    start(w, stateful_set(1, spec), Verdict::Applied).await?;
    settled_at(w, &["1Gi"]).await?;
    let relabelling = w.refuse(|request| {
        request.resource == *POD && String::from_utf8_lossy(&request.body).contains("controller-revision-hash")
    });
    w.edit(memory("2Gi")).await?;
    w.until("the pod is resized", |v| limit(v.pod("w-0")) == "2Gi").await?;
    w.kill();
    drop(relabelling);
    w.edit(memory("1Gi")).await?;
    w.restart().await?;
    settled_at(w, &["1Gi"]).await?;
    ensure_none_was_replaced(w)
}

async fn a_pod_that_is_down_is_given_more_memory(w: &World<'_>) -> Result<()> {
    start(w, stateful_set(2, memory("1Gi")), Verdict::Applied).await?;
    settled_at(w, &["1Gi"; 2]).await?;
    w.report(&w.pod("w-0").await?, PodState::Restarted(3)).await?;
    w.status(json!({"readyReplicas": 1})).await?;
    w.edit(memory("2Gi")).await?;
    w.status(json!({"updatedReplicas": 1})).await?;
    w.stays(1, "the other waits", |v| limit(v.pod("w-1")) == "1Gi").await?;
    w.report(&w.pod("w-0").await?, PodState::Ready).await?;
    settled_at(w, &["2Gi"; 2]).await?;
    ensure_none_was_replaced(w)
}

async fn a_change_that_the_server_refuses_replaces_the_pod(w: &World<'_>) -> Result<()> {
    start(w, stateful_set(2, memory("1Gi")), Verdict::Applied).await?;
    settled_at(w, &["1Gi"; 2]).await?;
    let mut burstable = memory("2Gi");
    burstable["template"]["spec"]["containers"][0]["resources"]["requests"] = json!({"memory": "1Gi"});
    w.edit(burstable).await?;
    settled_at(w, &["2Gi"; 2]).await?;
    ensure!(w.read(|v| v.deleted() == ["w-1", "w-0"]));
    w.event("FailedResize", "QOS class").await
}

async fn a_size_that_is_infeasible_replaces_the_pod(w: &World<'_>) -> Result<()> {
    start(w, stateful_set(1, memory("1Gi")), Verdict::Infeasible).await?;
    settled_at(w, &["1Gi"]).await?;
    w.edit(memory("2Gi")).await?;
    settled_at(w, &["2Gi"]).await?;
    w.event("FailedResize", "infeasible").await
}

async fn a_size_that_stays_deferred_replaces_the_pod(w: &World<'_>) -> Result<()> {
    start(w, stateful_set(1, memory("1Gi")), Verdict::Deferred).await?;
    settled_at(w, &["1Gi"]).await?;
    w.edit(memory("2Gi")).await?;
    w.stays(295, "the kubelet is given time", |v| v.deleted().is_empty())
        .await?;
    settled_at(w, &["2Gi"]).await?;
    w.event("FailedResize", "deferred").await
}

async fn on_delete_deletes_nothing_and_recovers_by_an_undo(w: &World<'_>) -> Result<()> {
    let spec = merged(memory("1Gi"), json!({"updateStrategy": {"type": "OnDelete"}}));
    w.kubelet(|pod| {
        script(if pod.name() == "w-1" {
            Verdict::Infeasible
        } else {
            Verdict::Applied
        })
    });
    w.start(annotated(stateful_set(3, spec), json!({IN_PLACE: "true"})))
        .await?;
    settled_at(w, &["1Gi"; 3]).await?;
    w.edit(memory("2Gi")).await?;
    w.event("FailedResize", "w-1 cannot be resized in place").await?;
    w.stays(1, "the next waits", |v| limit(v.pod("w-0")) == "1Gi").await?;
    w.status(json!({"updatedReplicas": 1})).await?;
    w.edit(memory("1Gi")).await?;
    settled_at(w, &["1Gi"; 3]).await?;
    ensure_none_was_replaced(w)
}

async fn upstream_keeps_a_resized_pod(w: &World<'_>) -> Result<()> {
    resize_and_hand_back(w, stateful_set(2, memory("1Gi"))).await
}

async fn daemons_are_resized_and_upstream_keeps_them(w: &World<'_>) -> Result<()> {
    w.add_nodes(2).await?;
    resize_and_hand_back(w, daemon_set(&w.namespace, memory("1Gi"))).await
}

async fn resize_and_hand_back(w: &World<'_>, workload: Value) -> Result<()> {
    start(w, workload, Verdict::Applied).await?;
    settled_at(w, &["1Gi"; 2]).await?;
    w.edit(memory("2Gi")).await?;
    settled_at(w, &["2Gi"; 2]).await?;
    hand_to(w, Program::Upstream).await?;
    w.stays(2, "no restart", |v| v.deleted().is_empty()).await
}

async fn a_surge_replaces_a_daemon_that_a_resize_would_restart(w: &World<'_>) -> Result<()> {
    w.add_nodes(1).await?;
    let spec = merged(sized("1Gi", "RestartContainer"), updating(1, 0));
    start(w, daemon_set(&w.namespace, spec), Verdict::Applied).await?;
    settled_at(w, &["1Gi"]).await?;
    w.edit(sized("2Gi", "RestartContainer")).await?;
    settled_at(w, &["2Gi"]).await?;
    ensure!(resized(w).is_empty());
    w.event("FailedResize", "would restart it").await
}
