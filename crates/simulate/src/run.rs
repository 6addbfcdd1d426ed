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
    /// What was not applied or not run to its end, and why, as sentences.
    pub omissions: Vec<String>,
}

/// How far a simulation has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// In virtual time.
    pub elapsed: Duration,
    /// Replacements included.
    pub pods_created: usize,
}

/// One thing that happened.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry {
    /// From the start of the run.
    pub time: Duration,
    /// What kind of thing.
    pub what: What,
    /// The workload concerned. For the pods of a Deployment or a CronJob, it is that.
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
    /// A pod was given other CPU or memory in place, or a claim has grown.
    Resized,
    /// A pod succeeded.
    Succeeded,
    /// A pod failed.
    Failed,
    /// A pod, a claim or a workload was deleted.
    Deleted,
    /// A deleted pod has stopped.
    Stopped,
    /// A revision became the newest.
    Revision,
    /// A CronJob started a Job.
    Run,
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
    /// What its last manifest has done to it.
    pub answer: Answer,
    /// How it ended.
    pub standing: Standing,
    /// Why, unless it ended well.
    pub reason: Option<String>,
    /// Its pods, counted.
    pub counts: Counts,
    /// What it took to get there.
    pub figures: Figures,
    /// Only for a CronJob.
    pub runs: Option<Runs>,
    /// Those in a sentence, with whatever else there is to know before a release.
    pub summary: String,
    /// Its whole status, in JSON.
    pub status: Box<RawValue>,
}

/// What a manifest does to a workload.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Answer {
    /// The gravest thing that happens to its pods.
    pub change: Change,
    /// The paths in its spec that differ, once the server has filled in its defaults.
    pub fields: Vec<String>,
    /// The fewest pods that were available from then on. `None` for a new workload, a Job and a CronJob.
    pub fewest_available: Option<usize>,
    /// Whether the quotas had room for each new pod. `None` if it needed none, and where `fewest_available` is.
    pub surge_fits: Option<bool>,
    /// It had no pod available for a time, or lost pods since its manifest no longer has `replicas`.
    pub downtime: bool,
}

/// Scripts read these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Change {
    /// It is new.
    Created,
    /// Its spec is as it was.
    Unchanged,
    /// Its spec is not, and no pod notices.
    Changed,
    /// It gains or loses pods.
    Scaled,
    /// Its pods get other CPU or memory as they run.
    Resized,
    /// Its pods are replaced, or their containers restarted.
    Restarted,
}

/// How a workload ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// A Job that succeeded, or a CronJob whose runs did.
    Complete,
    /// A set or a Deployment with all its pods available and as updated as it asks.
    Ready,
    /// A Job that failed, or a CronJob with a run that failed or was replaced.
    Failed,
    /// It makes no progress.
    Stuck,
    /// Time, or the limit on work, ran out first.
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

/// A workload's pods over time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figures {
    /// From its last change until it had settled, if it has.
    pub took: Option<Duration>,
    /// The most pods at once that had neither ended nor been deleted.
    pub most_pods: usize,
    /// The same, with those that had been deleted and were still stopping.
    pub most_with_stopping: usize,
    /// The fewest pods that were available during a rollout, if it had one.
    pub fewest_available: Option<usize>,
}

/// What became of a CronJob's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Runs {
    /// The Jobs that it started.
    pub started: usize,
    /// Those that succeeded.
    pub complete: usize,
    /// Those that failed.
    pub failed: usize,
    /// Those that were deleted for the next, under `Replace`.
    pub replaced: usize,
    /// Those that started while an earlier one ran.
    pub overlaps: usize,
    /// The slots that got no Job.
    pub skips: usize,
}

impl Run {
    /// Whether every file was applied, and every workload completed or became ready.
    pub fn went_well(&self) -> bool {
        self.omissions.is_empty() && self.workloads.iter().all(|workload| workload.standing.is_good())
    }
}

impl Standing {
    /// Whether it is `Complete` or `Ready`.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Complete | Self::Ready)
    }
}
