//! What `simulate --live` learns from the cluster besides the dry run of a workload.

use anyhow::{Result, ensure};
use oarsman_backend_fake::Fate;
use oarsman_scenarios::Program;
use oarsman_scenarios::World;
use oarsman_scenarios::objects::{deployment, merged, named};
use serde_json::{Value, json};

use super::commands::expect;
use super::stage::RealStage;
use crate::cluster::Cluster;

pub const CHECK: &str = "simulate::an_upgrade_after_helm_3";

pub async fn run(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "helm-3").await?;
    let chart = cluster.folder.join("helm-3");
    std::fs::create_dir_all(chart.join("templates"))?;
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}")?;
    let labels = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "shop"}}});
    let installed = merged(deployment(2, json!({})), labels);
    std::fs::write(chart.join("templates/w.yaml"), installed.to_string())?;
    let says = async |workload: Value, code: i32, words: &[&str]| {
        let file = stage.file("helm-3", "yaml");
        std::fs::write(&file, format!("# Source: shop/templates/w.yaml\n{workload}"))?;
        let line = format!(
            "simulate --live -n helm-3 --fail-on restart,downtime,warning {}",
            file.display()
        );
        expect(stage, &cluster.kubeconfig, &line, code, words).await
    };
    let with = |spec: Value| merged(installed.clone(), json!({"spec": spec}));
    w.alongside(async {
        w.kubelet(|_| Fate::Ready);
        w.launch(Program::Subject).await?;
        cluster
            .helm(&format!(
                "install shop {} --server-side=false --namespace=helm-3",
                chart.display()
            ))
            .await?;
        cluster
            .kubectl_line("scale deployment/w --replicas=6 -n helm-3")
            .await?;
        w.status(json!({"availableReplicas": 6})).await?;

        says(with(json!({"replicas": 6})), 0, &["unchanged"]).await?;
        says(with(json!({"replicas": null})), 1, &["downtime"]).await?;
        says(
            named(installed.clone(), "other"),
            1,
            &["the upgrade deletes Deployment helm-3/w"],
        )
        .await?;
        let misspelt = json!({"name": "main", "image": "hunter2", "readinesProbe": {}});
        let misspelt = with(json!({"template": {"spec": {"containers": [misspelt]}}}));
        let refusal = says(misspelt, 2, &["containers[0].readinesProbe: unknown field"]).await?;
        ensure!(!refusal.contains("hunter2"), "{refusal}");
        cluster
            .kubectl_line("label namespace helm-3 pod-security.kubernetes.io/enforce=baseline")
            .await?;
        let forbidden = with(json!({"template": {"spec": {"hostNetwork": true}}}));
        says(forbidden, 1, &["refuses such a pod", "PodSecurity"])
            .await
            .map(drop)
    })
    .await
}
