//! `oarsman hand-back`: the last step of switching back to upstream.

use std::process::ExitCode;

use anyhow::Result;
use oarsman_core::object::plural;
use oarsman_core::{ApiError, Client};

use crate::cli::HandBackArgs;
use crate::cluster::Cluster;
use crate::{LinkedController, print};

pub async fn hand_back(args: &HandBackArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    if linked.iter().all(|one| one.hand_back.is_none()) {
        print("This controller leaves nothing to remove. For other kinds, use `oarsman hand-back`.\n");
        return Ok(ExitCode::SUCCESS);
    }
    let cluster = Cluster::reach(&args.connection).await?;
    let client = Client::new(cluster.backend.clone());
    let namespace = args.namespace.as_deref().unwrap_or_default();
    let mut counts = Vec::new();
    for one in linked.iter().rev() {
        let Some(remove) = one.hand_back else { continue };
        let changed = match remove(&client, namespace).await {
            // A credential with the roles of the three default controllers has never run this one.
            Err(ApiError::Forbidden(_)) if one.kind.is_opt_in() && linked.len() > 1 => {
                eprintln!(
                    "Skipped {}, which this credential may not change.",
                    one.kind.resource().plural()
                );
                continue;
            }
            changed => changed.map_err(|error| cluster.advise(error))?,
        };
        for key in &changed {
            print(&format!("{} {key}\n", one.kind.name()));
        }
        counts.push(plural(changed.len(), one.kind.resource().kind()));
    }
    print(&format!(
        "Removed oarsman's conditions from {}. A running oarsman would add them again.\n",
        counts.join(" and ")
    ));
    Ok(ExitCode::SUCCESS)
}
