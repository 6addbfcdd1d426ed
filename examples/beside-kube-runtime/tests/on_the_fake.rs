//! Programs on kube-rs, tested on the fake server and on paused time.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, PostParams};
use kube::runtime::events;
use kube::runtime::wait::await_condition;
use oarsman_backend_fake::{FakeServer, Fault, Faults};
use oarsman_core::{ObjectKey, Request, ResourceType};
use oarsman_example_beside_kube_runtime::{announce, mirror, pods_by_node, run_as_leader, start_recorder};
use serde_json::json;
use tokio::time::{Instant, timeout};

fn maps(server: &FakeServer, namespace: &str) -> Api<ConfigMap> {
    Api::namespaced(server.kube_client(), namespace)
}

async fn create(server: &FakeServer, name: &str) -> ConfigMap {
    let map = serde_json::from_value(json!({"metadata": {"name": name}, "data": {"a": "1"}})).unwrap();
    maps(server, "default")
        .create(&PostParams::default(), &map)
        .await
        .unwrap()
}

async fn until(api: Api<ConfigMap>, name: &str, holds: fn(Option<&ConfigMap>) -> bool) {
    let wait = timeout(Duration::from_secs(3600), await_condition(api, name, holds));
    wait.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_plain_controller_retries_after_five_minutes_and_cleans_up_by_its_finalizer() {
    let server = FakeServer::new();
    let faults = Faults::new();
    let mut lost = Some(Fault::LoseRequest);
    let _first_copy = faults.inject(move |request| lost.take_if(|_| request.key.namespace() == "archive"));
    tokio::spawn(mirror::run(server.kube_client_with(&faults)));

    let start = Instant::now();
    create(&server, "a").await;
    until(maps(&server, "archive"), "a", |copy| copy.is_some()).await;
    assert_eq!(start.elapsed().as_secs(), 300);

    maps(&server, "default")
        .delete("a", &DeleteParams::default())
        .await
        .unwrap();
    until(maps(&server, "default"), "a", |original| original.is_none()).await;
    assert!(server.list(&ResourceType::of::<ConfigMap>()).is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_works_and_the_other_takes_over() {
    let server = FakeServer::new();
    let first = tokio::spawn(run_as_leader(server.kube_client(), "first", server.clock()));
    create(&server, "a").await;
    until(maps(&server, "archive"), "a", |copy| copy.is_some()).await;

    let second = Faults::new();
    tokio::spawn(run_as_leader(
        server.kube_client_with(&second),
        "second",
        server.clock(),
    ));
    create(&server, "b").await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(second.log().iter().all(|one| one.request.resource.kind() == "Lease"));

    first.abort();
    create(&server, "c").await;
    until(maps(&server, "archive"), "c", |copy| copy.is_some()).await;
}

#[tokio::test(start_paused = true)]
async fn the_index_follows_the_pods() {
    let server = FakeServer::new();
    let create_pod = |name: &str, node: &str| {
        let spec = json!({"nodeName": node, "containers": [{"name": "c", "image": "i"}]});
        let pod = json!({"metadata": {"namespace": "default", "name": name}, "spec": spec});
        server.create(&ResourceType::POD, pod).unwrap()
    };
    let pod = create_pod("a", "north");
    create_pod("b", "south");
    let by_node = pods_by_node(server.kube_client()).await;
    assert_eq!(by_node.get("north").len(), 1);

    create_pod("c", "south");
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
    let key = ObjectKey::new("default", "a");
    let at_once = Request::new(
        oarsman_core::Verb::Delete,
        &ResourceType::POD,
        &key,
        options.to_string(),
    );
    server.handle(&at_once).unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!([by_node.get("north").len(), by_node.get("south").len()], [0, 2]);
}

#[tokio::test(start_paused = true)]
async fn events_do_not_collide_while_time_stands_still() {
    let server = FakeServer::new();
    let map = create(&server, "a").await;
    let recorders = [(); 2].map(|()| start_recorder(server.kube_client(), server.clock()));
    for recorder in &recorders {
        announce(recorder, &map);
    }
    for recorder in &recorders {
        recorder.flushed().await;
    }
    assert_eq!(server.list(&ResourceType::EVENT).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn kube_runtimes_own_recorder_works_too() {
    let server = FakeServer::new();
    let map = create(&server, "a").await;
    let recorder = events::Recorder::new(server.kube_client(), "mirror".into());
    for reason in ["First", "Second", "Second"] {
        let event = events::Event {
            type_: events::EventType::Normal,
            reason: reason.into(),
            note: None,
            action: "Mirror".into(),
            secondary: None,
        };
        recorder
            .publish(&event, &kube::Resource::object_ref(&map, &()))
            .await
            .unwrap();
    }
    assert_eq!(
        server
            .list(&ResourceType::of::<k8s_openapi::api::events::v1::Event>())
            .len(),
        2
    );
}
