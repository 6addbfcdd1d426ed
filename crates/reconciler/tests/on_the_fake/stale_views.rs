//! No child is deleted on the word of a cache that is behind.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use oarsman_core::object::Selector;
use oarsman_core::{Request, ResourceType, Verb};
use oarsman_reconciler::*;
use serde_json::json;

use crate::rig::*;

/// A page for as long as there is a Secret with the name that the widget's text gives, or any at all for `*`.
struct GuardedPage;

impl Child<Widget> for GuardedPage {
    type Object = ConfigMap;

    async fn desired_child(&self, cx: &Context, widget: &Widget) -> Result<Option<ConfigMap>, Error> {
        let is_wanted = match widget.spec.text.as_str() {
            "" => false,
            "*" => !cx.list::<Secret>(&Selector::default()).await?.is_empty(),
            name => cx.get::<Secret>(name).await?.is_some(),
        };
        if !is_wanted {
            return Ok(None);
        }
        Page.desired_child(cx, widget).await
    }
}

fn secrets() -> ResourceType {
    ResourceType::of::<Secret>()
}

async fn rig_with_a_page() -> Rig {
    let mut rig = Rig::new();
    rig.create(&secrets(), "one", json!({}));
    let operator = ParentReconciler::new("widget", ChildReconciler::new("page", GuardedPage));
    rig.start(operator.reads(Reads::all::<Secret>())).await;
    assert_eq!(rig.get(&maps(), "w")["data"]["text"], "one");
    rig
}

fn deletes(rig: &Rig) -> usize {
    rig.count(|request| request.verb == Verb::Delete)
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_was_undone_before_it_showed_deletes_no_child() {
    let rig = rig_with_a_page().await;
    let _replay = rig.faults.slow_watches(&widgets(), Duration::from_secs(1));
    for text in ["", "one"] {
        let edit = Request::merge_patch(&widgets(), &key("w"), &json!({"spec": {"text": text}}));
        rig.server.handle(&edit).unwrap();
    }
    settle().await;
    assert_eq!(deletes(&rig), 0);
    rig.set_text("").await;
    assert_eq!(deletes(&rig), 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_the_cache_lacks_is_not_taken_for_absent() {
    let rig = rig_with_a_page().await;
    let late = rig.faults.stall_watches(&secrets());
    rig.create(&secrets(), "two", json!({}));
    rig.set_text("two").await;
    drop(late);
    settle().await;
    assert_eq!(rig.get(&maps(), "w")["data"]["text"], "two");
    assert_eq!(deletes(&rig), 0);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_was_empty_for_a_moment_deletes_no_child() {
    let rig = rig_with_a_page().await;
    rig.set_text("*").await;
    let _replay = rig.faults.slow_watches(&secrets(), Duration::from_secs(1));
    let delete = Request::new(Verb::Delete, &secrets(), &key("one"), "{}");
    rig.server.handle(&delete).unwrap();
    rig.create(&secrets(), "two", json!({}));
    settle().await;
    assert_eq!(deletes(&rig), 0);
    rig.delete(&secrets(), "two").await;
    assert_eq!(deletes(&rig), 1);
}
