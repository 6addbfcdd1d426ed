//! Finding, installing and building the programs that a run needs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// The version that is tested and measured, unless another is asked for.
pub const KUBERNETES_VERSION: &str = "1.34.3";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The programs of a control plane of one version.
#[derive(Clone)]
pub struct Programs(Option<PathBuf>);

impl Programs {
    /// Those on `PATH` if they are of this version; otherwise conda-forge's, installed once under `target/`.
    pub fn of_version(version: &str) -> Result<Self> {
        let shell = Shell::new()?;
        let complete = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]
            .iter()
            .all(|name| on_path(name).is_some());
        if complete
            && cmd!(shell, "kube-apiserver --version")
                .quiet()
                .read()?
                .ends_with(version)
        {
            return Ok(Self(None));
        }
        let packages = [
            format!("kubernetes-server={version}"),
            format!("kubernetes-client={version}"),
            "etcd=3.4.16".into(),
        ];
        let alternative = format!("etcd and version {version} of kube-apiserver, kube-controller-manager and kubectl");
        Ok(Self(Some(install(version, &packages, &alternative)?)))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.as_ref().map_or(name.into(), |folder| folder.join(name))
    }
}

/// The one on `PATH`, or conda-forge's.
pub fn helm() -> Result<PathBuf> {
    match on_path("helm") {
        Some(helm) => Ok(helm),
        None => Ok(install("helm", &["kubernetes-helm=4.2.0".into()], "helm")?.join("helm")),
    }
}

/// Installs conda-forge's `packages` once, in a folder `name` under `target/`, and returns where the programs are.
fn install(name: &str, packages: &[String], alternative: &str) -> Result<PathBuf> {
    let shell = Shell::new()?;
    let prefix = target().join("tools").join(name);
    if !prefix.join("installed").exists() {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
        let installer =
            installer.with_context(|| format!("install micromamba or conda, or put {alternative} on PATH"))?;
        shell.remove_path(&prefix)?;
        cmd!(
            shell,
            "{installer} create --yes --quiet --prefix {prefix} --override-channels -c conda-forge {packages...}"
        )
        .run()?;
        shell.write_file(prefix.join("installed"), "")?;
    }
    Ok(prefix.join("bin"))
}

/// `oarsman run`, told not to wait for upstream.
pub fn run_at_once(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    command.args(["run", "--upstream=off"]);
    command
}

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    /// Only `oarsman`, linked statically, as the image and the archive have it.
    Release,
}

/// Builds the binaries and returns their folder.
pub fn build(profile: Profile) -> Result<PathBuf> {
    let shell = Shell::new()?;
    let cargo = cargo();
    match profile {
        // Building the whole workspace keeps the features, and so the artefacts, the same as for `cargo test`.
        Profile::Debug => {
            cmd!(shell, "{cargo} build --quiet --locked --workspace --bins").run()?;
            Ok(target().join("debug"))
        }
        Profile::Release => {
            cmd!(shell, "{cargo} build-static").run()?;
            Ok(target().join("release"))
        }
    }
}

pub fn cargo() -> std::ffi::OsString {
    std::env::var_os("CARGO").unwrap_or("cargo".into())
}
