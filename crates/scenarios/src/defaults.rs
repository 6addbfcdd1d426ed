//! Options that a workload inherits from its namespace or its CronJob.

use crate::explaining::explain;
use crate::prelude::*;

scenarios![
    a_namespaces_option_applies_unless_a_workload_has_its_own.ours(),
    a_cron_jobs_option_reaches_its_jobs_and_outranks_the_namespaces.ours(),
    a_claim_size_is_not_inherited.ours(),
];

const TIMEOUT: &str = "oarsman/pending-timeout";

fn pending_job(name: &str, annotations: Value) -> Value {
    annotated(named(job(json!({"backoffLimit": 0})), name), annotations)
}

async fn a_namespaces_option_applies_unless_a_workload_has_its_own(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Pending);
    let heir = w.start(pending_job("heir", json!({}))).await?;
    w.create(pending_job("own", json!({TIMEOUT: "1h"}))).await?;
    w.create(pending_job("off", json!({TIMEOUT: "off"}))).await?;
    w.active(3).await?;
    w.annotate_namespace(json!({TIMEOUT: "2s"})).await?;
    w.until("the heir has failed", |v| v.get("Job", "heir").has("Failed"))
        .await?;
    w.stays(3, "the others wait, unwarned", |v| {
        v.deleted().len() == 1 && v.all("Event").all(|event| event["reason"] != "InvalidAnnotation")
    })
    .await?;
    let options = explain(&w.client, w.clock, &heir).await?.options;
    ensure!(
        options.len() == 1 && options[0].from == Some(format!("Namespace {}", w.namespace)),
        "{options:?}"
    );
    Ok(())
}

async fn a_cron_jobs_option_reaches_its_jobs_and_outranks_the_namespaces(w: &World<'_>) -> Result<()> {
    w.kubelet(|_| Fate::Pending);
    w.annotate_namespace(json!({TIMEOUT: "1s"})).await?;
    let parent = w
        .start(annotated(
            cron_job("0 0 1 1 *", json!({"suspend": true})),
            json!({TIMEOUT: "off"}),
        ))
        .await?;
    let owned = json!({"metadata": {"ownerReferences": [reference(&parent, true)]}});
    w.create(merged(pending_job("run", json!({})), owned)).await?;
    w.active(1).await?;
    w.stays(3, "the CronJob opts out", |v| v.deleted().is_empty()).await?;
    w.patch(&parent, annotated(json!({}), json!({TIMEOUT: "2s"}))).await?;
    w.event("PendingTimeout", "was Pending for 2s").await
}

async fn a_claim_size_is_not_inherited(w: &World<'_>) -> Result<()> {
    w.annotate_namespace(json!({crate::sizes::CLAIM_SIZE: "5Gi"})).await?;
    w.start(stateful_set(1, with_claims("Retain", "Retain"))).await?;
    w.active(1).await?;
    w.until("the claim is as its template says", |v| {
        crate::sizes::requested(v.get("PersistentVolumeClaim", "data-w-0")) == "1Gi"
    })
    .await
}
