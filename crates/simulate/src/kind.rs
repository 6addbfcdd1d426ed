//! The kinds of workload that can be simulated, if a controller for them is given.

use oarsman_core::{ObjectKey, ResourceType};

pub type WorkloadId = (Kind, ObjectKey);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Job,
    StatefulSet,
    ReplicaSet,
    Deployment,
    CronJob,
    DaemonSet,
}

impl Kind {
    const ALL: [Self; 6] = [
        Self::Job,
        Self::StatefulSet,
        Self::ReplicaSet,
        Self::Deployment,
        Self::CronJob,
        Self::DaemonSet,
    ];

    pub fn of(resource: &ResourceType) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.resource() == *resource)
    }

    /// In any case, so that a controller's name will do.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.resource().kind().eq_ignore_ascii_case(name))
    }

    pub fn resource(self) -> ResourceType {
        match self {
            Self::Job => ResourceType::JOB,
            Self::StatefulSet => ResourceType::STATEFUL_SET,
            Self::ReplicaSet => ResourceType::REPLICA_SET,
            Self::Deployment => ResourceType::DEPLOYMENT,
            Self::CronJob => ResourceType::CRON_JOB,
            Self::DaemonSet => ResourceType::DAEMON_SET,
        }
    }

    /// The kind of workload that it gets its pods through.
    pub fn child(self) -> Option<Self> {
        match self {
            Self::Deployment => Some(Self::ReplicaSet),
            Self::CronJob => Some(Self::Job),
            Self::Job | Self::StatefulSet | Self::ReplicaSet | Self::DaemonSet => None,
        }
    }
}
