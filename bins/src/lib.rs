//! The `oarsman` binaries. This library only lets them share code, and is outside semver: to embed a controller, use
//! `oarsman-job`, `oarsman-statefulset` or `oarsman-replicaset`.

mod access;
mod catalogue;
mod check;
mod cli;
mod cluster;
mod explain;
mod hand_back;
mod rival;
mod run;
mod serve;
mod simulate;

use std::io::Write;
use std::process::ExitCode;

#[doc(hidden)]
pub use catalogue::{JOB, Linked, REPLICA_SET, STATEFUL_SET};
use clap::{CommandFactory, FromArgMatches};
use cli::{Cli, Command};

/// Runs the binary `name`, which has the `linked` controllers.
#[doc(hidden)]
pub fn main(name: &'static str, linked: &[Linked]) -> ExitCode {
    let mut definition = Cli::command().name(name);
    let cli = Cli::from_arg_matches(&definition.clone().get_matches()).unwrap_or_else(|error| error.exit());
    let simulating = matches!(cli.command, Command::Simulate(_));
    // One thread is enough to keep an API server busy, and costs the least.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(simulating).build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        runtime.block_on(async {
            match cli.command {
                Command::Run(args) => run::run(&args, linked).await,
                Command::Check(args) => check::check(&args, linked).await,
                Command::Explain(args) => explain::explain(&args, linked).await,
                Command::Simulate(args) => simulate::simulate(&args, linked).await,
                Command::HandBack(args) => hand_back::hand_back(&args, linked).await,
                Command::Completions { shell } => {
                    let mut script = Vec::new();
                    clap_complete::generate(shell, &mut definition, name, &mut script);
                    print(&String::from_utf8_lossy(&script));
                    Ok(ExitCode::SUCCESS)
                }
            }
        })
    });
    result.unwrap_or_else(|error| {
        eprintln!("{name}: {error:#}");
        ExitCode::from(if simulating { 2 } else { 1 })
    })
}

/// Unlike `print!`, this does not panic when the reader has gone, as `head` does.
fn print(text: &str) {
    let _ = std::io::stdout().lock().write_all(text.as_bytes());
}
