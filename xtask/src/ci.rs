//! `cargo xtask ci`: the checks that a change must pass.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::cargo;

const LIBRARIES: [&str; 9] = [
    "queue",
    "core",
    "job",
    "statefulset",
    "replicaset",
    "reconciler",
    "backend-kube",
    "backend-fake",
    "simulate",
];

pub fn run() -> Result<()> {
    let shell = Shell::new()?;
    let cargo = cargo();
    cmd!(shell, "{cargo} fmt --all --check").run()?;
    cmd!(shell, "{cargo} check --workspace --lib --bins --locked").run()?;
    cmd!(
        shell,
        "{cargo} clippy --workspace --all-targets --locked -- -D warnings"
    )
    .run()?;
    // The libraries leave the Kubernetes version to their user, so the newest must work too.
    let libraries = LIBRARIES.map(|name| format!("--package=oarsman-{name}"));
    cmd!(shell, "{cargo} check --locked {libraries...}")
        .env("K8S_OPENAPI_ENABLED_VERSION", "1.37")
        .run()?;
    cmd!(shell, "{cargo} test --workspace").run()?;
    crate::semver::run()?;
    Ok(cmd!(shell, "{cargo} xtask integration --cluster local").run()?)
}
