//! The operator of `examples/database`, as its own binary and under its own RBAC.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use oarsman_backend_fake::Fate;
use oarsman_core::{ApiClient, ObjectKey, Request, ResourceType};
use oarsman_scenarios::objects::object;
use oarsman_scenarios::{Program, World};
use serde_json::json;

use super::stage::RealStage;
use crate::cluster::{Cluster, connect};
use crate::process::{Process, poll};

const NAMESPACE: &str = "database";

pub async fn run(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, NAMESPACE).await?;
    let kubectl = async |arguments: &str| {
        let words = arguments.split(' ').chain(["--namespace", NAMESPACE]);
        cluster.kubectl(&words.collect::<Vec<_>>()).await
    };
    let wait_for = async |what: &str| kubectl(&format!("wait database/orders --timeout=60s --for={what}")).await;
    // The StatefulSet's own controller may still be writing its status, so its generation stands for it.
    let versions = async || {
        let of_others =
            kubectl("get databases,secrets,services -o jsonpath={.items[*].metadata.resourceVersion}").await?;
        anyhow::Ok(of_others + &kubectl("get statefulset orders -o jsonpath={.metadata.generation}").await?)
    };
    let password = async || kubectl("get secret orders-password -o jsonpath={.data.PASSWORD}").await;
    let inventory = stage.folder.join("inventory");

    w.alongside(async {
        for file in ["examples/database/crd.yaml", "examples/database/rbac.yaml"] {
            cluster.kubectl(&["apply", "--filename", file]).await?;
        }
        kubectl("wait crd/databases.example.com --for=condition=Established").await?;
        let kubeconfig = cluster.kubeconfig_of("database-operator").await?;
        until_databases_can_own(&kubeconfig).await?;
        keep_off_real_nodes(w).await?;
        w.kubelet(|pod| {
            if pod["spec"]["restartPolicy"] == "Never" {
                Fate::Succeed
            } else {
                Fate::Ready
            }
        });
        w.launch(Program::Subject).await?;
        let operator = start(stage, &kubeconfig, &inventory)?;

        kubectl("apply --filename examples/database/sample.yaml").await?;
        wait_for("condition=Reconciling").await?;
        kubectl("create secret generic orders-settings --from-literal=CACHE=1G").await?;
        wait_for("condition=Ready").await?;
        ensure!(inventory.read_dir()?.count() == 1);
        let first_password = password().await?;

        kubectl("delete job orders-migrate").await?;
        w.until("the Job goes", |v| v.names("Job").is_empty()).await?;
        let settled = versions().await?;
        w.stays(3, "no second migration", |v| v.names("Job").is_empty()).await?;
        let later = versions().await?;
        ensure!(
            later == settled,
            "a settled database was written to: {settled:?} became {later:?}"
        );

        kubectl(r#"patch database orders --type=merge --patch={"spec":{"schemaVersion":2}}"#).await?;
        wait_for("jsonpath={.status.schemaVersion}=2").await?;
        kubectl(r#"patch service orders --type=merge --patch={"spec":{"selector":{"example.com/database":"other"}}}"#)
            .await?;
        kubectl(r"wait service/orders --for=jsonpath={.spec.selector.example\.com/database}=orders").await?;
        ensure!(password().await? == first_password);

        kubectl("delete database orders --timeout=60s").await?;
        ensure!(inventory.read_dir()?.count() == 0);
        w.until("its children go", |v| {
            v.names("StatefulSet").is_empty() && v.names("Job").is_empty()
        })
        .await?;
        let log = operator.output();
        ensure!(!log.contains("forbidden"), "{log}");
        Ok(())
    })
    .await
}

/// The operator's pods name no node. On kind, the real kubelet would get them and overwrite their scripted status.
async fn keep_off_real_nodes(w: &World<'_>) -> Result<()> {
    let limit_ranges = ResourceType::namespaced("v1", "LimitRange", "limitranges");
    let limits = json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "100k"}}]}});
    w.create(object(&limit_ranges, "fits-no-node", limits)).await?;
    Ok(())
}

/// The server's check of owner references learns of a new kind up to 30 s late, and until then forbids them.
async fn until_databases_can_own(kubeconfig: &Path) -> Result<()> {
    let operator = connect(kubeconfig).await?;
    let secrets = ResourceType::namespaced("v1", "Secret", "secrets");
    let key = ObjectKey::new(NAMESPACE, "probe");
    let owner = json!({
        "apiVersion": "example.com/v1", "kind": "Database", "name": "probe", "uid": "probe", "blockOwnerDeletion": true,
    });
    let secret = json!({"metadata": {"name": key.name(), "ownerReferences": [owner]}});
    poll(90, "a Database can be an owner", async || {
        let probe = Request::create(&secrets, &key, secret.to_string()).as_dry_run();
        Ok(operator.send(probe).await.ok().map(drop))
    })
    .await
}

fn start(stage: &RealStage, kubeconfig: &Path, inventory: &Path) -> Result<Process> {
    let mut command = Command::new(stage.binaries.join("database-operator"));
    command.arg(inventory).arg(kubeconfig);
    Process::spawn(&mut command, &stage.file("database-operator", "log"))
}
