//! A shadow beside a stand-in for upstream, on the paused clock.

use std::time::Duration;

use oarsman_backend_fake::Faults;
use oarsman_core::{ApiError, Manager, ObjectKey, Registry, Request, ResourceType};
use oarsman_scenarios::Object;
use oarsman_scenarios::neighbourhood::{NAMESPACE, Neighbourhood, Running, UPSTREAM, with_all_controllers};
use oarsman_scenarios::objects::{
    annotated, bare_pod, image, indexed_job, job, merged, named, object, quota, reference, replica_set, stateful_set,
    with_claims,
};
use oarsman_upstream::{BesideUpstream, Findings, Report};
use serde_json::{Value, json};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);
/// Long enough, on the paused clock, for everything to come to rest and be judged.
const REST: Duration = Duration::from_secs(40);

struct Shadow {
    faults: Faults,
    findings: Findings,
    _running: Running,
}

async fn shadow(cluster: &Neighbourhood) -> Shadow {
    let faults = Faults::new();
    let manager = Manager::new(faults.wrap(cluster.server.clone())).clock(cluster.server.clock());
    let shadow = with_all_controllers(manager).shadow(&mut Registry::default());
    let findings = shadow.findings();
    let mut running = Running::new();
    running.spawn(shadow.run(std::future::pending()));
    sleep(3 * SECOND).await;
    Shadow {
        faults,
        findings,
        _running: running,
    }
}

impl Shadow {
    async fn report_at_rest(&self) -> Report {
        sleep(REST).await;
        assert!(self.faults.log().iter().all(|one| !one.request.is_write()));
        self.findings.report()
    }
}

/// For each unexplained difference, what oarsman wanted and what upstream did.
fn unexplained(report: &Report) -> Vec<(&str, &str)> {
    report
        .unexplained
        .iter()
        .map(|one| (&*one.oarsman, &*one.upstream))
        .collect()
}

fn delete_pod(cluster: &Neighbourhood, name: &str) {
    let key = ObjectKey::new(NAMESPACE, name);
    let pod = cluster.server.get(&ResourceType::POD, &key).unwrap();
    cluster
        .server
        .handle(&Request::delete_by_uid(&ResourceType::POD, &key, pod.uid()))
        .unwrap();
}

fn labelled(name: &str) -> Value {
    let labels = json!({"app": name});
    json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}})
}

#[tokio::test(start_paused = true)]
async fn a_controller_with_the_same_rules_is_agreed_with_whatever_users_do() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.controllers(UPSTREAM);
    let shadow = shadow(&cluster).await;
    let set = cluster
        .create(stateful_set(3, with_claims("Delete", "Delete")))
        .unwrap();
    let web = cluster.create(named(replica_set(20, labelled("web")), "web")).unwrap();
    let unlabelled = json!({"parallelism": 3, "template": {"metadata": null}});
    cluster.create(named(indexed_job(10, unlabelled), "batch")).unwrap();
    sleep(10 * SECOND).await;
    cluster.edit(&set, image("v2")).unwrap();
    cluster.edit(&web, json!({"replicas": 5})).unwrap();
    sleep(10 * SECOND).await;
    delete_pod(&cluster, "w-1");
    cluster.edit(&set, json!({"replicas": 2})).unwrap();

    let report = shadow.report_at_rest().await;
    assert_eq!((&report.intended, &report.unexplained), (&vec![], &vec![]));
    assert!(report.agreed > 60, "{report:?}");
}

#[tokio::test(start_paused = true)]
async fn each_still_workload_with_nothing_to_do_is_agreed_once() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.controllers(UPSTREAM);
    cluster.create(replica_set(2, json!({}))).unwrap();
    cluster.run_job("done").await.unwrap();
    let report = shadow(&cluster).await.report_at_rest().await;
    assert_eq!((report.agreed, unexplained(&report)), (2, vec![]));
}

#[tokio::test(start_paused = true)]
async fn what_is_still_wanted_after_ten_seconds_is_unexplained() {
    let cluster = Neighbourhood::start();
    let shadow = shadow(&cluster).await;
    cluster.create(replica_set(2, json!({}))).unwrap();
    sleep(10 * SECOND).await;
    assert_eq!(shadow.findings.report(), Report::default());
    let report = shadow.report_at_rest().await;
    assert_eq!(
        unexplained(&report),
        [("create 2 pods, set status.observedGeneration to 1", "nothing")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_create_or_a_delete_of_upstreams_that_no_plan_wanted_is_unexplained() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.controllers(UPSTREAM);
    let shadow = shadow(&cluster).await;
    let set = cluster.create(stateful_set(1, json!({}))).unwrap();
    sleep(5 * SECOND).await;
    let subject = json!({"uid": set.uid()});
    let event = json!({"involvedObject": subject, "reason": "SuccessfulDelete", "message": "delete Pod w-0 in w"});
    delete_pod(&cluster, "w-0");
    cluster.create(object(&ResourceType::EVENT, "deleted", event)).unwrap();
    sleep(5 * SECOND).await;
    let owned = json!({"ownerReferences": [reference(&set, true)]});
    let by_a_user = json!({"managedFields": [{"manager": "kubectl-create"}]});
    cluster
        .create(bare_pod("w-8", merged(owned.clone(), by_a_user)))
        .unwrap();
    cluster.create(bare_pod("w-9", owned)).unwrap();

    let report = shadow.report_at_rest().await;
    let mut upstreams: Vec<_> = unexplained(&report).into_iter().map(|(_, upstream)| upstream).collect();
    upstreams.sort_unstable();
    assert_eq!(upstreams, ["create pod w-9 on revision ", "delete pod w-0"]);
}

#[tokio::test(start_paused = true)]
async fn an_annotation_that_upstream_ignores_is_an_intended_difference() {
    let cluster = Neighbourhood::start();
    let upstream = cluster.controllers(UPSTREAM);
    let shadow = shadow(&cluster).await;
    cluster
        .create(annotated(
            job(image("pending")),
            json!({"oarsman/pending-timeout": "5s"}),
        ))
        .unwrap();
    sleep(2 * SECOND).await;
    drop(upstream);
    let report = shadow.report_at_rest().await;
    let names: Vec<_> = report.intended.iter().map(|one| (&*one.name, one.difference)).collect();
    assert_eq!(
        (names, unexplained(&report)),
        (vec![("w", Some("pending-timeout"))], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_create_that_upstream_is_refused_too_is_no_difference() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.controllers(UPSTREAM);
    let shadow = shadow(&cluster).await;
    cluster.create(quota(1)).unwrap();
    cluster.create(replica_set(3, json!({}))).unwrap();
    let report = shadow.report_at_rest().await;
    assert_eq!((cluster.creators("w-").len(), unexplained(&report)), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn what_happened_while_a_watch_was_lost_is_not_judged() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.controllers(UPSTREAM);
    let set = cluster.create(replica_set(1, json!({}))).unwrap();
    let shadow = shadow(&cluster).await;
    let outage = shadow
        .faults
        .inject(|_| Some(oarsman_backend_fake::Fault::Refuse(ApiError::no_reply("down"))));
    shadow
        .faults
        .break_watches(&ResourceType::REPLICA_SET, ApiError::new(410, "Expired", "too old"));
    sleep(2 * SECOND).await;
    cluster.edit(&set, json!({"replicas": 5})).unwrap();
    sleep(REST).await;
    drop(outage);
    assert_eq!(unexplained(&shadow.report_at_rest().await), vec![]);
}
