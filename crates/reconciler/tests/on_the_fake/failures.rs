//! Failures show in events and conditions.

use std::time::Duration;

use oarsman_core::object::ConditionStatus;
use oarsman_core::{Request, ResourceType};
use oarsman_reconciler::*;
use serde_json::{Value, json};

use crate::rig::*;

/// Does what the text says.
struct Obey;

impl SyncStep<Widget> for Obey {
    async fn sync(&self, cx: &Context, widget: &mut Widget) -> Result<Requeue, Error> {
        match widget.spec.text.as_str() {
            "fail" => return Err(Error::failed("no disk")),
            "stall" => return Err(Error::Stalled("no such size".into())),
            "wait" => cx.waiting("Warming", "the cache is cold"),
            text if text.starts_with("own") => {
                let conditions = &mut widget.status.get_or_insert_default().conditions;
                cx.set_condition(conditions, "Own", &ConditionStatus::True, "Said", text);
            }
            _ => {}
        }
        Ok(Requeue::Never)
    }

    async fn finalize(&self, _: &Context, widget: &mut Widget) -> Result<Requeue, Error> {
        match widget.spec.text.as_str() {
            "fail" => Err(Error::failed("no backup")),
            _ => Ok(Requeue::After(Duration::from_secs(10))),
        }
    }
}

fn operator() -> ParentReconciler<Widget> {
    ParentReconciler::new(
        "widget",
        WithFinalizer::new("example.com/backup", SyncReconciler::new(Obey)),
    )
}

fn conditions(rig: &Rig) -> Vec<String> {
    let status = rig.status();
    let in_words = |one: &Value| format!("{} {} {}", one["type"], one["status"], one["reason"]).replace('"', "");
    status["conditions"].as_array().unwrap().iter().map(in_words).collect()
}

#[tokio::test(start_paused = true)]
async fn the_conditions_follow_each_outcome() {
    let mut rig = Rig::new();
    rig.start(operator().with_conditions()).await;
    for (text, expected) in [
        ("fail", &["Ready False Failed", "Reconciling True Failed"][..]),
        ("wait", &["Ready False Warming", "Reconciling True Warming"]),
        ("stall", &["Ready False Stalled", "Stalled True Stalled"]),
        ("work", &["Ready True Reconciled"]),
    ] {
        rig.set_text(text).await;
        assert_eq!(conditions(&rig), expected);
        assert_eq!(
            rig.status()["observedGeneration"],
            rig.get(&widgets(), "w")["metadata"]["generation"]
        );
    }
    assert!(rig.has_warning("FailedSync", "no disk"));
    assert!(rig.has_warning("Stalled", "no such size"));
    assert!(rig.count(Request::is_write) < 50);
}

#[tokio::test(start_paused = true)]
async fn without_conditions_a_failed_generation_is_not_observed() {
    let mut rig = Rig::new();
    rig.start(operator()).await;
    rig.set_text("fail").await;
    assert_eq!(rig.status()["observedGeneration"], 1);
    assert!(rig.has_warning("FailedSync", "no disk"));
}

#[tokio::test(start_paused = true)]
async fn a_condition_of_the_authors_keeps_its_time_while_its_status_stays() {
    let mut rig = Rig::new();
    rig.start(operator()).await;
    rig.set_text("own 1").await;
    let first = rig.status()["conditions"][0].clone();
    rig.set_text("own 2").await;
    let second = rig.status()["conditions"][0].clone();
    assert_eq!(second["message"], "own 2");
    assert_eq!(second["lastTransitionTime"], first["lastTransitionTime"]);
}

#[tokio::test(start_paused = true)]
async fn a_finalize_that_waits_or_fails_says_so() {
    let mut rig = Rig::new();
    rig.start(operator().with_conditions()).await;
    rig.delete(&widgets(), "w").await;
    assert_eq!(conditions(&rig)[0], "Ready False Finalizing");
    let events = rig.server.list(&ResourceType::EVENT);
    assert!(events.iter().any(|event| event["reason"] == "Waiting"));
    rig.set_text("fail").await;
    assert_eq!(conditions(&rig)[0], "Ready False FinalizeFailed");
    assert!(rig.has_warning("FailedSync", "no backup"));
}

#[tokio::test(start_paused = true)]
async fn a_definition_without_a_status_subresource_says_so() {
    let mut rig = Rig::new();
    let definitions = ResourceType::cluster_scoped(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );
    let spec = json!({"group": "example.com", "versions": [{"name": "v1", "served": true}]});
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": spec});
    rig.server.create(&definitions, definition).unwrap();
    rig.start(operator()).await;
    assert!(rig.has_warning("FailedSync", "no status subresource"));
}
