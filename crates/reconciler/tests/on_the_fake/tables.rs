//! The reconcilers, as tables of objects in and writes out.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use oarsman_backend_fake::{ABSENT, Case, Expect, FakeServer, Fault, Given, uid_of};
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, Bytes, Client, EventStream, EventType, ObjectKey, Request, ResourceType,
    WatchRequest,
};
use oarsman_reconciler::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FINALIZER: &str = "example.com/child";

#[derive(Clone, Debug, Serialize, Deserialize, kube::CustomResource, schemars::JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "WidgetStatus"
)]
struct WidgetSpec {
    data: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct WidgetStatus {
    observed_generation: i64,
    child: Option<String>,
    note: Option<String>,
    conditions: Vec<BTreeMap<String, String>>,
}

/// One ConfigMap `c` in this namespace; as a set, one for each key.
struct Maps(&'static str);

fn map(namespace: &str, name: &str, data: Option<BTreeMap<String, String>>) -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}, "data": data})).unwrap()
}

impl Child<Widget> for Maps {
    type Object = ConfigMap;

    async fn desired_child(&self, cx: &Context, parent: &Widget) -> Result<Option<ConfigMap>, Error> {
        assert!(!cx.is_terminating());
        Ok(parent.spec.data.clone().map(|data| map(self.0, "c", Some(data))))
    }

    fn reflect(&self, _: &Context, parent: &mut Widget, child: Option<&ConfigMap>) {
        assert!(parent.metadata.deletion_timestamp.is_none());
        parent.status.get_or_insert_default().child = child.and_then(|child| child.metadata.name.clone());
    }
}

impl ChildSet<Widget> for Maps {
    type Object = ConfigMap;

    async fn desired_children(&self, _: &Context, parent: &Widget) -> Result<Vec<ConfigMap>, Error> {
        Ok(parent
            .spec
            .data
            .iter()
            .flatten()
            .map(|(name, _)| map(self.0, name, None))
            .collect())
    }

    fn id(&self, child: &ConfigMap) -> String {
        child.metadata.name.clone().unwrap_or_default()
    }
}

fn widget(data: Value, finalizers: &[&str], status: Value) -> Given {
    let metadata = json!({"namespace": "app", "name": "w", "finalizers": finalizers});
    Given::new(
        ResourceType::of::<Widget>(),
        json!({"metadata": metadata, "spec": {"data": data}, "status": status}),
    )
}

fn child(name: &str, own: Value) -> Given {
    let labels = json!({PARENT_UID_LABEL: uid_of("w"), ROLE_LABEL: "map"});
    let fields = json!({"oarsman/applied-fields": r#"{"data":{"old":0}}"#});
    let mut metadata = json!({"namespace": "far", "name": name, "labels": labels, "annotations": fields});
    metadata
        .as_object_mut()
        .unwrap()
        .extend(own.as_object().unwrap().clone());
    Given::new(
        maps(),
        json!({"metadata": metadata, "data": {"old": "1", "theirs": "1"}}),
    )
}

fn maps() -> ResourceType {
    ResourceType::of::<ConfigMap>()
}

fn settled() -> Value {
    json!({"observedGeneration": 1, "child": "c"})
}

fn event(reason: &str) -> Expect {
    Expect::Event(
        if reason.ends_with("Failed") {
            EventType::Warning
        } else {
            EventType::Normal
        },
        reason.into(),
    )
}

fn finalizers(list: &[&str]) -> [Expect; 2] {
    [
        Expect::Update(
            ResourceType::of::<Widget>(),
            "app/w".into(),
            json!({"metadata": {"finalizers": list}}),
        ),
        event("FinalizerPatched"),
    ]
}

fn status(status: Value) -> [Expect; 1] {
    [Expect::Status(ResourceType::of::<Widget>(), "app/w".into(), status)]
}

fn created(key: &str, body: Value) -> [Expect; 2] {
    [Expect::Create(maps(), key.into(), body), event("Created")]
}

fn deleted(key: &str) -> [Expect; 2] {
    [Expect::Delete(maps(), key.into()), event("Deleted")]
}

fn far_child() -> ChildReconciler<Maps, ConfigMap> {
    ChildReconciler::new("map", Maps("far")).with_finalizer(FINALIZER)
}

/// Makes `passes` passes, and returns the last one's result.
async fn check(case: Case, step: impl SubReconciler<Widget>, passes: usize) -> Result<Requeue, Error> {
    let operator = ParentReconciler::new("widget", step);
    let key = ObjectKey::new("app", "w");
    case.run(async |client, clock| {
        for _ in 1..passes {
            operator.reconcile(&client, clock, &key).await?;
        }
        operator.reconcile(&client, clock, &key).await
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn a_child_follows_its_parent_and_a_second_pass_writes_nothing() {
    let data = || json!({"new": "2"});
    let patch = [
        Expect::Update(
            maps(),
            "far/c".into(),
            json!({"data": {"new": "2", "old": null, "theirs": ABSENT}}),
        ),
        event("Updated"),
    ];
    for case in [
        Case::new("no parent"),
        (Case::new("the finalizer comes first")
            .given(widget(data(), &["other/kept"], Value::Null))
            .expect(finalizers(&["other/kept", FINALIZER])))
        .expect(created(
            "far/c",
            json!({"metadata": {"labels": {PARENT_UID_LABEL: uid_of("w")}, "ownerReferences": ABSENT}}),
        ))
        .expect(status(settled())),
        (Case::new("duplicates go")
            .given(widget(data(), &[FINALIZER], settled()))
            .given(child("c", json!({})))
            .given(child("twin", json!({}))))
        .expect(deleted("far/twin"))
        .expect(patch),
        (Case::new("no child is desired")
            .given(widget(Value::Null, &[FINALIZER], settled()))
            .given(child("c", json!({}))))
        .expect(deleted("far/c"))
        .expect(finalizers(&[]))
        .expect(status(json!({"child": null}))),
        (Case::new("the parent terminates")
            .given(widget(data(), &["other/kept", FINALIZER], Value::Null).terminating())
            .given(child("c", json!({}))))
        .expect(deleted("far/c"))
        .expect(finalizers(&["other/kept"])),
        (Case::new("an unlabelled object is not deleted").given(widget(data(), &[FINALIZER], settled()).terminating()))
            .given(child("c", json!({"labels": {}})))
            .expect(finalizers(&[])),
    ] {
        assert_eq!(check(case, far_child(), 2).await.unwrap(), Requeue::Never);
    }
}

#[tokio::test(start_paused = true)]
async fn the_finalizer_stays_until_the_child_has_gone() {
    let case = Case::new("a slow child")
        .given(widget(json!({}), &[FINALIZER], settled()).terminating())
        .given(child("c", json!({"finalizers": ["slow/one"]})));
    assert!(matches!(
        check(case.expect(deleted("far/c")), far_child(), 2).await,
        Ok(Requeue::After(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn failures_are_reported_and_stop_the_pass() {
    let refuse = |resource: ResourceType| {
        move |request: &Request| {
            (request.is_write() && request.resource == resource && request.subresource.is_none())
                .then(|| Fault::Refuse(ApiError::new(403, "Forbidden", "no")))
        }
    };
    let [add, _] = finalizers(&[FINALIZER]);
    let [create, _] = created("far/c", json!({}));
    let [delete, _] = deleted("far/c");
    for case in [
        Case::new("no child without the finalizer")
            .given(widget(json!({}), &[], settled()))
            .fault(refuse(ResourceType::of::<Widget>()))
            .expect([add, event("FinalizerPatchFailed")]),
        Case::new("the name is taken")
            .given(widget(json!({}), &[FINALIZER], settled()))
            .given(child("c", json!({"labels": {}})))
            .expect([create, event("CreateFailed")]),
        Case::new("no delete")
            .given(widget(json!({}), &[FINALIZER], settled()).terminating())
            .given(child("c", json!({})))
            .fault(refuse(maps()))
            .expect([delete, event("DeleteFailed")]),
    ] {
        assert!(matches!(check(case, far_child(), 1).await, Err(Error::Api(_))));
    }
    let unownable = Case::new("another namespace needs a finalizer").given(widget(json!({}), &[], settled()));
    assert!(matches!(
        check(unownable, ChildReconciler::new("map", Maps("far")), 1).await,
        Err(Error::Failed(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_set_of_owned_children_is_matched_by_id() {
    let owner = json!({"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "uid": uid_of("w")}], "namespace": "app"});
    let owned = json!({"metadata": {"ownerReferences": [{"uid": uid_of("w"), "controller": true}]}});
    let case = Case::new("set")
        .given(widget(json!({"a": "", "b": ""}), &[], settled()))
        .given(child("gone", owner));
    let case = case
        .expect(deleted("app/gone"))
        .expect(created("app/a", owned.clone()))
        .expect(created("app/b", owned));
    check(case, ChildSetReconciler::new("map", Maps("app")), 2)
        .await
        .unwrap();
}

/// Another cluster, whose admission rewrites the word `draft`.
struct Censored(FakeServer);

impl ApiClient for Censored {
    fn send(&self, mut request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        assert!(!matches!(request.verb, oarsman_core::Verb::Patch(_)), "an update loop");
        request.body = String::from_utf8_lossy(&request.body).replace("draft", "final").into();
        self.0.send(request)
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        self.0.watch(request)
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_in_another_cluster_leaves_the_finalizer_at_home_and_admission_causes_no_loop() {
    let abroad = FakeServer::new();
    let case = Case::new("abroad")
        .given(widget(json!({"k": "draft"}), &[], settled()))
        .expect(finalizers(&[FINALIZER]))
        .expect([event("Created")]);
    check(case, WithClient::new(Censored(abroad.clone()), far_child()), 3)
        .await
        .unwrap();
    assert_eq!(abroad.list(&maps())[0]["data"]["k"], "final");
}

/// Stashes a client in `sync`, and reports `finalize` by an event.
struct Login;

impl SyncStep<Widget> for Login {
    async fn sync(&self, cx: &Context, _: &mut Widget) -> Result<Requeue, Error> {
        cx.stash(cx.client().clone());
        Ok(Requeue::After(Duration::from_secs(300)))
    }

    async fn finalize(&self, cx: &Context, _: &mut Widget) -> Result<Requeue, Error> {
        cx.event(EventType::Normal, "Finalized", "");
        Ok(Requeue::Never)
    }
}

#[tokio::test(start_paused = true)]
async fn sync_runs_during_finalization_only_if_asked() {
    let steps = |login: SyncReconciler<Login>| {
        let stashed = |cx: &Context| {
            cx.stashed::<Client>()
                .ok_or(Error::Halt(Requeue::After(Duration::from_secs(9))))
        };
        Sequence::new()
            .then(login)
            .then(WithClient::chosen_by(stashed, far_child()))
    };
    let case = || {
        Case::new("login")
            .given(widget(json!({}), &[FINALIZER], settled()).terminating())
            .expect([event("Finalized")])
    };
    assert_eq!(
        check(case(), steps(SyncReconciler::new(Login)), 1).await.unwrap(),
        Requeue::After(Duration::from_secs(9))
    );
    let both = steps(SyncReconciler::new(Login).sync_during_finalization());
    assert_eq!(
        check(case().expect(finalizers(&[])), both, 1).await.unwrap(),
        Requeue::Never
    );
}

/// Sees nothing of a parent but two fields of its status.
#[derive(Serialize, Deserialize)]
struct Narrow {
    status: NarrowStatus,
}

#[derive(Serialize, Deserialize)]
struct NarrowStatus {
    note: Option<String>,
    conditions: Value,
}

struct Annotate(u64);

impl SyncStep<Narrow> for Annotate {
    async fn sync(&self, _: &Context, parent: &mut Narrow) -> Result<Requeue, Error> {
        parent.status.note = Some("seen".into());
        parent.status.conditions = json!([{"type": "Ready", "status": "True", "lastTransitionTime": "later"}]);
        Ok(Requeue::After(Duration::from_secs(self.0)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_cast_parent_loses_no_field_and_transition_times_are_stable() {
    let cast = || CastParent::new(WithFinalizer::new("example.com/note", SyncReconciler::new(Annotate(7))));
    let before = json!({"observedGeneration": 1, "child": "c", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "earlier"}]});
    let case = Case::new("cast")
        .given(widget(json!({}), &[], before.clone()))
        .expect(finalizers(&["example.com/note"]));
    let case = case
        .expect(finalizers(&["example.com/note", FINALIZER]))
        .expect(created("far/c", json!({})))
        .expect(status(json!({"note": "seen", "conditions": ABSENT})));
    let steps = Sequence::new()
        .then(cast())
        .then(far_child())
        .then(CastParent::new(SyncReconciler::new(Annotate(3))));
    assert_eq!(
        check(case, steps, 2).await.unwrap(),
        Requeue::After(Duration::from_secs(3))
    );
    let ending = Case::new("ending")
        .given(widget(json!({}), &["example.com/note"], before).terminating())
        .expect(finalizers(&[]));
    check(ending, cast(), 1).await.unwrap();
}

#[tokio::test(start_paused = true)]
#[should_panic = "write 1 differs"]
async fn the_harness_fails_on_an_extra_write() {
    let _ = check(
        Case::new("extra").given(widget(json!({}), &[], settled())),
        far_child(),
        1,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_finalizer_outlasts_a_create_that_may_yet_land() {
    let lost = |request: &Request| (request.is_write() && request.resource == maps()).then_some(Fault::LoseRequest);
    let [create, _] = created("far/c", json!({}));
    let key = ObjectKey::new("app", "w");
    let case = Case::new("in doubt")
        .given(widget(json!({}), &[FINALIZER], settled()))
        .fault(lost);
    let delete = Expect::Delete(ResourceType::of::<Widget>(), "app/w".into());
    let operator = ParentReconciler::new("widget", far_child());
    let passes = async |client: Client, clock| {
        operator.reconcile(&client, clock, &key).await.unwrap_err();
        client
            .send(Request::new(
                oarsman_core::Verb::Delete,
                &ResourceType::of::<Widget>(),
                &key,
                "{}",
            ))
            .await
            .unwrap();
        assert!(matches!(
            operator.reconcile(&client, clock, &key).await,
            Ok(Requeue::After(_))
        ));
        tokio::time::advance(Duration::from_secs(40)).await;
        operator.reconcile(&client, clock, &key).await.unwrap();
    };
    case.expect([create, event("CreateFailed"), delete])
        .expect(finalizers(&[]))
        .run(passes)
        .await;
}
