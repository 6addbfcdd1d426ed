//! What a crowd of small Jobs costs, and that upstream could finish them after any write.

use std::time::Duration;

use oarsman_backend_fake::{FakeServer, Fate, Fault, Faults, Kubelet};
use oarsman_backend_kube::{Paced, RequestLimit};
use oarsman_core::{ApiError, Manager, Registry, Request, ResourceType, Verb};
use oarsman_job::JobController;
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{job, merged, named};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

const JOBS: usize = 20;
/// Longer than any retry takes.
const LONG_ENOUGH: Duration = Duration::from_secs(120);

struct Cluster {
    server: FakeServer,
    faults: Faults,
    _kubelet: JoinSet<()>,
}

impl Cluster {
    fn with_jobs() -> Self {
        let server = FakeServer::new();
        for number in 0..JOBS {
            let job = merged(job(json!({})), json!({"metadata": {"namespace": "default"}}));
            server
                .create(&ResourceType::JOB, named(job, &format!("w{number}")))
                .unwrap();
        }
        let kubelet = Kubelet::new(server.clone(), server.clock()).run(|_| Fate::Succeed.into());
        Self {
            server,
            faults: Faults::new(),
            _kubelet: JoinSet::from_iter([kubelet]),
        }
    }

    /// It runs until it is dropped.
    fn start_controller(&self, seed: u64) -> JoinSet<()> {
        let limit = RequestLimit::new(100.0, 1).unwrap();
        let client = Paced::new(self.faults.wrap(self.server.clone())).with_limit(limit);
        let manager = Manager::new(client).clock(self.server.clock()).seed(seed);
        let runtime = manager.controller(JobController::new()).build(&mut Registry::default());
        JoinSet::from_iter([runtime.run(std::future::pending())])
    }

    fn writes(&self, is_meant: impl Fn(&Request) -> bool) -> usize {
        let log = self.faults.log();
        let writes = log.iter().filter(|one| one.request.is_write());
        writes.filter(|one| is_meant(&one.request)).count()
    }

    fn complete_jobs(&self) -> usize {
        let jobs = self.server.list(&ResourceType::JOB);
        let complete = jobs.iter().filter(|job| job.has("Complete"));
        complete.filter(|job| job.count("succeeded") == 1).count()
    }

    fn tracked_pods(&self) -> usize {
        let pods = self.server.list(&ResourceType::POD);
        pods.iter().filter(|pod| pod.is_tracked()).count()
    }

    fn assert_each_ran_once(&self) {
        let pods = self.server.list(&ResourceType::POD).len();
        assert_eq!((self.complete_jobs(), pods, self.tracked_pods()), (JOBS, JOBS, 0));
    }
}

fn refuse_pod_patches(request: &Request) -> Option<Fault> {
    let is_pod_patch = request.resource == ResourceType::POD && matches!(request.verb, Verb::Patch(_));
    is_pod_patch.then(|| Fault::Refuse(ApiError::new(403, "Forbidden", "denied by policy")))
}

#[tokio::test(start_paused = true)]
async fn a_one_pod_job_costs_six_writes_of_which_two_are_events() {
    let cluster = Cluster::with_jobs();
    let _controller = cluster.start_controller(1);
    sleep(LONG_ENOUGH).await;
    cluster.assert_each_ran_once();
    let kinds = [ResourceType::POD, ResourceType::JOB, ResourceType::EVENT];
    let writes = kinds.map(|kind| cluster.writes(|request| request.resource == kind));
    assert_eq!(writes, [2 * JOBS; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_counts_each_pod_once_and_leaves_no_finalizer() {
    for writes in 1..4 * JOBS {
        let cluster = Cluster::with_jobs();
        let controller = cluster.start_controller(1);
        while cluster.writes(|request| request.resource != ResourceType::EVENT) < writes {
            cluster.faults.activity().await;
        }
        drop(controller);
        assert!(
            cluster.complete_jobs() + cluster.tracked_pods() <= JOBS,
            "a finished Job has a tracked pod"
        );
        let _successor = cluster.start_controller(2);
        sleep(LONG_ENOUGH).await;
        cluster.assert_each_ran_once();
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_to_the_final_status_counts_nothing_twice() {
    let cluster = Cluster::with_jobs();
    let lose_reply = |request: &Request| request.resource == ResourceType::JOB && request.is_write();
    let _lost = cluster
        .faults
        .inject(move |request| lose_reply(request).then_some(Fault::LoseReply));
    let _controller = cluster.start_controller(1);
    sleep(LONG_ENOUGH).await;
    cluster.assert_each_ran_once();
}

#[tokio::test(start_paused = true)]
async fn a_refused_finalizer_is_reported_and_its_job_completes_only_once_it_has_gone() {
    let cluster = Cluster::with_jobs();
    let refusal = cluster.faults.inject(refuse_pod_patches);
    let _controller = cluster.start_controller(1);
    sleep(LONG_ENOUGH).await;
    assert_eq!((cluster.complete_jobs(), cluster.tracked_pods()), (0, JOBS));
    let events = cluster.server.list(&ResourceType::EVENT);
    let reports = events.iter().filter(|event| event["reason"] == "FailedRemoveFinalizer");
    assert_eq!(reports.count(), JOBS);
    drop(refusal);
    sleep(LONG_ENOUGH).await;
    cluster.assert_each_ran_once();
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_admission_puts_back_is_removed_once_that_stops() {
    let cluster = Cluster::with_jobs();
    let webhook = cluster
        .faults
        .inject(|request| refuse_pod_patches(request).and(Some(Fault::Rewrite("{}".into()))));
    let _controller = cluster.start_controller(1);
    sleep(LONG_ENOUGH).await;
    assert_eq!((cluster.complete_jobs(), cluster.tracked_pods()), (0, JOBS));
    drop(webhook);
    sleep(LONG_ENOUGH).await;
    cluster.assert_each_ran_once();
}
