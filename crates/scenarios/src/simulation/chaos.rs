//! One seed: a time of edits and faults, and then calm, in which everything must converge.

mod applications;
mod daemons;
mod outages;
mod sizes;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, FaultHandle, Faults, Kubelet};
use oarsman_core::{LeaderElection, ObjectKey, Registry, Subresource};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Report;
use super::draw::{self, KINDS, pick};
use super::invariants::Checker;
use super::{neighbours, silence, size_invariants, storms};
use crate::damping::evicting;
use crate::fake_stage::paced_manager;
use crate::prelude::*;

const STEPS: u32 = 30;
/// The namespace in which some seeds run many Jobs at once.
const CROWDED: &str = "crowded";
const SECOND: Duration = Duration::from_secs(1);

struct Chaos {
    rng: Rng,
    server: FakeServer,
    faults: Faults,
    checker: Arc<Mutex<Checker>>,
    crash: Arc<Notify>,
    restart_kubelet: Arc<Notify>,
    calm: Arc<Notify>,
    /// The share of pods, in percent, that something is wrong with.
    trouble: Arc<AtomicU32>,
    /// Whether the pods of one namespace are evicted.
    is_stormy: Arc<AtomicBool>,
    stalls: Vec<(ResourceType, Instant, FaultHandle)>,
}

pub async fn run(seed: u64) -> Report {
    let mut rng = Rng::with_seed(seed);
    let server = FakeServer::seeded(seed);
    let faults = Faults::new();
    let checker = Arc::new(Mutex::new(Checker::default()));
    let crash = Arc::new(Notify::new());
    if seed % 5 == 1 {
        fill_a_page_of_pods(&server);
    }
    let observer = checker.clone();
    server.on_write(move |write| observer.lock().observe(write));

    let trouble = Arc::new(AtomicU32::new(pick(&mut rng, &[0, 10, 30, 90])));
    let is_stormy = Arc::new(AtomicBool::new(true));
    let restart_kubelet = Arc::new(Notify::new());
    tokio::spawn(run_kubelet(
        server.clone(),
        restart_kubelet.clone(),
        rng.fork(),
        trouble.clone(),
        is_stormy.clone(),
    ));
    let calm = Arc::new(Notify::new());
    if seed % 7 == 2 {
        tokio::spawn(hand_over_at_each_crash(
            server.clone(),
            faults.clone(),
            [crash.clone(), calm.clone()],
            rng.fork(),
        ));
    } else {
        tokio::spawn(run_controllers(
            server.clone(),
            faults.clone(),
            crash.clone(),
            rng.fork(),
        ));
    }

    let mut chaos = Chaos {
        rng,
        server,
        faults,
        checker,
        crash,
        restart_kubelet,
        calm,
        trouble,
        is_stormy,
        stalls: Vec::new(),
    };
    let converged = if seed % 17 == 5 {
        chaos.run_sizes().await
    } else if seed % 11 == 10 {
        chaos.run_daemons().await
    } else if seed % 4 == 3 {
        chaos.run_applications().await
    } else {
        let latency = (seed % 12 == 2).then(|| chaos.start_a_crowd());
        chaos.rage().await;
        drop(latency);
        chaos.lasting_trouble().await.and(chaos.calm().await)
    };
    let invalid = chaos.faults.log().into_iter().find_map(|one| {
        one.error.filter(|error| {
            matches!(error, ApiError::Invalid(_)) && one.request.subresource == Some(Subresource::Status)
        })
    });
    let checker = std::mem::take(&mut *chaos.checker.lock());
    let violation = checker
        .violation
        .or(invalid.map(|error| anyhow::anyhow!("a status write was refused: {error}")));
    Report {
        coverage: checker.coverage,
        log: checker.log,
        outcome: violation.map_or(converged, Err),
    }
}

/// A cache that fits into one page is listed again after a gap. A larger one catches up by its watch.
fn fill_a_page_of_pods(server: &FakeServer) {
    for number in 0..500 {
        let pod = bare_pod(&format!("filler-{number}"), json!({"namespace": "others"}));
        if let Ok(pod) = server.create(POD, pod) {
            let _ = server.handle(&PodState::Succeeded.request(&pod, server.clock().now()));
        }
    }
}

/// A restart begins the life of each pod anew.
async fn run_kubelet(
    server: FakeServer,
    restart: Arc<Notify>,
    mut fates: Rng,
    trouble: Arc<AtomicU32>,
    is_stormy: Arc<AtomicBool>,
) {
    loop {
        let script = |pod: &Value| match pod.text("/metadata/namespace") {
            storms::EVICTED if is_stormy.load(Ordering::Relaxed) => evicting(),
            applications::DEPLOYMENTS | applications::CRON_JOBS => applications::script(&mut fates, pod),
            daemons::DAEMONS => daemons::script(&mut fates, pod),
            size_invariants::SIZED => sizes::script(&mut fates),
            "j" | "s" | "r" | CROWDED => draw::script(&mut fates, pod, trouble.load(Ordering::Relaxed)),
            _ => draw::script(&mut fates, pod, 0),
        };
        tokio::select! {
            biased;
            () = restart.notified() => {}
            () = Kubelet::new(server.as_manager("kubelet"), server.clock()).run(script) => {}
        }
    }
}

async fn run_controllers(server: FakeServer, faults: Faults, crash: Arc<Notify>, mut rng: Rng) -> Result<()> {
    loop {
        let manager = paced_manager(faults.wrap(server.as_manager("oarsman")))?
            .clock(server.clock())
            .seed(rng.u64(..));
        tokio::select! {
            biased;
            () = crash.notified() => sleep(Duration::from_millis(rng.u64(..3000))).await,
            () = manager.build(&mut Registry::default()).run(std::future::pending()) => {}
        }
    }
}

/// A leader and a warm standby. In place of a crash, the older steps down and another starts. In the calm both hand
/// over to one that seldom renews its Leases, since hours of renewals would take most of the run's time.
async fn hand_over_at_each_crash(
    server: FakeServer,
    faults: Faults,
    [crash, calm]: [Arc<Notify>; 2],
    mut rng: Rng,
) -> Result<()> {
    let mut start = |election: LeaderElection| {
        let runtime = paced_manager(faults.wrap(server.as_manager("oarsman")))?
            .clock(server.clock())
            .seed(rng.u64(..))
            .leader_election(election.warm_standby())
            .build(&mut Registry::default());
        let (stopper, stopped) = futures::channel::oneshot::channel::<()>();
        tokio::spawn(runtime.run(async { _ = stopped.await }));
        anyhow::Ok(stopper)
    };
    let mut stoppers = VecDeque::from([start(LeaderElection::new("first"))?]);
    for number in 0.. {
        stoppers.push_back(start(LeaderElection::new(format!("process-{number}")))?);
        tokio::select! {
            biased;
            () = crash.notified() => drop(stoppers.pop_front()),
            () = calm.notified() => break,
        }
    }
    let _last = start(LeaderElection::new("last").timings(SECOND * 900, SECOND * 600, SECOND * 300)?)?;
    sleep(SECOND).await;
    drop(stoppers);
    std::future::pending().await
}

impl Chaos {
    async fn rage(&mut self) {
        let _requests = self.break_requests();
        for (resource, namespace) in &KINDS {
            self.create(resource, namespace);
        }
        for _ in 0..STEPS {
            let longest = pick(&mut self.rng, &[5, 300, 4000, 12_000]);
            sleep(Duration::from_millis(self.rng.u64(..longest))).await;
            self.end_stalls(Instant::now());
            self.act().await;
        }
        if self.rng.u32(..4) == 0 {
            self.abandon().await;
        }
        self.squeeze();
        sleep(SECOND * self.rng.u32(..5)).await;
    }

    /// Creates many Jobs, whose requests are slow for as long as the handle lives.
    fn start_a_crowd(&mut self) -> FaultHandle {
        for number in 0..16 {
            let name = format!("w{number}");
            let job = draw::workload(&mut self.rng, &ResourceType::JOB);
            let job = merged(named(job, &name), json!({"spec": {"suspend": false}}));
            let key = ObjectKey::new(CROWDED, name);
            self.send(&Request::create(&ResourceType::JOB, &key, job.to_string()));
        }
        // The oldest rule wins, so a third of the requests are left to the faults that follow.
        let mut rng = self.rng.fork();
        self.faults.inject(move |request| {
            let is_slow = request.key.namespace() == CROWDED && rng.u32(..3) > 0;
            is_slow.then_some(Fault::Delay(SECOND))
        })
    }

    fn break_requests(&mut self) -> FaultHandle {
        let mut rng = self.rng.fork();
        let checker = self.checker.clone();
        let crash = self.crash.clone();
        let percent = pick(&mut rng, &[0, 3, 10, 30]);
        self.faults.inject(move |request| {
            if request.resource == ResourceType::EVENT || rng.u32(..100) >= percent {
                return None;
            }
            let (name, fault) = match rng.u32(..16) {
                0..6 => (
                    "refused",
                    Fault::Refuse(ApiError::new(pick(&mut rng, &[403, 429, 500, 503]), "", "injected")),
                ),
                6..10 => ("lost-reply", Fault::LoseReply),
                10..12 => ("lost-request", Fault::LoseRequest),
                12 => ("hang", Fault::Hang(SECOND * rng.u32(1..=10))),
                13..15 => ("delay", Fault::Delay(Duration::from_millis(rng.u64(..500)))),
                _ => {
                    // The controllers die just before this request, and so between any two.
                    crash.notify_one();
                    ("crash", Fault::Delay(SECOND))
                }
            };
            checker.lock().note(&format!("fault:{name}"));
            Some(fault)
        })
    }

    async fn act(&mut self) {
        let (resource, namespace) = pick(&mut self.rng, &KINDS);
        let watched = pick(&mut self.rng, &[POD, POD, &resource, CLAIM, REVISION]).clone();
        let pods: Vec<_> = self.server.list(POD).into_iter().filter(Object::is_active).collect();
        let pod = (!pods.is_empty()).then(|| pick(&mut self.rng, &pods));
        let done = match (self.rng.u32(..25), pod) {
            (0..3, _) => self.lag(&watched),
            (3, _) => {
                self.faults.break_watches(&watched, ApiError::no_reply("injected"));
                "fault:dropped-watch"
            }
            (4, _) => {
                self.server.compact();
                self.faults.break_watches(&watched, ApiError::no_reply("injected"));
                self.checker
                    .lock()
                    .history
                    .sets
                    .lagged(self.server.clock().now() + SECOND * 10);
                "fault:expired-watch"
            }
            (5, Some(pod)) => {
                self.send(&PodState::Evicted.request(&pod, self.server.clock().now()));
                "fault:eviction"
            }
            (6, Some(pod)) => {
                self.send(&Request::delete(POD, &key_of(&pod), pod.uid(), Propagation::Background));
                "fault:pod-deletion"
            }
            (7, _) => {
                let pods = self.rng.u32(..8);
                self.limit(namespace, pods);
                "fault:quota"
            }
            (8, _) => self.outage(&watched).await,
            (9, _) if self.rng.bool() => self.restore().await,
            (10, _) => self.lag(&ResourceType::STATEFUL_SET),
            (11, _) => self.flap(),
            _ => self.edit(&resource, namespace),
        };
        self.checker.lock().note(done);
    }

    fn edit(&mut self, resource: &ResourceType, namespace: &str) -> &'static str {
        let key = ObjectKey::new(namespace, "w");
        let Some(object) = self.server.get(resource, &key) else {
            self.create(resource, namespace);
            return "edit:recreate";
        };
        let size = self.rng.u32(1..6);
        let is_job = *resource == ResourceType::JOB;
        let finished = object.has("Complete") || object.has("Failed");
        let (name, spec) = match self.rng.u32(..8) {
            choice if choice == 0 || finished => {
                let propagation = pick(
                    &mut self.rng,
                    &[
                        Propagation::Background,
                        Propagation::Background,
                        Propagation::Foreground,
                        Propagation::Orphan,
                    ],
                );
                self.send(&Request::delete(resource, &key, object.uid(), propagation));
                if self.rng.bool() {
                    self.create(resource, namespace);
                }
                return "edit:delete";
            }
            1..4 if is_job => ("edit:suspend", json!({"suspend": object["spec"]["suspend"] != true})),
            4 if object["spec"]["completionMode"] == "Indexed" => {
                ("edit:scale", json!({"parallelism": size, "completions": size}))
            }
            _ if is_job => ("edit:scale", json!({"parallelism": size})),
            1..5 => ("edit:roll", image(pick(&mut self.rng, &["v1", "v2", "v3"]))),
            5 if *resource == ResourceType::STATEFUL_SET => (
                "edit:retention",
                json!({"persistentVolumeClaimRetentionPolicy": draw::retention(&mut self.rng)["persistentVolumeClaimRetentionPolicy"]}),
            ),
            _ => ("edit:scale", json!({"replicas": self.rng.u32(..6)})),
        };
        self.send(&Request::merge_patch(resource, &key, &json!({"spec": spec})));
        name
    }

    /// Shows a Job's deletion only after its pods' last events, and fails the sweep that follows.
    async fn abandon(&mut self) {
        let resource = &ResourceType::JOB;
        let key = ObjectKey::new("j", "w");
        let Some(job) = self.server.get(resource, &key).filter(|job| job.count("active") > 0) else {
            return;
        };
        self.end_stalls(Instant::now() + SECOND * 60);
        let stall = self.faults.stall_watches(resource);
        let _refusal = self.faults.inject(|request| {
            let untracks =
                request.resource == *POD && request.key.namespace() == "j" && matches!(request.verb, Verb::Patch(_));
            untracks.then(|| Fault::Refuse(ApiError::new(500, "", "injected")))
        });
        self.send(&Request::delete(resource, &key, job.uid(), Propagation::Background));
        sleep(SECOND * 10).await;
        drop(stall);
        sleep(SECOND * 2).await;
        self.create(resource, "j");
        self.checker.lock().note("edit:abandon");
    }

    /// Leaves a Parallel set with a quota that just fits, a pod missing, and a condemned one in its way.
    fn squeeze(&mut self) {
        self.limit("s", 100);
        let key = ObjectKey::new("s", "w");
        let set = self.server.get(&ResourceType::STATEFUL_SET, &key).unwrap_or_default();
        let replicas = set["spec"]["replicas"].as_u64().unwrap_or(0) as u32;
        let first = self.server.get(POD, &key.sibling("w-0"));
        if let Some(first) = first
            && replicas > 1
            && set["spec"]["podManagementPolicy"] == "Parallel"
            && !set.is_deleted()
        {
            self.limit("s", replicas - 1);
            self.send(&Request::new(
                Verb::Delete,
                POD,
                &key_of(&first),
                r#"{"gracePeriodSeconds":0}"#,
            ));
            self.send(&Request::merge_patch(
                &ResourceType::STATEFUL_SET,
                &key,
                &json!({"spec": {"replicas": replicas - 1}}),
            ));
            self.checker.lock().note("edit:squeeze");
        }
    }

    /// One kind of trouble that lasts for minutes, in a namespace of its own.
    async fn lasting_trouble(&mut self) -> Result<()> {
        self.end_stalls(Instant::now() + SECOND * 60);
        // Watches and lists that have failed are tried again by then.
        sleep(SECOND * 60).await;
        let Self {
            server, faults, rng, ..
        } = self;
        let note = match rng.u32(..4) {
            0 => neighbours::check(server, faults, rng)
                .await
                .map(|()| "checked:healthy-namespace"),
            1 => storms::check(server, faults, rng).await,
            2 => silence::check(server, faults, rng).await.map(|()| "checked:silence"),
            _ => silence::check_holds(server).await.map(|()| "checked:holds"),
        };
        self.checker.lock().note(note?);
        Ok(())
    }

    async fn calm(&mut self) -> Result<()> {
        self.end_stalls(Instant::now() + SECOND * 60);
        self.trouble.store(0, Ordering::Relaxed);
        self.is_stormy.store(false, Ordering::Relaxed);
        for namespace in &["j", "r"] {
            self.limit(namespace, 100);
        }
        self.send(&Request::merge_patch(
            &ResourceType::JOB,
            &ObjectKey::new("j", "w"),
            &json!({"spec": {"suspend": false}}),
        ));
        sleep(SECOND * 30).await;
        for pod in self
            .server
            .list(POD)
            .iter()
            .filter(|pod| pod.is_active() && !pod.has("Ready"))
        {
            let state = if draw::healthy(pod) == Fate::Succeed {
                PodState::Succeeded
            } else {
                PodState::Ready
            };
            self.send(&state.request(pod, self.server.clock().now()));
        }
        self.unblock_scale_down();
        self.converge().await
    }

    async fn converge(&self) -> Result<()> {
        self.calm.notify_one();
        // Longer than any back-off.
        sleep(SECOND * 3600).await;
        self.checker.lock().check_converged()?;
        let requests = self.faults.log().len();
        sleep(SECOND * 3600).await;
        let log = self.faults.log();
        let later = log[requests..]
            .iter()
            .find(|one| one.request.resource != ResourceType::LEASE);
        ensure!(later.is_none(), "the controllers do not fall silent: {later:?}");
        Ok(())
    }

    /// Two condemned pods that have ended block an ordered set, as under upstream, until someone deletes the lower.
    fn unblock_scale_down(&self) {
        let set = self
            .server
            .get(&ResourceType::STATEFUL_SET, &ObjectKey::new("s", "w"))
            .unwrap_or_default();
        if set["spec"]["podManagementPolicy"] != "OrderedReady" {
            return;
        }
        let condemned = set["spec"]["replicas"].as_i64();
        let pods = condemned.into_iter().flat_map(|first| first..10);
        let pods = pods.filter_map(|ordinal| self.server.get(POD, &ObjectKey::new("s", format!("w-{ordinal}"))));
        for pod in pods.filter(Object::has_ended).collect::<Vec<_>>().iter().rev().skip(1) {
            self.send(&Request::delete(POD, &key_of(pod), pod.uid(), Propagation::Background));
        }
    }

    /// Holds the watches of `resource` back for some seconds, or lets their events through one by one.
    fn lag(&mut self, resource: &ResourceType) -> &'static str {
        let until = Instant::now() + SECOND * self.rng.u32(1..15);
        self.checker.lock().history.sets.pod_stalls += u32::from(resource == POD);
        let (fault, name) = if self.rng.bool() {
            (self.faults.stall_watches(resource), "fault:lagging-watch")
        } else {
            let interval = Duration::from_millis(self.rng.u64(100..1500));
            (self.faults.slow_watches(resource, interval), "fault:slow-watch")
        };
        self.stalls.push((resource.clone(), until, fault));
        name
    }

    /// Scales the StatefulSet down and at once up again, so that a late watch shows a state that is no longer true.
    fn flap(&mut self) -> &'static str {
        let resource = &ResourceType::STATEFUL_SET;
        let key = ObjectKey::new("s", "w");
        let set = self.server.get(resource, &key).unwrap_or_default();
        for replicas in [&json!(self.rng.u32(..2)), &set["spec"]["replicas"]] {
            self.send(&Request::merge_patch(
                resource,
                &key,
                &json!({"spec": {"replicas": replicas}}),
            ));
        }
        "edit:flap"
    }

    fn end_stalls(&mut self, by: Instant) {
        for (resource, ..) in self.stalls.extract_if(.., |stall| stall.1 <= by) {
            let sets = &mut self.checker.lock().history.sets;
            sets.pod_stalls -= u32::from(resource == *POD);
            sets.lagged(self.server.clock().now());
        }
    }

    fn create(&mut self, resource: &ResourceType, namespace: &str) {
        let workload = draw::workload(&mut self.rng, resource);
        self.send(&Request::create(
            resource,
            &ObjectKey::new(namespace, "w"),
            workload.to_string(),
        ));
    }

    fn limit(&self, namespace: &str, pods: u32) {
        let resource = &ResourceType::RESOURCE_QUOTA;
        let key = ObjectKey::new(namespace, "q");
        self.send(&Request::create(resource, &key, quota(pods).to_string()));
        self.send(&Request::merge_patch(resource, &key, &quota(pods)));
    }

    /// A random edit may well be refused.
    fn send(&self, request: &Request) {
        let _ = self.server.handle(request);
    }
}

fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(object.text("/metadata/namespace"), object.name())
}
