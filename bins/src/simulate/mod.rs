//! `oarsman simulate`: the real controllers on the fake server, in virtual time.

mod fold;
mod report;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use oarsman_core::object::format_duration;
use oarsman_simulate::{Settings, Simulation};

use crate::cli::{Format, SimulateArgs};
use crate::{LinkedController, plain, print};

pub async fn simulate(args: &SimulateArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let linked = linked.to_vec();
    let settings = args.settings()?;
    let cron = args.cron.clone();
    let mut simulation = Simulation::new(move || linked.iter().map(|one| one.with_defaults(&cron)).collect());
    for path in &args.paths {
        simulation.add_path(path)?;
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
    let run = simulation.run(&settings).await;
    spinner.finish_and_clear();
    let run = run?;
    warn(&run.omissions);
    warnings.extend(run.omissions.iter().cloned());
    print(&match args.output {
        Format::Text => report::text(&run),
        Format::Json => report::json(&run, &warnings),
    });
    Ok(if run.went_well() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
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
