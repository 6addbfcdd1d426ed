//! A custom resource, a child for it, and a server with one operator.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use oarsman_backend_fake::{FakeServer, Faults};
use oarsman_core::{Manager, ObjectKey, Propagation, Registry, Request, ResourceType};
use oarsman_reconciler::{Child, Context, Error, ParentReconciler};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

#[derive(Clone, Debug, Serialize, Deserialize, CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(status = "WidgetStatus", schema = "disabled")]
pub struct WidgetSpec {
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WidgetStatus {
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
    pub seen: Option<String>,
}

/// A ConfigMap with the widget's name and text.
pub struct Page;

impl Child<Widget> for Page {
    type Object = ConfigMap;

    async fn desired_child(&self, _: &Context, widget: &Widget) -> Result<Option<ConfigMap>, Error> {
        let page = json!({"metadata": {"name": widget.name_any()}, "data": {"text": widget.spec.text}});
        Ok(Some(serde_json::from_value(page)?))
    }
}

pub fn widgets() -> ResourceType {
    ResourceType::of::<Widget>()
}

pub fn maps() -> ResourceType {
    ResourceType::of::<ConfigMap>()
}

pub fn key(name: &str) -> ObjectKey {
    ObjectKey::new("app", name)
}

/// Time is paused, so this returns as soon as nothing is left to do.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(60)).await;
}

#[derive(Default)]
pub struct Rig {
    pub server: FakeServer,
    /// Between the running operator and the server.
    pub faults: Faults,
    running: JoinSet<()>,
}

impl Rig {
    /// With one widget, `w`, whose text is `one`.
    pub fn new() -> Self {
        let rig = Self::default();
        rig.create(&widgets(), "w", json!({"spec": {"text": "one"}}));
        rig
    }

    /// Kills the operator before it, and begins a new log of requests.
    pub async fn start(&mut self, operator: ParentReconciler<Widget>) {
        self.running.shutdown().await;
        self.faults = Faults::new();
        self.running.spawn(self.run(operator));
        settle().await;
    }

    pub fn run(&self, operator: ParentReconciler<Widget>) -> impl Future<Output = ()> + use<> {
        let manager = Manager::new(self.faults.wrap(self.server.clone())).clock(self.server.clock());
        manager
            .controller(operator)
            .build(&mut Registry::default())
            .run(std::future::pending())
    }

    pub fn create(&self, resource: &ResourceType, name: &str, mut object: Value) {
        json_patch::merge(&mut object, &json!({"metadata": {"namespace": "app", "name": name}}));
        self.server.create(resource, object).unwrap();
    }

    pub fn get(&self, resource: &ResourceType, name: &str) -> Value {
        self.server.get(resource, &key(name)).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        self.get(&widgets(), "w")["status"].clone()
    }

    pub async fn patch(&self, resource: &ResourceType, name: &str, patch: Value) {
        self.server
            .handle(&Request::merge_patch(resource, &key(name), &patch))
            .unwrap();
        settle().await;
    }

    pub async fn set_text(&self, text: &str) {
        self.patch(&widgets(), "w", json!({"spec": {"text": text}})).await;
    }

    pub async fn delete(&self, resource: &ResourceType, name: &str) {
        let object = self.get(resource, name);
        let uid = object["metadata"]["uid"].as_str().unwrap();
        let request = Request::delete(resource, &key(name), uid, Propagation::Background);
        self.server.handle(&request).unwrap();
        settle().await;
    }

    pub fn count(&self, is_counted: impl Fn(&Request) -> bool) -> usize {
        self.faults.log().iter().filter(|one| is_counted(&one.request)).count()
    }

    pub fn has_warning(&self, reason: &str, words: &str) -> bool {
        self.server.list(&ResourceType::EVENT).iter().any(|event| {
            event["type"] == "Warning" && event["reason"] == reason && event["message"].to_string().contains(words)
        })
    }
}
