//! Changes of the schedule, with and without a controller to see them (63371, 123220).

use super::*;

const APPLIES_BACK: &str = "the new schedule applies back to the last run";

scenarios![
    an_edit_starts_no_run_from_before_it.upstream_fails("no run", APPLIES_BACK),
    an_edit_that_nobody_saw_starts_no_run_from_before_it.upstream_fails("no run", APPLIES_BACK),
    an_edit_just_before_its_slot_runs_it_despite_an_outage.needs(Need::Slow),
];

/// Returns a change to a schedule whose last slot lies between the last run and now.
async fn run_once(w: &World<'_>) -> Result<Value> {
    let past = Past::create(w, json!({})).await?;
    resume(w).await?;
    recorded(w, past.later).await?;
    Ok(json!({"schedule": format!("{} * * * *", minute_of(past.later + 2 * MINUTE))}))
}

async fn no_second_run(w: &World<'_>) -> Result<()> {
    w.stays(3, "no run", |v| v.all("Job").count() == 1).await
}

async fn an_edit_starts_no_run_from_before_it(w: &World<'_>) -> Result<()> {
    w.edit(run_once(w).await?).await?;
    // Upstream waits for any other event.
    w.edit(json!({"failedJobsHistoryLimit": 2})).await?;
    no_second_run(w).await?;
    w.restart().await?;
    no_second_run(w).await
}

async fn an_edit_that_nobody_saw_starts_no_run_from_before_it(w: &World<'_>) -> Result<()> {
    let change = run_once(w).await?;
    w.kill();
    w.edit(change).await?;
    w.restart().await?;
    no_second_run(w).await
}

async fn an_edit_just_before_its_slot_runs_it_despite_an_outage(w: &World<'_>) -> Result<()> {
    let cron_job = w.start(cron_job("0 0 29 2 *", json!({}))).await?;
    let slot = Time::from_seconds((w.clock.now().unix_seconds() + 70) / 60 * 60);
    let has_no_job = |v: &View| v.names("Job").is_empty();
    w.stays(slot.since(w.clock.now()).as_secs() - 3, "no Job", has_no_job)
        .await?;
    w.kill();
    let change = json!({"schedule": format!("{} * * * *", minute_of(slot))});
    w.send(dated_edit(&w.key(&cron_job), &change)).await?;
    w.stays(5, "no Job", has_no_job).await?;
    w.restart().await?;
    recorded(w, slot).await
}
