//! `oarsman hand-back`: the last step of switching back to upstream.

use std::process::ExitCode;

use anyhow::Result;
use oarsman_core::object::{Decoder, plural};
use oarsman_core::{ApiClient, ApiError, Client, Clock, Manager, Request, ResourceType};
use serde_json::value::RawValue;

use crate::cli::{CronZone, HandBackArgs, Leases};
use crate::cluster::Cluster;
use crate::rival::Holder;
use crate::{LinkedController, print, print_lines};

const LEASE: &ResourceType = &ResourceType::LEASE;

pub async fn hand_back(args: &HandBackArgs, linked: &[LinkedController]) -> Result<ExitCode> {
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
    if !counts.is_empty() {
        print(&format!(
            "Removed oarsman's conditions from {}. A running oarsman would add them again.\n",
            counts.join(" and ")
        ));
    }
    if args.namespace.is_none() {
        match remove_leases(&client, &args.leases, linked).await {
            Err(ApiError::Forbidden(_)) => eprintln!("Skipped the Leases, which this credential may not delete."),
            removed => removed.map_err(|error| cluster.advise(error))?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The probes go with them.
async fn remove_leases(client: &Client, leases: &Leases, linked: &[LinkedController]) -> Result<(), ApiError> {
    let mut suffixes = Vec::new();
    for one in linked {
        let controller = one.with_defaults(&CronZone::default());
        suffixes.extend([controller.lease_suffix(), Manager::assisting_suffix(&controller)]);
    }
    let own: Vec<_> = suffixes.iter().map(|suffix| leases.lease_for(suffix)).collect();
    let stored: Vec<Box<RawValue>> = client
        .list(LEASE, &leases.leader_elect_resource_namespace, None)
        .await?;
    for json in stored {
        let lease = Decoder::default().meta(json.get().as_bytes())?;
        if !own.contains(&lease.key) && !is_for_managed_jobs(lease.name(), leases) {
            continue;
        }
        if let Holder::Live(holder) = Holder::of(client, &lease.key, Clock::system().now()).await? {
            print_lines([format!("Kept the Lease {}, which {holder} still holds.", lease.key)]);
            continue;
        }
        client.send(Request::delete_if_unchanged(LEASE, &lease)).await?;
        print_lines([format!("Deleted the Lease {}.", lease.key)]);
    }
    Ok(())
}

/// Such a name ends in a hash of the `managedBy` that it is for.
fn is_for_managed_jobs(name: &str, leases: &Leases) -> bool {
    let hash = name.rsplit('-').next().unwrap_or_default();
    name.starts_with(leases.lease_for("job-").name()) && hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok()
}
