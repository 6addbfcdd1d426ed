//! `oarsman simulate`: the real controllers on the fake server, in virtual time.

mod answer;
mod fold;
mod report;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use oarsman_core::Clock;
use oarsman_core::object::{format_duration, seconds};
use oarsman_simulate::{Change, Error, Settings, Simulation, What};

use crate::cli::{Finding, Format, SimulateArgs};
use crate::cluster::Cluster;
use crate::{LinkedController, plain, print, runtime};

const UNCHECKED: &str = "Fields, quantities and everyday mistakes were checked. Only --live checks everything.";

pub fn simulate(args: &SimulateArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let linked = linked.to_vec();
    let mut settings = args.settings()?;
    let cron = args.cron.clone();
    let mut simulation = Simulation::new(move || linked.iter().map(|one| one.with_defaults(&cron)).collect());
    if args.live {
        runtime().build()?.block_on(ask_the_cluster(args, &mut simulation))?;
        settings.start = Some(Clock::system().now().whole_seconds() + seconds(1));
    } else {
        simulation.set_namespace(args.namespace.as_deref().unwrap_or("default"));
        for path in &args.paths {
            simulation.add_path(path)?;
        }
    }
    let mut warnings = simulation.warnings();
    warn(&warnings);

    // It draws only on a terminal.
    let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
    let for_reports = spinner.clone();
    simulation.on_progress(move |progress| {
        let time = format_duration(progress.elapsed);
        for_reports.set_message(format!("{time} simulated, {} pods so far", progress.pods_created));
        for_reports.tick();
    });
    let run = runtime()
        .start_paused(true)
        .build()?
        .block_on(simulation.run(&settings));
    spinner.finish_and_clear();
    let run = run?;
    warn(&run.omissions);
    warnings.extend(run.omissions.iter().cloned());
    print(&match args.output {
        Format::Text => report::text(&run, (!args.live).then_some(UNCHECKED)),
        Format::Json => report::json(&run, &warnings),
    });
    let is_found = |finding: &Finding| match finding {
        Finding::Restart => run.workloads.iter().any(|one| one.answer.change == Change::Restarted),
        Finding::Downtime => run.workloads.iter().any(|one| one.answer.downtime),
        Finding::Warning => {
            warnings.iter().any(|line| line.starts_with("Warning:"))
                || run.entries.iter().any(|entry| entry.what == What::Warning)
        }
    };
    Ok(if run.went_well() && !args.fail_on.iter().any(is_found) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn ask_the_cluster(args: &SimulateArgs, simulation: &mut Simulation) -> Result<()> {
    let cluster = Cluster::reach(&args.connection).await?;
    simulation.set_namespace(args.namespace.as_deref().unwrap_or(cluster.backend.default_namespace()));
    match simulation.add_paths_to_live(&cluster.client(), &args.paths).await {
        Err(Error::Api(error)) => Err(cluster.advise(error)),
        other => Ok(other?),
    }
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("{}", plain(warning));
    }
}

impl SimulateArgs {
    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.pods.clone_from(&self.pods);
        settings.new_pods.clone_from(&self.new_pods);
        settings.start_time = self.start_time;
        settings.run_time = self.run_time;
        settings.stop_time = self.stop_time;
        settings.limit = self.limit;
        settings.nodes = self.nodes;
        settings.seed = self.seed;
        settings.cron_zone = self.cron.or_utc();
        if let Some(text) = &self.start {
            let start = settings.cron_zone.parse_time(text);
            settings.start = Some(start.map_err(|cause| anyhow!("--start: {cause}"))?);
        }
        Ok(settings)
    }
}
