//! A cluster made for one run, with the controllers under test switched off.

mod kind;
mod local;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use oarsman_backend_kube::{KubeBackend, Source};
use serde_json::{Value, json};

pub use self::local::{Extras, Local, THE_THREE};
use crate::tools::{KUBERNETES_VERSION, Programs, helm, target};

#[derive(Args, Clone)]
#[group(id = "cluster-options")]
pub struct Options {
    /// kind needs Docker; local runs etcd and kube-apiserver as processes, with no kubelet
    #[arg(long, default_value = "kind")]
    pub cluster: Flavour,
    /// kind's node image [default: kind's own]
    #[arg(long)]
    pub node_image: Option<String>,
    /// The version of the local control plane, and of upstream as a subject
    #[arg(long, default_value = KUBERNETES_VERSION)]
    pub kubernetes_version: String,
}

impl Options {
    pub fn local() -> Self {
        Self {
            cluster: Flavour::Local,
            node_image: None,
            kubernetes_version: KUBERNETES_VERSION.into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Flavour {
    Kind,
    Local,
}

pub struct Cluster {
    pub plane: Plane,
    pub admin: KubeBackend,
    pub kubeconfig: PathBuf,
    /// Logs and kubeconfigs.
    pub folder: PathBuf,
    kubectl: PathBuf,
}

pub enum Plane {
    Kind(kind::Kind),
    Local(Box<Local>),
}

/// A new folder for a run's logs.
pub fn new_folder(purpose: &str) -> Result<PathBuf> {
    std::fs::create_dir_all(target().join("xtask"))?;
    Ok(tempfile::Builder::new()
        .prefix(&format!("{purpose}-"))
        .tempdir_in(target().join("xtask"))?
        .keep())
}

impl Cluster {
    pub async fn start(options: &Options, folder: &Path, extras: Extras) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let kubeconfig = folder.join("admin.kubeconfig");
        let (plane, kubectl) = match options.cluster {
            Flavour::Kind => (
                Plane::Kind(kind::Kind::create(options.node_image.as_deref(), &kubeconfig, extras)?),
                "kubectl".into(),
            ),
            Flavour::Local => {
                let programs = Programs::of_version(&options.kubernetes_version)?;
                (
                    Plane::Local(Box::new(Local::start(&programs, folder, &kubeconfig, extras).await?)),
                    programs.path("kubectl"),
                )
            }
        };
        Ok(Self {
            plane,
            admin: connect(&kubeconfig).await?,
            kubeconfig,
            folder: folder.into(),
            kubectl,
        })
    }

    /// Runs kubectl as the administrator, and returns what it printed.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.kubectl);
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--cache-dir")
            .arg(self.folder.join("cache"))
            .args(arguments);
        let output = tokio::process::Command::from(command)
            .kill_on_drop(true)
            .output()
            .await?;
        ensure!(
            output.status.success(),
            "kubectl {}: {}",
            arguments.join(" "),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The same, for arguments that hold no spaces.
    pub async fn kubectl_line(&self, arguments: &str) -> Result<String> {
        self.kubectl(&arguments.split(' ').collect::<Vec<_>>()).await
    }

    /// Applies `deploy/rbac`, and returns a kubeconfig with exactly its permissions.
    pub async fn least_privilege(&self) -> Result<PathBuf> {
        self.kubectl(&["apply", "--kustomize", "deploy/rbac"]).await?;
        self.kubeconfig_of("oarsman").await
    }

    /// Adds the roles of the opt-in controllers, for both accounts.
    pub async fn grant_opt_in_roles(&self) -> Result<()> {
        for file in [
            "rbac/deployment/roles.yaml",
            "rbac/cronjob/roles.yaml",
            "rbac/daemonset/roles.yaml",
            "shadow/opt-in-roles.yaml",
        ] {
            self.kubectl(&["apply", "--filename", &format!("deploy/{file}")])
                .await?;
        }
        Ok(())
    }

    /// Applies the roles of `deploy/shadow`, and returns a kubeconfig with exactly their permissions.
    pub async fn read_only(&self) -> Result<PathBuf> {
        self.kubectl(&["apply", "--filename", "deploy/shadow/roles.yaml"])
            .await?;
        self.kubeconfig_of("oarsman-shadow").await
    }

    /// Runs helm as the administrator, in `kube-system`.
    pub async fn helm(&self, arguments: &str) -> Result<()> {
        let mut command = tokio::process::Command::new(helm()?);
        command
            .arg("--namespace=kube-system")
            .arg("--kubeconfig")
            .arg(&self.kubeconfig);
        let output = command.args(arguments.split(' ')).kill_on_drop(true).output().await?;
        ensure!(
            output.status.success(),
            "helm {arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }

    /// With the permissions of this service account of `kube-system`.
    pub async fn kubeconfig_of(&self, account: &str) -> Result<PathBuf> {
        let token = self
            .kubectl(&["create", "token", account, "--namespace=kube-system", "--duration=24h"])
            .await?;
        let config: Value = serde_json::from_str(&self.kubectl(&["config", "view", "--raw", "--output=json"]).await?)?;
        write_kubeconfig(
            &self.folder.join(format!("{account}.kubeconfig")),
            config["clusters"][0]["cluster"].clone(),
            token.trim(),
        )
    }
}

pub fn write_kubeconfig(path: &Path, cluster: Value, token: &str) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    std::fs::write(path, config.to_string())?;
    Ok(path.into())
}

pub async fn connect(kubeconfig: &Path) -> Result<KubeBackend> {
    let mut source = Source::default();
    source.kubeconfig = Some(kubeconfig.into());
    Ok(KubeBackend::connect(&source).await?)
}
