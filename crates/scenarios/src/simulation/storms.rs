//! The invariant on the rate of creation, while a webhook mangles every new pod or a node evicts it.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, Faults};
use tokio::time::{Instant, sleep};

use super::draw::pick;
use super::neighbours::create;
use crate::damping::ignoring_disruptions;
use crate::prelude::*;
use crate::webhook::Mangling;

/// While a storm lasts, the kubelet evicts every pod of this namespace.
pub const EVICTED: &str = "evicted";
const MANGLED: &str = "mangled";
const LENGTH: Duration = Duration::from_secs(300);
const WINDOW: Duration = Duration::from_secs(30);

/// Returns the name of the fault. The kubelet must be evicting meanwhile.
pub async fn check(server: &FakeServer, faults: &Faults, rng: &mut Rng) -> Result<&'static str> {
    let size = rng.u32(1..5);
    let indexed = indexed_job(size, ignoring_disruptions());
    let (workload, own_mangling) = match rng.u32(..3) {
        0 => (replica_set(size, json!({})), Mangling::ReplaceLabelsAndOwner),
        1 => (
            indexed,
            pick(rng, &[Mangling::DropAnnotations, Mangling::ReplaceLabels]),
        ),
        _ => (parallel_set(size, json!({})), Mangling::DropRevisionLabel),
    };
    let (namespace, name) = pick(
        rng,
        &[(MANGLED, "fault:mangling-webhook"), (EVICTED, "fault:evicting-node")],
    );
    let _webhook = faults.inject(move |request| match request.key.namespace() {
        MANGLED => own_mangling.of(request),
        _ => None,
    });
    let workload = create(server, namespace, &named(workload, "storm"))?;
    sleep(LENGTH).await;

    let is_create = |one: &&Exchange| {
        let request = &one.request;
        request.verb == Verb::Create && request.resource == *POD && request.key.namespace() == namespace
    };
    let times: Vec<Instant> = faults.log().iter().filter(is_create).map(|one| one.time).collect();
    let in_window_from =
        |start: Instant, length| times.iter().filter(|at| (start..start + length).contains(at)).count();
    let busiest = times.iter().map(|start| in_window_from(*start, WINDOW)).max();
    ensure!(
        busiest < Some(20),
        "{busiest:?} pods in 30 s for a {}",
        workload["kind"]
    );
    let lately = in_window_from(Instant::now() - 4 * WINDOW, 4 * WINDOW);
    ensure!(
        (1..=3 * size as usize).contains(&lately),
        "{lately} pods in the last two minutes for a {}",
        workload["kind"]
    );
    let is_warning = |event: &Value| event["involvedObject"]["uid"] == workload.uid() && event["type"] == "Warning";
    ensure!(
        server.list(&ResourceType::EVENT).iter().any(is_warning),
        "no warning about the storm of a {}",
        workload["kind"]
    );
    Ok(name)
}
