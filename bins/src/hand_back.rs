//! `oarsman hand-back`: the last step of switching back to upstream.

use std::process::ExitCode;

use anyhow::Result;
use oarsman_core::Client;
use oarsman_core::object::plural;

use crate::cli::HandBackArgs;
use crate::cluster::Cluster;
use crate::{LinkedController, print};

pub async fn hand_back(args: &HandBackArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let Some(remove) = linked.iter().find_map(|one| one.hand_back) else {
        print("This controller leaves nothing to remove. For StatefulSets, use `oarsman hand-back`.\n");
        return Ok(ExitCode::SUCCESS);
    };
    let cluster = Cluster::reach(&args.connection).await?;
    let client = Client::new(cluster.backend.clone());
    let namespace = args.namespace.as_deref().unwrap_or_default();
    let sets = remove(&client, namespace)
        .await
        .map_err(|error| cluster.advise(error))?;
    for set in &sets {
        print(&format!("statefulset {set}\n"));
    }
    print(&format!(
        "Removed oarsman's conditions from {}. A running oarsman would add them again.\n",
        plural(sets.len(), "StatefulSet")
    ));
    Ok(ExitCode::SUCCESS)
}
