//! A StatefulSet's claims (41153, 141876).

use crate::prelude::*;
use crate::statefulset::{add_a_claim_template, by_image, running};

scenarios![
    deleting_a_set_leaves_the_claim_that_another_derives_too
        .upstream_fails("the claim has no owner", "it takes any claim of the right name"),
    a_set_lets_go_of_a_claim_that_a_newer_set_derives.ours(),
    a_claim_that_was_made_for_a_set_that_is_scaled_away_is_not_taken.ours(),
    pods_return_with_a_claim_template_that_was_added
        .upstream_fails("both have the claim", "it tries for ever to update their volumes"),
];

const SHARED: &str = "data-db-w-0";

fn claim(view: &View) -> &Value {
    view.get("PersistentVolumeClaim", SHARED)
}

fn keeper() -> Value {
    let mut spec = with_claims("Retain", "Retain");
    spec["volumeClaimTemplates"][0]["metadata"]["name"] = json!("data-db");
    stateful_set(1, spec)
}

fn rival() -> Value {
    let labels = json!({"app": "rival"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    named(stateful_set(1, merged(with_claims("Delete", "Delete"), spec)), "db-w")
}

async fn the_claim_outlives(w: &World<'_>, rival: &Value) -> Result<()> {
    w.pod("db-w-0").await?;
    w.stays(3, "the claim has no owner", |v| claim(v).controller().is_none())
        .await?;
    let uid = w.read(|v| claim(v).uid().to_owned());
    w.delete(rival).await?;
    w.until("its pod has gone", |v| v.pod("db-w-0").is_null()).await?;
    w.stays(2, "the claim stays", |v| {
        claim(v).uid() == uid && !claim(v).is_deleted()
    })
    .await
}

async fn deleting_a_set_leaves_the_claim_that_another_derives_too(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(keeper()).await?;
    running(w, &["v1"]).await?;
    let rival = w.create(rival()).await?;
    the_claim_outlives(w, &rival).await?;
    w.event("SharedClaim", "StatefulSet db-w too").await?;
    w.event("SharedClaim", "StatefulSet w too").await
}

async fn a_set_lets_go_of_a_claim_that_a_newer_set_derives(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    let rival = w.start(rival()).await?;
    w.until("it owns the claim", |v| claim(v).controller().is_some())
        .await?;
    w.create(keeper()).await?;
    w.until("it lets go", |v| claim(v).controller().is_none()).await?;
    the_claim_outlives(w, &rival).await
}

async fn a_claim_that_was_made_for_a_set_that_is_scaled_away_is_not_taken(w: &World<'_>) -> Result<()> {
    w.kubelet(by_image);
    w.start(keeper()).await?;
    running(w, &["v1"]).await?;
    w.scale(0).await?;
    running(w, &[]).await?;
    let rival = w.create(rival()).await?;
    the_claim_outlives(w, &rival).await
}

async fn pods_return_with_a_claim_template_that_was_added(w: &World<'_>) -> Result<()> {
    add_a_claim_template(w, Fate::Ready).await?;
    let has_claim = |pod: &&Value| {
        pod.text("/spec/volumes/0/persistentVolumeClaim/claimName")
            .starts_with("data-w-")
    };
    w.within(20, "both have the claim", |v| v.active().filter(has_claim).count() == 2)
        .await?;
    running(w, &["v1"; 2]).await?;
    ensure!(w.read(|v| v.deleted() == ["w-1", "w-0"]));
    Ok(())
}
