//! A controller that stands down beside upstream, with exact timing on the paused clock.

use std::time::Duration;

use futures::channel::oneshot;
use oarsman_backend_fake::{Fault, Faults};
use oarsman_core::controller::ToExplain;
use oarsman_core::{
    ApiError, Client, Controller, Health, LeaderElection, Manager, ObjectKey, Registry, Request, ResourceType, Verb,
};
use oarsman_job::JobController;
use oarsman_scenarios::neighbourhood::{NAMESPACE, Neighbourhood, Running, UPSTREAM, with_all_controllers};
use oarsman_scenarios::objects::{bare_pod, image, job, named, reference, replica_set, stateful_set};
use oarsman_upstream::{BesideUpstream, StandDown};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);
const OFF: &str = "*,-job,-statefulset,-replicaset";

struct Oarsman {
    faults: Faults,
    health: Health,
    registry: Registry,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

fn start(cluster: &Neighbourhood, identity: &str) -> Oarsman {
    start_with(cluster, "oarsman", Faults::new(), |manager| {
        with_all_controllers(manager).leader_election(LeaderElection::new(identity))
    })
}

fn start_with(cluster: &Neighbourhood, name: &str, faults: Faults, finish: impl FnOnce(Manager) -> Manager) -> Oarsman {
    let manager = Manager::new(faults.wrap(cluster.server.as_manager(name)))
        .clock(cluster.server.clock())
        .seed(1)
        .stand_down(StandDown::new());
    let mut registry = Registry::default();
    let runtime = finish(manager).build(&mut registry);
    let (stop, stopped) = oneshot::channel();
    Oarsman {
        faults,
        health: runtime.health(),
        registry,
        stop,
        task: tokio::spawn(runtime.run(async { stopped.await.unwrap_or_default() })),
    }
}

impl Oarsman {
    /// Why its Job controller stands down.
    fn reason(&self) -> Option<&'static str> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        let is_set = |reason: &&str| {
            text.contains(&format!(
                r#"oarsman_standing_down{{controller="job",reason="{reason}"}} 1"#
            ))
        };
        ["flags", "status_writes", "doubt", "cannot_ask"]
            .into_iter()
            .find(is_set)
    }

    /// Its writes outside its own namespace.
    fn writes(&self) -> usize {
        let log = self.faults.log();
        let writes = log.iter().filter(|one| one.request.is_write());
        writes.filter(|one| one.request.key.namespace() == NAMESPACE).count()
    }

    async fn stop(self) {
        self.stop.send(()).unwrap();
        self.task.await.unwrap();
    }
}

/// On the paused clock this takes no real time, and everything that is due gets to run.
async fn pass(time: Duration) {
    sleep(time).await;
}

async fn expect_job(cluster: &Neighbourhood, name: &str, creator: &str, seconds: std::ops::Range<u32>) {
    let (by, waited) = cluster.run_job(name).await.unwrap();
    let in_time = (seconds.start * SECOND..seconds.end * SECOND).contains(&waited);
    assert!(by == creator && in_time, "{name} was run by {by} after {waited:?}");
}

/// A process of upstream's with the three controllers off.
fn switched_off(cluster: &Neighbourhood, identity: &str) -> [Running; 2] {
    [cluster.lead(identity), cluster.other_controllers()]
}

/// Starts oarsman, and lets it take its Leases and ask.
async fn start_and_settle(cluster: &Neighbourhood) -> Oarsman {
    let oarsman = start(cluster, "first");
    pass(30 * SECOND).await;
    oarsman
}

#[tokio::test(start_paused = true)]
async fn it_follows_upstream_off_and_on_again_with_no_pod_doubled() {
    let cluster = Neighbourhood::start();
    let mut upstream = vec![cluster.lead("node_0"), cluster.controllers("k3s")];
    let oarsman = start_and_settle(&cluster).await;
    cluster.create(stateful_set(2, json!({}))).unwrap();
    expect_job(&cluster, "beside", "k3s", 0..1).await;
    pass(60 * SECOND).await;
    assert_eq!(
        (oarsman.reason(), oarsman.writes(), oarsman.health.unready()),
        (Some("status_writes"), 0, vec![])
    );

    for round in 1..=10 {
        upstream.clear();
        upstream.extend(switched_off(&cluster, &format!("off_{round}")));
        expect_job(&cluster, &format!("first{round}"), "oarsman", 3..5).await;
        expect_job(&cluster, &format!("second{round}"), "oarsman", 0..1).await;
        assert_eq!(oarsman.reason(), None);

        upstream.clear();
        upstream.extend(switched_off(&cluster, &format!("on_{round}")));
        pass(SECOND / 10).await;
        upstream.push(cluster.controllers("k3s"));
        expect_job(&cluster, &format!("returned{round}"), "k3s", 0..1).await;
    }
    assert_eq!(cluster.creators("w-"), ["k3s", "k3s"]);
}

#[tokio::test(start_paused = true)]
async fn a_failover_or_a_restart_under_the_same_upstream_costs_no_wait() {
    let cluster = Neighbourhood::start();
    let _upstream = switched_off(&cluster, "node_1");
    let leader = start_and_settle(&cluster).await;
    let standby = start(&cluster, "second");
    pass(SECOND).await;
    leader.stop().await;
    expect_job(&cluster, "failed-over", "oarsman", 0..1).await;
    standby.stop().await;
    let _restarted = start(&cluster, "third");
    expect_job(&cluster, "restarted", "oarsman", 0..1).await;
}

#[tokio::test(start_paused = true)]
async fn without_any_election_the_probe_shows_each_restart_of_upstream() {
    let cluster = Neighbourhood::start();
    let start = || start_with(&cluster, "oarsman", Faults::new(), with_all_controllers);
    let oarsman = start();
    expect_job(&cluster, "first", "oarsman", 10..11).await;
    oarsman.stop().await;
    let oarsman = start();
    expect_job(&cluster, "restarted", "oarsman", 0..1).await;

    let upstream = cluster.controllers(UPSTREAM);
    pass(SECOND / 10).await;
    expect_job(&cluster, "switched-back", UPSTREAM, 0..1).await;
    assert_eq!(oarsman.reason(), Some("status_writes"));
    drop(upstream);
    let _switched_off = cluster.other_controllers();
    expect_job(&cluster, "switched-again", "oarsman", 3..6).await;
}

#[tokio::test(start_paused = true)]
async fn flags_that_say_on_decide_and_those_that_say_off_shorten_the_wait() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", "*").unwrap();
    cluster.show_flags("two", "*").unwrap();
    let upstream = switched_off(&cluster, "one_1");
    cluster.create(named(job(json!({})), "waiting")).unwrap();
    let oarsman = start_and_settle(&cluster).await;
    assert_eq!(
        (oarsman.reason(), oarsman.writes(), oarsman.health.unready()),
        (Some("flags"), 0, vec![])
    );

    cluster.show_flags("one", OFF).unwrap();
    expect_job(&cluster, "leader-is-off", "oarsman", 1..2).await;
    drop(upstream);
    let _lease = cluster.lead("two_1");
    pass(SECOND / 10).await;
    let _controllers = cluster.controllers(UPSTREAM);
    expect_job(&cluster, "standby-was-on", UPSTREAM, 0..1).await;
    assert_eq!(oarsman.reason(), Some("flags"));
}

#[tokio::test(start_paused = true)]
async fn a_touched_probe_outranks_flags_that_are_out_of_date() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", OFF).unwrap();
    let upstream = switched_off(&cluster, "one_1");
    let oarsman = start_and_settle(&cluster).await;
    drop(upstream);
    let _lease = cluster.lead("one_2");
    cluster.create(replica_set(10, json!({}))).unwrap();
    pass(2 * SECOND).await;
    let _controllers = (cluster.controllers(UPSTREAM), cluster.other_controllers());
    pass(60 * SECOND).await;
    assert_eq!(
        (oarsman.reason(), cluster.creators("w-")),
        (Some("status_writes"), vec![UPSTREAM.to_owned(); 10])
    );
}

#[tokio::test(start_paused = true)]
async fn each_controller_decides_for_itself() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", "*,-job").unwrap();
    let _oarsman = start_and_settle(&cluster).await;
    cluster.create(replica_set(1, json!({}))).unwrap();
    expect_job(&cluster, "ours", "oarsman", 0..1).await;
    pass(30 * SECOND).await;
    assert_eq!(cluster.creators("w-"), Vec::<String>::new());
}

#[tokio::test(start_paused = true)]
async fn work_that_a_live_upstream_leaves_undone_is_no_reason_to_take_over() {
    let cluster = Neighbourhood::start();
    let _upstream = switched_off(&cluster, "node_1");
    let controllers = cluster.controllers(UPSTREAM);
    let oarsman = start_and_settle(&cluster).await;
    // As if its workers were all held up by a tenant's webhook.
    drop(controllers);
    cluster.create(job(json!({}))).unwrap();
    pass(600 * SECOND).await;
    assert_eq!((oarsman.reason(), oarsman.writes()), (Some("status_writes"), 0));
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_slow_to_start_is_waited_for_and_named() {
    let cluster = Neighbourhood::start();
    let _lease = cluster.lead("node_1");
    cluster.create(job(json!({}))).unwrap();
    let oarsman = start_and_settle(&cluster).await;
    assert_eq!(oarsman.reason(), Some("doubt"));
    pass(120 * SECOND).await;
    assert_eq!((oarsman.reason(), oarsman.writes()), (Some("cannot_ask"), 0));
    let _started = cluster.other_controllers();
    expect_job(&cluster, "later", "oarsman", 3..7).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_that_a_tenant_writes_makes_it_stand_down() {
    let cluster = Neighbourhood::start();
    let _upstream = switched_off(&cluster, "node_1");
    let oarsman = start_and_settle(&cluster).await;
    let running = cluster.create(job(image("pending"))).unwrap();
    pass(SECOND).await;
    let forged = json!({"ownerReferences": [reference(&running, true)], "managedFields": [{"manager": UPSTREAM}]});
    cluster.create(bare_pod("forged", forged)).unwrap();
    cluster
        .write_status(UPSTREAM, &running, json!({"terminating": null}))
        .unwrap();
    expect_job(&cluster, "later", "oarsman", 0..1).await;
    assert_eq!(oarsman.reason(), None);
}

#[tokio::test(start_paused = true)]
async fn with_its_probe_refused_it_stays_down_unless_flags_say_off() {
    let cluster = Neighbourhood::start();
    let _upstream = switched_off(&cluster, "one_1");
    let faults = Faults::new();
    let refusal = Fault::Refuse(ApiError::new(403, "Forbidden", "denied by policy"));
    let _policy = faults
        .inject(move |request| (request.is_write() && request.key.name().ends_with("-probe")).then(|| refusal.clone()));
    let oarsman = start_with(&cluster, "oarsman", faults, with_all_controllers);
    cluster.create(job(json!({}))).unwrap();
    pass(60 * SECOND).await;
    assert_eq!((oarsman.reason(), oarsman.writes()), (Some("cannot_ask"), 0));
    cluster.show_flags("one", OFF).unwrap();
    expect_job(&cluster, "by-flags", "oarsman", 0..11).await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_control_does_not_hide_the_probes_answer() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", OFF).unwrap();
    let _lease = cluster.lead("one_1");
    let faults = Faults::new();
    let refusal = Fault::Refuse(ApiError::new(403, "Forbidden", "denied by policy"));
    let _policy = faults.inject(move |request| (request.resource.group() == "policy").then(|| refusal.clone()));
    let oarsman = start_with(&cluster, "oarsman", faults, with_all_controllers);
    pass(2 * SECOND).await;
    let _controllers = cluster.controllers(UPSTREAM);
    pass(60 * SECOND).await;
    assert_eq!(oarsman.reason(), Some("status_writes"));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_another_program_has_touched_is_asked_again() {
    let cluster = Neighbourhood::start();
    let _upstream = switched_off(&cluster, "one_1");
    let _oarsman = start_and_settle(&cluster).await;
    let probe = ObjectKey::new("kube-system", "oarsman-job-probe");
    let patch = json!({"status": {"conditions": [{"type": "Suspended", "status": "True"}]}});
    let touch = Request::merge_patch(&ResourceType::JOB, &probe, &patch).on(oarsman_core::Subresource::Status);
    cluster.server.handle(&touch).unwrap();
    pass(55 * SECOND).await;
    expect_job(&cluster, "later", "oarsman", 0..10).await;
}

#[tokio::test(start_paused = true)]
async fn probes_are_left_alone_are_not_explained_and_go_with_the_lease() {
    let cluster = Neighbourhood::start();
    let _upstream = switched_off(&cluster, "node_1");
    let oarsman = start_and_settle(&cluster).await;
    pass(600 * SECOND).await;
    assert_eq!(oarsman.reason(), None);
    let client = Client::new(cluster.server.clone());
    let explained = JobController::new()
        .explain(&client, &ToExplain::All, cluster.server.clock().now())
        .await;
    assert_eq!(
        (explained.unwrap().len(), cluster.server.list(&ResourceType::JOB).len()),
        (0, 1)
    );

    oarsman.stop().await;
    let lease = ObjectKey::new("kube-system", "oarsman-job");
    cluster
        .server
        .handle(&Request::new(Verb::Delete, &ResourceType::LEASE, &lease, "{}"))
        .unwrap();
    cluster
        .until(&ResourceType::JOB, || {
            cluster.server.list(&ResourceType::JOB).is_empty()
        })
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn jobs_that_name_their_manager_never_wait() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", "*").unwrap();
    let _oarsman = start_with(&cluster, "oarsman", Faults::new(), |manager| {
        manager
            .instance("host-1")
            .controller(JobController::new().managed_by("oarsman/job"))
    });
    cluster.create(job(json!({"managedBy": "oarsman/job"}))).unwrap();
    pass(SECOND).await;
    assert_eq!(cluster.creators("w-"), ["oarsman"]);
    assert_eq!(
        cluster.server.list(&ResourceType::EVENT)[0]["reportingInstance"],
        "host-1"
    );
}
