//! The operator on the fake server, with oarsman's own controllers and a scripted kubelet, on paused time.

use std::time::Duration;

use database_operator::{Database, operator};
use k8s_openapi::api::core::v1::Secret;
use oarsman_backend_fake::{FakeServer, Fate, Faults, Kubelet};
use oarsman_core::{Manager, ObjectKey, Propagation, Registry, Request, ResourceType, Verb};
use oarsman_job::JobController;
use oarsman_statefulset::StatefulSetController;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Cluster {
    server: FakeServer,
    /// Between the operator and the server.
    faults: Faults,
    inventory: TempDir,
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("shop", name)
}

/// Time is paused, so this returns as soon as nothing is left to do.
async fn settle() {
    tokio::time::sleep(Duration::from_secs(120)).await;
}

impl Cluster {
    async fn with_the_sample() -> Self {
        let server = FakeServer::new();
        let faults = Faults::new();
        let inventory = TempDir::new().unwrap();
        let manager = Manager::new(server.clone())
            .clock(server.clock())
            .controller(JobController::new())
            .controller(StatefulSetController::new())
            .controller_with_client(operator(inventory.path().into()), faults.wrap(server.clone()));
        tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
        tokio::spawn(Kubelet::new(server.clone(), server.clock()).run(|pod| {
            let is_migration = pod["spec"]["restartPolicy"] == "Never";
            if is_migration { Fate::Succeed } else { Fate::Ready }.into()
        }));

        let mut sample: Value = serde_saphyr::from_str(include_str!("../sample.yaml")).unwrap();
        sample["metadata"]["namespace"] = "shop".into();
        server.create(&ResourceType::of::<Database>(), sample).unwrap();
        settle().await;
        Self {
            server,
            faults,
            inventory,
        }
    }

    async fn ready() -> Self {
        let cluster = Self::with_the_sample().await;
        cluster.create_settings().await;
        cluster
    }

    async fn create_settings(&self) {
        let secret = json!({"metadata": {"namespace": "shop", "name": "orders-settings"}});
        self.server.create(&ResourceType::of::<Secret>(), secret).unwrap();
        settle().await;
    }

    async fn patch(&self, resource: &ResourceType, name: &str, patch: &Value) {
        self.server
            .handle(&Request::merge_patch(resource, &key(name), patch))
            .unwrap();
        settle().await;
    }

    async fn delete(&self, resource: &ResourceType, name: &str) {
        let object = self.server.get(resource, &key(name)).unwrap();
        let uid = object["metadata"]["uid"].as_str().unwrap();
        let request = Request::delete(resource, &key(name), uid, Propagation::Background);
        self.server.handle(&request).unwrap();
        settle().await;
    }

    fn status(&self) -> Value {
        self.server.list(&ResourceType::of::<Database>())[0]["status"].clone()
    }

    fn reason(&self) -> Value {
        self.status()["conditions"][0]["reason"].clone()
    }

    fn password(&self) -> Value {
        self.server
            .get(&ResourceType::of::<Secret>(), &key("orders-password"))
            .unwrap()["data"]
            .clone()
    }

    fn migrations(&self) -> usize {
        let requests = self.faults.log().into_iter().map(|exchange| exchange.request);
        requests
            .filter(|request| request.resource == ResourceType::JOB && request.verb == Verb::Create)
            .count()
    }
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_its_settings_and_then_becomes_ready() {
    let cluster = Cluster::with_the_sample().await;
    assert_eq!(cluster.reason(), "NoSettings");
    cluster.create_settings().await;
    assert_eq!(cluster.reason(), "Reconciled");
    assert_eq!(cluster.status()["readyReplicas"], 2);
    assert_eq!(cluster.status()["schemaVersion"], 1);
}

#[tokio::test(start_paused = true)]
async fn new_settings_restart_the_servers_and_keep_the_password() {
    let cluster = Cluster::ready().await;
    let server_uid = || cluster.server.get(&ResourceType::POD, &key("orders-0")).unwrap()["metadata"]["uid"].clone();
    let uid = server_uid();
    let password = cluster.password();
    let settings = json!({"data": {"CACHE": "MUc="}});
    cluster
        .patch(&ResourceType::of::<Secret>(), "orders-settings", &settings)
        .await;
    assert_ne!(server_uid(), uid);
    assert_eq!(cluster.password(), password);
    assert_eq!(cluster.reason(), "Reconciled");
}

#[tokio::test(start_paused = true)]
async fn each_schema_version_gets_one_migration() {
    let cluster = Cluster::ready().await;
    cluster.delete(&ResourceType::JOB, "orders-migrate").await;
    assert_eq!(cluster.migrations(), 1);
    for version in [2, 3] {
        let spec = json!({"spec": {"schemaVersion": version}});
        cluster.patch(&ResourceType::of::<Database>(), "orders", &spec).await;
        assert_eq!(cluster.migrations(), version);
        assert_eq!(cluster.status()["schemaVersion"], version);
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_stays_until_the_inventory_has_been_cleaned_up() {
    let cluster = Cluster::ready().await;
    let entry = cluster
        .inventory
        .path()
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(std::fs::read_to_string(&entry).unwrap(), "orders.shop\n");
    // A folder in its place makes the removal fail.
    std::fs::remove_file(&entry).unwrap();
    std::fs::create_dir(&entry).unwrap();
    cluster.delete(&ResourceType::of::<Database>(), "orders").await;
    assert_eq!(cluster.reason(), "FinalizeFailed");
    assert_eq!(cluster.server.list(&ResourceType::STATEFUL_SET).len(), 1);

    std::fs::remove_dir(&entry).unwrap();
    std::fs::write(&entry, "").unwrap();
    settle().await;
    assert!(!entry.exists());
    assert!(cluster.server.list(&ResourceType::of::<Database>()).is_empty());
    assert!(cluster.server.list(&ResourceType::POD).is_empty());
}
