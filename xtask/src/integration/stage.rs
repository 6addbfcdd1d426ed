//! Scenarios on a real server. Each gets its own controller process, behind its own gateway.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use futures::future::{BoxFuture, LocalBoxFuture};
use oarsman_backend_kube::KubeBackend;
use oarsman_core::{Client, Clock};
use oarsman_scenarios::{Launch, Program, Stage};
use serde_json::json;

use super::Subject;
use crate::cluster::{Cluster, Extras, connect, write_kubeconfig};
use crate::gateway::Gateway;
use crate::process::{Process, free_port, poll};
use crate::tools::{Programs, run_at_once};

pub struct RealStage {
    pub admin: KubeBackend,
    pub folder: PathBuf,
    pub binaries: PathBuf,
    /// With exactly the permissions of `deploy/rbac`.
    pub kubeconfig: PathBuf,
    /// How long upstream keeps running after a scenario, for a shadow to judge what is at rest.
    pub afterword: Duration,
    kube_admin: kube::Client,
    restricted: KubeBackend,
    /// With exactly the permissions of `deploy/assist`.
    assistant: KubeBackend,
    upstream: Option<Programs>,
    subject: Subject,
    pub extras: Extras,
    launches: Cell<u32>,
}

struct Running {
    _process: Process,
    _gateway: Gateway,
    metrics: KubeBackend,
}

impl RealStage {
    pub async fn new(
        cluster: &Cluster,
        binaries: &Path,
        upstream: Option<Programs>,
        subject: Subject,
        extras: Extras,
    ) -> Result<Self> {
        if extras == Extras::AllSix {
            cluster.grant_opt_in_roles().await?;
        }
        let kubeconfig = cluster.least_privilege().await?;
        let admin = cluster.admin.clone();
        let folder = cluster.folder.clone();
        let restricted = connect(&kubeconfig).await?;
        cluster
            .kubectl(&["apply", "--filename", "deploy/assist/roles.yaml"])
            .await?;
        let assistant = connect(&cluster.kubeconfig_of("oarsman-assist").await?).await?;
        let admins_config = kube::config::Kubeconfig::read_from(&cluster.kubeconfig)?;
        Ok(Self {
            kube_admin: kube::Client::try_from(admins_config)?,
            admin,
            folder,
            binaries: binaries.into(),
            kubeconfig,
            afterword: Duration::ZERO,
            restricted,
            assistant,
            upstream,
            subject,
            extras,
            launches: Cell::new(0),
        })
    }

    /// A path of its own for each call.
    pub fn file(&self, namespace: &str, ending: &str) -> PathBuf {
        self.folder.join(format!(
            "{namespace}.{}.{ending}",
            self.launches.replace(self.launches.get() + 1)
        ))
    }

    /// A client for the plain endpoints of a process on this port.
    pub async fn endpoints(&self, scheme: &str, port: u16) -> Result<KubeBackend> {
        let address = json!({"server": format!("{scheme}://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
        connect(&write_kubeconfig(&self.file("endpoints", "kubeconfig"), address, "")?).await
    }

    async fn start(
        &self,
        Launch {
            program,
            namespace,
            faults,
        }: Launch,
    ) -> Result<Running> {
        let is_upstream =
            program == Program::Upstream || program == Program::Subject && self.subject == Subject::Upstream;
        let as_upstream = self.admin.clone().with_user_agent("kube-controller-manager");
        let backend = match program {
            _ if is_upstream => &as_upstream,
            Program::Assist => &self.assistant,
            _ => &self.restricted,
        };
        let port = free_port()?;
        let gateway = Gateway::open(
            faults.wrap(backend.clone()),
            Some(backend.clone()),
            &namespace,
            &self.file(&namespace, "kubeconfig"),
        )
        .await?;
        let mut command = match &self.upstream {
            Some(programs) if is_upstream => self.upstream_command(programs, port),
            _ => {
                let binary = self.binaries.join("oarsman");
                let mut command = run_at_once(&binary);
                if program == Program::Assist {
                    command = Command::new(binary);
                    command.arg("assist");
                }
                command.env("TZ", "UTC");
                command.args([
                    "--namespace",
                    &namespace,
                    "--log-level=debug",
                    &format!("--metrics-bind-address=127.0.0.1:{port}"),
                ]);
                command.arg(match program {
                    Program::ManagedBy(name) => format!("--job-managed-by={name}"),
                    _ => format!("--controllers={}", self.extras.subjects()),
                });
                command
            }
        };
        // A restart would otherwise wait for the Lease to expire. The failover runs cover election.
        command
            .args(["--leader-elect=false", "--kube-api-qps=500", "--kubeconfig"])
            .arg(&gateway.kubeconfig);
        let mut process = Process::spawn(&mut command, &self.folder.join(format!("{namespace}.log")))?;
        poll(120, "the controllers run", async || {
            process.ensure_running().map(|()| gateway.watches_pods().then_some(()))
        })
        .await?;
        Ok(Running {
            _process: process,
            _gateway: gateway,
            metrics: self.endpoints(if is_upstream { "https" } else { "http" }, port).await?,
        })
    }

    fn upstream_command(&self, programs: &Programs, port: u16) -> Command {
        let mut command = Command::new(programs.path("kube-controller-manager"));
        // It reads a schedule in its own zone.
        command.env("TZ", "UTC");
        let gates = self.extras.feature_gates();
        // The gateway speaks JSON, and no streaming lists.
        command.args([
            &format!("--controllers={}", self.extras.subjects()),
            "--kube-api-content-type=application/json",
            "--bind-address=127.0.0.1",
        ]);
        command.args([
            format!("--feature-gates=WatchListClient=false,{gates}"),
            format!("--secure-port={port}"),
        ]);
        command
            .arg("--authorization-always-allow-paths=/metrics")
            .arg("--cert-dir")
            .arg(self.file("certificates", "d"));
        command
    }
}

impl Stage for RealStage {
    fn client(&self) -> Client {
        Client::new(self.admin.clone())
    }

    fn kube_client(&self) -> kube::Client {
        self.kube_admin.clone()
    }

    fn clock(&self) -> Clock {
        Clock::system()
    }

    fn afterword(&self) -> Duration {
        self.afterword
    }

    fn launch(&self, launch: Launch) -> LocalBoxFuture<'_, Result<Box<dyn oarsman_scenarios::Process>>> {
        Box::pin(async move { Ok(Box::new(self.start(launch).await?) as _) })
    }
}

impl oarsman_scenarios::Process for Running {
    fn metrics(&self) -> BoxFuture<'_, Result<String>> {
        Box::pin(async { Ok(String::from_utf8(self.metrics.get_path("/metrics").await?.into())?) })
    }
}
