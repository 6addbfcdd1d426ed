//! Running controllers in the shadow of kube-controller-manager ("upstream"): they plan, and it acts.
//!
//! [`Manager::shadow`](crate::Manager::shadow) makes a [`Shadow`], which only reads. Its [`Report`] says where the plans
//! and upstream's writes agreed, and where they did not.

mod comparison;
mod history;
mod report;

use futures::future::{BoxFuture, join, join_all};

pub(super) use self::comparison::Comparison;
pub use self::report::{Finding, Findings, Report};
use super::caches_in_use::CachesInUse;
use super::health::Health;
use super::permission::Permission;
use super::worker::run_all;
use crate::election::Readiness;
use crate::object::ResourceType;

/// Controllers that are wired up to compare their plans with what upstream does.
#[must_use]
pub struct Shadow {
    pub(super) health: Health,
    pub(super) readiness: Readiness,
    pub(super) findings: Findings,
    pub(super) background: Vec<BoxFuture<'static, ()>>,
    pub(super) caches: CachesInUse,
    pub(super) comparisons: Vec<Comparison>,
}

impl Shadow {
    /// What the shadow of a controller needs, given what the controller needs.
    pub fn permissions(of_controller: &[Permission]) -> Vec<Permission> {
        let cached = of_controller
            .iter()
            .filter(|permission| permission.optional.is_none() && permission.verbs.contains(&"watch"));
        let mut permissions = vec![Permission::on(ResourceType::EVENT, &["list", "watch"])];
        for Permission { resource, .. } in cached {
            permissions.push(Permission::on(resource.clone(), &["list", "watch"]));
            let loss = "an object that someone else creates for a workload is taken for upstream's";
            permissions.push(Permission::on(resource.clone(), &["get"]).or_else(loss));
        }
        permissions
    }

    /// It is ready once everything has been listed, and for as long as its watches work.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// A handle on the results, for use during the run and after it.
    pub fn findings(&self) -> Findings {
        self.findings.clone()
    }

    /// Compares until `shutdown` completes.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let compare = async {
            self.readiness.set_unready("is listing objects");
            self.caches.refresh().await;
            self.readiness.set_ready();
            run_all(self.comparisons.iter().map(|comparison| comparison.run())).await;
        };
        tokio::select! {
            biased;
            () = shutdown => {}
            _ = join(run_all(self.background), compare) => {}
        }
        join_all(self.comparisons.iter().map(|comparison| comparison.finish())).await;
    }
}
