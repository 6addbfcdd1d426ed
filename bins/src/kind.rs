//! The kinds of workload, by every name that kubectl and kube-controller-manager have for them.

use clap::ValueEnum;
use oarsman_core::ResourceType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    #[value(aliases = ["job-controller", "jobs", "job.batch", "jobs.batch"])]
    Job,
    #[value(aliases = ["statefulset-controller", "statefulsets", "sts", "statefulset.apps", "statefulsets.apps"])]
    Statefulset,
    #[value(aliases = ["replicaset-controller", "replicasets", "rs", "replicaset.apps", "replicasets.apps"])]
    Replicaset,
    #[value(aliases = ["deployment-controller", "deployments", "deploy", "deployment.apps", "deployments.apps"])]
    Deployment,
    #[value(aliases = ["cronjob-controller", "cronjobs", "cj", "cronjob.batch", "cronjobs.batch"])]
    Cronjob,
    #[value(aliases = ["daemonset-controller", "daemonsets", "ds", "daemonset.apps", "daemonsets.apps"])]
    Daemonset,
}

impl Kind {
    /// By its name in a manifest.
    pub fn named(name: &str) -> Option<Self> {
        Self::value_variants()
            .iter()
            .copied()
            .find(|kind| kind.resource().kind() == name)
    }

    pub fn resource(self) -> ResourceType {
        match self {
            Self::Job => ResourceType::JOB,
            Self::Statefulset => ResourceType::STATEFUL_SET,
            Self::Replicaset => ResourceType::REPLICA_SET,
            Self::Deployment => ResourceType::DEPLOYMENT,
            Self::Cronjob => ResourceType::CRON_JOB,
            Self::Daemonset => ResourceType::DAEMON_SET,
        }
    }

    /// Whether its controller runs only when it is named.
    pub fn is_opt_in(self) -> bool {
        matches!(self, Self::Deployment | Self::Cronjob | Self::Daemonset)
    }

    pub fn name(self) -> String {
        self.resource().kind().to_lowercase()
    }
}
