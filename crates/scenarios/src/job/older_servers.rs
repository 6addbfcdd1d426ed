//! Servers that refuse the newest form of a Job's status. Where a refusal is injected, it has 1.33.4's words.

use crate::Program;
use crate::prelude::*;

scenarios![
    a_job_that_upstream_suspended_resumes.ours().needs(Need::Upstream),
    a_job_resumes_with_a_fresh_deadline_where_its_start_time_is_fixed.ours(),
    a_job_completes_where_success_criteria_are_refused.ours(),
    a_job_completes_without_the_newer_gates.needs(Need::OldGates),
    a_suspended_job_with_nothing_to_do_completes_on_any_server.ours(),
];

/// Refuses the status writes whose body holds `words`.
fn refuse_status(w: &World<'_>, words: &'static str, message: &'static str) -> FaultHandle {
    w.expect_refused_status();
    w.faults.inject(move |request| {
        let refused = request.subresource.is_some() && String::from_utf8_lossy(&request.body).contains(words);
        refused.then(|| Fault::Refuse(ApiError::new(422, "Invalid", message)))
    })
}

async fn a_job_that_upstream_suspended_resumes(w: &World<'_>) -> Result<()> {
    w.expect_refused_status();
    w.launch(Program::Upstream).await?;
    w.create(job(json!({}))).await?;
    w.status(json!({"active": 1})).await?;
    w.edit(json!({"suspend": true})).await?;
    w.condition("Suspended", "JobSuspended").await?;
    w.stays(2, "it stays suspended", |v| v.w().has("Suspended")).await?;
    w.kill();
    w.edit(json!({"suspend": false})).await?;
    w.restart().await?;
    w.until("it runs", |v| !v.w().has("Suspended") && v.w().count("active") == 1)
        .await
}

async fn a_job_resumes_with_a_fresh_deadline_where_its_start_time_is_fixed(w: &World<'_>) -> Result<()> {
    let long_ago = "2020-01-01T00:00:00Z";
    let created = w
        .create(job(json!({"suspend": true, "activeDeadlineSeconds": 8})))
        .await?;
    let suspended = json!({"type": "Suspended", "status": "True", "lastTransitionTime": long_ago});
    w.patch_status(&created, json!({"startTime": long_ago, "conditions": [suspended]}))
        .await?;
    w.edit(json!({"suspend": false})).await?;
    let _old = refuse_status(
        w,
        "startTime",
        "status.startTime: Required value: startTime cannot be removed",
    );
    w.restart().await?;
    w.status(json!({"active": 1, "startTime": long_ago})).await?;
    w.stays(3, "the deadline is fresh", |v| {
        !v.w().has("Suspended") && !v.w().has("FailureTarget")
    })
    .await?;
    w.condition("Failed", "DeadlineExceeded").await.map(drop)
}

async fn a_job_completes_where_success_criteria_are_refused(w: &World<'_>) -> Result<()> {
    let _old = refuse_status(
        w,
        "SuccessCriteriaMet",
        "cannot set SuccessCriteriaMet to NonIndexed Job",
    );
    // This server wants the condition that the injected one refuses, so only the attempt can be seen.
    w.kubelet(|_| Fate::Succeed);
    w.start(job(json!({}))).await?;
    let completes = |write: &Exchange| {
        let body = String::from_utf8_lossy(&write.request.body);
        body.contains(r#""type":"Complete""#) && !body.contains("SuccessCriteriaMet")
    };
    w.until("Complete is written alone", |_| {
        w.writes(&ResourceType::JOB).iter().any(completes)
    })
    .await?;
    w.no_finalizers().await
}

async fn a_job_completes_without_the_newer_gates(w: &World<'_>) -> Result<()> {
    w.expect_refused_status();
    w.kubelet(|_| Fate::Succeed);
    w.start(job(json!({"completions": 3, "parallelism": 2}))).await?;
    w.until("it is complete", |v| {
        v.w().has("Complete") && v.w().count("succeeded") == 3
    })
    .await?;
    w.event("Completed", "Job completed").await?;
    ensure!(w.read(|v| v.created().len() == 3));
    w.no_finalizers().await
}

async fn a_suspended_job_with_nothing_to_do_completes_on_any_server(w: &World<'_>) -> Result<()> {
    w.expect_refused_status();
    w.start(job(json!({"suspend": true, "completions": 0}))).await?;
    w.condition("Complete", "CompletionsReached").await.map(drop)
}
