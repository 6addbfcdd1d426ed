//! `oarsman simulate`: the real controllers on the fake server, in virtual time.

mod fold;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use oarsman_core::object::parse_duration;
use oarsman_simulate::{Fates, Settings, Simulation};

use crate::cli::Format;
use crate::{Linked, print};

#[derive(Args)]
#[command(
    after_help = "Exits with 0 if every workload completed or became ready, 1 if one failed or is stuck, and 2 for bad input."
)]
pub struct SimulateArgs {
    /// Files, folders, or - for standard input. Each file is applied once the one before has settled
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// What pods do: ready, unready, succeed, fail[:CODE], reject or pending. In a list, such as fail,fail,succeed, each
    /// attempt takes the next and the last repeats [default: succeed for Jobs, otherwise ready]
    #[arg(long, value_name = "FATES", value_parser = Fates::parse)]
    pods: Option<Fates>,
    /// From a pod's creation until it starts
    #[arg(long, default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    start_time: Duration,
    /// From a pod's start until it is ready, or ends
    #[arg(long, default_value = "5s", value_parser = parse_duration, value_name = "DURATION")]
    run_time: Duration,
    /// From a pod's deletion until it has stopped
    #[arg(long, default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    stop_time: Duration,
    /// The most virtual time to simulate
    #[arg(long = "for", default_value = "24h", value_parser = parse_duration, value_name = "DURATION")]
    limit: Duration,
    /// Decides the pods' names; the same input and seed give the same output
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The form of the output
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

pub async fn simulate(args: &SimulateArgs, linked: &[Linked]) -> Result<ExitCode> {
    let linked = linked.to_vec();
    let mut simulation = Simulation::new(move || linked.iter().map(Linked::with_defaults).collect());
    for path in &args.paths {
        simulation.add_path(path)?;
    }
    let mut warnings = simulation.warnings();
    for warning in &warnings {
        eprintln!("{warning}");
    }

    let run = simulation.run(&args.settings()).await?;
    for file in &run.unapplied {
        let warning = format!("Not applied, since the run had ended: {file}");
        eprintln!("{warning}");
        warnings.push(warning);
    }
    print(&match args.output {
        Format::Text => report::text(&run),
        Format::Json => report::json(&run, &warnings),
    });
    Ok(if run.went_well() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl SimulateArgs {
    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.pods.clone_from(&self.pods);
        settings.start_time = self.start_time;
        settings.run_time = self.run_time;
        settings.stop_time = self.stop_time;
        settings.limit = self.limit;
        settings.seed = self.seed;
        settings
    }
}
