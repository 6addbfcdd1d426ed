//! What a simulation comes to.

use std::time::Duration;

use oarsman_core::ObjectKey;
use serde::Serialize;
use serde_json::value::RawValue;

/// The result of a simulation.
#[derive(Debug)]
#[non_exhaustive]
pub struct Run {
    /// What happened, in order.
    pub entries: Vec<Entry>,
    /// How each workload ended, by controller and then by name.
    pub workloads: Vec<Workload>,
    /// In virtual time.
    pub elapsed: Duration,
    /// The files that were not applied, since the run had ended.
    pub unapplied: Vec<String>,
}

/// One thing that happened.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry {
    /// From the start of the run.
    pub time: Duration,
    /// What kind of thing.
    pub what: What,
    /// The workload concerned.
    pub workload: Option<Named>,
    /// The pod or claim concerned.
    pub object: Option<Named>,
    /// For people.
    pub message: String,
}

/// The kinds of [`Entry`]. Scripts read these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum What {
    /// A file was applied.
    Applied,
    /// A pod or claim was created.
    Created,
    /// A pod got an owner.
    Adopted,
    /// A pod cannot start.
    Pending,
    /// The kubelet refused a pod.
    Rejected,
    /// A pod that is to end has started.
    Started,
    /// A pod that is to keep running became ready.
    Ready,
    /// A container was restarted in place.
    Restarted,
    /// A pod succeeded.
    Succeeded,
    /// A pod failed.
    Failed,
    /// A pod or claim was deleted.
    Deleted,
    /// A deleted pod has stopped.
    Stopped,
    /// A revision became the newest.
    Revision,
    /// A workload's condition began to hold.
    Condition,
    /// A controller gave a warning that no condition repeats.
    Warning,
}

/// An object, by kind and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Named {
    /// Such as `Job`.
    pub kind: String,
    /// Its namespace and name.
    pub key: ObjectKey,
}

/// A workload at the end of a run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Workload {
    /// Which one.
    pub name: Named,
    /// How it ended.
    pub standing: Standing,
    /// Why, unless it ended well.
    pub reason: Option<String>,
    /// Its pods, counted.
    pub counts: Counts,
    /// Its whole status, in JSON.
    pub status: Box<RawValue>,
}

/// How a workload ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// A Job that succeeded.
    Complete,
    /// A set with all its pods available and as updated as it asks.
    Ready,
    /// A Job that failed.
    Failed,
    /// It makes no progress.
    Stuck,
    /// Time, or the limit on pods, ran out first.
    Unfinished,
}

/// A workload's pods. A count that its kind does not have is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// A set's replicas, or a Job's completions.
    pub wanted: i64,
    /// The pods that a set has.
    pub current: i64,
    /// Those of them that are ready.
    pub ready: i64,
    /// Those of them that are on the newest revision.
    pub updated: i64,
    /// A Job's pods that succeeded.
    pub succeeded: i64,
    /// A Job's pods that failed.
    pub failed: i64,
}

impl Run {
    /// Whether every file was applied, and every workload completed or became ready.
    pub fn went_well(&self) -> bool {
        self.unapplied.is_empty() && self.workloads.iter().all(|workload| workload.standing.is_good())
    }
}

impl Standing {
    /// Whether it is `Complete` or `Ready`.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Complete | Self::Ready)
    }
}
