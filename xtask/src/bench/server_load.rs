//! How busy the API server is while something is timed, since that is what limits both controllers.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::Instant;

use crate::cluster::{Cluster, Plane};

/// Runs `work`, and also returns the server's [share] of the machine meanwhile.
pub async fn during<T>(cluster: &Cluster, work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let before = cpu(cluster)?;
    let started = Instant::now();
    let result = work.await?;
    let wall = started.elapsed();
    Ok((result, share(cpu(cluster)?.saturating_sub(before), wall)?))
}

/// The CPU time of kube-apiserver and etcd so far.
pub fn cpu(cluster: &Cluster) -> Result<Duration> {
    let Plane::Local(local) = &cluster.plane else {
        bail!("only a local control plane can be measured");
    };
    local.cpu()
}

/// How much of all the machine's cores `cpu` is in `wall`, from 0 to 1.
pub fn share(cpu: Duration, wall: Duration) -> Result<f64> {
    let cores = std::thread::available_parallelism()?.get();
    Ok(cpu.div_duration_f64(wall) / cores as f64)
}
