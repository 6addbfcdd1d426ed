//! The invariant that a healthy namespace is served, while every request of some others is slow or hangs.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, Fault, Faults};
use oarsman_core::ObjectKey;
use tokio::time::sleep;

use crate::prelude::*;
use crate::tenants::Tenant;

const SECOND: Duration = Duration::from_secs(1);
const HEALTHY: &str = "healthy";

pub async fn check(server: &FakeServer, faults: &Faults, rng: &mut Rng) -> Result<()> {
    let slowness = SECOND * rng.u32(1..5);
    let _webhooks = faults.inject(move |request| match request.key.namespace() {
        "hanging" => Some(Fault::Hang(SECOND * 10)),
        "slow" => Some(Fault::Hold(slowness)),
        _ => None,
    });
    for namespace in ["hanging", "slow"] {
        let workload = Tenant::small_workloads()[rng.usize(..3)].clone();
        for number in 0..rng.u32(5..9) {
            let workload = named(workload.clone(), &format!("w{number}"));
            create(server, namespace, &workload)?;
        }
    }
    sleep(Duration::from_millis(rng.u64(..15_000))).await;

    let mut healthy = Vec::new();
    for (workload, name) in Tenant::small_workloads().into_iter().zip(["r", "j", "s"]) {
        healthy.push(create(server, HEALTHY, &named(workload, name))?);
    }
    sleep(2 * SECOND).await;
    let pods = server.list(POD);
    for workload in &healthy {
        let is_its = |pod: &Value| pod.controller().is_some_and(|owner| owner["uid"] == workload.uid());
        ensure!(
            pods.iter().any(is_its),
            "a {} waits for its neighbours",
            workload["kind"]
        );
    }
    Ok(())
}

pub fn create(server: &FakeServer, namespace: &str, workload: &Value) -> Result<Value> {
    let key = ObjectKey::new(namespace, workload.name());
    let created = server.handle(&Request::create(&resource_of(workload), &key, workload.to_string()))?;
    Ok(serde_json::from_slice(&created)?)
}
