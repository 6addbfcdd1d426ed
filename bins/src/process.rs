//! What `run` and `assist` both do: check the credential, serve the endpoints, and run a manager until told to stop.

use std::process::ExitCode;

use anyhow::{Context, Result};
use oarsman_backend_kube::RequestLimit;
use oarsman_core::{Controller, LeaderElection, Manager, Registry};
use tracing::{info, warn};

use crate::access::{Need, insist_on, review};
use crate::cli::{Connection, Process};
use crate::cluster::Cluster;
use crate::{logging, process_metrics, serve, signals};

pub struct Work<'a> {
    /// Such as `manage`.
    pub verb: &'a str,
    pub connection: &'a Connection,
    /// Empty for all.
    pub namespace: &'a str,
    pub election: Option<LeaderElection>,
    pub controllers: Vec<Box<dyn Controller>>,
    pub needs: Vec<Need>,
    /// What to do about a missing permission.
    pub remedy: &'a str,
}

impl Process {
    /// `set_up` gives the manager what is particular to the command.
    pub async fn run(&self, work: Work<'_>, set_up: impl FnOnce(Manager, &Cluster) -> Manager) -> Result<ExitCode> {
        let limit = self.request_limit()?;
        let mut stop = std::pin::pin!(signals::stop_requested()?);
        logging::start(&self.logging, std::io::stderr);

        let prepare = async {
            let cluster = Cluster::reach(work.connection).await?;
            let findings = review(&cluster.client(), work.needs).await;
            for note in insist_on(&findings.map_err(|error| cluster.advise(error))?, work.remedy)? {
                warn!("{note}");
            }
            anyhow::Ok((cluster, serve::bind(&self.metrics_bind_address).await?))
        };
        let (cluster, listener) = tokio::select! {
            biased;
            () = &mut stop => return Ok(ExitCode::SUCCESS),
            prepared = prepare => prepared?,
        };
        let names: Vec<_> = work.controllers.iter().map(Controller::name).collect();
        info!(
            server = cluster.backend.server(),
            version = cluster.version,
            namespace = if work.namespace.is_empty() {
                "(all)"
            } else {
                work.namespace
            },
            controllers = names.join(","),
            "about to {} this cluster",
            work.verb
        );
        if !cluster.is_supported() {
            warn!("this server's version is outside 1.33 to 1.37, which are supported");
        }

        let mut registry = Registry::default();
        process_metrics::register(&mut registry);
        let backend = cluster.backend.clone().with_metrics(&mut registry);
        let mut manager = Manager::new(backend.clone())
            .namespace(work.namespace)
            .instance(gethostname::gethostname().to_string_lossy());
        if let Some(election) = work.election {
            manager = manager.leader_election(election);
        }
        manager = set_up(manager, &cluster);
        for controller in work.controllers {
            let client = limit.map_or_else(|| backend.clone(), |limit| backend.with_limit(limit));
            manager = manager.controller_with_client(controller, client);
        }
        let runtime = manager.build(&mut registry);
        serve::spawn(listener, registry, runtime.health())?;
        let stopping = async {
            stop.await;
            info!("stopping: finishing the writes in flight");
        };
        runtime.run(stopping).await;
        info!("stopped");
        Ok(ExitCode::SUCCESS)
    }

    fn request_limit(&self) -> Result<Option<RequestLimit>> {
        if self.kube_api_qps < 0.0 {
            return Ok(None);
        }
        let limit = RequestLimit::new(self.kube_api_qps, self.kube_api_burst);
        limit.map(Some).context("--kube-api-qps and --kube-api-burst")
    }
}
