//! Leader election, stopping and health, with exact timing on the paused clock.

use std::time::Duration;

use futures::StreamExt;
use futures::channel::oneshot;
use oarsman_backend_fake::{FakeServer, Fault, Faults};
use oarsman_core::{
    ApiClient, ApiError, Health, LeaderElection, Manager, ObjectKey, Registry, Request, ResourceType, Verb,
    WatchRequest,
};
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;

use oarsman_scenarios::objects::{job, merged, replica_set};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

const SECOND: Duration = Duration::from_secs(1);

struct Instance {
    faults: Faults,
    health: Health,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

fn start(server: &FakeServer, name: &str) -> Instance {
    start_with(server, name, LeaderElection::new(name))
}

fn start_with(server: &FakeServer, name: &str, election: LeaderElection) -> Instance {
    let faults = Faults::new();
    let (stop, stopped) = oneshot::channel();
    let manager = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .seed(name.len() as u64);
    let runtime = manager
        .leader_election(election)
        .controller(ReplicaSetController::new())
        .build(&mut Registry::default());
    Instance {
        faults,
        health: runtime.health(),
        stop,
        task: tokio::spawn(runtime.run(async { stopped.await.unwrap_or_default() })),
    }
}

/// Waits until `holder` has the Lease, and returns how long that took.
async fn until_led_by(server: &FakeServer, holder: &str) -> Duration {
    let start = Instant::now();
    let mut changes = server.watch(WatchRequest::new(&ResourceType::LEASE, "")).await.unwrap();
    let key = ObjectKey::new("kube-system", "oarsman-replicaset");
    while server
        .get(&ResourceType::LEASE, &key)
        .is_none_or(|lease| lease["spec"]["holderIdentity"] != holder)
    {
        timeout(60 * SECOND, changes.next()).await.unwrap();
        assert!(start.elapsed() < 60 * SECOND, "{holder} never led");
    }
    start.elapsed()
}

async fn leader_and_standby() -> (FakeServer, Instance, Instance) {
    pair_started_by(start).await
}

async fn pair_started_by(start: fn(&FakeServer, &str) -> Instance) -> (FakeServer, Instance, Instance) {
    let server = FakeServer::new();
    let leader = start(&server, "first");
    until_led_by(&server, "first").await;
    let standby = start(&server, "second");
    assert!(timeout(40 * SECOND, until_led_by(&server, "second")).await.is_err());
    (server, leader, standby)
}

fn is_pod_create(request: &Request) -> bool {
    request.verb == Verb::Create && request.resource == ResourceType::POD
}

fn create_set(server: &FakeServer, replicas: u32) {
    server
        .create(
            &ResourceType::REPLICA_SET,
            merged(
                replica_set(replicas, json!({})),
                json!({"metadata": {"namespace": "a"}}),
            ),
        )
        .unwrap();
}

/// Waits until no pod has changed for a minute, and returns how many there ever were.
async fn settled_pods(server: &FakeServer) -> usize {
    let mut changes = server.watch(WatchRequest::new(&ResourceType::POD, "")).await.unwrap();
    while timeout(60 * SECOND, changes.next()).await.is_ok() {}
    server.list(&ResourceType::POD).len()
}

#[tokio::test(start_paused = true)]
async fn a_standby_is_ready_reads_only_its_lease_and_takes_a_released_one_at_once() {
    let (server, leader, standby) = leader_and_standby().await;
    assert_eq!((leader.health.unready(), standby.health.unready()), (vec![], vec![]));
    assert!(
        standby
            .faults
            .log()
            .iter()
            .all(|one| one.request.resource == ResourceType::LEASE && !one.request.is_write())
    );

    let _slow = leader
        .faults
        .inject(|request| (request.resource == ResourceType::POD).then_some(Fault::Delay(3 * SECOND)));
    create_set(&server, 20);
    server
        .watch(WatchRequest::new(&ResourceType::POD, ""))
        .await
        .unwrap()
        .next()
        .await;
    leader.stop.send(()).unwrap();
    leader.task.await.unwrap();
    assert_eq!(
        leader.faults.log().last().unwrap().request.resource,
        ResourceType::LEASE
    );
    assert!(until_led_by(&server, "second").await < SECOND / 10);
    assert_eq!((settled_pods(&server).await, leader.health.faults().len()), (20, 1));
}

#[tokio::test(start_paused = true)]
async fn a_dead_leaders_lease_is_taken_once_it_has_expired() {
    let (server, leader, _standby) = leader_and_standby().await;
    leader.task.abort();
    assert!((13 * SECOND..=15 * SECOND).contains(&until_led_by(&server, "second").await));
    assert_eq!(server.list(&ResourceType::LEASE)[0]["spec"]["leaseTransitions"], 1);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_makes_no_second_leader() {
    let (server, leader, _standby) = leader_and_standby().await;
    let key = ObjectKey::new("kube-system", "oarsman-replicaset");
    let delete = || {
        server
            .handle(&Request::new(Verb::Delete, &ResourceType::LEASE, &key, "{}"))
            .unwrap()
    };
    delete();
    assert!(until_led_by(&server, "first").await < 3 * SECOND);
    assert!(timeout(40 * SECOND, until_led_by(&server, "second")).await.is_err());
    leader.task.abort();
    delete();
    assert!((10 * SECOND..15 * SECOND).contains(&until_led_by(&server, "second").await));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_waited_past_the_deadline_is_not_sent() {
    let server = FakeServer::new();
    let manager = |faults: &Faults| Manager::new(faults.wrap(server.clone())).clock(server.clock());
    let faults = Faults::new();
    let _slow = faults.inject(|request| is_pod_create(request).then_some(Fault::Delay(SECOND)));
    let runtime = manager(&faults)
        .leader_election(LeaderElection::new("first"))
        .controller(ReplicaSetController::new());
    let mut leader = Box::pin(runtime.build(&mut Registry::default()).run(std::future::pending()));
    create_set(&server, 50);
    assert!(timeout(SECOND * 7 / 2, &mut leader).await.is_err());

    // The leader is frozen, with creates waiting to be sent, while another fills the set.
    let _standby = start(&server, "second");
    assert_eq!(settled_pods(&server).await, 50);
    let created = || {
        faults
            .log()
            .iter()
            .filter(|one| is_pod_create(&one.request) && one.error.is_none())
            .count()
    };
    let before_the_freeze = created();
    assert!(timeout(60 * SECOND, &mut leader).await.is_err());
    assert_eq!(
        (created(), server.list(&ResourceType::POD).len()),
        (before_the_freeze, 50)
    );
}

#[tokio::test(start_paused = true)]
async fn a_leader_outlives_an_outage_and_a_cache_that_stays_dead_fails_the_health_check() {
    let server = FakeServer::new();
    let leader = start(&server, "first");
    create_set(&server, 1);
    assert_eq!(settled_pods(&server).await, 1);
    let outage = leader
        .faults
        .inject(|_| Some(Fault::Refuse(ApiError::Unreachable("down".into()))));
    leader
        .faults
        .break_watches(&ResourceType::POD, ApiError::new(410, "Expired", "too old"));
    tokio::time::advance(SECOND).await;
    for _ in 0..6 {
        settled_pods(&server).await;
    }
    assert_eq!(
        (leader.health.faults().len(), leader.health.unready().is_empty()),
        (0, false)
    );
    drop(outage);
    let outage = leader
        .faults
        .inject(|request| (request.resource == ResourceType::POD).then(|| Fault::Refuse(ApiError::new(403, "", "no"))));
    for _ in 0..6 {
        settled_pods(&server).await;
    }
    assert!(leader.health.faults()[0].contains("pods"));
    drop(outage);
    settled_pods(&server).await;
    assert_eq!(leader.health.unready(), Vec::<String>::new());
}

fn lease(server: &FakeServer) -> serde_json::Value {
    server.list(&ResourceType::LEASE).remove(0)
}

/// Waits until the instance has made `count` more writes to its Lease.
async fn lease_writes(instance: &Instance, count: usize) -> Vec<Verb> {
    let writes = || {
        let log = instance.faults.log().into_iter().map(|one| one.request);
        log.filter(|request| request.resource == ResourceType::LEASE && request.is_write())
            .map(|request| request.verb)
    };
    let before = writes().count();
    while writes().count() < before + count {
        instance.faults.activity().await;
    }
    writes().skip(before).collect()
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_renewed_by_put_and_keeps_what_others_wrote() {
    let (server, leader, _standby) = leader_and_standby().await;
    let key = ObjectKey::new("kube-system", "oarsman-replicaset");
    let foreign = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"newField": 1}});
    server
        .handle(&Request::merge_patch(&ResourceType::LEASE, &key, &foreign))
        .unwrap();
    assert_eq!(lease_writes(&leader, 3).await, vec![Verb::Replace; 3]);
    assert_eq!(lease(&server), merged(lease(&server), foreign));
}

#[tokio::test(start_paused = true)]
async fn two_processes_with_an_empty_identity_do_not_both_lead() {
    let server = FakeServer::new();
    let instances = [start(&server, ""), start(&server, "")];
    settled_pods(&server).await;
    let has_led = |instance: &&Instance| {
        instance
            .faults
            .log()
            .iter()
            .any(|one| one.request.resource == ResourceType::POD)
    };
    assert_eq!(instances.iter().filter(has_led).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_dead_leaders_slow_create_delays_no_standby_and_makes_no_second_pod() {
    let (server, leader, standby) = leader_and_standby().await;
    let _webhook = leader
        .faults
        .inject(|request| is_pod_create(request).then_some(Fault::Hold(33 * SECOND)));
    create_set(&server, 1);
    lease_writes(&leader, 4).await;
    leader.task.abort();
    assert!(until_led_by(&server, "second").await < 20 * SECOND);
    assert_eq!([settled_pods(&server).await, pod_writes(&standby)], [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_won_while_stopping_is_released() {
    for fault in [Fault::Hold(SECOND), Fault::LoseReply] {
        let server = FakeServer::new();
        let instance = start(&server, "first");
        let _slow = instance
            .faults
            .inject(move |request| (request.verb == Verb::Create).then(|| fault.clone()));
        // It claims a missing Lease once any holder must have stopped.
        tokio::time::sleep(10 * SECOND + SECOND / 2).await;
        instance.stop.send(()).unwrap();
        instance.task.await.unwrap();
        settled_pods(&server).await;
        assert_eq!(lease(&server)["spec"]["holderIdentity"], "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_lease_is_taken_up_without_another_list_of_pods() {
    let (server, leader, standby) = leader_and_standby().await;
    standby.task.abort();
    // A cache that fits into one page is quicker to list.
    create_set(&server, 503);
    let faults = Faults::new();
    let both = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .leader_election(LeaderElection::new("both"))
        .controller(JobController::new())
        .controller(ReplicaSetController::new());
    let _both = tokio::spawn(both.build(&mut Registry::default()).run(std::future::pending()));
    assert_eq!(settled_pods(&server).await, 503);

    // The last leader's last pods are on their way to the shared cache when its Lease is won.
    let stall = faults.stall_watches(&ResourceType::POD);
    let key = ObjectKey::new("a", "w");
    server
        .handle(&Request::merge_patch(
            &ResourceType::REPLICA_SET,
            &key,
            &json!({"spec": {"replicas": 505}}),
        ))
        .unwrap();
    assert_eq!(settled_pods(&server).await, 505);
    leader.stop.send(()).unwrap();
    until_led_by(&server, "both").await;
    assert!(timeout(SECOND, settled_pods(&server)).await.is_err());
    drop(stall);

    assert_eq!(settled_pods(&server).await, 505);
    let is_full_list = |request: &Request| matches!(&request.verb, Verb::List(options) if options.limit != Some(1) && options.continue_token.is_none());
    let requests: Vec<_> = faults.log().into_iter().map(|one| one.request).collect();
    assert!(
        requests
            .iter()
            .any(|request| request.resource == ResourceType::REPLICA_SET)
    );
    let about_pods: Vec<_> = requests
        .iter()
        .filter(|request| request.resource == ResourceType::POD)
        .collect();
    assert_eq!(
        about_pods
            .iter()
            .filter(|request| is_full_list(request) || request.is_write())
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_has_lost_its_lease_lists_again_though_no_watch_broke() {
    let server = FakeServer::new();
    create_set(&server, 503);
    let leader = start(&server, "first");
    assert_eq!(settled_pods(&server).await, 503);
    let first_pages = || {
        pod_requests(
            &leader,
            |verb| matches!(verb, Verb::List(options) if options.limit != Some(1) && options.continue_token.is_none()),
        )
    };
    let before = first_pages();
    let no_renewals = leader.faults.inject(|request| {
        (request.resource == ResourceType::LEASE).then(|| Fault::Refuse(ApiError::new(500, "", "etcd is down")))
    });
    settled_pods(&server).await;
    drop(no_renewals);
    scale(&server, 504);
    assert_eq!([settled_pods(&server).await, first_pages()], [504, before + 1]);
}

#[tokio::test(start_paused = true)]
async fn two_job_controllers_register_each_metric_once() {
    let mut registry = Registry::default();
    let server = FakeServer::new();
    let manager = Manager::new(server.clone()).controller(JobController::new());
    let runtime = manager
        .controller(JobController::new().managed_by("a/b"))
        .build(&mut registry);
    let _running = tokio::spawn(runtime.run(std::future::pending()));
    for manager in ["kubernetes.io/job-controller", "a/b"] {
        let metadata = json!({"metadata": {"namespace": "a", "name": &manager[..1]}});
        server
            .create(&ResourceType::JOB, merged(job(json!({"managedBy": manager})), metadata))
            .unwrap();
    }
    assert_eq!(settled_pods(&server).await, 2);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines.windows(2).find(|pair| pair[0] == pair[1]), None);
}

#[test]
fn timings_under_which_leaders_could_overlap_are_refused() {
    for (lease, renew, retry, valid) in [
        (15, 10, 2, true),
        (10, 10, 2, false),
        (15, 6, 5, false),
        (15, 10, 0, false),
    ] {
        assert_eq!(
            LeaderElection::new("a")
                .timings(lease * SECOND, renew * SECOND, retry * SECOND)
                .is_ok(),
            valid
        );
    }
}

fn start_warm(server: &FakeServer, name: &str) -> Instance {
    start_with(server, name, LeaderElection::new(name).warm_standby())
}

async fn leader_and_warm_standby() -> (FakeServer, Instance, Instance) {
    pair_started_by(start_warm).await
}

fn pod_requests(instance: &Instance, is_counted: impl Fn(&Verb) -> bool) -> usize {
    let requests = instance.faults.log().into_iter().map(|one| one.request);
    requests
        .filter(|request| request.resource == ResourceType::POD && is_counted(&request.verb))
        .count()
}

fn pod_lists(instance: &Instance) -> usize {
    pod_requests(instance, |verb| matches!(verb, Verb::List(_)))
}

fn pod_writes(instance: &Instance) -> usize {
    pod_requests(instance, |verb| matches!(verb, Verb::Create | Verb::Delete))
}

fn scale(server: &FakeServer, replicas: u32) {
    let patch = json!({"spec": {"replicas": replicas}});
    let request = Request::merge_patch(&ResourceType::REPLICA_SET, &ObjectKey::new("a", "w"), &patch);
    server.handle(&request).unwrap();
}

impl Instance {
    async fn step_down(self) {
        self.stop.send(()).unwrap();
        self.task.await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_warm_standby_takes_over_from_a_leader_that_steps_down_without_asking_the_server() {
    let (server, leader, standby) = leader_and_warm_standby().await;
    create_set(&server, 3);
    assert_eq!(settled_pods(&server).await, 3);
    let lists = pod_lists(&standby);
    leader.step_down().await;
    scale(&server, 4);
    assert_eq!(settled_pods(&server).await, 4);
    assert_eq!([pod_lists(&standby), pod_writes(&standby)], [lists, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_warm_standby_whose_watch_lags_doubles_no_pod() {
    for crashes in [false, true] {
        let (server, leader, standby) = leader_and_warm_standby().await;
        let _lag = standby.faults.stall_watches(&ResourceType::POD);
        create_set(&server, 3);
        assert_eq!(settled_pods(&server).await, 3);
        if crashes {
            leader.task.abort();
        } else {
            leader.step_down().await;
        }
        until_led_by(&server, "second").await;
        assert_eq!([settled_pods(&server).await, pod_writes(&standby)], [3, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_has_not_seen_its_own_writes_leaves_no_versions() {
    let (server, leader, standby) = leader_and_warm_standby().await;
    let _lags = [&leader, &standby].map(|one| one.faults.stall_watches(&ResourceType::POD));
    create_set(&server, 3);
    assert_eq!(settled_pods(&server).await, 3);
    leader.step_down().await;
    assert_eq!([settled_pods(&server).await, pod_writes(&standby)], [3, 0]);
}

#[tokio::test(start_paused = true)]
async fn versions_from_before_the_last_leader_are_not_believed() {
    let server = FakeServer::new();
    create_set(&server, 1);
    let first = start_warm(&server, "first");
    settled_pods(&server).await;
    first.step_down().await;
    // This one leaves no versions of its own.
    let cold = start(&server, "cold");
    until_led_by(&server, "cold").await;
    let standby = start_warm(&server, "second");
    settled_pods(&server).await;

    let _lag = standby.faults.stall_watches(&ResourceType::POD);
    scale(&server, 3);
    settled_pods(&server).await;
    cold.step_down().await;
    assert_eq!([settled_pods(&server).await, pod_writes(&standby)], [3, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_create_may_yet_be_stored_leaves_no_versions() {
    let (server, leader, standby) = leader_and_warm_standby().await;
    let _lags = [&leader, &standby].map(|one| one.faults.stall_watches(&ResourceType::POD));
    let mut lost = Some(Fault::LoseRequest);
    let _lost_and_then_refused = leader.faults.inject(move |request| {
        is_pod_create(request).then(|| {
            lost.take()
                .unwrap_or(Fault::Refuse(ApiError::new(403, "Forbidden", "no")))
        })
    });
    create_set(&server, 1);
    tokio::time::sleep(5 * SECOND).await;
    let late = leader
        .faults
        .log()
        .into_iter()
        .find(|one| is_pod_create(&one.request))
        .unwrap();
    server.handle(&late.request).unwrap();
    leader.step_down().await;
    assert_eq!([settled_pods(&server).await, pod_writes(&standby)], [1, 0]);
}
