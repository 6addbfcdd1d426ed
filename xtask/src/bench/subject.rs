//! A controller process under measurement.

use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use oarsman_scenarios::Object;
use serde_json::Value;

use crate::cluster::THE_THREE;
use crate::process::{Process, poll};
use crate::tools::{Programs, run_at_once};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Baseline,
    Oarsman,
}

pub struct Binaries {
    pub oarsman: PathBuf,
    pub baseline: Baseline,
}

/// What oarsman is compared with.
pub enum Baseline {
    Upstream(Programs),
    /// Another build of oarsman.
    Oarsman(PathBuf),
}

impl Baseline {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Upstream(_) => "upstream",
            Self::Oarsman(_) => "baseline",
        }
    }
}

/// Requests a second, and the burst.
#[derive(Clone, Copy)]
pub struct Limit(pub u32, pub u32);

/// How a subject is run.
#[derive(Clone, Copy)]
pub struct Setup {
    pub limit: Limit,
    /// The value of `--controllers`.
    pub controllers: &'static str,
    pub leader_elect: bool,
}

impl From<Limit> for Setup {
    fn from(limit: Limit) -> Self {
        Self {
            limit,
            controllers: THE_THREE,
            leader_elect: false,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub wall: Duration,
    /// From 0 to 1.
    pub server_busy: f64,
    pub cpu: Duration,
    pub peak_kib: u64,
    pub writes: Writes,
}

#[derive(Clone, Copy, Default)]
pub struct Writes {
    pub all: usize,
    pub events: usize,
    pub conflicts: usize,
    /// In any namespace.
    pub refusals: usize,
}

pub struct Subject(Process);

impl Subject {
    pub fn start(binaries: &Binaries, who: Who, kubeconfig: &Path, setup: impl Into<Setup>) -> Result<Self> {
        match (who, &binaries.baseline) {
            (Who::Oarsman, _) => Self::oarsman(&binaries.oarsman, kubeconfig, setup),
            (Who::Baseline, Baseline::Oarsman(binary)) => Self::oarsman(binary, kubeconfig, setup),
            (Who::Baseline, Baseline::Upstream(programs)) => {
                let mut command = Command::new(programs.path("kube-controller-manager"));
                Self::spawn(command.arg("--secure-port=0"), kubeconfig, setup)
            }
        }
    }

    pub fn oarsman(binary: &Path, kubeconfig: &Path, setup: impl Into<Setup>) -> Result<Self> {
        Self::spawn(run_at_once(binary).arg("--metrics-bind-address=0"), kubeconfig, setup)
    }

    fn spawn(command: &mut Command, kubeconfig: &Path, setup: impl Into<Setup>) -> Result<Self> {
        let Setup {
            limit: Limit(rate, burst),
            controllers,
            leader_elect,
        } = setup.into();
        command.args([
            format!("--controllers={controllers}"),
            format!("--leader-elect={leader_elect}"),
            format!("--kube-api-qps={rate}"),
            format!("--kube-api-burst={burst}"),
        ]);
        Process::spawn(
            command.arg("--kubeconfig").arg(kubeconfig),
            &kubeconfig.with_extension("log"),
        )
        .map(Self)
    }

    pub fn terminate(&self) -> Result<()> {
        self.0.signal(nix::sys::signal::Signal::SIGTERM)
    }

    pub fn cpu(&self) -> Result<Duration> {
        self.0.cpu()
    }

    /// The most memory that it has had resident.
    pub fn peak_kib(&self) -> Result<u64> {
        self.memory_kib("VmHWM:")
    }

    pub fn resident_kib(&self) -> Result<u64> {
        self.memory_kib("VmRSS:")
    }

    /// Returns once it uses next to no CPU.
    pub async fn until_idle(&self) -> Result<()> {
        poll(300, "oarsman is idle", async || {
            let before = self.cpu()?;
            tokio::time::sleep(Duration::from_millis(500)).await;
            Ok((self.cpu()? - before < Duration::from_millis(5)).then_some(()))
        })
        .await
    }

    fn memory_kib(&self, label: &str) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        status
            .lines()
            .find_map(|line| line.strip_prefix(label)?.trim_end_matches("kB").trim().parse().ok())
            .with_context(|| format!("the process's status has no {label}"))
    }
}

/// The writes that the server logs from the moment that this is made.
pub struct Audit(PathBuf, u64);

impl Audit {
    pub fn from_now(folder: &Path) -> Self {
        let path = folder.join("audit.log");
        let length = path.metadata().map_or(0, |file| file.len());
        Self(path, length)
    }

    /// Waits for a second without writes, so that late events are counted too. The canary's are not.
    pub async fn finish(self) -> Result<Writes> {
        let mut length = None;
        while length.replace(self.0.metadata()?.len()) != length {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let mut file = std::fs::File::open(&self.0)?;
        let mut text = String::new();
        let mut writes = Writes::default();
        file.seek(SeekFrom::Start(self.1))?;
        file.read_to_string(&mut text)?;
        for entry in text.lines().map(serde_json::from_str::<Value>) {
            let entry = entry?;
            writes.refusals += usize::from(entry["responseStatus"]["code"] == 403);
            // An access review is a POST that stores nothing.
            if entry.text("/objectRef/namespace") == "default" {
                writes.all += 1;
                writes.events += usize::from(entry.text("/objectRef/resource") == "events");
                writes.conflicts += usize::from(entry["responseStatus"]["code"] == 409);
            }
        }
        Ok(writes)
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            wall,
            server_busy,
            cpu,
            peak_kib,
            writes,
        } = self;
        let Writes { events, conflicts, .. } = self.writes;
        write!(
            f,
            "{wall:.2?}, server {:.0}%, CPU {cpu:.2?}, {} MiB, {} writes ({events} events, {conflicts} conflicts)",
            server_busy * 100.0,
            peak_kib / 1024,
            writes.all
        )
    }
}
