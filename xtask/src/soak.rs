//! `cargo xtask soak`: many seeds of the fault simulation.

use anyhow::Result;
use clap::Args;
use oarsman_scenarios::simulation::{run_seed, run_seeds};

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
    for (what, count) in run_seeds(options.from..options.from.saturating_add(options.seeds))? {
        println!("{count:>10}  {what}");
    }
    println!("{} passed, 0 failed", options.seeds);
    Ok(())
}
