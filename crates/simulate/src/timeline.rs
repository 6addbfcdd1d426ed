//! What happened, read off the fake server's writes.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use oarsman_backend_fake::Write;
use oarsman_core::controller::{StuckReason, Trouble};
use oarsman_core::cron::Zone;
use oarsman_core::object::{OwnerRef, Time};
use oarsman_core::{EventType, ResourceType};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cron_runs::{CronRuns, StoredCronJob};
use crate::edit::{Before, Edit};
use crate::kind::{Kind, WorkloadId};
use crate::limits::{FAILURE, PASS_OVER_POD, WRITE};
use crate::manifest::Manifest;
use crate::pod_figures::{PodChange, PodFigures};
use crate::pod_news::{Pod, pod_news};
use crate::run::{Entry, Named, Standing, What};
use crate::workload_state::WorkloadState;

/// The reasons of the warnings that are shown. Others repeat what a condition says.
const NEWSWORTHY: [&str; 10] = [
    "FailedResize",
    "FailedGrowClaim",
    "InvalidAnnotation",
    "PendingTimeout",
    "ReplacedStuckPod",
    "ConflictingController",
    "GangSchedulingUnsupported",
    "SharedClaim",
    "MissSchedule",
    "InvalidSchedule",
];

pub struct Timeline {
    pub entries: Vec<Entry>,
    pub pods_created: usize,
    pub pods_terminating: usize,
    /// In the units of [`limits`](crate::limits).
    pub work: u64,
    /// The workloads of the input, without the sets and Jobs that those make.
    pub workloads: BTreeMap<WorkloadId, Tracked>,
    /// What has happened to them since this was last emptied.
    pub changes: Vec<(WorkloadId, Change)>,
    /// The Deployment or CronJob of each set or Job that has one.
    parents: HashMap<WorkloadId, WorkloadId>,
    start: Time,
    /// From the start to the latest write.
    elapsed: Duration,
    cron_zone: Zone,
}

#[derive(Default)]
pub struct Tracked {
    pub state: WorkloadState,
    pub pods: PodFigures,
    pub edit: Edit,
    pub runs: Option<CronRuns>,
    pub has_passed_progress_deadline: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Written,
    /// A pod of a Job was created or restarted. That is progress that no counter shows.
    JobRetried,
}

/// An object before and after a write. A side is `None` where it did not exist.
struct Transition<T> {
    before: Option<T>,
    after: Option<T>,
}

#[derive(Deserialize)]
struct Revision {
    revision: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    r#type: EventType,
    reason: String,
    message: String,
    involved_object: Involved,
}

#[derive(Deserialize)]
struct Involved {
    kind: String,
    name: String,
}

impl Timeline {
    pub fn new(start: Time, cron_zone: Zone) -> Self {
        Self {
            entries: Vec::new(),
            pods_created: 0,
            pods_terminating: 0,
            work: 0,
            workloads: BTreeMap::new(),
            changes: Vec::new(),
            parents: HashMap::new(),
            start,
            elapsed: Duration::ZERO,
            cron_zone,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What has been observed so far is the state that the simulation starts from.
    pub fn forget_how_it_began(&mut self) {
        self.entries.clear();
        self.pods_created = 0;
        for tracked in self.workloads.values_mut() {
            tracked.pods.count_as_mature();
        }
    }

    /// A `manifest` has just been applied to a workload that existed.
    pub fn edited(&mut self, id: &WorkloadId, manifest: &Manifest, old: &Value, new: &Value) {
        let Some(tracked) = self.workloads.get_mut(id) else {
            return;
        };
        let before = Before {
            pods: tracked.pods.active,
            available: tracked.pods.edited(self.elapsed),
            omits_replicas: !manifest.names_its_replicas(),
        };
        tracked.edit = Edit::of(old, new, before);
    }

    pub fn observe(&mut self, write: &Write) {
        self.elapsed = write.time.since(self.start);
        self.work += WRITE + write.size as u64;
        if let Some(kind) = Kind::of(&write.resource) {
            self.observe_workload((kind, write.key.clone()), write);
        } else if write.resource == ResourceType::POD {
            self.observe_pod(write);
        } else if write.resource == ResourceType::PERSISTENT_VOLUME_CLAIM {
            self.observe_claim(write);
        } else if write.resource == ResourceType::CONTROLLER_REVISION {
            self.observe_revision(write);
        } else if write.resource == ResourceType::EVENT {
            self.observe_event(write);
        }
    }

    fn add(&mut self, what: What, workload: Option<&WorkloadId>, object: Option<Named>, message: String) {
        if matches!(what, What::Failed | What::Restarted | What::Rejected) {
            self.work += FAILURE;
        }
        if let Some(tracked) = workload.and_then(|id| self.workloads.get_mut(id)) {
            tracked.edit.has_made_a_revision |= what == What::Revision;
            if object.as_ref().is_some_and(|object| object.kind == "Pod") {
                tracked.edit.note_pod(what);
            }
        }
        self.entries.push(Entry {
            time: self.elapsed,
            what,
            workload: workload.map(|(kind, key)| Named {
                kind: kind.resource().kind().into(),
                key: key.clone(),
            }),
            object,
            message,
        });
    }

    /// The workload of the input that `id` is, or belongs to.
    fn top(&self, id: WorkloadId) -> WorkloadId {
        self.parents.get(&id).cloned().unwrap_or(id)
    }

    fn observe_workload(&mut self, id: WorkloadId, write: &Write) {
        let Transition::<WorkloadState> { before, after } = Transition::of(write);
        if id.0.child().is_none() && id.0 != Kind::DaemonSet {
            self.work += PASS_OVER_POD * after.as_ref().map_or(0, WorkloadState::pods);
        }
        if let Some(parent) = owner_of(write) {
            // A set of the input that a Deployment has adopted is no longer a workload by itself.
            self.workloads.remove(&id);
            self.changes
                .extend([(id.clone(), Change::Written), (parent.clone(), Change::Written)]);
            self.parents.insert(id.clone(), parent.clone());
            return self.observe_child(&id, &parent, before.as_ref(), after.as_ref());
        }
        self.changes.push((id.clone(), Change::Written));
        let Some(after) = after else {
            self.workloads.remove(&id);
            return self.add(What::Deleted, Some(&id), None, "deleted".into());
        };
        let before = before.unwrap_or_default();
        self.add_new_conditions(&id, &before, &after);

        let now = self.start + self.elapsed;
        let tracked = self.workloads.entry(id.clone()).or_default();
        if before.generation() != after.generation() {
            tracked.pods.spec_changed(self.elapsed);
            if let (Some(old), Some(new)) = (&write.before, &write.after)
                && old["spec"]["template"] != new["spec"]["template"]
                && id.0 != Kind::Job
                && id.0 != Kind::ReplicaSet
            {
                tracked.pods.rollout_began(self.elapsed);
            }
        }
        match after.standing(id.0) {
            Some(_) => tracked.pods.settled(self.elapsed),
            // The counters can be right for a moment, as while one pod stands in for another.
            None => tracked.pods.figures.took = None,
        }
        if after
            .notable_conditions()
            .any(|one| one.reason == "ProgressDeadlineExceeded")
        {
            tracked.has_passed_progress_deadline = true;
        }
        tracked.state = after;
        if id.0 == Kind::CronJob
            && let Some(stored) = read::<StoredCronJob>(write.after.as_ref())
        {
            let runs = tracked.runs.get_or_insert_with(|| CronRuns::created_at(now));
            runs.follow(&stored, &self.cron_zone, now);
        }
    }

    fn add_new_conditions(&mut self, id: &WorkloadId, before: &WorkloadState, after: &WorkloadState) {
        for condition in after.notable_conditions() {
            let held_before = before
                .notable_conditions()
                .any(|old| old.kind == condition.kind && old.reason == condition.reason);
            // In a rollout, a set is available again for an instant after each pod.
            let is_fleeting = after.is_rolling() && condition.kind == "Available";
            if !held_before && !is_fleeting {
                let message = format!("{}: {}", condition.kind, condition.message);
                self.add(What::Condition, Some(id), None, message);
            }
        }
    }

    /// A Deployment's set, or a CronJob's Job.
    fn observe_child(
        &mut self,
        (kind, key): &WorkloadId,
        parent: &WorkloadId,
        before: Option<&WorkloadState>,
        after: Option<&WorkloadState>,
    ) {
        let name = key.name();
        let Some(runs) = self.workloads.get_mut(parent).and_then(|parent| parent.runs.as_mut()) else {
            let revision = after.map_or("", WorkloadState::revision);
            if !revision.is_empty() && before.is_none_or(|before| before.revision() != revision) {
                self.add(
                    What::Revision,
                    Some(parent),
                    None,
                    format!("revision {revision} is {name}"),
                );
            }
            return;
        };
        if before.is_some_and(|before| before.standing(*kind).is_some()) {
            return;
        }
        if before.is_some_and(|before| Some(before.milestone()) != after.map(WorkloadState::milestone)) {
            runs.progressed = self.start + self.elapsed;
        }
        let (what, message) = match (before, after.map(|after| (after, after.standing(*kind)))) {
            (None, _) => {
                let time = runs.job_started(self.start + self.elapsed);
                (What::Run, format!("created at {time}"))
            }
            (_, None) => {
                runs.job_replaced();
                (What::Deleted, "replaced".into())
            }
            (_, Some((_, None))) => return,
            (_, Some((_, Some(Standing::Complete)))) => {
                runs.job_completed();
                (What::Condition, "Complete".into())
            }
            (_, Some((job, Some(_)))) => {
                runs.job_failed(name, job.last_word());
                (What::Condition, format!("Failed: {}", job.last_word()))
            }
        };
        let job = Named {
            kind: "Job".into(),
            key: key.clone(),
        };
        self.add(what, Some(parent), Some(job), message);
    }

    fn observe_pod(&mut self, write: &Write) {
        let Transition::<Pod> { before, after } = Transition::of(write);
        let mut change = PodChange {
            name: write.key.name(),
            before: before.as_ref(),
            after: after.as_ref(),
        };
        self.pods_created += usize::from(before.is_none());
        self.pods_terminating += usize::from(change.after.is_some_and(Pod::is_deleted));
        self.pods_terminating -= usize::from(change.before.is_some_and(Pod::is_deleted));

        let owner = owner_of(write);
        let is_of_job = owner.as_ref().is_some_and(|(kind, _)| *kind == Kind::Job);
        let workload = owner.map(|owner| self.top(owner));
        let news = pod_news(change.before, change.after);
        if let Some(id) = &workload {
            let has_same_status = change.before.zip(change.after).is_some_and(|(a, b)| a.has_status_of(b));
            if is_of_job && !has_same_status {
                self.changes.push((id.clone(), Change::JobRetried));
            }
            if matches!(news, Some((What::Adopted, _))) {
                change.before = None;
            }
            if let Some(tracked) = self.workloads.get_mut(id) {
                tracked
                    .pods
                    .pod_changed(&change, tracked.state.min_ready(), self.elapsed);
            }
        }
        if let Some((what, message)) = news {
            self.add(what, workload.as_ref(), Some(written(write)), message);
        }
    }

    fn observe_claim(&mut self, write: &Write) {
        match (&write.before, &write.after) {
            (None, _) => self.add(What::Created, None, Some(written(write)), "created".into()),
            (_, None) => self.add(What::Deleted, None, Some(written(write)), "deleted".into()),
            (Some(before), Some(after)) => {
                let size = |claim: &Value| {
                    claim["spec"]["resources"]["requests"]["storage"]
                        .as_str()
                        .map(String::from)
                };
                if let Some(size) = size(after).filter(|new| Some(new) != size(before).as_ref()) {
                    self.add(What::Resized, None, Some(written(write)), format!("grown to {size}"));
                }
            }
        }
    }

    fn observe_revision(&mut self, write: &Write) {
        let Transition::<Revision> { before, after } = Transition::of(write);
        if let Some(after) = after
            && before.is_none_or(|before| before.revision != after.revision)
        {
            let message = format!("revision {} is {}", after.revision, write.key.name());
            self.add(What::Revision, owner_of(write).as_ref(), None, message);
        }
    }

    fn observe_event(&mut self, write: &Write) {
        let Some(event) = read::<Event>(write.after.as_ref()) else {
            return;
        };
        let Involved { kind, name } = event.involved_object;
        let workload = Kind::named(&kind).map(|kind| self.top((kind, write.key.sibling(name))));
        if let Some(tracked) = workload.as_ref().and_then(|id| self.workloads.get_mut(id)) {
            let refusal = Trouble::refusal(&event.message, "");
            tracked.edit.has_met_a_quota |= event.reason == "FailedCreate" && refusal.reason == StuckReason::Quota;
        }
        if write.before.is_some() || event.r#type != EventType::Warning || !NEWSWORTHY.contains(&event.reason.as_str())
        {
            return;
        }
        self.add(
            What::Warning,
            workload.as_ref(),
            None,
            format!("warning: {}", event.message),
        );
    }
}

impl<T: DeserializeOwned> Transition<T> {
    fn of(write: &Write) -> Self {
        Self {
            before: read(write.before.as_ref()),
            after: read(write.after.as_ref()),
        }
    }
}

fn read<T: DeserializeOwned>(object: Option<&Value>) -> Option<T> {
    T::deserialize(object?).ok()
}

/// The workload that controls the object that was written.
fn owner_of(write: &Write) -> Option<WorkloadId> {
    let object = write.after.as_ref().or(write.before.as_ref())?;
    let owner: OwnerRef = read(object["metadata"]["ownerReferences"].get(0))?;
    Some((Kind::named(&owner.kind)?, write.key.sibling(owner.name)))
}

fn written(write: &Write) -> Named {
    Named {
        kind: write.resource.kind().into(),
        key: write.key.clone(),
    }
}
