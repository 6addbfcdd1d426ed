//! More disk by `helm upgrade` on a real server, and more memory for a real container on kind.

use anyhow::{Result, ensure};
use oarsman_backend_fake::Fate;
use oarsman_scenarios::objects::{annotated, merged, stateful_set};
use oarsman_scenarios::sizes::{IN_PLACE, bind, claims_in, memory, requested, storage_class};
use oarsman_scenarios::{Object, Program, World};
use serde_json::{Value, json};
use xshell::Shell;

use super::commands::expect;
use super::containers::BUSYBOX;
use super::stage::RealStage;
use crate::cluster::Cluster;
use crate::process::poll;

pub const HELM: &str = "sizes::helm_grows_the_claims_and_resizes_the_pods";
pub const CONTAINER: &str = "sizes::a_container_gets_more_memory_and_keeps_its_process";

pub async fn helm(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "helm-sizes").await?;
    let kubectl = async |arguments: &str| cluster.kubectl_line(&format!("{arguments} -n helm-sizes")).await;
    let chart = write_chart(cluster, &w.namespace)?;
    let helm = async |arguments: &str| cluster.helm(&format!("{arguments} --namespace=helm-sizes")).await;
    let upgrade = async |values: &str| helm(&format!("upgrade --install db {chart} --set={values}")).await;
    let claims_ask_for = async |size: &str| {
        let all_do = |v: &oarsman_scenarios::View| v.all("PersistentVolumeClaim").map(requested).eq([size; 2]);
        w.until(&format!("claims of {size}"), all_do).await
    };
    w.alongside(async {
        kubectl("apply -f deploy/chart/files/claim-size-policy.yaml").await?;
        w.kubelet(|_| Fate::Ready);
        w.create(storage_class(&w.namespace, true)).await?;
        w.launch(Program::Subject).await?;
        upgrade("disk=1Gi,memory=1Gi").await?;
        claims_ask_for("1Gi").await?;
        for claim in w.read(|v| v.all("PersistentVolumeClaim").cloned().collect::<Vec<_>>()) {
            bind(w, &claim).await?;
        }
        poll(30, "the policy is in force", async || {
            Ok(upgrade("disk=20Gi,memory=1Gi").await.ok())
        })
        .await?;
        claims_ask_for("20Gi").await?;
        upgrade("disk=30Gi,memory=2Gi").await?;
        claims_ask_for("30Gi").await?;
        kubectl("rollout status statefulset/w --timeout=60s").await?;
        let words = ["waiting for the driver: claims data-w-0, data-w-1"];
        expect(
            stage,
            &cluster.kubeconfig,
            "explain statefulset/w -n helm-sizes",
            0,
            &words,
        )
        .await?;

        helm("rollback db").await?;
        kubectl("rollout status statefulset/w --timeout=60s").await?;
        kubectl("rollout undo statefulset/w").await?;
        kubectl("rollout status statefulset/w --timeout=60s").await?;
        claims_ask_for("30Gi").await?;
        let limit = "/spec/containers/0/resources/limits/memory";
        let is_resized = |v: &oarsman_scenarios::View| v.pods().all(|pod| pod.text(limit) == "2Gi");
        w.until("the undo is done", is_resized).await?;
        ensure!(w.read(|v| v.deleted().is_empty()), "a pod was replaced");
        kubectl("annotate statefulset/w --overwrite oarsman/claim-size.data=50Gi").await?;
        upgrade("disk=40Gi,memory=2Gi").await?;
        let annotations = kubectl("get statefulset/w -o jsonpath={.metadata.annotations}").await?;
        ensure!(
            annotations.contains("50Gi"),
            "the annotation was lowered: {annotations}"
        );
        ensure!(
            upgrade("disk=512Mi,memory=2Gi").await.is_err(),
            "a smaller template is accepted"
        );
        Ok(())
    })
    .await
}

/// A chart with the values `disk` and `memory`. Returns its folder.
fn write_chart(cluster: &Cluster, class: &str) -> Result<String> {
    let mut spec = merged(claims_in(class), memory("{{ .Values.memory }}"));
    spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = json!("{{ .Values.disk }}");
    let set = annotated(stateful_set(2, spec), json!({IN_PLACE: "true"}));
    let folder = cluster.folder.join("db");
    let shell = Shell::new()?;
    shell.write_file(folder.join("Chart.yaml"), "apiVersion: v2\nname: db\nversion: 1.0.0\n")?;
    shell.write_file(folder.join("templates/set.yaml"), format!("{set:#}"))?;
    Ok(folder.to_string_lossy().into())
}

pub async fn container(cluster: &Cluster, stage: &RealStage) -> Result<()> {
    let w = &World::new(stage, "real-resize").await?;
    let kubectl = async |arguments: &str| cluster.kubectl_line(&format!("-n real-resize {arguments}")).await;
    let with_limit = |limit: &str| {
        let mut spec = merged(memory(limit), json!({"template": {"spec": {"nodeName": null}}}));
        let container = &mut spec["template"]["spec"]["containers"][0];
        container["image"] = json!(BUSYBOX);
        container["command"] = json!(["sleep", "3600"]);
        container["resources"]["limits"]["cpu"] = json!("50m");
        spec
    };
    let process = async || {
        let pod: Value = serde_json::from_str(&kubectl("get pod w-0 -o json").await?)?;
        let status = &pod["status"]["containerStatuses"][0];
        anyhow::Ok(json!([
            pod.uid(),
            status["containerID"],
            status["restartCount"],
            pod.is_deleted()
        ]))
    };
    let limit = async || {
        let files = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes";
        let script = format!("cat {files} 2>/dev/null; true");
        cluster
            .kubectl(&["-n", "real-resize", "exec", "w-0", "--", "sh", "-c", &script])
            .await
    };
    let apply = async |limit: &str| {
        let path = cluster.folder.join("resize.json");
        let set = annotated(stateful_set(1, with_limit(limit)), json!({IN_PLACE: "true"}));
        std::fs::write(&path, set.to_string())?;
        kubectl(&format!("apply -f {}", path.display())).await?;
        kubectl("rollout status statefulset/w --timeout=120s").await
    };
    w.launch(Program::Subject).await?;
    apply("64Mi").await?;
    let before = process().await?;
    ensure!(limit().await?.trim() == "67108864");
    apply("128Mi").await?;
    ensure!(limit().await?.trim() == "134217728");

    w.kill();
    w.launch(Program::Upstream).await?;
    kubectl("scale statefulset/w --replicas=2").await?;
    kubectl("rollout status statefulset/w --timeout=120s").await?;
    let after = process().await?;
    ensure!(before == after, "{before} has become {after}");
    Ok(())
}
