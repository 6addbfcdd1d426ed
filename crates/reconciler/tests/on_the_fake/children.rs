//! The ways to keep a child.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use oarsman_backend_fake::Fault;
use oarsman_core::{ApiError, Propagation, Request, ResourceType, Verb};
use oarsman_reconciler::*;
use serde_json::json;

use crate::rig::*;

const JOBS: &ResourceType = &ResourceType::JOB;

/// A Job whose image is the text. A Job's template cannot change.
struct Task;

impl Child<Widget> for Task {
    type Object = Job;

    async fn desired_child(&self, _: &Context, widget: &Widget) -> Result<Option<Job>, Error> {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": widget.spec.text}]});
        Ok(Some(serde_json::from_value(
            json!({"metadata": {"name": "w"}, "spec": {"template": {"spec": pod}}}),
        )?))
    }
}

fn operator(step: impl SubReconciler<Widget>) -> ParentReconciler<Widget> {
    ParentReconciler::new("widget", step)
}

fn page(updates: Updates) -> ParentReconciler<Widget> {
    operator(ChildReconciler::new("page", Page).updates(updates))
}

fn task(updates: Updates) -> ParentReconciler<Widget> {
    operator(ChildReconciler::new("task", Task).updates(updates))
}

fn image(rig: &Rig) -> serde_json::Value {
    rig.get(JOBS, "w")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_only_created_stays_as_it_is_and_comes_back() {
    let mut rig = Rig::new();
    rig.start(page(Updates::Never)).await;
    rig.set_text("two").await;
    assert_eq!(rig.get(&maps(), "w")["data"]["text"], "one");
    rig.delete(&maps(), "w").await;
    assert_eq!(rig.get(&maps(), "w")["data"]["text"], "two");
}

#[tokio::test(start_paused = true)]
async fn a_change_to_an_immutable_field_replaces_the_child_only_if_asked() {
    let mut rig = Rig::new();
    rig.start(task(Updates::Patch)).await;
    rig.set_text("two").await;
    assert_eq!(image(&rig), "one");
    assert!(rig.has_warning("FailedSync", "immutable"));
    rig.start(task(Updates::PatchOrReplace)).await;
    assert_eq!(image(&rig), "two");
}

#[tokio::test(start_paused = true)]
async fn a_child_runs_once_for_each_input_even_across_a_restart() {
    let mut rig = Rig::new();
    rig.start(task(Updates::OncePerInput)).await;
    rig.delete(JOBS, "w").await;
    rig.start(task(Updates::OncePerInput)).await;
    assert!(image(&rig).is_null());
    for text in ["two", "three"] {
        rig.set_text(text).await;
        assert_eq!(image(&rig), text);
    }
    assert_eq!(
        rig.count(|request| request.resource == *JOBS && request.verb == Verb::Create),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn an_applied_child_keeps_what_others_own_and_is_then_left_alone() {
    let applied = || page(Updates::Apply("widgets".into()));
    let mut rig = Rig::new();
    rig.start(applied()).await;
    rig.patch(&maps(), "w", json!({"data": {"text": "edited", "extra": "theirs"}}))
        .await;
    assert_eq!(rig.get(&maps(), "w")["data"], json!({"text": "one", "extra": "theirs"}));
    rig.start(applied()).await;
    assert_eq!(rig.count(Request::is_write), 0);
}

#[tokio::test(start_paused = true)]
async fn an_existing_object_is_adopted_only_if_asked_and_never_from_another_owner() {
    let mut rig = Rig::new();
    rig.create(&maps(), "w", json!({"data": {"text": "old"}}));
    rig.create(&widgets(), "taken", json!({"spec": {"text": "one"}}));
    let uid = rig.get(&widgets(), "w")["metadata"]["uid"].clone();
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "uid": uid, "controller": true});
    rig.create(&maps(), "taken", json!({"metadata": {"ownerReferences": [owner]}}));
    let before = rig.server.list(&maps());
    rig.start(page(Updates::Patch)).await;
    assert_eq!(rig.server.list(&maps()), before);

    rig.start(operator(ChildReconciler::new("page", Page).adopting())).await;
    let adopted = rig.get(&maps(), "w");
    assert_eq!(adopted["data"]["text"], "one");
    assert_eq!(adopted["metadata"]["ownerReferences"][0]["uid"], uid);
    assert_eq!(
        rig.count(|request| request.resource == maps() && request.verb == Verb::Create),
        0
    );
    assert!(rig.get(&maps(), "taken")["data"].is_null());
    assert!(rig.has_warning("FailedSync", "another owner"));
}

#[tokio::test(start_paused = true)]
async fn a_users_copy_of_a_child_is_no_duplicate() {
    let mut rig = Rig::new();
    rig.start(page(Updates::Patch)).await;
    let mut copy = rig.get(&maps(), "w");
    json_patch::merge(&mut copy, &json!({"metadata": {"uid": null, "resourceVersion": null}}));
    rig.create(&maps(), "backup", copy);
    rig.set_text("two").await;
    assert_eq!(rig.get(&maps(), "backup")["data"]["text"], "one");
    assert_eq!(rig.get(&maps(), "w")["data"]["text"], "two");
}

#[tokio::test(start_paused = true)]
async fn children_outlive_a_finalize_that_needs_them() {
    const BACKUP: &str = "example.com/backup";
    struct Backup;
    impl SyncStep<Widget> for Backup {
        async fn sync(&self, _: &Context, _: &mut Widget) -> Result<Requeue, Error> {
            Ok(Requeue::Never)
        }

        async fn finalize(&self, _: &Context, widget: &mut Widget) -> Result<Requeue, Error> {
            let is_done = widget.spec.text == "done";
            Ok(if is_done {
                Requeue::Never
            } else {
                Requeue::After(Duration::from_secs(10))
            })
        }
    }
    let steps = Sequence::new()
        .then(
            ChildReconciler::new("page", Page)
                .with_finalizer("example.com/page")
                .outliving(BACKUP),
        )
        .then(WithFinalizer::new(BACKUP, SyncReconciler::new(Backup)));
    let mut rig = Rig::new();
    rig.start(operator(steps)).await;
    rig.delete(&widgets(), "w").await;
    assert_eq!(rig.server.list(&maps()).len(), 1);
    rig.set_text("done").await;
    assert!(rig.server.list(&maps()).is_empty());
    assert!(rig.server.list(&widgets()).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_parent_made_from_anothers_manifest_gets_its_own_run() {
    let mut rig = Rig::new();
    rig.start(task(Updates::OncePerInput)).await;
    let annotations = rig.get(&widgets(), "w")["metadata"]["annotations"].clone();
    rig.delete(&widgets(), "w").await;
    rig.create(
        &widgets(),
        "w",
        json!({"metadata": {"annotations": annotations}, "spec": {"text": "one"}}),
    );
    settle().await;
    assert_eq!(image(&rig), "one");
}

#[tokio::test(start_paused = true)]
async fn an_orphaned_child_is_adopted_by_the_next_parent_and_not_by_the_one_that_left_it() {
    let mut rig = Rig::new();
    rig.start(operator(ChildReconciler::new("page", Page).adopting())).await;
    let page_uid = rig.get(&maps(), "w")["metadata"]["uid"].clone();
    let lag = rig.faults.stall_watches(&widgets());
    let uid = rig.get(&widgets(), "w")["metadata"]["uid"].clone();
    let orphaning = Request::delete(&widgets(), &key("w"), uid.as_str().unwrap(), Propagation::Orphan);
    rig.server.handle(&orphaning).unwrap();
    settle().await;
    drop(lag);
    rig.create(&widgets(), "w", json!({"spec": {"text": "two"}}));
    settle().await;
    let page = rig.get(&maps(), "w");
    assert_eq!(
        [&page["metadata"]["uid"], &page["data"]["text"]],
        [&page_uid, &json!("two")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_webhook_that_is_down_at_the_start_gets_retries_that_back_off() {
    let rig = Rig::new();
    let _outage = rig.faults.inject(|request| {
        let is_create = request.resource == maps() && request.verb == Verb::Create;
        is_create.then(|| Fault::Refuse(ApiError::new(500, "InternalError", "failed calling webhook")))
    });
    // Requests take time, so that a loop without back-off ends.
    let _latency = rig.faults.inject(|_| Some(Fault::Delay(Duration::from_millis(10))));
    tokio::spawn(rig.run(page(Updates::Patch)));
    settle().await;
    let tries = rig.count(|request| request.resource == maps() && request.verb == Verb::Create);
    assert!((2..30).contains(&tries), "{tries}");
}
