//! `oarsman run`.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use oarsman_backend_kube::RequestLimit;
use oarsman_core::{Client, Manager, Registry, ResourceType};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing::{error, info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::access::{Finding, review};
use crate::cli::{Format, RunArgs};
use crate::cluster::Cluster;
use crate::kind::Kind;
use crate::rival::{Flags, Rival};
use crate::{LinkedController, serve};

pub async fn run(args: &RunArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let selection = &args.target.selection;
    let election = args.target.election.settings()?;
    let controllers = selection.controllers(linked, &args.workers)?;
    let namespace = selection.namespace.as_deref().unwrap_or_default();
    let limit = request_limit(args)?;
    let mut shutdown = std::pin::pin!(shutdown()?);
    start_logging(args);

    let prepare = async {
        let cluster = Cluster::reach(&args.target.connection).await?;
        let findings = review(
            &Client::new(cluster.backend.clone()),
            &controllers,
            namespace,
            election.as_ref(),
        )
        .await;
        insist_on(&findings.map_err(|error| cluster.advise(error))?)?;
        anyhow::Ok((cluster, serve::bind(&args.metrics_bind_address).await?))
    };
    let (cluster, listener) = tokio::select! {
        biased;
        () = &mut shutdown => return Ok(ExitCode::SUCCESS),
        prepared = prepare => prepared?,
    };
    let names: Vec<_> = controllers.iter().map(|(kind, _)| kind.name()).collect();
    let server = cluster.backend.server();
    let scope = if namespace.is_empty() { "(all)" } else { namespace };
    info!(
        server,
        version = cluster.version,
        namespace = scope,
        controllers = names.join(","),
        "about to manage this cluster"
    );
    if !cluster.is_supported() {
        warn!("this server's version is outside 1.33 to 1.37, which are supported");
    }

    if selection.job_managed_by.is_none() {
        let kinds = controllers.iter().map(|(kind, _)| *kind).collect();
        tokio::spawn(warn_of_rivals(Client::new(cluster.backend.clone()), kinds));
    }

    let mut registry = Registry::default();
    let backend = cluster.backend.with_metrics(&mut registry);
    let mut manager = Manager::new(backend.clone()).namespace(namespace);
    if let Some(election) = election {
        manager = manager.leader_election(election);
    }
    for (_, controller) in controllers {
        let client = limit.map_or_else(|| backend.clone(), |limit| backend.with_limit(limit));
        manager = manager.controller_with_client(controller, client);
    }
    let runtime = manager.build(&mut registry);
    if let Some(listener) = listener {
        info!(address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");
        tokio::spawn(serve::serve(listener, registry, runtime.health()));
    }
    runtime.run(shutdown).await;
    info!("stopped");
    Ok(ExitCode::SUCCESS)
}

fn request_limit(args: &RunArgs) -> Result<Option<RequestLimit>> {
    if args.kube_api_qps < 0.0 {
        return Ok(None);
    }
    let limit = RequestLimit::new(args.kube_api_qps, args.kube_api_burst);
    limit.map(Some).context("--kube-api-qps and --kube-api-burst")
}

/// No refusal: the pod of a control-plane node that is down keeps its old flags, and must not stop the controllers.
async fn warn_of_rivals(client: Client, kinds: Vec<Kind>) {
    let flags = Flags::read(&client).await;
    for kind in &kinds {
        if let Rival::On(evidence) = flags.rival(*kind) {
            let name = kind.name();
            let advice = flags.advice(&kinds);
            error!(
                "upstream's {name} controller appears to be on, which can double pods: {evidence}. Stop oarsman, or {advice}"
            );
        }
    }
}

fn insist_on(findings: &[Finding]) -> Result<()> {
    let mut lacking = Vec::new();
    let mut notes = Vec::new();
    for Finding { need, missing } in findings.iter().filter(|finding| !finding.missing.is_empty()) {
        match need.permission.optional {
            // The election says so itself, once for all its Leases.
            Some(_) if need.permission.resource == ResourceType::LEASE => {}
            Some(loss) => notes.push(format!(
                "this credential may not {} {need}, so {loss}",
                missing.join(", ")
            )),
            None => lacking.push(format!("{} {need}", missing.join(", "))),
        }
    }
    let more = if lacking.len() > 3 {
        format!(", and {} more that `oarsman check` lists", lacking.len() - 3)
    } else {
        String::new()
    };
    lacking.truncate(3);
    if !lacking.is_empty() {
        bail!(
            "this credential may not {}{more}. Bind it to the roles in deploy/rbac, or use another.",
            lacking.join("; ")
        );
    }
    for note in &notes {
        warn!("{note}");
    }
    Ok(())
}

/// Listens from the moment of the call, so that no signal is missed while starting.
fn shutdown() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping: finishing the writes in flight");
    })
}

fn start_logging(args: &RunArgs) {
    // Only our own crates log: others can print whole request bodies.
    let ours = Targets::new()
        .with_default(LevelFilter::OFF)
        .with_target("oarsman", args.level());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match args.log_format {
        Format::Text => tracing_subscriber::registry().with(ours).with(lines).init(),
        Format::Json => tracing_subscriber::registry()
            .with(ours)
            .with(lines.json().flatten_event(true))
            .init(),
    }
}
