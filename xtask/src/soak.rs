//! `cargo xtask soak`: many seeds of the fault simulation.

use anyhow::Result;
use clap::Args;
use oarsman_scenarios::simulation::{run_seed, run_seeds};
use xshell::{Shell, cmd};

use crate::tools::cargo;

#[derive(Args)]
pub struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 20_000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run this seed alone, and print every write
    #[arg(long)]
    replay: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(seed) = options.replay {
        let report = run_seed(seed)?;
        print!("{}", report.log);
        return report.outcome;
    }
    if cfg!(debug_assertions) {
        // Optimised, the seeds run several times faster.
        let (cargo, from, seeds) = (cargo(), options.from.to_string(), options.seeds.to_string());
        let shell = Shell::new()?;
        return Ok(cmd!(
            shell,
            "{cargo} run --quiet --profile soak --package xtask -- soak --from {from} --seeds {seeds}"
        )
        .run()?);
    }
    for (what, count) in run_seeds(options.from..options.from.saturating_add(options.seeds))? {
        println!("{count:>10}  {what}");
    }
    println!("{} passed, 0 failed", options.seeds);
    Ok(())
}
