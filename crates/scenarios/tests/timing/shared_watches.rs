//! Controllers of one manager share a watch of each resource, whatever each of them reads from it.

use std::sync::Arc;
use std::time::Duration;

use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiClient, ApiError, BoxFuture, Bytes, EventStream, Manager, Registry, Request, WatchRequest};
use oarsman_cronjob::CronJobController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use parking_lot::Mutex;

struct NotingWatches(FakeServer, Arc<Mutex<Vec<String>>>);

impl ApiClient for NotingWatches {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        self.0.send(request)
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        self.1.lock().push(request.resource.plural().into());
        self.0.watch(request)
    }
}

#[tokio::test(start_paused = true)]
async fn each_resource_is_watched_once() {
    let server = FakeServer::new();
    let watched = Arc::<Mutex<_>>::default();
    let runtime = Manager::new(NotingWatches(server.clone(), watched.clone()))
        .clock(server.clock())
        .controller(JobController::new())
        .controller(CronJobController::new())
        .controller(oarsman_daemonset::DaemonSetController::new())
        .controller(ReplicaSetController::new())
        .controller(DeploymentController::new())
        .build(&mut Registry::default());
    runtime.run(tokio::time::sleep(Duration::from_secs(5))).await;
    let mut watched = watched.lock().clone();
    watched.sort();
    assert_eq!(
        watched,
        [
            "controllerrevisions",
            "cronjobs",
            "daemonsets",
            "deployments",
            "jobs",
            "namespaces",
            "nodes",
            "pods",
            "replicasets",
            "resourcequotas",
            "runtimeclasses"
        ]
    );
}
