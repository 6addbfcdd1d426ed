//! `cargo xtask`: everything that needs a real control plane, or more time than `cargo test` should take.

mod bench;
mod ci;
mod cluster;
mod dev;
mod dist;
mod gateway;
mod integration;
mod process;
mod protobuf;
mod roles;
mod schema;
mod snippets;
mod soak;
mod tools;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
enum Task {
    /// Run the scenarios against the real binaries, on a cluster made for the purpose
    Integration(integration::Options),
    /// Keep a cluster running with oarsman until Ctrl-C
    Dev(cluster::Options),
    /// Measure oarsman and kube-controller-manager side by side
    Bench(bench::Options),
    /// Run many seeds of the fault simulation
    Soak(soak::Options),
    /// Make a release's archive, krew manifest and chart
    Dist(dist::Options),
    /// Write the roles in deploy/ from what the controllers declare
    Roles,
    /// Write the table by which `simulate` decodes manifests, from a real server
    Schema,
    /// Compile the Rust in the docs
    Snippets,
    /// Run every check that a change must pass
    Ci,
}

fn main() -> Result<()> {
    let task = Task::parse();
    std::env::set_current_dir(tools::root())?;
    match task {
        // The scripted kubelet and the fake server run in this process, and unoptimised they would set the pace.
        Task::Bench(_) | Task::Soak(_) if cfg!(debug_assertions) => {
            let mut cargo = Command::new(tools::cargo());
            Err(cargo
                .args(["run", "--profile", "soak", "--package", "xtask", "--"])
                .args(std::env::args_os().skip(1))
                .exec()
                .into())
        }
        Task::Integration(options) => finish(integration::run(&options)),
        Task::Dev(options) => until_interrupted(dev::run(&options)).map(drop),
        Task::Bench(options) => finish(bench::run(&options)),
        Task::Soak(options) => soak::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Roles => roles::write(),
        Task::Schema => finish(schema::write()),
        Task::Snippets => snippets::check(),
        Task::Ci => ci::run(),
    }
}

fn finish(work: impl Future<Output = Result<()>>) -> Result<()> {
    let Some(()) = until_interrupted(work)? else {
        bail!("interrupted")
    };
    Ok(())
}

/// Dropping the work ends every process and cluster that it started.
fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<Option<()>> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut terminate = signal(SignalKind::terminate())?;
            tokio::select! {
                biased;
                _ = interrupt.recv() => Ok(None),
                _ = terminate.recv() => Ok(None),
                result = work => result.map(Some),
            }
        })
}
