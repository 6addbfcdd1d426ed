//! `oarsman run`.

use std::process::ExitCode;

use anyhow::Result;
use oarsman_core::Manager;
use oarsman_core::cron::Zone;
use oarsman_upstream::{BesideUpstream, StandDown};

use crate::LinkedController;
use crate::access::needs_to_run;
use crate::cli::RunArgs;
use crate::cluster::Cluster;
use crate::coverage::Coverage;
use crate::process::Work;

pub async fn run(args: &RunArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let target = &args.target;
    let election = target.election.settings()?;
    let controllers = target
        .selection
        .controllers(linked, &args.workers, &Zone::of_process())?;
    let needs = needs_to_run(target, &controllers, election.as_ref());
    let (kinds, controllers) = controllers.into_iter().unzip();
    let work = Work {
        verb: "manage",
        connection: &target.connection,
        namespace: target.selection.namespace.as_deref().unwrap_or_default(),
        election: election.clone(),
        controllers,
        needs,
        remedy: "Bind it to the roles in deploy/rbac, or use another; `oarsman check` lists all that it lacks.",
    };
    let set_up = |manager: Manager, cluster: &Cluster| {
        if target.selection.job_managed_by.is_none() {
            let coverage = Coverage {
                client: cluster.client(),
                kinds,
                upstream: target.upstream,
                election,
            };
            tokio::spawn(coverage.report_gaps());
        }
        if !target.stands_down() {
            return manager;
        }
        let leases = &target.election.leases;
        manager.stand_down(StandDown::new().leases(
            &leases.leader_elect_resource_namespace,
            &leases.leader_elect_resource_name,
        ))
    };
    args.process.run(work, set_up).await
}
