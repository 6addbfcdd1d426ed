//! A seed in which a stand-in for upstream is in charge, and two assistants crash, lag and have their writes held.
//!
//! An assistant may only do what an option asks for, and in the end all of that must be done.

use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, Faults, Kubelet, PodScript, Write};
use oarsman_core::object::parse_quantity;
use oarsman_core::{ObjectKey, Registry, Subresource};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::draw::pick;
use super::neighbours::create;
use super::step::Store;
use super::{Coverage, Report};
use crate::fake_stage::paced_manager;
use crate::prelude::*;
use crate::sizes::{CLAIM_SIZE, IN_PLACE, MARK, claims_in, memory, requested, storage_class};
use crate::stand_in::WithoutOptions;

const NAMESPACE: &str = "a";
const ASSISTANT: &str = "assistant";
const SETS: &ResourceType = &ResourceType::STATEFUL_SET;
/// The workloads whose names begin with this opt out of everything.
const PLAIN: &str = "plain";

#[derive(Default)]
struct Checker {
    store: Store,
    violation: Option<anyhow::Error>,
    coverage: Coverage,
    log: String,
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
    tokio::spawn(Kubelet::new(server.as_manager("kubelet"), server.clock()).run(script));
    let upstream = paced_manager(WithoutOptions(server.as_manager("upstream")))?
        .clock(server.clock())
        .seed(0);
    tokio::spawn(upstream.build(&mut Registry::default()).run(std::future::pending()));
    let faults = [Faults::new(), Faults::new()];
    let mut assistants = [assist(server, &faults[0])?, assist(server, &faults[1])?];
    let mut troubles: Vec<_> = faults.iter().map(|one| hold_writes(one, rng.fork())).collect();
    create_workloads(server)?;
    for _ in 0..30 {
        let which = rng.usize(..2);
        match rng.u32(..10) {
            0 => {
                assistants[which].abort();
                assistants[which] = assist(server, &faults[which])?;
            }
            1 => troubles.push(faults[which].stall_watches(pick(&mut rng, &[POD, CLAIM, SETS, REVISION]))),
            2 => troubles.truncate(2),
            3 | 4 => edit(
                server,
                pick(&mut rng, &["rolled", PLAIN]),
                &json!({"spec": image(pick(&mut rng, &["v1", "v2", "broken"]))}),
            ),
            5 | 6 => edit(
                server,
                "resized",
                &json!({"spec": memory(pick(&mut rng, &["1Gi", "2Gi", "3Gi"]))}),
            ),
            7 => edit(
                server,
                "resized",
                &annotated(json!({}), json!({CLAIM_SIZE: pick(&mut rng, &["2Gi", "4Gi"])})),
            ),
            _ => evict_a_pod(server, &mut rng),
        }
        bind_claims(server);
        let longest = pick(&mut rng, &[5, 2_000, 40_000]);
        sleep(Duration::from_millis(rng.u64(..longest))).await;
    }
    drop(troubles);
    edit(server, "rolled", &json!({"spec": image("v3")}));
    edit(
        server,
        "resized",
        &annotated(json!({"spec": memory("4Gi")}), json!({CLAIM_SIZE: "5Gi"})),
    );
    sleep(Duration::from_secs(1800)).await;
    bind_claims(server);
    sleep(Duration::from_secs(60)).await;
    check_converged(server)
}

fn script(pod: &Value) -> PodScript {
    let mut script = PodScript::from(match pod.image() {
        "broken" => Fate::Unready,
        "missing" => Fate::Pending,
        _ => Fate::Ready,
    });
    script.start = Duration::from_secs(1);
    script
}

fn assist(server: &FakeServer, faults: &Faults) -> Result<JoinHandle<()>> {
    let manager = paced_manager(faults.wrap(server.as_manager(ASSISTANT)))?.assisting();
    let runtime = manager.clock(server.clock()).seed(0).build(&mut Registry::default());
    Ok(tokio::spawn(runtime.run(std::future::pending())))
}

fn hold_writes(faults: &Faults, mut rng: Rng) -> FaultHandle {
    faults.inject(move |request| {
        (request.is_write() && rng.u32(..3) == 0).then(|| Fault::Hold(Duration::from_millis(rng.u64(..30_000))))
    })
}

fn create_workloads(server: &FakeServer) -> Result<()> {
    let defaults = json!({"oarsman/replace-stuck-pods-after": "10s", "oarsman/pending-timeout": "20s", "oarsman/keep-failed-pods": "1"});
    server.create(
        &ResourceType::NAMESPACE,
        annotated(named(json!({}), NAMESPACE), defaults),
    )?;
    let class = storage_class("fast", true);
    server.create(&resource_of(&class), class)?;
    let on_delete = merged(
        merged(memory("1Gi"), claims_in("fast")),
        json!({"updateStrategy": {"type": "OnDelete"}}),
    );
    let pending = job(merged(image("missing"), json!({"backoffLimit": 2})));
    let off = |workload, option: &str| annotated(workload, json!({format!("oarsman/{option}"): "off"}));
    for (name, workload) in [
        ("rolled", stateful_set(2, json!({}))),
        (
            "resized",
            annotated(stateful_set(2, on_delete), json!({IN_PLACE: "true"})),
        ),
        ("pending", pending.clone()),
        ("evicted", replica_set(2, json!({}))),
        (PLAIN, off(stateful_set(2, json!({})), "replace-stuck-pods-after")),
        ("plain-job", off(pending, "pending-timeout")),
        ("plain-set", off(replica_set(2, json!({})), "keep-failed-pods")),
    ] {
        create(server, NAMESPACE, &named(workload, name))?;
    }
    Ok(())
}

fn edit(server: &FakeServer, set: &str, patch: &Value) {
    let _ = server.handle(&Request::merge_patch(SETS, &ObjectKey::new(NAMESPACE, set), patch));
}

fn evict_a_pod(server: &FakeServer, rng: &mut Rng) {
    let mut pods = server.list(POD);
    pods.retain(|pod| pod.is_active() && pod.controller().is_some_and(|owner| owner["kind"] == "ReplicaSet"));
    if let Some(pod) = rng.choice(&pods) {
        let _ = server.handle(&PodState::Evicted.request(pod, server.clock().now()));
    }
}

fn bind_claims(server: &FakeServer) {
    for claim in server.list(CLAIM) {
        let bound = json!({"status": {"phase": "Bound", "capacity": {"storage": requested(&claim)}}});
        let key = ObjectKey::new(NAMESPACE, claim.name());
        let _ = server.handle(&Request::merge_patch(CLAIM, &key, &bound).on(Subresource::Status));
    }
}

fn check_converged(server: &FakeServer) -> Result<()> {
    let pods = server.list(POD);
    let of = |owner: &'static str| pods.iter().filter(move |pod| pod.name().starts_with(owner));
    ensure!(of("rolled").map(Object::image).eq(["v3"; 2]), "the rollout is stuck");
    let set = server
        .get(SETS, &ObjectKey::new(NAMESPACE, "resized"))
        .unwrap_or_default();
    let is_resized = |pod: &Value| {
        let labels = &pod["metadata"]["labels"];
        pod.text("/spec/containers/0/resources/limits/memory") == "4Gi"
            && labels["controller-revision-hash"] == set["status"]["updateRevision"]
            && labels[MARK].is_null()
    };
    ensure!(of("resized").all(is_resized), "a pod is not resized");
    ensure!(
        server.list(CLAIM).iter().map(requested).eq(["5Gi"; 2]),
        "a claim has not grown"
    );
    ensure!(
        of("evicted").filter(|pod| pod.has_ended()).count() <= 1,
        "failed pods are left"
    );
    let job = server
        .get(&ResourceType::JOB, &ObjectKey::new(NAMESPACE, "pending"))
        .unwrap_or_default();
    ensure!(
        job.has("Failed") && job.count("failed") == 3,
        "the Job's status is {}",
        job["status"]
    );
    Ok(())
}

impl Checker {
    fn observe(&mut self, write: &Write) {
        let before = write.before.as_ref().unwrap_or(&Value::Null);
        let after = write.after.as_ref().unwrap_or(&Value::Null);
        let change = oarsman_core::object::merge_diff(before, after);
        let _ = writeln!(
            self.log,
            "{} {} {:?} {} {change}",
            write.time, write.user, write.verb, write.key
        );
        if &*write.user == ASSISTANT {
            *self.coverage.entry("checked:assistant".into()).or_default() += 1;
            if let Err(error) = self.check(write, before, after) {
                let _ = writeln!(self.log, "VIOLATION: {error}");
                self.violation.get_or_insert(error);
            }
        }
        self.store.0.remove(before.uid());
        self.store
            .0
            .extend(write.after.clone().map(|object| (object.uid().into(), object)));
    }

    fn check(&self, write: &Write, before: &Value, after: &Value) -> Result<()> {
        if write.resource == ResourceType::EVENT {
            let is_of_plain = after.text("/involvedObject/name").starts_with(PLAIN);
            ensure!(
                !is_of_plain || after["reason"] == "Waiting",
                "a workload with no option got {}",
                after["reason"]
            );
            return Ok(());
        }
        let name = write.key.name();
        ensure!(
            write.before.is_some() && write.subresource != Some(Subresource::Status),
            "it has made {name}, or its status"
        );
        ensure!(!name.starts_with(PLAIN), "{name} has no option");
        let finalizers = |object: &Value| object["metadata"]["finalizers"].clone();
        ensure!(
            after.is_null() || finalizers(before) == finalizers(after),
            "it has touched a finalizer of {name}"
        );
        if write.resource == *CLAIM {
            ensure!(
                parse_quantity(requested(before)) < parse_quantity(requested(after)),
                "{name} has not grown"
            );
        } else if write.verb == Verb::Delete {
            ensure!(
                write.resource == *POD && !before.has("Ready"),
                "it has deleted {name}, which was ready"
            );
        } else {
            ensure!(self.store.owner_of(before).name() == "resized", "it has changed {name}");
        }
        Ok(())
    }
}
