//! The pool controller, and with it core's loop, on the fake server in paused time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use oarsman_backend_fake::{FakeServer, Fate, Fault, Faults, Kubelet};
use oarsman_core::controller::{ToExplain, Workload};
use oarsman_core::{
    ApiClient, ApiError, Client, Controller, Manager, ObjectKey, Registry, Request, ResourceType, Verb, WatchRequest,
};
use oarsman_example_pool::{Pools, controller};
use serde_json::{Value, json};
use tokio::time::timeout;

const POD: &ResourceType = &ResourceType::POD;

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "main", "image": "v1"}]}})
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

fn server_with_pool(size: usize) -> FakeServer {
    let server = FakeServer::new();
    let spec = json!({"size": size, "selector": {"matchLabels": {"app": "a"}}, "template": template()});
    server
        .create(
            &Pools::resource(),
            json!({"metadata": {"namespace": "default", "name": "p"}, "spec": spec}),
        )
        .unwrap();
    server
}

fn add_orphan(server: &FakeServer) {
    let mut pod = template();
    pod["metadata"]["namespace"] = "default".into();
    pod["metadata"]["name"] = "orphan".into();
    server.create(POD, pod).unwrap();
}

/// Starts the controller behind `faults`, and a kubelet that makes every pod ready.
fn start(server: &FakeServer, faults: &Faults) {
    let manager = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .seed(1)
        .controller(controller());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    tokio::spawn(Kubelet::new(server.clone(), server.clock()).run(|_| Fate::Ready.into()));
}

/// Waits until no pod has changed for ten minutes, and returns the pool's status.
async fn settled(server: &FakeServer) -> Value {
    let mut changes = server.watch(WatchRequest::new(POD, "")).await.unwrap();
    while timeout(Duration::from_secs(600), changes.next()).await.is_ok() {}
    server.get(&Pools::resource(), &key("p")).unwrap()["status"].clone()
}

fn count_creations(server: &FakeServer) -> Arc<AtomicUsize> {
    let created = Arc::new(AtomicUsize::new(0));
    let counter = created.clone();
    server.on_write(move |write| {
        if write.resource == *POD && write.before.is_none() {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    created
}

#[tokio::test(start_paused = true)]
async fn a_pool_follows_its_size() {
    let server = server_with_pool(3);
    start(&server, &Faults::new());
    assert_eq!(
        settled(&server).await,
        json!({"observedGeneration": 1, "pods": 3, "ready": 3})
    );

    server
        .handle(&Request::merge_patch(
            &Pools::resource(),
            &key("p"),
            &json!({"spec": {"size": 1}}),
        ))
        .unwrap();
    assert_eq!(
        settled(&server).await,
        json!({"observedGeneration": 2, "pods": 1, "ready": 1})
    );
    assert_eq!(server.list(POD).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_is_adopted_and_released_again_once_it_is_relabelled() {
    let server = server_with_pool(2);
    add_orphan(&server);
    let owners = || server.get(POD, &key("orphan")).unwrap()["metadata"]["ownerReferences"].clone();
    start(&server, &Faults::new());
    settled(&server).await;
    assert_eq!(owners()[0]["kind"], "Pool");
    assert_eq!(server.list(POD).len(), 2);

    server
        .handle(&Request::merge_patch(
            POD,
            &key("orphan"),
            &json!({"metadata": {"labels": {"app": "b"}}}),
        ))
        .unwrap();
    assert_eq!(settled(&server).await["pods"], 2);
    assert_eq!(owners(), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn an_adoption_that_is_refused_is_tried_again_and_no_pod_takes_its_place() {
    let server = server_with_pool(1);
    add_orphan(&server);
    let faults = Faults::new();
    let mut refusals = 0..5;
    let _policy = faults.inject(move |request| {
        let is_refused = request.resource == *POD && request.is_write() && refusals.next().is_some();
        is_refused.then(|| Fault::Refuse(ApiError::new(403, "Forbidden", "no")))
    });
    start(&server, &faults);
    assert_eq!(settled(&server).await["pods"], 1);
    assert_eq!(server.list(POD).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn lost_and_late_replies_make_no_surplus_pod() {
    let server = server_with_pool(20);
    let created = count_creations(&server);
    let faults = Faults::new();
    let mut troubles = [
        Some(Fault::LoseReply),
        None,
        Some(Fault::Straggle),
        Some(Fault::LoseRequest),
        None,
    ]
    .into_iter()
    .cycle();
    let _network = faults.inject(move |request| {
        if request.resource == *POD && request.verb == Verb::Create {
            troubles.next().flatten()
        } else {
            None
        }
    });
    start(&server, &faults);
    assert_eq!(settled(&server).await["ready"], 20);
    assert_eq!(created.load(Ordering::Relaxed), 20);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_planned_while_the_cache_lacks_the_last_writes() {
    let server = server_with_pool(2);
    let faults = Faults::new();
    let stall = faults.stall_watches(POD);
    start(&server, &faults);
    settled(&server).await;
    server
        .handle(&Request::merge_patch(
            &Pools::resource(),
            &key("p"),
            &json!({"spec": {"size": 3}}),
        ))
        .unwrap();
    assert_eq!(settled(&server).await["observedGeneration"], 1);
    assert_eq!(server.list(POD).len(), 2);

    drop(stall);
    assert_eq!(settled(&server).await["pods"], 3);
}

#[tokio::test(start_paused = true)]
async fn explain_says_what_a_sync_would_do_and_only_lists() {
    let server = server_with_pool(3);
    add_orphan(&server);
    let faults = Faults::new();
    let client = Client::new(faults.wrap(server.clone()));
    let explanations = controller()
        .explain(&client, &ToExplain::All, server.clock().now())
        .await
        .unwrap();
    assert_eq!(explanations[&key("p")].state, "0 of 3 ready");
    assert_eq!(explanations[&key("p")].next, ["adopt pod orphan", "create 2 pods"]);
    assert!(
        faults
            .log()
            .iter()
            .all(|exchange| matches!(exchange.request.verb, Verb::List(_)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_sync_that_the_controller_declines_gets_a_warning() {
    let server = FakeServer::new();
    let mut unlabelled = template();
    unlabelled["metadata"] = json!({});
    let spec = json!({"size": 1, "selector": {}, "template": unlabelled});
    let pool = json!({"metadata": {"namespace": "default", "name": "p"}, "spec": spec});
    server.create(&Pools::resource(), pool).unwrap();
    start(&server, &Faults::new());
    settled(&server).await;
    let events = server.list(&ResourceType::EVENT);
    assert_eq!(events[0]["reason"], "FailedCreate");
    assert_eq!(events[0]["message"], "Error creating: unable to create pods, no labels");
}
