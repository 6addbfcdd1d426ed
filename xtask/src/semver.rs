//! `cargo xtask semver`: checks that nothing public in the last release has changed or gone.

use std::path::{Path, PathBuf};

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

const CHECKER: &str = "cargo-semver-checks@0.51.0";
/// What the checker would pass to rustdoc itself.
const JSON_FLAGS: &str =
    "-Z unstable-options --output-format=json --document-private-items --document-hidden-items --cap-lints=allow";

pub fn run() -> Result<()> {
    let shell = Shell::new()?;
    let lookup = cmd!(shell, "git cat-file -e {RELEASED}").quiet().ignore_stderr();
    if lookup.run().is_err() {
        println!("The public API is not compared, since this clone lacks the released commit {RELEASED}.");
        return Ok(());
    }
    let work = shell.create_dir(target().join("tools").join("semver"))?;
    let checker = install_checker(&shell, &work)?;

    let archive = work.join("released.tar");
    let sources = shell.create_dir(work.join(RELEASED))?;
    cmd!(shell, "git archive --output {archive} {RELEASED}").run()?;
    cmd!(shell, "tar -xf {archive} -C {sources}").run()?;
    let build = work.join("build");
    let released = work.join("released-api");
    let current = work.join("current-api");
    describe_libraries(&sources, &build, &released)?;
    describe_libraries(&shell.current_dir(), &build, &current)?;

    for library in LIBRARIES {
        let file = format!("oarsman_{}.json", library.replace('-', "_"));
        cmd!(shell, "{checker} semver-checks --release-type minor")
            .arg("--baseline-rustdoc")
            .arg(released.join(&file))
            .arg("--current-rustdoc")
            .arg(current.join(&file))
            .run()?;
    }
    Ok(())
}

fn install_checker(shell: &Shell, root: &Path) -> Result<PathBuf> {
    let checker = root.join("bin").join("cargo-semver-checks");
    if !checker.exists() {
        let cargo = cargo();
        // Its own profile optimises all its dependencies, which takes a quarter of an hour on two cores.
        let unoptimised = "--config=profile.dev.package.'*'.opt-level=0";
        cmd!(
            shell,
            "{cargo} install --quiet --locked --debug {unoptimised} --root {root} {CHECKER}"
        )
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env_remove("CARGO_TARGET_DIR")
        .run()?;
    }
    Ok(checker)
}

/// Puts rustdoc's JSON for each library in `output`. Left to itself, the checker would compile the dependencies anew
/// for each of them.
fn describe_libraries(sources: &Path, build: &Path, output: &Path) -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(sources);
    let cargo = cargo();
    let packages = &LIBRARIES.map(|name| format!("--package=oarsman-{name}"));
    // Both versions share `build`, and cargo would take one's libraries for the other's.
    cmd!(shell, "{cargo} clean --quiet --target-dir {build} {packages...}").run()?;
    cmd!(
        shell,
        "{cargo} doc --quiet --locked --lib --no-deps --target-dir {build} {packages...}"
    )
    // JSON output is not stable yet.
    .env("RUSTC_BOOTSTRAP", "1")
    .env("RUSTDOCFLAGS", JSON_FLAGS)
    .run()?;
    shell.remove_path(output)?;
    Ok(std::fs::rename(build.join("doc"), output)?)
}
