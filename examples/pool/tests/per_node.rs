//! What core does for any workload, shown on one that is cluster-scoped, follows nodes and has a finalizer on its pods.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use oarsman_backend_fake::FakeServer;
use oarsman_core::cache::Cache;
use oarsman_core::controller::{
    Candidates, Membership, Owner, Ownership, Plan, Settled, View, Watches, Workload, WorkloadController, Write,
};
use oarsman_core::object::{Meta, Template, Time};
use oarsman_core::pods::{Pod, PodDraft};
use oarsman_core::{ApiClient, Manager, ObjectKey, Registry, Request, ResourceType, WatchRequest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const POD: &ResourceType = &ResourceType::POD;
const FINALIZER: &str = "example.com/tracking";

#[derive(Deserialize)]
struct Spec {
    template: Template,
    #[serde(default, rename = "spare")]
    _spare: u32,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    pods: usize,
    failed: usize,
}

struct Agents {
    pods: Cache<Pod>,
    nodes: Cache<Meta>,
}

struct Snapshot {
    pods: Candidates<Pod>,
    nodes: Vec<Arc<Meta>>,
}

impl Workload for Agents {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Decision = ();
    type Memory = ();

    fn resource() -> ResourceType {
        ResourceType::cluster_scoped("example.com/v1", "Agent", "agents")
    }

    fn observe(&self, _: &Owner<Spec, Status>, view: &View) -> Snapshot {
        Snapshot {
            pods: view.children(&self.pods, Settled::Read),
            nodes: self.nodes.all(),
        }
    }

    fn plan(agent: &Owner<Spec, Status>, snapshot: &Snapshot, (): &mut (), _: Time) -> Plan<Status> {
        let pods = Ownership::plan(&agent.meta, &snapshot.pods, |_| Membership::Member);
        let mut plan = Plan::new(Status {
            pods: pods.members.len(),
            failed: 0,
        });
        plan.own(POD, &pods);
        for node in &snapshot.nodes {
            if pods.members.iter().all(|pod| pod.name() != node.name()) {
                let mut draft = PodDraft::new(&agent.spec.template, &agent.meta);
                draft.finalizers.push(FINALIZER.into());
                let key = ObjectKey::new("default", node.name());
                plan.send([Write::create(POD.clone(), key, move |key, owner| {
                    draft.to_json(key, owner)
                })]);
            }
        }
        plan
    }
}

fn start(spare: Value) -> FakeServer {
    let server = FakeServer::new();
    let make = |watches: &mut Watches<Agents>| {
        let pods = watches.children(POD, |_, _| Membership::Member);
        watches.follow_finalizer(&pods, FINALIZER);
        Agents {
            pods,
            nodes: watches.dependency(&ResourceType::NODE),
        }
    };
    let manager = Manager::new(server.clone())
        .clock(server.clock())
        .controller(WorkloadController::new(make));
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    let template =
        json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "main", "image": "v1"}]}});
    let agent = json!({"metadata": {"name": "a"}, "spec": {"template": template, "spare": spare}});
    server.create(&Agents::resource(), agent).unwrap();
    server
}

/// Waits until no pod has changed for ten minutes, and returns the agent.
async fn settled(server: &FakeServer) -> Value {
    let mut changes = server.watch(WatchRequest::new(POD, "")).await.unwrap();
    while tokio::time::timeout(Duration::from_secs(600), changes.next())
        .await
        .is_ok()
    {}
    server
        .get(&Agents::resource(), &ObjectKey::new("", "a"))
        .unwrap_or_default()
}

fn add_node(server: &FakeServer) {
    server
        .create(&ResourceType::NODE, json!({"metadata": {"name": "n"}}))
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_node_and_then_its_pod_wake_the_owner_and_a_count_of_zero_is_written() {
    let server = start(json!(0));
    settled(&server).await;
    add_node(&server);
    assert_eq!(settled(&server).await["status"], json!({"pods": 1, "failed": 0}));
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_an_owner_that_has_gone_lose_the_finalizer_and_go() {
    let server = start(json!(0));
    add_node(&server);
    let uid = settled(&server).await["metadata"]["uid"].clone();
    assert_eq!(server.list(POD)[0]["metadata"]["finalizers"], json!([FINALIZER]));
    let key = ObjectKey::new("", "a");
    server
        .handle(&Request::delete_by_uid(
            &Agents::resource(),
            &key,
            uid.as_str().unwrap(),
        ))
        .unwrap();
    settled(&server).await;
    assert_eq!(server.list(POD), Vec::<Value>::new());
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_cannot_be_decoded_gets_an_event_that_names_the_field() {
    let server = start(json!("many"));
    settled(&server).await;
    let event = &server.list(&ResourceType::EVENT)[0];
    assert_eq!(event["reason"], "DecodeFailed");
    assert!(event["message"].as_str().unwrap().contains("spec.spare"), "{event}");
}

#[tokio::test(start_paused = true)]
async fn an_orphan_of_any_namespace_is_adopted() {
    let server = start(json!(0));
    settled(&server).await;
    let spec = json!({"containers": [{"name": "main", "image": "v1"}]});
    server
        .create(
            POD,
            json!({"metadata": {"namespace": "other", "name": "orphan"}, "spec": spec}),
        )
        .unwrap();
    assert_eq!(settled(&server).await["status"]["pods"], 1);
}
