//! A seed in which two processes act at once, with watches that lag each by itself, and creates land up to 40 s late.
//!
//! No child may be surplus, unless the name of one that has gone has come back. Then the surplus must not last.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, Faults, Kubelet, Write};
use oarsman_core::{ObjectKey, Registry};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::draw::{self, pick};
use super::neighbours::create;
use super::step::Store;
use super::{Coverage, Report};
use crate::fake_stage::paced_manager;
use crate::prelude::*;

const SECOND: Duration = Duration::from_secs(1);
const NAMESPACE: &str = "a";

#[derive(Default)]
struct Checker {
    store: Store,
    names: HashSet<String>,
    /// The UIDs of the pods whose name an earlier one had.
    returned: HashSet<String>,
    violation: Option<anyhow::Error>,
    coverage: Coverage,
    log: String,
}

struct Actor {
    faults: Faults,
    process: JoinHandle<()>,
}

pub async fn run(seed: u64) -> Report {
    let server = FakeServer::seeded(seed);
    let checker = Arc::new(Mutex::new(Checker::default()));
    let observer = checker.clone();
    server.on_write(move |write| observer.lock().observe(write));
    let played = play(&server, Rng::with_seed(seed)).await;
    let Checker {
        violation,
        coverage,
        log,
        ..
    } = std::mem::take(&mut *checker.lock());
    Report {
        coverage,
        log,
        outcome: violation.map_or(played, Err),
    }
}

async fn play(server: &FakeServer, mut rng: Rng) -> Result<()> {
    let mut fates = rng.fork();
    let kubelet = Kubelet::new(server.as_manager("kubelet"), server.clock());
    tokio::spawn(kubelet.run(move |pod| draw::script(&mut fates, pod, 0)));
    let mut actors = [
        Actor::start(server, Faults::new(), &mut rng)?,
        Actor::start(server, Faults::new(), &mut rng)?,
    ];
    let mut troubles: Vec<_> = actors
        .iter()
        .map(|actor| hold_creates(&actor.faults, rng.fork()))
        .collect();
    for step in 0..25 {
        let actor = &mut actors[rng.usize(..2)];
        match rng.u32(..8) {
            0..3 => _ = create(server, NAMESPACE, &named(any_workload(&mut rng), &format!("w{step}")))?,
            3 => {
                actor.process.abort();
                *actor = Actor::start(server, actor.faults.clone(), &mut rng)?;
            }
            4 | 5 => troubles.push(
                actor
                    .faults
                    .stall_watches(pick(&mut rng, &[POD, &ResourceType::JOB, &ResourceType::REPLICA_SET])),
            ),
            6 => troubles.truncate(2),
            _ => delete_a_pod(server, &mut rng),
        }
        let longest = pick(&mut rng, &[5, 300, 12_000]);
        sleep(Duration::from_millis(rng.u64(..longest))).await;
    }
    drop(troubles);
    // The last create lands, and whatever is surplus is deleted.
    sleep(SECOND * 50).await;
    check_no_surplus_remains(server)?;
    sleep(SECOND * 3600).await;
    check_converged(server)
}

impl Actor {
    fn start(server: &FakeServer, faults: Faults, rng: &mut Rng) -> Result<Self> {
        let manager = paced_manager(faults.wrap(server.as_manager("oarsman")))?
            .clock(server.clock())
            .seed(rng.u64(..));
        let process = tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
        Ok(Self { faults, process })
    }
}

fn hold_creates(faults: &Faults, mut rng: Rng) -> FaultHandle {
    faults.inject(move |request| {
        let is_held = request.verb == Verb::Create && request.resource == *POD && rng.u32(..4) == 0;
        is_held.then(|| Fault::Hold(Duration::from_millis(rng.u64(..40_000))))
    })
}

fn any_workload(rng: &mut Rng) -> Value {
    let size = rng.u32(1..4);
    match rng.u32(..3) {
        0 => job(json!({"backoffLimit": 100})),
        1 => indexed_job(size, json!({"backoffLimit": 100})),
        _ => replica_set(size, json!({})),
    }
}

fn delete_a_pod(server: &FakeServer, rng: &mut Rng) {
    let pods: Vec<_> = server.list(POD).into_iter().filter(Object::is_active).collect();
    if let Some(pod) = rng.choice(&pods) {
        let _ = server.handle(&Request::delete_by_uid(
            POD,
            &ObjectKey::new(NAMESPACE, pod.name()),
            pod.uid(),
        ));
    }
}

/// The pods of `owner` that take up its size: of a Job, those that have succeeded too.
fn occupants<'a>(owner: &'a Value, pods: impl Iterator<Item = &'a Value>) -> impl Iterator<Item = &'a Value> {
    pods.filter(|pod| pod.controller().is_some_and(|to| to["uid"] == owner.uid()))
        .filter(|pod| pod.is_active() || pod["status"]["phase"] == "Succeeded" && !pod.is_deleted())
}

/// Of a Job, for each index.
fn size(owner: &Value) -> usize {
    owner["spec"]["replicas"].as_u64().unwrap_or(1) as usize
}

fn check_no_surplus_remains(server: &FakeServer) -> Result<()> {
    let pods = server.list(POD);
    for owner in [ResourceType::JOB, ResourceType::REPLICA_SET]
        .iter()
        .flat_map(|kind| server.list(kind))
    {
        for pod in occupants(&owner, pods.iter()).filter(|pod| pod.is_active()) {
            let peers = occupants(&owner, pods.iter()).filter(|peer| peer.index() == pod.index());
            ensure!(peers.count() <= size(&owner), "the surplus of {} lasts", owner.name());
        }
    }
    Ok(())
}

fn check_converged(server: &FakeServer) -> Result<()> {
    for job in server.list(&ResourceType::JOB) {
        ensure!(
            job.has("Complete"),
            "{} has not completed: {}",
            job.name(),
            job["status"]
        );
    }
    for set in server.list(&ResourceType::REPLICA_SET) {
        ensure!(
            set["spec"]["replicas"] == set.count("readyReplicas"),
            "{} is not at its replicas",
            set.name()
        );
    }
    ensure!(
        !server.list(POD).iter().any(Object::is_tracked),
        "a tracking finalizer remains"
    );
    Ok(())
}

impl Checker {
    fn observe(&mut self, write: &Write) {
        if write.resource == ResourceType::EVENT {
            return;
        }
        let before = write.before.as_ref().unwrap_or(&Value::Null);
        let after = write.after.as_ref().unwrap_or(&Value::Null);
        let change = oarsman_core::object::merge_diff(before, after);
        let _ = writeln!(
            self.log,
            "{} {} {:?} {} {change}",
            write.time, write.user, write.verb, write.key
        );
        if write.resource == *POD
            && write.before.is_none()
            && let Err(error) = self.check_create(after)
        {
            let _ = writeln!(self.log, "VIOLATION: {error}");
            self.violation.get_or_insert(error);
        }
        self.store.0.remove(before.uid());
        self.store
            .0
            .extend(write.after.clone().map(|object| (object.uid().into(), object)));
    }

    fn check_create(&mut self, pod: &Value) -> Result<()> {
        *self.coverage.entry("checked:two-actors".into()).or_default() += 1;
        if !self.names.insert(pod.name().into()) {
            self.returned.insert(pod.uid().into());
        }
        let owner = self.store.owner_of(pod);
        let peers: Vec<_> = occupants(owner, self.store.0.values())
            .filter(|peer| peer.index() == pod.index())
            .collect();
        let has_returned = peers.iter().chain([&pod]).any(|one| self.returned.contains(one.uid()));
        ensure!(
            peers.len() < size(owner) || has_returned,
            "{} is a second child",
            pod.name()
        );
        Ok(())
    }
}
