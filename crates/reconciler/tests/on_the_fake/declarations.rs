//! What follows from a reconciler's declarations: its permissions, what it may read, and which refusals replace a child.

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use oarsman_backend_fake::{FakeServer, Fault, Faults};
use oarsman_core::{ApiError, Client, Controller, ObjectKey, Request, ResourceType, Verb};
use oarsman_reconciler::*;
use serde_json::json;

/// A Secret with the parent's data as its labels. It reads a Service if the parent has no data.
struct Copy;

impl Child<ConfigMap> for Copy {
    type Object = Secret;

    async fn desired_child(&self, cx: &Context, parent: &ConfigMap) -> Result<Option<Secret>, Error> {
        if parent.data.is_none() {
            cx.get::<Service>("s").await?;
        }
        Ok(Some(serde_json::from_value(
            json!({"metadata": {"name": "c", "labels": parent.data}}),
        )?))
    }
}

fn operator() -> ParentReconciler<ConfigMap> {
    ParentReconciler::new(
        "copy",
        ChildReconciler::new("copy", Copy).updates(Updates::PatchOrReplace),
    )
    .without_status()
}

fn parent() -> ObjectKey {
    ObjectKey::new("app", "p")
}

fn server_with(data: serde_json::Value) -> FakeServer {
    let server = FakeServer::new();
    let map = json!({"metadata": {"namespace": "app", "name": "p"}, "data": data});
    server.create(&ResourceType::of::<ConfigMap>(), map).unwrap();
    server
}

#[test]
fn permissions_cover_the_parent_the_children_and_what_is_read() {
    let permissions = operator().reads(Reads::all::<Service>()).permissions();
    let rule = |one: &oarsman_core::controller::Permission| {
        format!(
            "{}/{} {}",
            one.resource.plural(),
            one.subresource.unwrap_or_default(),
            one.verbs.join(",")
        )
    };
    assert_eq!(
        permissions.iter().map(rule).collect::<Vec<_>>(),
        [
            "configmaps/ get,list,watch,patch",
            "configmaps/finalizers update",
            "events/ create,patch",
            "secrets/ get,list,watch,create,patch,delete",
            "services/ get,list,watch",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_read_that_was_not_declared_fails_without_a_manager_too() {
    let server = server_with(json!(null));
    let client = Client::new(server.clone());
    let error = operator()
        .reconcile(&client, server.clock(), &parent())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("ParentReconciler::reads"), "{error}");
    let declared = operator().reads(Reads::all::<Service>());
    declared.reconcile(&client, server.clock(), &parent()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn each_of_the_servers_words_for_an_immutable_field_replaces_the_child() {
    for words in [
        "roleRef: Invalid value: cannot change roleRef",
        "parameters: Forbidden: updates to parameters are forbidden.",
        "value: Forbidden: may not be changed in an update.",
    ] {
        let server = server_with(json!({"a": "1"}));
        let faults = Faults::new();
        let client = Client::new(faults.wrap(server.clone()));
        operator().reconcile(&client, server.clock(), &parent()).await.unwrap();
        let _immutable = faults.inject(move |request| {
            let is_update = request.resource == ResourceType::of::<Secret>() && matches!(request.verb, Verb::Patch(_));
            is_update.then(|| Fault::Refuse(ApiError::new(422, "Invalid", words)))
        });
        let edit = Request::merge_patch(
            &ResourceType::of::<ConfigMap>(),
            &parent(),
            &json!({"data": {"a": "2"}}),
        );
        server.handle(&edit).unwrap();
        operator().reconcile(&client, server.clock(), &parent()).await.unwrap();
        assert_eq!(
            server.list(&ResourceType::of::<Secret>())[0]["metadata"]["labels"]["a"],
            "2",
            "{words}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_cannot_be_decoded_gets_an_event_that_names_the_field() {
    let server = server_with(json!({"size": 7}));
    operator()
        .reconcile(&Client::new(server.clone()), server.clock(), &parent())
        .await
        .unwrap_err();
    let event = &server.list(&ResourceType::EVENT)[0];
    assert!(event["message"].as_str().unwrap().contains("data.size"), "{event}");
}
