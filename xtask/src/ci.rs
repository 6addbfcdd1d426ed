//! `cargo xtask ci`: the checks that a change must pass.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::{KUBERNETES_VERSION, Programs, cargo, helm, target};

/// The oldest supported server that conda-forge has.
const OLDEST_VERSION: &str = "1.33.4";
/// The checks that depend most on the server's version. There is no time to run all of them twice.
const ON_THE_OLDEST: [&str; 8] = [
    "contract::",
    "encodings::",
    "hand_over::",
    "changes_hands",
    "sizes::",
    "without_the_newer_gates",
    "upstream_suspended",
    "on_any_server",
];

pub fn run() -> Result<()> {
    let shell = Shell::new()?;
    let cargo = cargo();
    cmd!(shell, "{cargo} fmt --all --check").run()?;
    // The integration run mostly waits, so the passes of the compiler get the time that it leaves over.
    std::thread::scope(|scope| {
        let lints = scope.spawn(lint);
        let tests = test(&shell);
        let lints = lints.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        lints.and(tests)
    })
}

fn lint() -> Result<()> {
    let shell = Shell::new()?;
    let cargo = cargo();
    // A folder of their own, since cargo locks it.
    shell.set_var("CARGO_TARGET_DIR", target().join("lint"));
    cmd!(shell, "nice -n 19 {cargo} check --workspace --lib --bins --locked").run()?;
    cmd!(
        shell,
        "nice -n 19 {cargo} clippy --workspace --all-targets --locked -- -D warnings"
    )
    .run()?;
    crate::snippets::check()
}

fn test(shell: &Shell) -> Result<()> {
    let cargo = cargo();
    cmd!(shell, "{cargo} test --workspace").run()?;
    check_deployment(shell)?;
    // The tests have built these binaries, and building them again would take other features.
    let binaries = target().join("debug");
    let xtask = binaries.join("xtask");
    let integration = || cmd!(shell, "{xtask} integration --cluster local --binaries {binaries}");
    integration().run()?;
    Ok(integration()
        .args(["--kubernetes-version", OLDEST_VERSION])
        .args(ON_THE_OLDEST)
        .run()?)
}

/// The chart, the kustomize folders, the alerts and the dashboard. promtool and jq must be on `PATH`.
fn check_deployment(shell: &Shell) -> Result<()> {
    let programs = [helm()?, Programs::of_version(KUBERNETES_VERSION)?.path("kubectl")];
    let mut folders: Vec<_> = programs
        .iter()
        .filter_map(|program| program.parent())
        .map(Into::into)
        .collect();
    folders.retain(|folder: &PathBuf| folder.is_absolute());
    folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    Ok(cmd!(shell, "deploy/check.sh")
        .env("PATH", std::env::join_paths(folders)?)
        .run()?)
}
