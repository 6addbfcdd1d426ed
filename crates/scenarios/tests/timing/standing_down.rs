//! A controller that stands down beside upstream, with exact timing on the paused clock.

use std::time::Duration;

use futures::channel::oneshot;
use oarsman_backend_fake::{Fault, Faults, PodState};
use oarsman_core::{
    ApiError, Health, LeaderElection, Manager, ObjectKey, Propagation, Registry, Request, ResourceType,
};
use oarsman_job::JobController;
use oarsman_scenarios::Object;
use oarsman_scenarios::neighbourhood::{NAMESPACE, Neighbourhood, UPSTREAM, with_all_controllers};
use oarsman_scenarios::objects::{
    annotated, bare_pod, image, job, merged, named, quota, reference, replica_set, stateful_set,
};
use oarsman_upstream::{BesideUpstream, StandDown, Survey};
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
        ["flags", "status_writes", "doubt"].into_iter().find(is_set)
    }

    /// Its writes to anything but Leases and events.
    fn writes(&self) -> usize {
        let log = self.faults.log();
        let writes = log.iter().filter(|one| one.request.is_write());
        writes
            .filter(|one| ![ResourceType::LEASE, ResourceType::EVENT].contains(&one.request.resource))
            .count()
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

#[tokio::test(start_paused = true)]
async fn it_follows_upstream_off_and_on_again_with_no_pod_doubled() {
    for name in [UPSTREAM, "k3s", "some-distribution"] {
        let cluster = Neighbourhood::start();
        let upstream = (cluster.lead("node_1"), cluster.controllers(name));
        let oarsman = start(&cluster, "first");
        pass(SECOND).await;
        assert_eq!((oarsman.reason(), oarsman.health.unready()), (Some("doubt"), vec![]));
        cluster.create(stateful_set(2, json!({}))).unwrap();
        expect_job(&cluster, "beside", name, 0..1).await;
        pass(60 * SECOND).await;
        assert_eq!((oarsman.reason(), oarsman.writes()), (Some("status_writes"), 0));
        assert_eq!(oarsman.health.unready(), Vec::<String>::new());

        drop(upstream);
        let upstream = cluster.lead("node_2");
        expect_job(&cluster, "first", "oarsman", 10..11).await;
        expect_job(&cluster, "second", "oarsman", 0..1).await;
        assert_eq!(oarsman.reason(), None);

        drop(upstream);
        let _lease = cluster.lead("node_3");
        pass(SECOND / 10).await;
        let _controllers = cluster.controllers(name);
        expect_job(&cluster, "returned", name, 0..1).await;
        assert_eq!(cluster.creators("w-"), [name, name]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failover_or_a_restart_under_the_same_upstream_costs_no_wait() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.lead("node_1");
    let leader = start(&cluster, "first");
    expect_job(&cluster, "first", "oarsman", 10..11).await;
    let standby = start(&cluster, "second");
    pass(SECOND).await;
    leader.stop().await;
    expect_job(&cluster, "failed-over", "oarsman", 0..1).await;
    standby.stop().await;
    let _restarted = start(&cluster, "third");
    expect_job(&cluster, "restarted", "oarsman", 0..1).await;
}

#[tokio::test(start_paused = true)]
async fn without_any_election_the_verdict_lasts_until_upstream_writes() {
    let cluster = Neighbourhood::start();
    let start = || {
        let settings = StandDown::new().leases("kube-system", "oarsman");
        start_with(&cluster, "oarsman", Faults::new(), |manager| {
            with_all_controllers(manager).stand_down(settings)
        })
    };
    let oarsman = start();
    expect_job(&cluster, "first", "oarsman", 10..11).await;
    oarsman.stop().await;
    let oarsman = start();
    expect_job(&cluster, "restarted", "oarsman", 0..1).await;
    oarsman.stop().await;

    let _upstream = cluster.controllers(UPSTREAM);
    expect_job(&cluster, "switched-back", UPSTREAM, 0..1).await;
    let oarsman = start();
    expect_job(&cluster, "started-by-mistake", UPSTREAM, 0..1).await;
    assert_eq!(oarsman.writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn flags_decide_at_once_and_for_as_long_as_they_stand() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", "*").unwrap();
    cluster.show_flags("two", "*").unwrap();
    let upstream = cluster.lead("one_1");
    let oarsman = start(&cluster, "first");
    cluster.create(named(job(json!({})), "waiting")).unwrap();
    pass(60 * SECOND).await;
    assert_eq!(
        (oarsman.reason(), oarsman.writes(), oarsman.health.unready()),
        (Some("flags"), 0, vec![])
    );

    cluster.show_flags("one", OFF).unwrap();
    expect_job(&cluster, "leader-is-off", "oarsman", 0..1).await;
    drop(upstream);
    let upstream = cluster.lead("one_2");
    expect_job(&cluster, "still-off", "oarsman", 0..1).await;

    drop(upstream);
    let _lease = cluster.lead("two_1");
    pass(SECOND / 10).await;
    let _controllers = cluster.controllers(UPSTREAM);
    expect_job(&cluster, "standby-was-on", UPSTREAM, 0..1).await;
    assert_eq!(oarsman.reason(), Some("flags"));
}

#[tokio::test(start_paused = true)]
async fn each_controller_decides_for_itself() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", "*,-job").unwrap();
    let _oarsman = start(&cluster, "first");
    cluster.create(replica_set(1, json!({}))).unwrap();
    expect_job(&cluster, "ours", "oarsman", 0..1).await;
    pass(30 * SECOND).await;
    assert_eq!(cluster.creators("w-"), Vec::<String>::new());
}

#[tokio::test(start_paused = true)]
async fn under_the_released_roles_flags_and_status_writes_still_count() {
    let cluster = Neighbourhood::start();
    let _upstream = cluster.lead("one_1");
    let faults = Faults::new();
    let refusal = Fault::Refuse(ApiError::new(403, "Forbidden", "no"));
    let _hidden = faults.inject(move |request| (request.key == Survey::lease()).then(|| refusal.clone()));
    let oarsman = start_with(&cluster, "oarsman", faults, with_all_controllers);
    expect_job(&cluster, "first", "oarsman", 10..11).await;

    let suspended = cluster
        .create(named(job(json!({"suspend": true})), "suspended"))
        .unwrap();
    pass(SECOND).await;
    cluster
        .write_status("some-distribution", &suspended, json!({"terminating": null}))
        .unwrap();
    pass(SECOND).await;
    assert_eq!(oarsman.reason(), Some("status_writes"));
    expect_job(&cluster, "after-a-false-alarm", "oarsman", 9..11).await;

    cluster.show_flags("one", "*").unwrap();
    pass(SECOND / 10).await;
    assert_eq!(oarsman.reason(), Some("flags"));
}

#[tokio::test(start_paused = true)]
async fn work_that_a_running_upstream_cannot_or_would_not_do_is_no_reason_to_take_over() {
    for holder in [Some("node_1"), None] {
        let cluster = Neighbourhood::start();
        let _lease = holder.map(|holder| cluster.lead(holder));
        let upstream = cluster.controllers(UPSTREAM);
        let oarsman = start(&cluster, "first");
        pass(SECOND).await;
        cluster.create(quota(1)).unwrap();
        let pending = annotated(job(image("pending")), json!({"oarsman/pending-timeout": "30s"}));
        cluster.create(pending).unwrap();
        pass(SECOND).await;
        cluster.create(named(job(json!({})), "over-quota")).unwrap();
        pass(5 * SECOND).await;
        // The stand-in would heed the annotation, which upstream does not.
        drop(upstream);
        pass(120 * SECOND).await;
        assert_eq!(
            (oarsman.reason(), oarsman.writes()),
            (Some("status_writes"), 0),
            "{holder:?}"
        );
    }
}

/// Upstream 1.34 then reports no active pod, which the server refuses beside a ready one.
#[tokio::test(start_paused = true)]
async fn a_status_that_upstream_cannot_write_during_a_back_off_is_no_reason_to_take_over() {
    let cluster = Neighbourhood::start();
    let _lease = cluster.lead("node_1");
    let upstream = cluster.controllers(UPSTREAM);
    let oarsman = start(&cluster, "first");
    cluster
        .create(job(merged(image("pending"), json!({"parallelism": 4}))))
        .unwrap();
    pass(5 * SECOND).await;
    drop(upstream);
    for pod in &cluster.server.list(&ResourceType::POD)[..3] {
        cluster
            .server
            .handle(&PodState::Failed(1).request(pod, cluster.server.clock().now()))
            .unwrap();
    }
    pass(39 * SECOND).await;
    assert_eq!(oarsman.writes(), 0);
    pass(12 * SECOND).await;
    assert_eq!(cluster.creators("w-")[4..], ["oarsman"; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_is_slow_over_a_wide_workload_is_not_taken_to_be_off() {
    let cluster = Neighbourhood::start();
    let _lease = cluster.lead("node_1");
    let faults = Faults::new();
    let _slow = faults.inject(|request| {
        (request.is_write() && request.resource == ResourceType::POD).then_some(Fault::Delay(4 * SECOND))
    });
    let _upstream = cluster.controllers_behind(UPSTREAM, &faults);
    let oarsman = start(&cluster, "first");
    pass(SECOND).await;
    let set = cluster.create(replica_set(200, json!({}))).unwrap();
    pass(120 * SECOND).await;
    cluster.edit(&set, json!({"replicas": 1})).unwrap();
    pass(120 * SECOND).await;
    assert_eq!((cluster.creators("w-").len(), oarsman.writes()), (200, 0));
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_never_gets_a_status_in_is_given_away_by_its_pods() {
    let cluster = Neighbourhood::start();
    let oarsman = start(&cluster, "first");
    let set = cluster.create(replica_set(1, json!({}))).unwrap();
    expect_job(&cluster, "first", "oarsman", 10..11).await;
    let running = cluster.create(job(image("pending"))).unwrap();
    pass(SECOND).await;

    let pod_by = |name: &str, manager: &str, owner| {
        let metadata = json!({"ownerReferences": [reference(owner, true)], "managedFields": [{"manager": manager}]});
        cluster.create(bare_pod(name, metadata)).unwrap()
    };
    pod_by("of-another-kind", UPSTREAM, &set);
    pod_by("copied", "kubectl-create", &running);
    pass(SECOND).await;
    assert_eq!(oarsman.reason(), None);
    pod_by("doubled", UPSTREAM, &running);
    pass(SECOND).await;
    assert_eq!(oarsman.reason(), Some("status_writes"));
}

#[tokio::test(start_paused = true)]
async fn only_upstreams_own_name_overrules_flags_that_turn_it_off() {
    let cluster = Neighbourhood::start();
    cluster.show_flags("one", OFF).unwrap();
    let _lease = cluster.lead("one_1");
    let oarsman = start(&cluster, "first");
    let suspended = cluster.create(job(json!({"suspend": true}))).unwrap();
    for (manager, reason) in [("a-backup-tool", None), (UPSTREAM, Some("status_writes"))] {
        pass(2 * SECOND).await;
        cluster
            .write_status(manager, &suspended, json!({"terminating": null}))
            .unwrap();
        pass(SECOND).await;
        assert_eq!(oarsman.reason(), reason);
    }
    expect_job(&cluster, "later", "oarsman", 10..11).await;
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_a_deleted_job_are_work_too() {
    let cluster = Neighbourhood::start();
    let upstream = cluster.controllers(UPSTREAM);
    let job = cluster.create(job(image("pending"))).unwrap();
    pass(SECOND).await;
    drop(upstream);
    let _oarsman = start(&cluster, "first");
    pass(30 * SECOND).await;
    let key = ObjectKey::new(NAMESPACE, "w");
    cluster
        .server
        .handle(&Request::delete(
            &ResourceType::JOB,
            &key,
            job.uid(),
            Propagation::Background,
        ))
        .unwrap();
    let is_gone = || cluster.server.list(&ResourceType::POD).is_empty();
    let waited = cluster.until(&ResourceType::POD, is_gone).await.unwrap();
    assert!((10 * SECOND..13 * SECOND).contains(&waited), "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_left_on_a_finished_jobs_pod_is_work_only_once_the_pod_is_deleted() {
    let cluster = Neighbourhood::start();
    let before = cluster.controllers("oarsman");
    let job = cluster.create(job(image("pending"))).unwrap();
    pass(SECOND).await;
    drop(before);
    let pod = cluster.server.list(&ResourceType::POD).remove(0);
    let now = cluster.server.clock().now();
    cluster.server.handle(&PodState::Succeeded.request(&pod, now)).unwrap();
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    let end = cluster.server.clock().now();
    let complete = json!({"active": 0, "succeeded": 1, "completionTime": end, "conditions": conditions});
    cluster.write_status("oarsman", &job, complete).unwrap();

    let oarsman = start(&cluster, "first");
    pass(60 * SECOND).await;
    assert_eq!((oarsman.reason(), oarsman.writes()), (Some("doubt"), 0));

    let key = ObjectKey::new(NAMESPACE, pod.name());
    let delete = Request::delete(&ResourceType::POD, &key, pod.uid(), Propagation::Background);
    cluster.server.handle(&delete).unwrap();
    let is_gone = || cluster.server.list(&ResourceType::POD).is_empty();
    let waited = cluster.until(&ResourceType::POD, is_gone).await.unwrap();
    assert!((10 * SECOND..13 * SECOND).contains(&waited), "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_upstream_is_refused_is_no_reason_to_take_over() {
    let cluster = Neighbourhood::start();
    let _lease = cluster.lead("node_1");
    let upstream = cluster.controllers(UPSTREAM);
    let oarsman = start(&cluster, "first");
    pass(2 * SECOND).await;
    let set = cluster.create(stateful_set(1, json!({}))).unwrap();
    pass(5 * SECOND).await;
    drop(upstream);
    cluster.edit(&set, image("v2")).unwrap();
    pass(60 * SECOND).await;
    assert_eq!(oarsman.writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_watch_does_not_pass_for_an_upstream_that_is_off() {
    let cluster = Neighbourhood::start();
    let _upstream = (cluster.lead("node_1"), cluster.controllers(UPSTREAM));
    let oarsman = start(&cluster, "first");
    pass(SECOND).await;
    let _stalled = oarsman.faults.stall_watches(&ResourceType::POD);
    cluster.create(replica_set(3, json!({}))).unwrap();
    pass(60 * SECOND).await;
    assert_eq!((cluster.creators("w-").len(), oarsman.writes()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn an_embedder_of_any_name_does_not_take_its_own_writes_for_upstreams() {
    let cluster = Neighbourhood::start();
    let _oarsman = start_with(&cluster, "my-operator", Faults::new(), with_all_controllers);
    expect_job(&cluster, "first", "my-operator", 10..11).await;
    expect_job(&cluster, "second", "my-operator", 0..1).await;
    let events = cluster.server.list(&ResourceType::EVENT);
    assert!(events.iter().all(|event| event["reason"] != "DuplicateController"));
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
