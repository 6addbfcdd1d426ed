//! `database-operator FOLDER [KUBECONFIG]` runs the operator, with its inventory in that folder.

use anyhow::{Context, Result};
use oarsman_backend_kube::{KubeBackend, Source};
use oarsman_core::{LeaderElection, Manager, Registry};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().init();
    let mut arguments = std::env::args_os().skip(1);
    let folder = arguments
        .next()
        .context("usage: database-operator FOLDER [KUBECONFIG]")?;
    std::fs::create_dir_all(&folder).context("cannot make the inventory's folder")?;

    let mut source = Source::default();
    source.kubeconfig = arguments.next().map(Into::into);
    let backend = KubeBackend::connect(&source).await?;
    let identity = format!("database-operator-{:x}", getrandom::u64().map_err(anyhow::Error::msg)?);
    let mut terminate = signal(SignalKind::terminate())?;
    Manager::new(backend)
        .leader_election(LeaderElection::new(identity).leases("kube-system", "example"))
        .controller(database_operator::operator(folder.into()))
        .build(&mut Registry::default())
        .run(async move { _ = terminate.recv().await })
        .await;
    Ok(())
}
