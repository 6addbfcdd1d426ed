//! `cargo xtask semver`: checks that nothing public in the last release has changed or gone.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::{cargo, target};

const RELEASED: &str = "6f764735b38d2ebb4258f429252668220408cd9a";
/// The libraries that it had.
const LIBRARIES: [&str; 8] = [
    "queue",
    "core",
    "job",
    "statefulset",
    "replicaset",
    "reconciler",
    "backend-kube",
    "backend-fake",
];

pub fn run() -> Result<()> {
    let shell = Shell::new()?;
    let cargo = cargo();
    if cmd!(shell, "git cat-file -e {RELEASED}")
        .quiet()
        .ignore_stderr()
        .run()
        .is_err()
    {
        println!("The public API is not compared, since this clone lacks the released commit {RELEASED}.");
        return Ok(());
    }
    let tools = target().join("tools").join("semver");
    let checker = tools.join("bin").join("cargo-semver-checks");
    if !checker.exists() {
        // Unoptimised, it builds in a fraction of the time and is still quick enough.
        cmd!(
            shell,
            "{cargo} install --quiet --locked --debug --root {tools} cargo-semver-checks@0.51.0"
        )
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env_remove("CARGO_TARGET_DIR")
        .run()?;
    }
    let packages = LIBRARIES.map(|name| format!("--package=oarsman-{name}"));
    let comparison = [
        "--baseline-rev",
        RELEASED,
        "--release-type",
        "minor",
        "--default-features",
    ];
    Ok(cmd!(shell, "{checker} semver-checks {comparison...} {packages...}").run()?)
}
