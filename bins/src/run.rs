//! `oarsman run`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use oarsman_backend_kube::RequestLimit;
use oarsman_core::cron::Zone;
use oarsman_core::{Manager, Registry};
use oarsman_upstream::{BesideUpstream, StandDown};
use tracing::{info, warn};

use crate::access::{insist_on, needs_to_run, review};
use crate::cli::RunArgs;
use crate::cluster::Cluster;
use crate::coverage::Coverage;
use crate::kind::Kind;
use crate::{LinkedController, logging, process_metrics, serve, signals};

pub async fn run(args: &RunArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let target = &args.target;
    let election = target.election.settings()?;
    let controllers = target
        .selection
        .controllers(linked, &args.workers, &Zone::of_process())?;
    let namespace = target.selection.namespace.as_deref().unwrap_or_default();
    let limit = request_limit(args)?;
    let mut stop = std::pin::pin!(signals::stop_requested()?);
    logging::start(&args.logging, std::io::stderr);

    let prepare = async {
        let cluster = Cluster::reach(&target.connection).await?;
        let findings = review(&cluster.client(), needs_to_run(target, &controllers, election.as_ref())).await;
        let remedy = "Bind it to the roles in deploy/rbac, or use another; `oarsman check` lists all that it lacks.";
        for note in insist_on(&findings.map_err(|error| cluster.advise(error))?, remedy)? {
            warn!("{note}");
        }
        anyhow::Ok((cluster, serve::bind(&args.metrics_bind_address).await?))
    };
    let (cluster, listener) = tokio::select! {
        biased;
        () = &mut stop => return Ok(ExitCode::SUCCESS),
        prepared = prepare => prepared?,
    };
    let kinds: Vec<_> = controllers.iter().map(|(kind, _)| *kind).collect();
    announce(&cluster, namespace, &kinds);
    if target.selection.job_managed_by.is_none() {
        let coverage = Coverage {
            client: cluster.client(),
            kinds,
            upstream: target.upstream,
            election: election.clone(),
        };
        tokio::spawn(coverage.report_gaps());
    }

    let mut registry = Registry::default();
    process_metrics::register(&mut registry);
    let backend = cluster.backend.with_metrics(&mut registry);
    let mut manager = Manager::new(backend.clone())
        .namespace(namespace)
        .instance(gethostname::gethostname().to_string_lossy());
    if let Some(election) = election {
        manager = manager.leader_election(election);
    }
    if target.stands_down() {
        let flags = &target.election;
        let settings = StandDown::new().leases(
            &flags.leader_elect_resource_namespace,
            &flags.leader_elect_resource_name,
        );
        manager = manager.stand_down(settings);
    }
    for (_, controller) in controllers {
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

fn announce(cluster: &Cluster, namespace: &str, kinds: &[Kind]) {
    let names: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
    info!(
        server = cluster.backend.server(),
        version = cluster.version,
        namespace = if namespace.is_empty() { "(all)" } else { namespace },
        controllers = names.join(","),
        "about to manage this cluster"
    );
    if !cluster.is_supported() {
        warn!("this server's version is outside 1.33 to 1.37, which are supported");
    }
}

fn request_limit(args: &RunArgs) -> Result<Option<RequestLimit>> {
    if args.kube_api_qps < 0.0 {
        return Ok(None);
    }
    let limit = RequestLimit::new(args.kube_api_qps, args.kube_api_burst);
    limit.map(Some).context("--kube-api-qps and --kube-api-burst")
}
