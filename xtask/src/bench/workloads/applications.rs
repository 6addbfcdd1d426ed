//! How the rows for Deployments and CronJobs are driven and timed.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use oarsman_core::object::Time;
use oarsman_core::{ApiClient, Client, Clock, ObjectKey, Request, ResourceType};
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{cron_job, named};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{create, next, version_of};
use crate::bench::server_load;
use crate::cluster::Cluster;

/// Time enough to create the CronJobs.
const LEAD: Duration = Duration::from_secs(10);

pub async fn roll(client: &Client, deployments: &[Value]) -> Result<Duration> {
    let resource = &ResourceType::DEPLOYMENT;
    let version = version_of(client, resource).await?;
    let change = json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}});
    let started = Instant::now();
    let edits = stream::iter(deployments)
        .map(|one| {
            client.send(Request::merge_patch(
                resource,
                &ObjectKey::new("default", one.name()),
                &change,
            ))
        })
        .buffer_unordered(8)
        .try_collect::<Vec<_>>();
    let mut done = HashSet::new();
    let all_done = |deployment: &Value| {
        let counts = ["replicas", "updatedReplicas", "availableReplicas"].map(|field| deployment.count(field));
        if deployment.count("observedGeneration") == 2
            && counts.iter().all(|count| deployment["spec"]["replicas"] == *count)
        {
            done.insert(deployment.name().to_owned());
        }
        done.len() == deployments.len()
    };
    tokio::try_join!(biased; next(client, resource, "default", &version, all_done), async { Ok(edits.await?) })?;
    Ok(started.elapsed())
}

/// Creates an hourly CronJob for each of `jobs`, and returns their first slot.
pub async fn schedule(client: &Client, jobs: Vec<Value>) -> Result<Time> {
    let minute = (Clock::system().now() + LEAD).unix_seconds() / 60 + 1;
    let schedule = format!("{} * * * *", minute % 60);
    let creates = stream::iter(jobs).map(async |job| {
        let mut object = named(cron_job(&schedule, json!({"timeZone": "UTC"})), job.name());
        object["spec"]["jobTemplate"]["spec"] = job["spec"].clone();
        create(client, "default", &object).await
    });
    creates.buffer_unordered(8).try_collect::<Vec<_>>().await?;
    let slot = Time::from_seconds(minute * 60);
    ensure!(Clock::system().now() < slot, "the CronJobs were not created in time");
    Ok(slot)
}

/// From `slot` until the last Job is seen, and how busy the server was meanwhile. It returns only once all runs are
/// recorded, so that their cost is counted.
pub async fn lateness(cluster: &Cluster, slot: Time, count: usize) -> Result<(Duration, f64)> {
    let client = &Client::new(cluster.admin.clone());
    let version = version_of(client, &ResourceType::JOB).await?;
    let mut jobs = HashSet::new();
    let all_exist = |job: &Value| jobs.insert(job.name().to_owned()) && jobs.len() == count;
    sleep(slot.since(Clock::system().now())).await;
    let last_job = next(client, &ResourceType::JOB, "default", &version, all_exist);
    let (_, server_busy) = server_load::during(cluster, last_job).await?;
    let lateness = Clock::system().now().since(slot);

    let mut recorded = HashSet::new();
    let all_recorded = |cron_job: &Value| {
        cron_job["status"]["lastSuccessfulTime"].is_string()
            && recorded.insert(cron_job.name().to_owned())
            && recorded.len() == count
    };
    next(client, &ResourceType::CRON_JOB, "default", &version, all_recorded).await?;
    Ok((lateness, server_busy))
}
