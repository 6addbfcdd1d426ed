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
        Ok(vec![serde_json::from_value(
            json!({"metadata": {"name": "s"}, "stringData": {"user": "a"}}),
        )?])
    }

    fn id(&self, child: &Secret) -> String {
        format!("{:?} {:?}", child.metadata.namespace, child.metadata.name)
    }

    fn reflect_failure(&self, cx: &Context, _: &mut Deployment, _: &Error) {
        cx.event(EventType::Warning, "Reflected", "");
    }
}

fn operator() -> ParentReconciler<Deployment> {
    ParentReconciler::new(
        "login",
        ChildSetReconciler::new("login", Login).with_finalizer(FINALIZER),
    )
    .without_status()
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
    [
        Expect::Update(ResourceType::of::<Deployment>(), "app/w".into(), patch),
        normal("FinalizerPatched"),
    ]
}

async fn pass(case: Case) -> Result<Requeue, Error> {
    case.run(async |client, clock| operator().reconcile(&client, clock, &ObjectKey::new("app", "w")).await)
        .await
}

#[tokio::test(start_paused = true)]
async fn a_key_dropped_from_string_data_goes_and_the_status_is_left_alone() {
    let patch = json!({"data": {"user": "YQ==", "token": null}, "stringData": ABSENT});
    let case = Case::new("revoked")
        .given(parent())
        .given(secret(json!({"token": "YQ=="})));
    pass(case.expect([Expect::Update(secrets(), "app/s".into(), patch), normal("Updated")]))
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_child_is_reported_and_does_not_block_a_deletion() {
    let case = |parent| Case::new("unreadable").given(parent).given(secret(json!({"token": 7})));
    let warnings = ["Reflected", "DecodeFailed"].map(|reason| Expect::Event(EventType::Warning, reason.into()));
    pass(case(parent()).expect(warnings)).await.unwrap_err();
    let deleted = [Expect::Delete(secrets(), "app/s".into()), normal("Deleted")];
    pass(case(parent().terminating()).expect(deleted).expect(freed()))
        .await
        .unwrap();
}

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
struct WidgetSpec {}

/// One Widget. Its failures go into the parent's status.
struct OneWidget;

impl Child<Deployment> for OneWidget {
    type Object = Widget;

    async fn desired_child(&self, _: &Context, _: &Deployment) -> Result<Option<Widget>, Error> {
        Ok(Some(Widget::new("w", WidgetSpec {})))
    }

    fn reflect_failure(&self, _: &Context, parent: &mut Deployment, error: &Error) {
        let conditions = json!([{"type": "Ready", "status": "False", "message": error.to_string()}]);
        parent.status = serde_json::from_value(json!({"conditions": conditions})).unwrap();
    }
}

fn widget_operator() -> ParentReconciler<Deployment> {
    ParentReconciler::new(
        "widget",
        ChildReconciler::new("widget", OneWidget).with_finalizer(FINALIZER),
    )
}

#[tokio::test(start_paused = true)]
async fn a_bare_404_frees_the_parent_only_if_the_childrens_crd_is_seen_to_be_gone() {
    let bare = || ApiError::from(Status::from_json(404, b"404 page not found"));
    let case = |crd: ApiError| {
        Case::new("404")
            .given(parent().terminating())
            .fault(move |request| match request.resource.kind() {
                "Deployment" | "Event" => None,
                "CustomResourceDefinition" => Some(Fault::Refuse(crd.clone())),
                _ => Some(Fault::Refuse(bare())),
            })
    };
    let key = ObjectKey::new("app", "w");
    let widget_pass = async |case: Case| {
        case.run(async |client, clock| widget_operator().reconcile(&client, clock, &key).await)
            .await
    };
    let gone = || ApiError::new(404, "NotFound", "no such CRD");
    widget_pass(case(gone()).expect(freed())).await.unwrap();
    widget_pass(case(bare())).await.unwrap_err();
    widget_pass(case(ApiError::new(403, "Forbidden", "no")))
        .await
        .unwrap_err();
    pass(case(gone())).await.expect_err("Secrets never had a CRD");
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_changes_the_status_backs_off_until_someone_else_changes_the_parent() {
    let server = FakeServer::new();
    let faults = Faults::new();
    let deployments = ResourceType::of::<Deployment>();
    let is_attempt =
        |request: &Request| request.verb == Verb::Create && request.resource == ResourceType::of::<Widget>();
    let mut names = 0..100;
    let _quota = faults.inject(move |request| {
        let name = is_attempt(request).then(|| names.next())??;
        Some(Fault::Refuse(ApiError::new(
            403,
            "Forbidden",
            format!("w-{name} is forbidden"),
        )))
    });
    let attempts = async |seconds| {
        let _ = tokio::time::timeout(Duration::from_secs(seconds), std::future::pending::<()>()).await;
        faults
            .log()
            .iter()
            .filter(|exchange| is_attempt(&exchange.request))
            .count()
    };
    server.create(&deployments, deployment()).unwrap();
    let manager = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .controller(widget_operator());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    let before = attempts(60).await;
    assert!((10..20).contains(&before), "{before}");
    let edit = json!({"metadata": {"annotations": {"a": "b"}}});
    server
        .handle(&Request::merge_patch(&deployments, &ObjectKey::new("app", "w"), &edit))
        .unwrap();
    assert_eq!(attempts(1).await, before + 1);
}

#[test]
fn a_decoding_error_quotes_no_value() {
    let error = Error::from(serde_json::from_value::<Vec<u8>>(json!("hunter2, expected \"hunter2\"")).unwrap_err());
    assert_eq!(
        error.to_string(),
        "cannot decode the object: invalid type: string, expected a sequence"
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_that_came_and_went_unwatched_is_made_again() {
    let server = FakeServer::new();
    let faults = Faults::new();
    let mut changes = server.watch(WatchRequest::new(&secrets(), "")).await.unwrap();
    let mut settled = async || {
        while tokio::time::timeout(Duration::from_secs(60), changes.next())
            .await
            .is_ok()
        {}
        server.list(&secrets()).len()
    };
    let manager = Manager::new(faults.wrap(server.clone()))
        .clock(server.clock())
        .controller(operator());
    tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
    assert_eq!(settled().await, 0);
    let _stall = faults.stall_watches(&secrets());
    server.create(&ResourceType::of::<Deployment>(), deployment()).unwrap();
    assert_eq!(settled().await, 1);
    server
        .handle(&Request::new(
            Verb::Delete,
            &secrets(),
            &ObjectKey::new("app", "s"),
            "{}",
        ))
        .unwrap();
    faults.break_watches(&secrets(), ApiError::new(410, "Expired", "too old"));
    assert_eq!(settled().await, 1);
}
