//! Whose turn it is in a controller's queue, with exact timing on the paused clock.

use std::time::Duration;

use oarsman_backend_fake::{Fault, FaultHandle, Faults};
use oarsman_core::ResourceType;
use oarsman_scenarios::neighbourhood::{NAMESPACE, Neighbourhood, Running};
use oarsman_scenarios::objects::{job, merged};
use serde_json::json;
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

/// With writes of 100 ms, these keep five workers busy for several seconds.
fn submit_many(cluster: &Neighbourhood, namespace: &str) {
    for number in 0..300 {
        let metadata = json!({"namespace": namespace, "name": format!("many-{number}")});
        let job = merged(job(json!({})), json!({"metadata": metadata}));
        cluster.server.create(&ResourceType::JOB, job).unwrap();
    }
}

async fn start_with_slow_writes(cluster: &Neighbourhood) -> (Running, FaultHandle) {
    let faults = Faults::new();
    let slow = faults.inject(|request| request.is_write().then_some(Fault::Delay(SECOND / 10)));
    let running = cluster.controllers_behind("oarsman", &faults);
    sleep(SECOND).await;
    (running, slow)
}

#[tokio::test(start_paused = true)]
async fn a_fresh_change_goes_before_the_backlog_of_a_start() {
    let cluster = Neighbourhood::start();
    submit_many(&cluster, NAMESPACE);
    let _running = start_with_slow_writes(&cluster).await;
    let (_, waited) = cluster.run_job("fresh").await.unwrap();
    assert!(waited < SECOND, "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_new_jobs_holds_up_no_other_namespace() {
    let cluster = Neighbourhood::start();
    let _running = start_with_slow_writes(&cluster).await;
    submit_many(&cluster, "busy");
    let (_, waited) = cluster.run_job("bystander").await.unwrap();
    assert!(waited < SECOND, "{waited:?}");
}
