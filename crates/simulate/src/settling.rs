//! Waits until the workloads have settled, or have stopped getting anywhere.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use oarsman_core::controller::RESYNC;
use oarsman_core::object::{parse_duration, seconds};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::kind::{Kind, WorkloadId};
use crate::limits::{IDLE_SYNC, MOST_WORK};
use crate::manifest::Manifest;
use crate::script::directives;
use crate::settings::Settings;
use crate::timeline::{Change, Timeline, Tracked};
use crate::workload_state::Milestone;

/// Longer than any controller's retry delay.
const LEAST_PATIENCE: Duration = Duration::from_secs(20 * 60);
/// Even a settled workload gets this long to react, since a pod or a quota changes no generation.
const REACTION_TIME: Duration = Duration::from_millis(250);

/// Why the wait ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calm {
    /// Every workload has settled or is stuck.
    NothingMoves,
    /// Time, or the limit on work, ran out.
    LimitReached,
}

/// What a wait is for.
#[derive(Clone, PartialEq, Eq)]
pub enum Awaited {
    /// All but CronJobs, which are never done.
    Workloads,
    Hook(WorkloadId),
    /// The Jobs that CronJobs have started.
    Runs,
}

pub struct Settling<'a> {
    timeline: &'a Mutex<Timeline>,
    written: &'a Notify,
    pub end: Instant,
    /// How long no workload may reach a new milestone before the unsettled ones count as stuck.
    pub patience: Duration,
}

impl<'a> Settling<'a> {
    pub fn new(timeline: &'a Mutex<Timeline>, written: &'a Notify, end: Instant) -> Self {
        Self {
            timeline,
            written,
            end,
            patience: LEAST_PATIENCE,
        }
    }

    /// Waits longer from now on, if this manifest's timers or its pods' lives call for that.
    pub fn allow_for(&mut self, manifest: &Manifest, settings: &Settings) {
        let outline = &manifest.outline;
        let (_, pod_metadata) = manifest.pod_metadata();
        let longest_phase = directives(&pod_metadata.annotations)
            .filter_map(|directive| directive.duration())
            .max();
        let life =
            (longest_phase.unwrap_or_default() * 3).max(settings.start_time + settings.run_time + settings.stop_time);

        // The largest number means no deadline.
        let deadline = outline
            .spec
            .progress_deadline_seconds
            .filter(|limit| *limit < i32::MAX.into());
        let timers = [
            outline.spec.active_deadline_seconds,
            outline.spec.min_ready_seconds,
            deadline,
        ]
        .into_iter()
        .flatten()
        .map(seconds);
        let options = outline
            .metadata
            .annotations
            .iter()
            .chain(&outline.job_metadata.annotations)
            .filter(|(name, _)| name.starts_with("oarsman/"));
        let options = options.filter_map(|(_, value)| parse_duration(value).ok());
        let wait = timers
            .chain(options)
            .chain([crate::outline::readiness_delay(&outline.spec.template.spec.containers)])
            .fold(LEAST_PATIENCE + life, Duration::saturating_add);
        self.patience = self
            .patience
            .max(wait.min(settings.time_allowed().max(LEAST_PATIENCE) * 2));
    }

    pub async fn until_calm(&self, awaited: &Awaited) -> Calm {
        let mut wait = Wait::begin(awaited, &self.timeline.lock());
        let mut give_up = Instant::now() + self.patience;
        loop {
            if wait.take_in_changes(&mut self.timeline.lock()) {
                give_up = Instant::now() + self.patience;
            }
            if self.is_at_limit() {
                return Calm::LimitReached;
            }
            // Helm goes on as soon as a hook has ended.
            if wait.unsettled.is_empty() && matches!(awaited, Awaited::Hook(_)) {
                return Calm::NothingMoves;
            }
            let is_settled = wait.unsettled.is_empty() && self.timeline.lock().pods_terminating == 0;
            let wait_until = if is_settled {
                Instant::now() + REACTION_TIME
            } else {
                give_up
            };
            let was_silent = timeout_at(wait_until.min(self.end), self.written.notified())
                .await
                .is_err();
            if (was_silent || Instant::now() >= give_up) && Instant::now() < self.end {
                return Calm::NothingMoves;
            }
        }
    }

    /// Lets things run for as long as they may.
    pub async fn until_limit(&self) {
        let mut next_resync = Instant::now() + RESYNC;
        while !self.is_at_limit() {
            let _ = timeout_at(self.end.min(next_resync), self.written.notified()).await;
            let mut timeline = self.timeline.lock();
            timeline.changes.clear();
            if Instant::now() >= next_resync {
                next_resync += RESYNC;
                timeline.work += IDLE_SYNC * timeline.workloads.len() as u64;
            }
        }
    }

    fn is_at_limit(&self) -> bool {
        self.timeline.lock().work > MOST_WORK || Instant::now() >= self.end
    }
}

struct Wait<'a> {
    awaited: &'a Awaited,
    unsettled: BTreeSet<WorkloadId>,
    milestones: HashSet<(WorkloadId, Milestone)>,
}

impl<'a> Wait<'a> {
    fn begin(awaited: &'a Awaited, timeline: &Timeline) -> Self {
        let mut wait = Self {
            awaited,
            unsettled: BTreeSet::new(),
            milestones: HashSet::new(),
        };
        match awaited {
            Awaited::Hook(id) => wait.update(id.clone(), timeline.workloads.get(id)),
            Awaited::Workloads | Awaited::Runs => {
                for (id, tracked) in &timeline.workloads {
                    wait.update(id.clone(), Some(tracked));
                }
            }
        }
        wait
    }

    /// Returns whether an awaited workload has got further.
    fn take_in_changes(&mut self, timeline: &mut Timeline) -> bool {
        let mut has_progressed = false;
        for (id, change) in timeline.changes.drain(..) {
            let tracked = timeline.workloads.get(&id);
            if let Some(tracked) = tracked
                && self.is_about(&id)
            {
                has_progressed |= self.milestones.insert((id.clone(), tracked.state.milestone()));
                has_progressed |= change == Change::JobRetried;
            }
            self.update(id, tracked);
        }
        has_progressed
    }

    fn is_about(&self, id: &WorkloadId) -> bool {
        match self.awaited {
            Awaited::Workloads => id.0 != Kind::CronJob,
            Awaited::Hook(hook) => id == hook,
            Awaited::Runs => id.0 == Kind::CronJob,
        }
    }

    fn update(&mut self, id: WorkloadId, tracked: Option<&Tracked>) {
        let is_under_way = tracked.is_some_and(|tracked| match &tracked.runs {
            Some(runs) => runs.active > 0,
            None => tracked.state.standing(id.0).is_none(),
        });
        if is_under_way && self.is_about(&id) {
            self.unsettled.insert(id);
        } else {
            self.unsettled.remove(&id);
        }
    }
}
