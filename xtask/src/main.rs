//! `cargo xtask`: everything that needs a real control plane, or more time than `cargo test` should take.

mod cluster;
mod dev;
mod gateway;
mod integration;
mod process;
mod tools;

use anyhow::{Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
enum Task {
    /// Run the scenarios against the real binaries, on a cluster made for the purpose
    Integration(integration::Options),
    /// Keep a cluster running with oarsman until Ctrl-C
    Dev(cluster::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let task = Task::parse();
    std::env::set_current_dir(tools::root())?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let runs_until_stopped = matches!(task, Task::Dev(_));
    let work = async {
        match task {
            Task::Integration(options) => integration::run(&options).await,
            Task::Dev(options) => dev::run(&options).await,
        }
    };
    // Dropping the work ends every process and cluster that it started.
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        result = work => return result,
    }
    if runs_until_stopped { Ok(()) } else { bail!("interrupted") }
}
