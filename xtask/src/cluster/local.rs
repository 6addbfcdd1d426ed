//! etcd, kube-apiserver and the controllers that we lean on, as processes on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use oarsman_core::Random;
use serde_json::json;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use super::{connect, write_kubeconfig};
use crate::process::{Process, free_port, poll};
use crate::tools::Programs;

pub const THE_THREE: &str = "job,statefulset,replicaset";
const ALL_SIX: &str = "job,statefulset,replicaset,deployment,cronjob,daemonset";
const HELPERS: &str = "garbagecollector,namespace,serviceaccount,resourcequota,ttl-after-finished,pvc-protection";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extras {
    /// Only on kind, which then has all of upstream's controllers on.
    Untouched,
    /// Upstream's other controllers.
    Helpers,
    /// Those, and the fields that 1.34 serves only behind feature gates.
    Gates,
    /// Those, on a 1.33 server without the gates that let any Job have `SuccessCriteriaMet`.
    OldGates,
    /// Upstream's other controllers, less those of Deployments, CronJobs and DaemonSets.
    AllSix,
    /// No controller at all, and an audit log of the writes made with `measured.kubeconfig`.
    Audit,
}

impl Extras {
    pub fn feature_gates(self) -> &'static str {
        match self {
            Self::Gates => {
                "MaxUnavailableStatefulSet=true,DeploymentReplicaSetTerminatingReplicas=true,MutatingAdmissionPolicy=true"
            }
            Self::OldGates => "JobManagedBy=false,JobPodReplacementPolicy=false",
            Self::Untouched | Self::Helpers | Self::AllSix | Self::Audit => "",
        }
    }

    /// The controllers under test, as both oarsman and upstream name them.
    pub fn subjects(self) -> &'static str {
        match self {
            Self::AllSix => ALL_SIX,
            _ => THE_THREE,
        }
    }
}

/// Dropped in this order.
pub struct Local {
    helpers: Option<Process>,
    server: Option<Process>,
    etcd: Option<Process>,
    data: TempDir,
    helpers_command: Option<Command>,
    server_command: Command,
    etcd_command: Command,
    kubeconfig: PathBuf,
}

impl Local {
    pub async fn start(programs: &Programs, folder: &Path, kubeconfig: &Path, extras: Extras) -> Result<Self> {
        let data = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
        let [clients, peers] = [free_port()?, free_port()?].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Command::new(programs.path("etcd"));
        etcd.arg("--data-dir").arg(data.path().join("etcd")).args([
            "--listen-client-urls",
            &clients,
            "--advertise-client-urls",
            &clients,
        ]);
        etcd.args([
            "--listen-peer-urls",
            &peers,
            "--initial-advertise-peer-urls",
            &peers,
            "--initial-cluster",
            &format!("default={peers}"),
        ]);
        // Bookmarks then move on for a resource that does not change, as they do under kubeadm.
        etcd.arg("--experimental-watch-progress-notify-interval=1s");

        let port = free_port()?;
        let key = rcgen::KeyPair::generate()?;
        let random = Random::from_entropy();
        let admin = random.uuid();
        let measured = random.uuid();
        let file = |name: &str, content: String| {
            std::fs::write(data.path().join(name), content).map(|()| data.path().join(name))
        };
        let mut server = Command::new(programs.path("kube-apiserver"));
        server
            .args([format!("--etcd-servers={clients}"), format!("--secure-port={port}")])
            .arg("--cert-dir")
            .arg(data.path());
        server.arg("--token-auth-file").arg(file(
            "tokens",
            format!("{admin},admin,1,system:masters\n{measured},measured,2,system:masters\n"),
        )?);
        server
            .arg("--service-account-key-file")
            .arg(file("account.pub", key.public_key_pem())?);
        server
            .arg("--service-account-signing-key-file")
            .arg(file("account.key", key.serialize_pem())?);
        server.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        ]);
        server.arg(format!("--feature-gates={}", extras.feature_gates()));
        if extras == Extras::Gates {
            server.arg("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
        }
        if extras == Extras::Audit {
            let rule =
                json!({"level": "Metadata", "users": ["measured"], "verbs": ["create", "update", "patch", "delete"]});
            let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [rule]});
            server
                .arg("--audit-policy-file")
                .arg(file("audit", policy.to_string())?)
                .arg("--audit-log-path")
                .arg(folder.join("audit.log"));
        }
        let address = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": data.path().join("apiserver.crt")});
        write_kubeconfig(&folder.join("measured.kubeconfig"), address.clone(), &measured)?;
        let kubeconfig = write_kubeconfig(kubeconfig, address, &admin)?;

        let mut local = Self {
            helpers: None,
            server: None,
            etcd: None,
            data,
            helpers_command: helpers_command(programs, &kubeconfig, extras),
            server_command: server,
            etcd_command: etcd,
            kubeconfig,
        };
        local.start_all().await?;
        Ok(local)
    }

    /// Copies etcd's data, for which the control plane is restarted.
    pub async fn back_up(&mut self) -> Result<()> {
        self.restart_after_copying("etcd", "backup").await
    }

    /// Restarts the control plane on what `back_up` has copied.
    pub async fn restore(&mut self) -> Result<()> {
        self.restart_after_copying("backup", "etcd").await
    }

    async fn restart_after_copying(&mut self, from: &str, to: &str) -> Result<()> {
        self.helpers = None;
        self.server = None;
        self.etcd = None;
        let shell = Shell::new()?;
        shell.change_dir(self.data.path());
        shell.remove_path(to)?;
        cmd!(shell, "cp -a {from} {to}").quiet().run()?;
        self.start_all().await
    }

    async fn start_all(&mut self) -> Result<()> {
        let log = self.kubeconfig.with_file_name("etcd.log");
        self.etcd = Some(Process::spawn(&mut self.etcd_command, &log)?);
        self.start_server().await?;
        if let Some(command) = &mut self.helpers_command {
            self.helpers = Some(Process::spawn(command, &log.with_file_name("helpers.log"))?);
        }
        Ok(())
    }

    /// Of kube-apiserver and etcd together.
    pub fn cpu(&self) -> Result<Duration> {
        let server = self.server.as_ref().context("the API server is not running")?;
        let etcd = self.etcd.as_ref().context("etcd is not running")?;
        Ok(server.cpu()? + etcd.cpu()?)
    }

    pub fn kill_server(&mut self) {
        self.server = None;
    }

    pub async fn start_server(&mut self) -> Result<()> {
        let server = self.server.insert(Process::spawn(
            &mut self.server_command,
            &self.kubeconfig.with_file_name("apiserver.log"),
        )?);
        poll(120, "the API server is ready", async || {
            server.ensure_running()?;
            // The certificate appears only once the server is starting.
            let Ok(backend) = connect(&self.kubeconfig).await else {
                return Ok(None);
            };
            Ok(backend.get_path("/readyz").await.ok().map(drop))
        })
        .await
    }
}

/// Upstream's controllers that the checks lean on.
fn helpers_command(programs: &Programs, kubeconfig: &Path, extras: Extras) -> Option<Command> {
    let opt_in = match extras {
        Extras::Audit | Extras::Untouched => return None,
        Extras::AllSix => "",
        Extras::Helpers | Extras::Gates | Extras::OldGates => ",deployment,cronjob,daemonset",
    };
    let mut helpers = Command::new(programs.path("kube-controller-manager"));
    helpers
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg(format!("--controllers={HELPERS}{opt_in}"));
    helpers.args([
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=500",
    ]);
    Some(helpers)
}
