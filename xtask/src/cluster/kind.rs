//! A single-node kind cluster.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::Extras;
use crate::tools::on_path;

/// Pod garbage collection is off too, since it would remove the scenarios' pods, whose node does not exist.
const CONFIG: &str = r#"
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        enable-admission-plugins: NodeRestriction,OwnerReferencesPermissionEnforcement
    controllerManager:
      extraArgs:
        controllers: "*,bootstrapsigner,tokencleaner,SUBJECTS,-podgc"
        kube-api-qps: "200"
        kube-api-burst: "200"
"#;

const UNTOUCHED: &str = "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}";

pub struct Kind {
    pub name: String,
    kubeconfig: PathBuf,
}

impl Kind {
    pub fn create(image: Option<&str>, kubeconfig: &Path, extras: Extras) -> Result<Self> {
        let missing: Vec<_> = ["kind", "docker", "kubectl"]
            .into_iter()
            .filter(|name| on_path(name).is_none())
            .collect();
        ensure!(
            missing.is_empty(),
            "install {}, or use --cluster local, which needs no Docker",
            missing.join(" and ")
        );
        let cluster = Self {
            name: format!("oarsman-{}", std::process::id()),
            kubeconfig: kubeconfig.into(),
        };
        let shell = Shell::new()?;
        let name = &cluster.name;
        let off: Vec<_> = extras
            .subjects()
            .split(',')
            .map(|name| format!("-{name}-controller"))
            .collect();
        let image = image.map(|image| format!("--image={image}"));
        cmd!(
            shell,
            "kind create cluster --name {name} --kubeconfig {kubeconfig} --config - {image...}"
        )
        .stdin(match extras {
            Extras::Untouched => UNTOUCHED.into(),
            _ => CONFIG.replace("SUBJECTS", &off.join(",")),
        })
        .run()?;
        Ok(cluster)
    }
}

impl Drop for Kind {
    fn drop(&mut self) {
        let Self { name, kubeconfig } = &*self;
        let shell = Shell::new();
        if let Err(error) =
            shell.and_then(|shell| cmd!(shell, "kind delete cluster --name {name} --kubeconfig {kubeconfig}").run())
        {
            eprintln!("{error}");
        }
    }
}
