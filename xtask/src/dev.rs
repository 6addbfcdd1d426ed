//! A cluster to try oarsman on by hand.

use anyhow::Result;
use oarsman_backend_fake::{Fate, Kubelet, PodScript};
use oarsman_core::Clock;

use crate::cluster::{Cluster, Extras, Flavour, Options, new_folder};
use crate::process::{Process, free_port, poll};
use crate::tools::{Profile, Programs, build, run_at_once};

pub async fn run(options: &Options) -> Result<()> {
    let binaries = build(Profile::Debug)?;
    let folder = new_folder("dev")?;
    let cluster = Cluster::start(options, &folder, Extras::Helpers).await?;
    let metrics = format!("127.0.0.1:{}", free_port()?);
    let mut command = run_at_once(&binaries.join("oarsman"));
    command
        .args(["--metrics-bind-address", &metrics, "--kubeconfig"])
        .arg(cluster.least_privilege().await?);
    let mut oarsman = Process::spawn(&mut command, &folder.join("oarsman.log"))?;

    println!(
        "\nThe cluster is up, and stays up until Ctrl-C. In another terminal:\n\n  export KUBECONFIG={}",
        cluster.kubeconfig.display()
    );
    if options.cluster == Flavour::Local {
        let kubectl = Programs::of_version(&options.kubernetes_version)?.path("kubectl");
        if let Some(folder) = kubectl.parent().filter(|folder| folder.is_absolute()) {
            println!("  export PATH={}:$PATH   # for kubectl", folder.display());
        }
        println!("\nNo container runs: a scripted kubelet lets Jobs' pods succeed, and others become ready.");
        tokio::spawn(Kubelet::new(cluster.admin.clone(), Clock::system()).run(|pod| {
            let mut script = PodScript::from(if pod["spec"]["restartPolicy"] == "Always" {
                Fate::Ready
            } else {
                Fate::Succeed
            });
            script.run = std::time::Duration::from_secs(2);
            script
        }));
    }
    println!(
        "oarsman logs to {}, and serves http://{metrics}/metrics",
        oarsman.log.display()
    );
    poll(u32::MAX.into(), "Ctrl-C", async || {
        oarsman.ensure_running().map(|()| None)
    })
    .await
}
