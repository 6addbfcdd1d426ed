//! The fake server, with the controllers in this process.

use anyhow::Result;
use futures::future::{BoxFuture, LocalBoxFuture};
use oarsman_backend_fake::FakeServer;
use oarsman_backend_kube::{Paced, RequestLimit};
use oarsman_core::cron::Zone;
use oarsman_core::{ApiClient, Client, Clock, Manager, Registry};
use oarsman_cronjob::CronJobController;
use oarsman_daemonset::DaemonSetController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use oarsman_statefulset::StatefulSetController;
use tokio::task::JoinHandle;

use crate::stand_in::WithoutOptions;
use crate::{Launch, Process, Program, Stage};

#[derive(Default)]
pub struct FakeStage {
    pub server: FakeServer,
    launches: std::cell::Cell<u64>,
}

struct Task(JoinHandle<()>, Registry);

pub fn with_all_controllers(manager: Manager) -> Manager {
    manager
        .controller(JobController::new())
        .controller(StatefulSetController::new())
        .controller(ReplicaSetController::new())
}

fn with_all_six(manager: Manager) -> Manager {
    with_all_controllers(manager)
        .controller(DeploymentController::new())
        .controller(cron_jobs_in_utc())
        .controller(DaemonSetController::new())
}

fn cron_jobs_in_utc() -> CronJobController {
    CronJobController::new().default_zone(Zone::UTC)
}

/// As the binary runs them: each with a budget of 100 requests a second, and a burst of 200.
pub fn paced_manager(server: impl ApiClient) -> Result<Manager> {
    let paced = Paced::new(server);
    let limit = RequestLimit::new(100.0, 200)?;
    Ok(Manager::new(paced.with_limit(limit))
        .controller_with_client(JobController::new(), paced.with_limit(limit))
        .controller_with_client(StatefulSetController::new(), paced.with_limit(limit))
        .controller_with_client(ReplicaSetController::new(), paced.with_limit(limit))
        .controller_with_client(DeploymentController::new(), paced.with_limit(limit))
        .controller_with_client(cron_jobs_in_utc(), paced.with_limit(limit))
        .controller_with_client(DaemonSetController::new(), paced.with_limit(limit)))
}

impl Stage for FakeStage {
    fn client(&self) -> Client {
        Client::new(self.server.clone())
    }

    fn kube_client(&self) -> kube::Client {
        self.server.kube_client()
    }

    fn clock(&self) -> Clock {
        self.server.clock()
    }

    fn launch(&self, launch: Launch) -> LocalBoxFuture<'_, Result<Box<dyn Process>>> {
        Box::pin(async move {
            let seed = self.launches.replace(self.launches.get() + 1);
            let client = launch.faults.wrap(self.server.as_manager("oarsman"));
            let manager = match launch.program {
                Program::Subject => with_all_six(Manager::new(client)),
                Program::Upstream => with_all_six(Manager::new(WithoutOptions(client))),
                Program::Assist => with_all_six(Manager::new(client).assisting()),
                Program::ManagedBy(name) => Manager::new(client).controller(JobController::new().managed_by(name)),
            };
            let manager = manager.clock(self.clock()).seed(seed);
            let mut registry = Registry::default();
            let runtime = manager.namespace(launch.namespace).build(&mut registry);
            Ok(Box::new(Task(tokio::spawn(runtime.run(std::future::pending())), registry)) as _)
        })
    }
}

impl Process for Task {
    fn metrics(&self) -> BoxFuture<'_, Result<String>> {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &self.1);
        Box::pin(async move { Ok(encoded.map(|()| text)?) })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
