//! The controllers that a binary can have. Each is reached only through its constant, so the others are not linked.

use anyhow::{Result, bail};
use oarsman_core::cron::Zone;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ObjectKey};
use oarsman_cronjob::CronJobController;
use oarsman_daemonset::DaemonSetController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use oarsman_statefulset::StatefulSetController;

use crate::cli::{CronZone, Selection, Workers};
use crate::kind::Kind;
use crate::upstream_flags::ControllerChoice;

/// A controller that is part of this binary.
#[derive(Clone, Copy)]
pub struct LinkedController {
    pub(crate) kind: Kind,
    pub(crate) make: fn(&Tuning) -> Box<dyn Controller>,
    /// Removes what upstream would keep for ever from a namespace's objects, and names those that it changed.
    pub(crate) hand_back: Option<HandBack>,
}

/// The flags that concern single controllers.
pub(crate) struct Tuning<'a> {
    workers: &'a Workers,
    managed_by: Option<&'a str>,
    cron_zone: &'a Zone,
}

type HandBack = for<'a> fn(&'a Client, &'a str) -> BoxFuture<'a, Result<Vec<ObjectKey>, ApiError>>;

/// The Job controller.
pub const JOB: LinkedController = LinkedController {
    kind: Kind::Job,
    hand_back: Some(|client, namespace| Box::pin(oarsman_job::remove_conditions(client, namespace))),
    make: |tuning| {
        let mut controller = JobController::new().workers(tuning.workers.concurrent_job_syncs.map(usize::from));
        if let Some(name) = tuning.managed_by {
            controller = controller.managed_by(name);
        }
        Box::new(controller)
    },
};

/// The StatefulSet controller.
pub const STATEFUL_SET: LinkedController = LinkedController {
    kind: Kind::Statefulset,
    hand_back: Some(|client, namespace| Box::pin(oarsman_statefulset::remove_conditions(client, namespace))),
    make: |tuning| {
        Box::new(StatefulSetController::new().workers(tuning.workers.concurrent_statefulset_syncs.map(usize::from)))
    },
};

/// The ReplicaSet controller.
pub const REPLICA_SET: LinkedController = LinkedController {
    kind: Kind::Replicaset,
    hand_back: None,
    make: |tuning| {
        Box::new(ReplicaSetController::new().workers(tuning.workers.concurrent_replicaset_syncs.map(usize::from)))
    },
};

/// The Deployment controller.
pub const DEPLOYMENT: LinkedController = LinkedController {
    kind: Kind::Deployment,
    hand_back: None,
    make: |tuning| {
        Box::new(DeploymentController::new().workers(tuning.workers.concurrent_deployment_syncs.map(usize::from)))
    },
};

/// The CronJob controller.
pub const CRON_JOB: LinkedController = LinkedController {
    kind: Kind::Cronjob,
    hand_back: None,
    make: |tuning| {
        let controller = CronJobController::new().default_zone(tuning.cron_zone.clone());
        Box::new(controller.workers(tuning.workers.concurrent_cron_job_syncs.map(usize::from)))
    },
};

/// The DaemonSet controller.
pub const DAEMON_SET: LinkedController = LinkedController {
    kind: Kind::Daemonset,
    hand_back: Some(|client, namespace| Box::pin(oarsman_daemonset::remove_conditions(client, namespace))),
    make: |tuning| {
        Box::new(DaemonSetController::new().workers(tuning.workers.concurrent_daemonset_syncs.map(usize::from)))
    },
};

impl Kind {
    pub fn find(self, linked: &[LinkedController]) -> Result<LinkedController> {
        match linked.iter().find(|one| one.kind == self) {
            Some(found) => Ok(*found),
            None => bail!("this binary has no {} controller; use `oarsman`", self.name()),
        }
    }
}

impl LinkedController {
    pub(crate) fn with_defaults(&self, cron: &CronZone) -> Box<dyn Controller> {
        (self.make)(&Tuning {
            workers: &Workers::default(),
            managed_by: None,
            cron_zone: &cron.or_utc(),
        })
    }
}

impl Selection {
    pub fn controllers(
        &self,
        linked: &[LinkedController],
        workers: &Workers,
        default_zone: &Zone,
    ) -> Result<Vec<(Kind, Box<dyn Controller>)>> {
        let mut defaults: Vec<_> = linked.iter().map(|one| one.kind).collect();
        if self.job_managed_by.is_some() {
            defaults = vec![Kind::Job];
        } else if linked.len() > 1 {
            defaults.retain(|kind| !kind.is_opt_in());
        }
        let kinds = ControllerChoice::resolve(&self.controllers, &defaults);
        if kinds.is_empty() {
            bail!("--controllers leaves nothing to run; it names the controllers that oarsman runs, not upstream");
        }
        if self.job_managed_by.is_some() && kinds != [Kind::Job] {
            bail!("--job-managed-by runs the Job controller alone; drop --controllers, or set it to job");
        }
        let tuning = Tuning {
            workers,
            managed_by: self.job_managed_by.as_deref(),
            cron_zone: self.cron.cron_time_zone.as_ref().unwrap_or(default_zone),
        };
        kinds
            .into_iter()
            .map(|kind| Ok((kind, (kind.find(linked)?.make)(&tuning))))
            .collect()
    }
}
