//! What `Progressing` claims, and when, as users have reported it (36117, 115538, 49637, argo-rollouts 3765).

use super::*;

const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const COMPLETE: &str = "NewReplicaSetAvailable";

scenarios![
    the_status_is_true_while_the_new_set_is_refused
        .upstream_fails("the change is observed", "its sync ends at the refusal"),
    recreate_claims_no_success_while_old_pods_stop.upstream_fails("a success", "it keeps the last rollout's verdict"),
    recreate_clears_a_time_out_with_the_first_status
        .upstream_fails("a time-out", "it keeps the last rollout's verdict"),
    a_flapping_pod_is_no_progress.upstream_fails("no verdict", "each return to ready is progress"),
    a_slow_rollout_that_gains_does_not_time_out,
    a_saved_manifest_starts_no_deadline,
    the_deadline_runs_while_an_adoption_is_refused.ours(),
];

fn deadline() -> Value {
    json!({"progressDeadlineSeconds": 5})
}

async fn the_status_is_true_while_the_new_set_is_refused(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, deadline())).await?;
    let _quota = w.refuse(|request| request.resource == *SET && request.verb == Verb::Create);
    edit_and_wait(w, image("v2")).await?;
    w.report_all(&w.active(1).await?, PodState::Unready).await?;
    w.within(10, "it is unavailable", |v| !v.w().has("Available")).await?;
    w.within(15, "it times out", |v| progress(v.w()) == TIMED_OUT).await
}

async fn recreate_claims_no_success_while_old_pods_stop(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Ready);
    w.start(deployment(1, merged(recreating(), deadline()))).await?;
    rolled_out(w).await?;
    let generation = edit_and_wait(w, image("v2")).await?;
    w.stays(2, "a success is never claimed", |v| {
        !has_claimed(v, &generation, COMPLETE)
    })
    .await?;
    w.within(10, "it times out", |v| progress(v.w()) == TIMED_OUT).await
}

async fn recreate_clears_a_time_out_with_the_first_status(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, merged(recreating(), deadline()))).await?;
    w.edit(image("broken")).await?;
    progresses(w, TIMED_OUT).await?;
    let generation = edit_and_wait(w, image("v2")).await?;
    rolled_out(w).await?;
    ensure!(
        !w.read(|v| has_claimed(v, &generation, TIMED_OUT)),
        "a time-out is claimed for the new template"
    );
    Ok(())
}

async fn a_flapping_pod_is_no_progress(w: &World<'_>) -> Result<()> {
    w.start(deployment(1, merged(deadline(), json!({"minReadySeconds": 4}))))
        .await?;
    let pods = w.active(1).await?;
    for state in [PodState::Ready, PodState::Unready].repeat(5) {
        w.report_all(&pods, state).await?;
        w.stays(1, "it is not complete", |v| progress(v.w()) != COMPLETE)
            .await?;
    }
    ensure!(w.read(|v| progress(v.w()) == TIMED_OUT), "no verdict");
    Ok(())
}

async fn a_slow_rollout_that_gains_does_not_time_out(w: &World<'_>) -> Result<()> {
    settle(w, deployment(4, merged(deadline(), rolling(1, 0)))).await?;
    let mut slow = oarsman_backend_fake::PodScript::from(Fate::Ready);
    slow.run = std::time::Duration::from_secs(2);
    w.kubelet(move |_| slow);
    let generation = edit_and_wait(w, image("v2")).await?;
    rolled_out(w).await?;
    ensure!(!w.read(|v| has_claimed(v, &generation, TIMED_OUT)));
    Ok(())
}

async fn a_saved_manifest_starts_no_deadline(w: &World<'_>) -> Result<()> {
    settle(w, deployment(1, deadline())).await?;
    w.edit(image("v2")).await?;
    rolled_out(w).await?;
    w.report_all(&w.active(1).await?, PodState::Unready).await?;
    let saved = annotated(json!({}), json!({"deployment.kubernetes.io/revision": "1"}));
    w.patch(&w.read(|v| v.w().clone()), saved).await?;
    w.until("the annotation is corrected", |v| annotation(v.w(), "revision") == "2")
        .await?;
    w.stays(7, "it stays complete", |v| progress(v.w()) == COMPLETE).await
}

async fn the_deadline_runs_while_an_adoption_is_refused(w: &World<'_>) -> Result<()> {
    let _policy = w.refuse(|request| request.resource == *SET && request.is_write() && request.subresource.is_none());
    w.start(merged(
        replica_set(0, json!({})),
        json!({"metadata": {"name": "orphan", "labels": {"app": "w"}}}),
    ))
    .await?;
    w.create(deployment(1, deadline())).await?;
    w.within(20, "it times out", |v| progress(v.w()) == TIMED_OUT).await
}
