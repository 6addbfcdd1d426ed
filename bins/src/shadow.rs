//! `oarsman shadow`: plans every workload while upstream acts, and reports where the two differ.

use std::collections::BTreeMap;
use std::future::pending;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use oarsman_core::cron::Zone;
use oarsman_core::object::plural;
use oarsman_core::{Health, Manager, Registry};
use oarsman_upstream::{BesideUpstream, Finding, Findings, Report};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::access::{insist_on, needs_to_shadow, review};
use crate::cli::{Format, Selection, ShadowArgs, Workers};
use crate::cluster::Cluster;
use crate::{LinkedController, logging, print, print_lines, process_metrics, serve, signals};

const TICK: Duration = Duration::from_millis(100);
/// Where there is no terminal, progress is logged this often.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// How many workloads the text names for each intended difference, and how many unexplained ones it shows.
const EXAMPLES: usize = 3;
const UNEXPLAINED_SHOWN: usize = 20;

/// Standard error, with the progress line out of the way.
struct BelowProgress(ProgressBar);

pub async fn shadow(args: &ShadowArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let selection = Selection {
        controllers: args.controllers.clone(),
        namespace: args.namespace.clone(),
        job_managed_by: None,
        cron: args.cron.clone(),
    };
    let controllers = selection.controllers(linked, &Workers::default(), &Zone::UTC)?;
    let namespace = args.namespace.as_deref().unwrap_or_default();
    let cluster = Cluster::reach(&args.connection).await?;
    let findings = review(&cluster.client(), needs_to_shadow(&controllers, namespace)).await;
    let remedy = "Bind it to the roles in deploy/shadow, or choose one namespace with -n.";
    let notes = insist_on(&findings.map_err(|error| cluster.advise(error))?, remedy)?;
    let listener = serve::bind(&args.metrics_bind_address).await?;
    let stop = signals::stop_requested()?;

    let progress = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
    let for_logs = progress.clone();
    logging::start(&args.logging, move || BelowProgress(for_logs.clone()));
    for note in notes {
        warn!("{note}");
    }
    info!(
        server = cluster.backend.server(),
        "comparing plans with upstream's writes; nothing is written"
    );

    let mut registry = Registry::default();
    process_metrics::register(&mut registry);
    let mut manager = Manager::new(cluster.backend.with_metrics(&mut registry)).namespace(namespace);
    for (_, controller) in controllers {
        manager = manager.controller(controller);
    }
    let shadow = manager.shadow(&mut registry);
    let health = shadow.health();
    let findings = shadow.findings();
    serve::spawn(listener, registry, health.clone())?;
    let end = async {
        tokio::select! {
            biased;
            () = stop => {}
            () = until_time_is_up(&health, args.duration) => {}
            () = show_progress(&progress, &health, &findings) => {}
        }
    };
    shadow.run(end).await;
    progress.finish_and_clear();

    let report = findings.report();
    match args.output {
        Format::Text => print_lines(text(&report)),
        Format::Json => print(&format!("{:#}\n", json!(report))),
    }
    if let Some(trouble) = health.unready().first() {
        bail!("the report is incomplete: {trouble}");
    }
    Ok(if report.unexplained.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn until_time_is_up(health: &Health, duration: Option<Duration>) {
    let Some(duration) = duration else {
        return pending().await;
    };
    // A list that keeps failing makes it unhealthy in the end.
    while !health.unready().is_empty() && health.faults().is_empty() {
        sleep(TICK).await;
    }
    sleep(duration).await;
}

async fn show_progress(progress: &ProgressBar, health: &Health, findings: &Findings) {
    let state = || {
        health
            .unready()
            .into_iter()
            .next()
            .unwrap_or_else(|| summary(&findings.report()))
    };
    let mut logged = Instant::now();
    loop {
        if io::stderr().is_terminal() {
            progress.set_message(state());
        } else if logged.elapsed() >= LOG_INTERVAL {
            logged = Instant::now();
            info!("{}", state());
        }
        sleep(TICK * 5).await;
    }
}

fn summary(report: &Report) -> String {
    format!(
        "{} agreed, {} intended, {} unexplained",
        report.agreed,
        report.intended.len(),
        report.unexplained.len()
    )
}

fn text(report: &Report) -> Vec<String> {
    let mut by_difference: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in &report.intended {
        let name = finding.difference.unwrap_or_default();
        by_difference
            .entry((name, finding.gain.unwrap_or_default()))
            .or_default()
            .push(finding);
    }
    let mut lines = Vec::new();
    for ((name, gain), findings) in by_difference {
        lines.push(format!("Intended, {name}: {gain}."));
        lines.extend(some_of(&findings, EXAMPLES));
    }
    if !report.unexplained.is_empty() {
        lines.push("Unexplained:".into());
        lines.extend(some_of(
            &report.unexplained.iter().collect::<Vec<_>>(),
            UNEXPLAINED_SHOWN,
        ));
    }
    if report.undecided > 0 {
        let workloads = plural(report.undecided as usize, "workload");
        lines.push(format!(
            "Not judged: {workloads} that had work at the end. That takes 10 s of stillness."
        ));
    }
    if report.omitted > 0 {
        lines.push(format!("{} more did not fit into the report.", report.omitted));
    }
    lines.push(format!("{}.", summary(report)));
    lines
}

fn some_of(findings: &[&Finding], most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings.iter().take(most) {
        let Finding {
            kind,
            namespace,
            name,
            oarsman,
            upstream,
            times,
            ..
        } = finding;
        let repeats = if *times > 1 {
            format!(" ({})", plural(*times as usize, "time"))
        } else {
            String::new()
        };
        lines.push(format!("  {kind} {namespace}/{name}{repeats}"));
        lines.push(format!("    oarsman:  {oarsman}"));
        lines.push(format!("    upstream: {upstream}"));
    }
    if findings.len() > most {
        lines.push(format!("  and {} more, which -o json lists", findings.len() - most));
    }
    lines
}

impl Write for BelowProgress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
