//! The kinds of workload that can be simulated, if a controller for them is given.

use oarsman_core::ResourceType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Job,
    StatefulSet,
    ReplicaSet,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Job, Self::StatefulSet, Self::ReplicaSet];

    pub fn of(resource: &ResourceType) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.resource() == *resource)
    }

    /// A controller is named after its kind.
    pub fn run_by(controller: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.resource().kind().eq_ignore_ascii_case(controller))
    }

    pub fn resource(self) -> ResourceType {
        match self {
            Self::Job => ResourceType::JOB,
            Self::StatefulSet => ResourceType::STATEFUL_SET,
            Self::ReplicaSet => ResourceType::REPLICA_SET,
        }
    }
}
