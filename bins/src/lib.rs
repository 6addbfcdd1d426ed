//! The `oarsman` binaries. This library only lets them share code, and is outside semver: to embed a controller, use
//! its own crate, such as `oarsman-job`.

mod access;
mod assist;
mod catalogue;
mod check;
mod cli;
mod cluster;
mod coverage;
mod explain;
mod hand_back;
mod kind;
mod logging;
mod output;
mod process;
mod process_metrics;
mod rival;
mod run;
mod serve;
mod shadow;
mod signals;
mod simulate;
mod upstream_flags;
mod wait;
mod workloads;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

#[doc(hidden)]
pub use catalogue::{CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, LinkedController, REPLICA_SET, STATEFUL_SET};
use clap::{CommandFactory, FromArgMatches};
use cli::{Cli, Command};
use output::{plain, print, print_lines};

/// Runs the binary `name`, which has the `linked` controllers.
#[doc(hidden)]
pub fn main(name: &'static str, linked: &[LinkedController]) -> ExitCode {
    let mut definition = Cli::command().name(name);
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    if program.file_stem().is_some_and(|stem| stem == "kubectl-oarsman") {
        definition = definition.bin_name("kubectl oarsman");
    }
    let cli = match definition
        .clone()
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches))
    {
        Ok(cli) => cli,
        Err(error) => {
            let Some(message) = upstream_flags::meaningless_flag(&error) else {
                error.exit()
            };
            eprintln!("{name}: {message}");
            return ExitCode::from(2);
        }
    };
    drop_unusable_proxy_exceptions();
    prefer_cheap_key_exchange();
    // These say with 1 what they have found.
    let has_findings = matches!(
        cli.command,
        Command::Simulate(_) | Command::Shadow(_) | Command::Wait(_)
    );
    let result = match cli.command {
        Command::Run(args) => block_on(run::run(&args, linked)),
        Command::Assist(args) => block_on(assist::assist(&args, linked)),
        Command::Shadow(args) => block_on(shadow::shadow(&args, linked)),
        Command::Check(args) => block_on(check::check(&args, linked)),
        Command::Explain(args) => block_on(explain::explain(&args, linked)),
        Command::Wait(args) => block_on(wait::wait(&args, linked)),
        Command::HandBack(args) => block_on(hand_back::hand_back(&args, linked)),
        Command::Simulate(args) => simulate::simulate(&args, linked),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition, name, &mut script);
            print(&String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|error| {
        eprintln!("{name}: {}", plain(&format!("{error:#}")));
        ExitCode::from(if has_findings { 2 } else { 1 })
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    runtime().build()?.block_on(command)
}

/// One thread is enough to keep an API server busy, and costs the least.
fn runtime() -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all();
    builder
}

/// Each request in flight is a connection, and rustls' first choice, P-384, makes a handshake costly for both sides.
#[expect(deprecated, reason = "ring is the provider that kube is built with")]
fn prefer_cheap_key_exchange() {
    use rustls::crypto::ring::{default_provider, kx_group};

    let provider = rustls::crypto::CryptoProvider {
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..default_provider()
    };
    // It fails only if there is a default already.
    let _ = provider.install_default();
}

/// kubectl skips an entry of `NO_PROXY` that is empty or no host, such as `<local>`, where kube refuses to load anything.
/// kube reads the variable itself, and safe Rust can change it only by starting the program again.
fn drop_unusable_proxy_exceptions() {
    let could_be_host = |entry: &str| {
        !entry.is_empty()
            && entry
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".:*/[]_-".contains(c))
    };
    for name in ["NO_PROXY", "no_proxy"] {
        let value = std::env::var(name).unwrap_or_default();
        let entries: Vec<_> = value.split(',').filter(|entry| could_be_host(entry.trim())).collect();
        let tidied = entries.join(",");
        if tidied != value
            && let Ok(program) = std::env::current_exe()
        {
            // If this fails, kube's message names the cause.
            let _ = std::process::Command::new(program)
                .args(std::env::args_os().skip(1))
                .env(name, tidied)
                .exec();
        }
    }
}
