//! Leader election, stopping and health, with exact timing on the paused clock.

use std::time::Duration;

use futures::StreamExt;
use futures::channel::oneshot;
use oarsman_backend_fake::{FakeServer, Fault, Faults};
use oarsman_core::{
    ApiClient, ApiError, Health, LeaderElection, Manager, ObjectKey, Registry, Request, ResourceType, Verb,
    WatchRequest,
};
use oarsman_replicaset::ReplicaSetController;
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{merged, replica_set};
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
    let (faults, (stop, stopped)) = (Faults::new(), oneshot::channel());
    let manager = Manager::new(faults.wrap(server.clone())).clock(server.clock()).seed(name.len() as u64);
    let runtime = manager
        .leader_election(LeaderElection::new(name))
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
    let (start, mut changes) =
        (Instant::now(), server.watch(WatchRequest::new(&ResourceType::LEASE, "")).await.unwrap());
    let key = ObjectKey::new("kube-system", "oarsman-replicaset");
    while server.get(&ResourceType::LEASE, &key).is_none_or(|lease| lease["spec"]["holderIdentity"] != holder) {
        timeout(60 * SECOND, changes.next()).await.unwrap();
        assert!(start.elapsed() < 60 * SECOND, "{holder} never led");
    }
    start.elapsed()
}

async fn leader_and_standby() -> (FakeServer, Instance, Instance) {
    let server = FakeServer::new();
    let leader = start(&server, "first");
    until_led_by(&server, "first").await;
    let standby = start(&server, "second");
    assert!(timeout(40 * SECOND, until_led_by(&server, "second")).await.is_err());
    (server, leader, standby)
}

fn create_set(server: &FakeServer, replicas: u32) {
    server
        .create(
            &ResourceType::REPLICA_SET,
            merged(replica_set(replicas, json!({})), json!({"metadata": {"namespace": "a"}})),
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
        standby.faults.log().iter().all(|one| one.request.resource == ResourceType::LEASE && !one.request.is_write())
    );

    let _slow =
        leader.faults.inject(|request| (request.resource == ResourceType::POD).then_some(Fault::Delay(3 * SECOND)));
    create_set(&server, 20);
    server.watch(WatchRequest::new(&ResourceType::POD, "")).await.unwrap().next().await;
    leader.stop.send(()).unwrap();
    leader.task.await.unwrap();
    assert_eq!(leader.faults.log().last().unwrap().request.resource, ResourceType::LEASE);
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
    let delete = || server.handle(&Request::new(Verb::Delete, &ResourceType::LEASE, &key, "{}")).unwrap();
    delete();
    assert!(until_led_by(&server, "first").await < 3 * SECOND);
    assert!(timeout(40 * SECOND, until_led_by(&server, "second")).await.is_err());
    leader.task.abort();
    delete();
    assert!((15 * SECOND..20 * SECOND).contains(&until_led_by(&server, "second").await));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_waited_past_the_deadline_is_not_sent() {
    let server = FakeServer::new();
    let (faults, manager) =
        (Faults::new(), |faults: &Faults| Manager::new(faults.wrap(server.clone())).clock(server.clock()));
    let _slow = faults.inject(|request| {
        (request.verb == Verb::Create && request.resource == ResourceType::POD).then_some(Fault::Delay(SECOND))
    });
    let runtime =
        manager(&faults).leader_election(LeaderElection::new("first")).controller(ReplicaSetController::new());
    let mut leader = Box::pin(runtime.build(&mut Registry::default()).run(std::future::pending()));
    create_set(&server, 50);
    assert!(timeout(SECOND * 7 / 2, &mut leader).await.is_err());

    // The leader is frozen, with creates waiting to be sent, while another fills the set.
    let _standby = start(&server, "second");
    assert_eq!(settled_pods(&server).await, 50);
    assert!(timeout(60 * SECOND, &mut leader).await.is_err());
    let pods = server.list(&ResourceType::POD);
    assert_eq!((pods.len(), pods.iter().filter(|pod| pod.is_active()).count()), (50, 50));
}

#[tokio::test(start_paused = true)]
async fn a_leader_outlives_an_outage_and_a_cache_that_stays_dead_fails_the_health_check() {
    let server = FakeServer::new();
    let leader = start(&server, "first");
    create_set(&server, 1);
    assert_eq!(settled_pods(&server).await, 1);
    let outage = leader.faults.inject(|_| Some(Fault::Refuse(ApiError::Unreachable("down".into()))));
    leader.faults.break_watches(&ResourceType::POD, ApiError::new(410, "Expired", "too old"));
    tokio::time::advance(SECOND).await;
    for _ in 0..6 {
        settled_pods(&server).await;
    }
    assert_eq!((leader.health.faults().len(), leader.health.unready().is_empty()), (0, false));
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

#[test]
fn timings_under_which_leaders_could_overlap_are_refused() {
    for (lease, renew, retry, valid) in [(15, 10, 2, true), (10, 10, 2, false), (15, 6, 5, false), (15, 10, 0, false)] {
        assert_eq!(LeaderElection::new("a").timings(lease * SECOND, renew * SECOND, retry * SECOND).is_ok(), valid);
    }
}
