//! Running controllers in the shadow of kube-controller-manager ("upstream"): they plan, and it acts.
//!
//! [`shadow`](crate::BesideUpstream::shadow) makes a [`Shadow`], which only reads. Its [`Report`] says where the plans
//! and upstream's writes agreed, and where they did not.
//!
//! The comparison has these limits:
//!
//! - A watch does not say who deleted a pod. An unwanted delete counts only if upstream's event names it, and upstream thins
//!   out its events after 25 on one workload.
//! - If upstream has reported a refused write on a workload in the last hour, what it would try there counts as agreed.
//! - While upstream makes 3 or more writes a second for one kind, it may have a backlog, and gets up to 10 minutes.
//! - Where upstream moves to a duplicate revision, the move counts as `revision-kept`. A restart that follows once upstream
//!   has observed the set's generation counts as unexplained, so the run against upstream can fail in that scenario.

mod comparison;
mod history;
mod report;

use futures::future::join_all;
use oarsman_core::controller::{DryRuntime, Permission};
use oarsman_core::{Health, Registry, ResourceType};

use self::comparison::Comparison;
pub use self::report::{Finding, Findings, Report};

/// Controllers that are wired up to compare their plans with what upstream does.
#[must_use]
pub struct Shadow {
    runtime: DryRuntime,
    findings: Findings,
    comparisons: Vec<Comparison>,
}

impl Shadow {
    pub(crate) fn new(runtime: DryRuntime, registry: &mut Registry) -> Self {
        let findings = Findings::register(registry);
        let mut comparisons = Vec::new();
        for planner in &runtime.planners {
            comparisons.push(Comparison::new(
                planner.clone(),
                runtime.client.clone(),
                runtime.events.clone(),
                findings.clone(),
            ));
        }
        Self {
            runtime,
            findings,
            comparisons,
        }
    }

    /// What the shadow of a controller needs, given what the controller needs.
    pub fn permissions(of_controller: &[Permission]) -> Vec<Permission> {
        let cached = of_controller
            .iter()
            .filter(|permission| permission.optional.is_none() && permission.verbs.contains(&"watch"));
        let mut permissions = vec![Permission::on(ResourceType::EVENT, &["list", "watch"])];
        for Permission { resource, verbs, .. } in cached {
            permissions.push(Permission::on(resource.clone(), &["list", "watch"]));
            if !verbs.contains(&"get") {
                continue;
            }
            let loss = "an object that someone else creates for a workload is taken for upstream's";
            permissions.push(Permission::on(resource.clone(), &["get"]).or_else(loss));
        }
        permissions
    }

    /// It is ready once everything has been listed, and for as long as its watches work.
    pub fn health(&self) -> Health {
        self.runtime.health.clone()
    }

    /// A handle on the results, for use during the run and after it.
    pub fn findings(&self) -> Findings {
        self.findings.clone()
    }

    /// Compares until `shutdown` completes.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let compare = async {
            join_all(self.comparisons.iter().map(Comparison::run)).await;
        };
        tokio::select! {
            biased;
            () = shutdown => {}
            () = self.runtime.run(compare) => {}
        }
        join_all(self.comparisons.iter().map(|comparison| comparison.finish())).await;
    }
}
