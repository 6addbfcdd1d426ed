//! `cargo xtask dist`: what a release is made of, in `target/dist`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use xshell::{Shell, cmd};

use crate::tools::{Profile, build, helm, root, target};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NOTICE: &str = "\
This binary is linked statically with the GNU C Library, which is licensed under the GNU LGPL, version 2.1 or later.
To link oarsman with another version of that library, build it from its source with `cargo build-static`.
";

#[derive(Args)]
pub struct Options {
    /// Where the archive will be published, for the krew manifest [default: the folder that it is written to]
    #[arg(long)]
    url: Option<String>,
    /// Pack this static binary, and build none
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = match &options.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => build(Profile::Release)?.join("oarsman"),
    };
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let shell = Shell::new()?;
    let folder = target().join("dist");
    let name = format!("oarsman-{VERSION}-linux-{architecture}");
    shell.remove_path(&folder)?;
    let contents = shell.create_dir(folder.join(&name))?;
    shell.change_dir(&folder);

    shell.copy_file(&binary, contents.join("oarsman"))?;
    std::os::unix::fs::symlink("oarsman", contents.join("kubectl-oarsman"))?;
    for file in ["README.md", "CHANGELOG.md", "LICENSE"] {
        shell.copy_file(root().join(file), &contents)?;
    }
    // What the README links to and runs.
    for folder in ["docs", "examples/application"] {
        for file in shell
            .read_dir(root().join(folder))?
            .iter()
            .filter(|path| path.is_file())
        {
            shell.copy_file(file, shell.create_dir(contents.join(folder))?)?;
        }
    }
    shell.write_file(contents.join("NOTICE"), NOTICE)?;
    for (kind, file) in [("bash", "oarsman.bash"), ("zsh", "_oarsman"), ("fish", "oarsman.fish")] {
        let script = cmd!(shell, "{contents}/oarsman completions {kind}").read()?;
        shell.write_file(contents.join("completions").join(file), script + "\n")?;
    }
    let archive = format!("{name}.tar.gz");
    cmd!(shell, "tar --create --gzip --owner=0 --group=0 --file {archive} {name}").run()?;
    shell.remove_path(&contents)?;
    let line = cmd!(shell, "sha256sum {archive}").read()?;
    shell.write_file(format!("{archive}.sha256"), format!("{line}\n"))?;

    let (checksum, _) = line.split_once(' ').context("sha256sum has printed no checksum")?;
    let url = options.url.clone().unwrap_or(format!("file://{}", folder.display()));
    let uri = serde_json::json!(format!("{}/{archive}", url.trim_end_matches('/')));
    let manifest = format!(
        "apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: oarsman
spec:
  version: v{VERSION}
  shortDescription: Explain, wait for and simulate workloads
  platforms:
    - selector:
        matchLabels: {{os: linux, arch: {architecture}}}
      uri: {uri}
      sha256: \"{checksum}\"
      files:
        - {{from: {name}/oarsman, to: .}}
        - {{from: {name}/LICENSE, to: .}}
      bin: oarsman
"
    );
    shell.write_file("oarsman.yaml", manifest)?;
    let (helm, chart) = (helm()?, root().join("deploy/chart"));
    cmd!(shell, "{helm} package {chart}").run()?;
    println!("The release is in {}", folder.display());
    Ok(())
}
