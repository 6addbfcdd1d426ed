//! Watches that cannot be resumed. One has expired or, after etcd is restored from a backup, stays silent because it
//! starts from a version that the server has yet to reach.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use oarsman_backend_fake::{FakeServer, Fault, Faults};
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, Bytes, EventStream, Manager, ObjectKey, Registry, Request, ResourceType, Verb,
    WatchRequest,
};
use oarsman_replicaset::ReplicaSetController;
use oarsman_scenarios::objects::{merged, parallel_set, replica_set};
use oarsman_statefulset::StatefulSetController;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};

/// `None` while it is down.
#[derive(Clone)]
struct Restorable(Arc<Mutex<Option<FakeServer>>>);

impl Restorable {
    fn server(&self) -> Result<FakeServer, ApiError> {
        self.0.lock().clone().ok_or(ApiError::Unreachable("down".into()))
    }
}

impl ApiClient for Restorable {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move { self.server()?.send(request).await })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        Box::pin(async move { Ok(self.server()?.watch(request).await.unwrap_or(stream::pending().boxed())) })
    }
}

/// Creates a set, and counts the pods once none has changed for a minute.
async fn pods_after(server: &FakeServer, replicas: u32) -> usize {
    let set = merged(
        replica_set(replicas, json!({})),
        json!({"metadata": {"namespace": "a"}}),
    );
    server.create(&ResourceType::REPLICA_SET, set).unwrap();
    settle(server).await;
    server.list(&ResourceType::POD).len()
}

async fn settle(server: &FakeServer) {
    let mut changes = server.watch(WatchRequest::new(&ResourceType::POD, "")).await.unwrap();
    while timeout(Duration::from_secs(60), changes.next()).await.is_ok() {}
}

/// Runs 50 pods on one server, then swaps in `restored`, whose pods cannot be listed for the first seconds.
async fn restore(restored: &FakeServer) {
    let first = FakeServer::new();
    let faults = Faults::new();
    let storage = Restorable(Arc::new(Mutex::new(Some(first.clone()))));
    let manager = Manager::new(faults.wrap(storage.clone())).clock(first.clock());
    let runtime = manager
        .controller(ReplicaSetController::new())
        .build(&mut Registry::default());
    let health = runtime.health();
    tokio::spawn(runtime.run(std::future::pending()));
    assert_eq!(pods_after(&first, 50).await, 50);

    *storage.0.lock() = None;
    for resource in [ResourceType::POD, ResourceType::REPLICA_SET] {
        faults.break_watches(&resource, ApiError::no_reply("cut"));
    }
    assert_eq!(
        (pods_after(&FakeServer::new(), 1).await, health.unready().is_empty()),
        (0, false)
    );
    let _slow = faults.inject(|request| {
        (request.resource == ResourceType::POD && !request.is_write()).then_some(Fault::Delay(Duration::from_secs(5)))
    });
    *storage.0.lock() = Some(restored.clone());
    settle(restored).await;
}

#[tokio::test(start_paused = true)]
async fn caches_are_listed_again_when_the_server_has_gone_back_in_time() {
    let restored = FakeServer::seeded(1);
    restore(&restored).await;
    assert_eq!(pods_after(&restored, 3).await, 3);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_done_while_only_one_cache_has_been_listed_again() {
    let restored = FakeServer::seeded(1);
    let manager = Manager::new(restored.clone())
        .clock(restored.clock())
        .controller(ReplicaSetController::new());
    let earlier = tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    assert_eq!(pods_after(&restored, 3).await, 3);
    earlier.abort();
    let pods = restored.list(&ResourceType::POD);
    let mut changes = restored.watch(WatchRequest::new(&ResourceType::POD, "")).await.unwrap();
    restore(&restored).await;
    let mut seen = 0;
    while timeout(Duration::ZERO, changes.next()).await.is_ok() {
        seen += 1;
    }
    assert_eq!((seen, restored.list(&ResourceType::POD)), (pods.len(), pods));
}

#[tokio::test(start_paused = true)]
async fn namesakes_of_two_kinds_both_go_on_after_a_slow_list() {
    let server = FakeServer::new();
    let faults = Faults::new();
    let manager = Manager::new(faults.wrap(server.clone())).clock(server.clock());
    let manager = manager
        .controller(ReplicaSetController::new())
        .controller(StatefulSetController::new());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    settle(&server).await;
    let _slow = faults.inject(|request| (!request.is_write()).then_some(Fault::Delay(Duration::from_secs(90))));
    faults.break_watches(&ResourceType::POD, ApiError::new(410, "Expired", "too old"));
    settle(&server).await;
    let set = merged(parallel_set(2, json!({})), json!({"metadata": {"namespace": "a"}}));
    server.create(&ResourceType::STATEFUL_SET, set).unwrap();
    assert_eq!(pods_after(&server, 3).await, 5);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_done_after_a_watch_has_expired_as_soon_as_it_opened() {
    let server = FakeServer::new();
    let faults = Faults::new();
    let manager = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .controller(ReplicaSetController::new());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    assert_eq!(pods_after(&server, 3).await, 3);
    let expire_watch = async || {
        faults.break_watches(&ResourceType::POD, ApiError::new(410, "Expired", "too old"));
        sleep(Duration::from_millis(10)).await;
    };
    expire_watch().await;
    let no_lists = faults.inject(|request| (!request.is_write()).then(|| Fault::Refuse(ApiError::new(500, "", "no"))));
    expire_watch().await;

    let grow = json!({"spec": {"replicas": 4}});
    let grow = Request::merge_patch(&ResourceType::REPLICA_SET, &ObjectKey::new("a", "w"), &grow);
    server.handle(&grow).unwrap();
    settle(&server).await;
    assert_eq!(server.list(&ResourceType::POD).len(), 3);
    drop(no_lists);
    settle(&server).await;
    assert_eq!(server.list(&ResourceType::POD).len(), 4);
}

/// More pods than fit into one page, so that their cache would catch up by its watch.
const MANY: u32 = 510;

/// It has no leader election, and so no Lease to lose.
async fn run_many_pods(server: &FakeServer) -> Faults {
    let faults = Faults::new();
    let manager = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .controller(ReplicaSetController::new());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    assert_eq!(pods_after(server, MANY).await, MANY as usize);
    faults
}

async fn scale(server: &FakeServer, replicas: u32) {
    let patch = json!({"spec": {"replicas": replicas}});
    let request = Request::merge_patch(&ResourceType::REPLICA_SET, &ObjectKey::new("a", "w"), &patch);
    server.handle(&request).unwrap();
    settle(server).await;
}

fn full_lists_of_pods(faults: &Faults) -> usize {
    let is_full = |verb: &Verb| matches!(verb, Verb::List(options) if options.limit != Some(1));
    let log = faults.log().into_iter().map(|one| one.request);
    log.filter(|request| request.resource == ResourceType::POD && is_full(&request.verb))
        .count()
}

#[tokio::test(start_paused = true)]
async fn a_large_cache_catches_up_after_an_outage_without_a_list() {
    let server = FakeServer::new();
    let faults = run_many_pods(&server).await;
    let lists = full_lists_of_pods(&faults);
    let outage = faults.outage();
    scale(&server, MANY + 1).await;
    drop(outage);
    settle(&server).await;
    let pods = server.list(&ResourceType::POD).len();
    assert_eq!((pods, full_lists_of_pods(&faults)), (MANY as usize + 1, lists));
}

/// In one case the watch ends with no error, as it does when a server stops in good order.
#[tokio::test(start_paused = true)]
async fn a_restore_is_noticed_although_the_versions_have_been_pushed_past_the_caches() {
    for has_outage in [true, false] {
        let server = FakeServer::new();
        let faults = run_many_pods(&server).await;
        let backup = server.backup();
        scale(&server, MANY + 5).await;
        let reached = server.version();

        let outage = has_outage.then(|| faults.outage());
        server.restore(backup);
        let config_maps = ResourceType::namespaced("v1", "ConfigMap", "configmaps");
        while server.version() <= reached {
            let filler = json!({"metadata": {"namespace": "others", "generateName": "filler-"}});
            server.create(&config_maps, filler).unwrap();
        }
        drop(outage);

        scale(&server, MANY + 5).await;
        assert_eq!(server.list(&ResourceType::POD).len(), MANY as usize + 5);
    }
}
