//! `oarsman shadow` as a process, under the roles of `deploy/shadow`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use oarsman_scenarios::{Object, Scenario};
use serde_json::Value;

use super::stage::RealStage;
use crate::process::{Process, free_port, poll};

/// A shadow judges a workload once it has been still for 10 s.
pub const UNTIL_JUDGED: Duration = Duration::from_secs(13);

pub struct Shadow {
    process: Process,
    pub endpoints: oarsman_backend_kube::KubeBackend,
    report: PathBuf,
}

impl Shadow {
    /// Returns once it has listed everything.
    pub async fn start(stage: &RealStage, kubeconfig: &Path, namespace: &str) -> Result<Self> {
        let port = free_port()?;
        let report = stage.file(namespace, "report.json");
        let mut command = Command::new(stage.binaries.join("oarsman"));
        command
            .args(["shadow", "--output=json", "--namespace", namespace])
            .arg(format!("--controllers={}", stage.extras.subjects()))
            .arg(format!("--metrics-bind-address=127.0.0.1:{port}"))
            .arg("--kubeconfig")
            .arg(kubeconfig);
        let log = stage.file(namespace, "shadow.log");
        let mut process = Process::spawn_printing_to(&mut command, File::create(&report)?, &log)?;
        let endpoints = stage.endpoints("http", port).await?;
        poll(120, "the shadow is ready", async || {
            process.ensure_running()?;
            Ok(endpoints.get_path("/readyz").await.ok())
        })
        .await?;
        Ok(Self {
            process,
            endpoints,
            report,
        })
    }

    /// Its report, with which its exit status must agree.
    pub async fn stop(mut self) -> Result<Value> {
        self.process.signal(Signal::SIGINT)?;
        let status = self.process.exit().await?;
        let report: Value = serde_json::from_slice(&std::fs::read(&self.report)?)?;
        let expected = i32::from(!report.items("/unexplained").is_empty());
        ensure!(status.code() == Some(expected), "{status}: {}", self.process.output());
        Ok(report)
    }
}

/// One line for each entry of a report's list.
pub fn entries(report: &Value, list: &str) -> Vec<String> {
    let describe = |entry: &Value| {
        let [kind, name, ours, theirs] = ["/kind", "/name", "/oarsman", "/upstream"].map(|field| entry.text(field));
        format!("{kind} {name}: oarsman: {ours}; upstream: {theirs}")
    };
    report.items(&format!("/{list}")).iter().map(describe).collect()
}

/// Runs a scenario against upstream, with a shadow that must explain every difference.
pub async fn beside(scenario: &Scenario, stage: &RealStage, kubeconfig: &Path, namespace: &str) -> Result<()> {
    let shadow = Shadow::start(stage, kubeconfig, namespace).await?;
    scenario.run_upstream(stage, namespace).await?;
    let report = shadow.stop().await?;
    let intended: Vec<_> = report
        .items("/intended")
        .iter()
        .map(|entry| entry.text("/difference"))
        .collect();
    println!(
        "      {}: {} agreed, intended {intended:?}",
        scenario.name, report["agreed"]
    );
    let unexplained = entries(&report, "unexplained");
    ensure!(unexplained.is_empty(), "unexplained:\n{}", unexplained.join("\n"));
    Ok(())
}
