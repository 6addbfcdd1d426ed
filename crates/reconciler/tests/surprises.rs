//! Children and parents that are not what the operator expects.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use oarsman_backend_fake::{ABSENT, Case, Expect, FakeServer, Fault, Faults, Given, uid_of};
use oarsman_core::{
    ApiClient, ApiError, EventType, Manager, ObjectKey, Registry, Request, ResourceType, Status, Verb, WatchRequest,
};
use oarsman_reconciler::*;
use serde_json::{Value, json};

const FINALIZER: &str = "example.com/login";

/// One Secret, which leaves its namespace to the default and has it in its id.
struct Login;

impl ChildSet<Deployment> for Login {
    type Object = Secret;

    async fn desired_children(&self, _: &Context, _: &Deployment) -> Result<Vec<Secret>, Error> {
        Ok(vec![serde_json::from_value(json!({"metadata": {"name": "s"}, "stringData": {"user": "a"}}))?])
    }

    fn id(&self, child: &Secret) -> String {
        format!("{:?} {:?}", child.metadata.namespace, child.metadata.name)
    }

    fn reflect_failure(&self, cx: &Context, _: &mut Deployment, _: &Error) {
        cx.event(EventType::Warning, "Reflected", "");
    }
}

fn operator() -> ParentReconciler<Deployment> {
    ParentReconciler::new("login", ChildSetReconciler::new("login", Login).with_finalizer(FINALIZER)).without_status()
}

fn deployment() -> Value {
    json!({"metadata": {"namespace": "app", "name": "w", "finalizers": [FINALIZER]}})
}

fn parent() -> Given {
    Given::new(ResourceType::of::<Deployment>(), deployment())
}

fn secrets() -> ResourceType {
    ResourceType::of::<Secret>()
}

fn secret(data: Value) -> Given {
    let labels = json!({PARENT_UID_LABEL: uid_of("w"), ROLE_LABEL: "login"});
    let fields = json!({"oarsman/applied-fields": r#"{"data":{"token":0}}"#});
    let metadata = json!({"namespace": "app", "name": "s", "labels": labels, "annotations": fields});
    Given::new(secrets(), json!({"metadata": metadata, "data": data}))
}

fn normal(reason: &str) -> Expect {
    Expect::Event(EventType::Normal, reason.into())
}

fn freed() -> [Expect; 2] {
    let patch = json!({"metadata": {"finalizers": []}});
    [Expect::Update(ResourceType::of::<Deployment>(), "app/w".into(), patch), normal("FinalizerPatched")]
}

async fn pass(case: Case) -> Result<Requeue, Error> {
    case.run(async |client, clock| operator().reconcile(&client, clock, &ObjectKey::new("app", "w")).await).await
}

#[tokio::test(start_paused = true)]
async fn a_key_dropped_from_string_data_goes_and_the_status_is_left_alone() {
    let patch = json!({"data": {"user": "YQ==", "token": null}, "stringData": ABSENT});
    let case = Case::new("revoked").given(parent()).given(secret(json!({"token": "YQ=="})));
    pass(case.expect([Expect::Update(secrets(), "app/s".into(), patch), normal("Updated")])).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_child_is_reported_and_does_not_block_a_deletion() {
    let case = |parent| Case::new("unreadable").given(parent).given(secret(json!({"token": 7})));
    let warnings = ["Reflected", "DecodeFailed"].map(|reason| Expect::Event(EventType::Warning, reason.into()));
    pass(case(parent()).expect(warnings)).await.unwrap_err();
    let deleted = [Expect::Delete(secrets(), "app/s".into()), normal("Deleted")];
    pass(case(parent().terminating()).expect(deleted).expect(freed())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_bare_404_frees_the_parent_only_if_the_server_itself_answers() {
    let case = |unserved: fn(&Request) -> bool| {
        let fault = Fault::Refuse(Status::from_json(404, b"404 page not found").into());
        Case::new("404").given(parent().terminating()).fault(move |request| unserved(request).then(|| fault.clone()))
    };
    pass(case(|request| request.resource == secrets()).expect(freed())).await.unwrap();
    pass(case(|request| request.resource != ResourceType::of::<Deployment>())).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_child_that_came_and_went_unwatched_is_made_again() {
    let (server, faults) = (FakeServer::new(), Faults::new());
    let mut changes = server.watch(WatchRequest::new(&secrets(), "")).await.unwrap();
    let mut settled = async || {
        while tokio::time::timeout(Duration::from_secs(60), changes.next()).await.is_ok() {}
        server.list(&secrets()).len()
    };
    let manager = Manager::new(faults.wrap(server.clone())).clock(server.clock()).controller(operator());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    assert_eq!(settled().await, 0);
    let _stall = faults.stall_watches(&secrets());
    server.create(&ResourceType::of::<Deployment>(), deployment()).unwrap();
    assert_eq!(settled().await, 1);
    server.handle(&Request::new(Verb::Delete, &secrets(), &ObjectKey::new("app", "s"), "{}")).unwrap();
    faults.break_watches(&secrets(), ApiError::new(410, "Expired", "too old"));
    assert_eq!(settled().await, 1);
}
