//! What a pass reads, what that costs, and what wakes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use oarsman_core::object::Selector;
use oarsman_core::{Request, ResourceType, Verb};
use oarsman_reconciler::*;
use serde_json::json;

use crate::rig::*;

fn pages() -> ParentReconciler<Widget> {
    ParentReconciler::new("widget", ChildReconciler::new("page", Page)).with_conditions()
}

fn secrets() -> ResourceType {
    ResourceType::of::<Secret>()
}

/// Shows the type of the Secret that the text names.
struct Peek;

impl SyncStep<Widget> for Peek {
    async fn sync(&self, cx: &Context, widget: &mut Widget) -> Result<Requeue, Error> {
        let secret = cx.get::<Secret>(&widget.spec.text).await?;
        widget.status.get_or_insert_default().seen = secret.and_then(|secret| secret.type_);
        Ok(Requeue::Never)
    }
}

fn peeking(reads: Reads) -> ParentReconciler<Widget> {
    ParentReconciler::new("widget", SyncReconciler::new(Peek)).reads(reads)
}

#[tokio::test(start_paused = true)]
async fn a_restart_on_500_settled_parents_makes_a_few_reads_and_no_write() {
    let mut rig = Rig::default();
    for number in 0..500 {
        rig.create(&widgets(), &format!("w{number}"), json!({"spec": {"text": "one"}}));
    }
    rig.start(pages()).await;
    assert_eq!(
        rig.count(|request| request.resource == maps() && request.is_write()),
        500
    );
    rig.start(pages()).await;
    assert_eq!(rig.count(Request::is_write), 0);
    let reads = rig.count(|_| true);
    assert!(reads <= 20, "{reads}");

    rig.patch(&widgets(), "w7", json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    assert_eq!(rig.count(|_| true), reads);
}

#[tokio::test(start_paused = true)]
async fn a_child_is_made_once_while_its_watch_lags() {
    let mut rig = Rig::default();
    rig.start(pages()).await;
    let lag = rig.faults.stall_watches(&maps());
    rig.create(&widgets(), "w", json!({"spec": {"text": "one"}}));
    settle().await;
    rig.set_text("two").await;
    drop(lag);
    settle().await;
    assert_eq!(
        rig.count(|request| request.resource == maps() && request.verb == Verb::Create),
        1
    );
    assert_eq!(rig.get(&maps(), "w")["data"]["text"], "two");
}

#[tokio::test(start_paused = true)]
async fn a_referenced_object_wakes_its_reader_when_it_appears_changes_or_goes() {
    for reads in [Reads::all::<Secret>(), Reads::all::<Secret>().by_metadata()] {
        let mut rig = Rig::new();
        rig.start(peeking(reads)).await;
        rig.create(&secrets(), "one", json!({"type": "a"}));
        settle().await;
        assert_eq!(rig.status()["seen"], "a");
        rig.patch(&secrets(), "one", json!({"type": "b"})).await;
        assert_eq!(rig.status()["seen"], "b");

        let reads = rig.count(|_| true);
        rig.patch(&widgets(), "w", json!({"metadata": {"labels": {"a": "b"}}}))
            .await;
        assert_eq!(rig.count(|_| true), reads);
        rig.delete(&secrets(), "one").await;
        assert!(rig.status()["seen"].is_null());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_is_narrowed_by_label_holds_no_other_object() {
    let mut rig = Rig::new();
    rig.create(&secrets(), "one", json!({"type": "a"}));
    rig.start(peeking(
        Reads::all::<Secret>().labelled(Selector::parse("for=widgets").unwrap()),
    ))
    .await;
    assert!(rig.status()["seen"].is_null());
    rig.patch(&secrets(), "one", json!({"metadata": {"labels": {"for": "widgets"}}}))
        .await;
    assert_eq!(rig.status()["seen"], "a");
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_was_not_declared_says_so() {
    let mut rig = Rig::new();
    rig.start(ParentReconciler::new("widget", SyncReconciler::new(Peek)))
        .await;
    assert!(rig.has_warning("FailedSync", "ParentReconciler::reads"));
}

#[tokio::test(start_paused = true)]
async fn a_list_wakes_its_reader_when_the_answer_changes() {
    struct Roll;
    impl SyncStep<Widget> for Roll {
        async fn sync(&self, cx: &Context, widget: &mut Widget) -> Result<Requeue, Error> {
            let found = cx.list::<Secret>(&Selector::parse("team in (a,b)").unwrap()).await?;
            widget.status.get_or_insert_default().seen = Some(found.iter().map(ResourceExt::name_any).collect());
            Ok(Requeue::Never)
        }
    }
    let mut rig = Rig::new();
    rig.start(ParentReconciler::new("widget", SyncReconciler::new(Roll)).reads(Reads::all::<Secret>()))
        .await;
    for team in ["a", "b", "c"] {
        rig.create(&secrets(), team, json!({"metadata": {"labels": {"team": team}}}));
    }
    settle().await;
    assert_eq!(rig.status()["seen"], "ab");
    rig.patch(&secrets(), "a", json!({"metadata": {"labels": null}})).await;
    assert_eq!(rig.status()["seen"], "b");
}

#[tokio::test(start_paused = true)]
async fn a_stream_wakes_the_parent_that_it_names() {
    struct Count(Arc<AtomicUsize>);
    impl SyncStep<Widget> for Count {
        async fn sync(&self, _: &Context, _: &mut Widget) -> Result<Requeue, Error> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Ok(Requeue::Never)
        }
    }
    let passes = Arc::new(AtomicUsize::new(0));
    let (sender, wake_ups) = futures::channel::mpsc::unbounded();
    let mut rig = Rig::new();
    rig.start(ParentReconciler::new("widget", SyncReconciler::new(Count(passes.clone()))).woken_by(wake_ups))
        .await;
    passes.store(0, Ordering::Relaxed);
    sender.unbounded_send(key("none")).unwrap();
    sender.unbounded_send(key("w")).unwrap();
    settle().await;
    assert_eq!(passes.load(Ordering::Relaxed), 1);
}
