//! `oarsman hand-back`: the last step of switching back to upstream.

use std::process::ExitCode;

use anyhow::Result;
use oarsman_core::object::plural;
use oarsman_core::{ApiError, Client};

use crate::catalogue::PodResult;
use crate::cli::HandBackArgs;
use crate::cluster::Cluster;
use crate::{LinkedController, print, print_lines};

pub async fn hand_back(args: &HandBackArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    if linked.iter().all(|one| one.hand_back.is_none()) {
        print("This controller leaves nothing to remove. For Jobs and StatefulSets, use `oarsman hand-back`.\n");
        return Ok(ExitCode::SUCCESS);
    }
    let cluster = Cluster::reach(&args.connection).await?;
    let client = Client::new(cluster.backend.clone());
    let namespace = args.namespace.as_deref().unwrap_or_default();
    let mut counts = Vec::new();
    for one in linked.iter().rev() {
        let Some(remove) = one.hand_back else { continue };
        let changed = match remove(&client, namespace).await {
            // A credential that was made for 0.1.0's hand-back covers StatefulSets alone.
            Err(error @ ApiError::Forbidden(_)) if !counts.is_empty() => {
                print(&format!("Skipped {}: {error}\n", one.kind.resource().plural()));
                continue;
            }
            result => result.map_err(|error| cluster.advise(error))?,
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
    let mut pods = Vec::new();
    for free_pods in linked.iter().filter_map(|one| one.free_pods) {
        match free_pods(&client, namespace).await {
            Ok(results) => pods.extend(results),
            Err(error @ ApiError::Forbidden(_)) => print(&format!("Skipped the pods of finished Jobs: {error}\n")),
            Err(error) => return Err(cluster.advise(error)),
        }
    }
    Ok(report_finalizers(pods))
}

fn report_finalizers(pods: Vec<PodResult>) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for (pod, result) in pods {
        match result {
            Ok(()) => print_lines([format!(
                "Removed the tracking finalizer from pod {pod}, whose Job has finished."
            )]),
            Err(error) => {
                print_lines([format!("Cannot remove the tracking finalizer from pod {pod}: {error}")]);
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
