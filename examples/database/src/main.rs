//! `database-operator FOLDER` runs the operator, with its inventory in that folder.

use anyhow::{Context, Result};
use oarsman_backend_kube::{KubeBackend, Source};
use oarsman_core::{LeaderElection, Manager, Registry};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().init();
    let folder = std::env::args_os().nth(1).context("usage: database-operator FOLDER")?;
    std::fs::create_dir_all(&folder).context("cannot make the inventory's folder")?;

    let backend = KubeBackend::connect(&Source::default()).await?;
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
