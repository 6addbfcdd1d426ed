//! `oarsman simulate`: the real controllers on the fake server, in virtual time.

mod fold;
mod report;

use std::process::ExitCode;

use anyhow::Result;
use oarsman_simulate::{Settings, Simulation};

use crate::cli::{Format, SimulateArgs};
use crate::{LinkedController, print};

pub async fn simulate(args: &SimulateArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let linked = linked.to_vec();
    let mut simulation = Simulation::new(move || linked.iter().map(LinkedController::with_defaults).collect());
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
    Ok(if run.went_well() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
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
