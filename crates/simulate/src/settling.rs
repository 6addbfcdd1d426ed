//! Waits until the workloads have settled, or have stopped getting anywhere.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use oarsman_core::object::{parse_duration, seconds};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::manifest::Manifest;
use crate::script::directives;
use crate::settings::Settings;
use crate::timeline::{Timeline, WorkloadId};
use crate::workload_state::Milestone;

/// Replacements included.
const MOST_CREATIONS: usize = 500_000;
/// Longer than any controller's retry delay.
const LEAST_PATIENCE: Duration = Duration::from_secs(20 * 60);
/// Even a settled workload gets this long to react, since a pod or a quota changes no generation.
const REACTION_TIME: Duration = Duration::from_millis(250);

/// Why the wait ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calm {
    /// Every workload has settled or is stuck.
    NothingMoves,
    /// Time, or the limit on pods, ran out.
    LimitReached,
}

pub struct Settling<'a> {
    timeline: &'a Mutex<Timeline>,
    written: &'a Notify,
    end: Instant,
    /// How long no workload may reach a new milestone before the unsettled ones count as stuck.
    patience: Duration,
    unsettled: BTreeSet<WorkloadId>,
}

impl<'a> Settling<'a> {
    pub fn new(timeline: &'a Mutex<Timeline>, written: &'a Notify, end: Instant) -> Self {
        Self {
            timeline,
            written,
            end,
            patience: LEAST_PATIENCE,
            unsettled: BTreeSet::new(),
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

        let timers = [outline.spec.active_deadline_seconds, outline.spec.min_ready_seconds]
            .into_iter()
            .flatten()
            .map(seconds);
        let options = outline
            .metadata
            .annotations
            .iter()
            .filter(|(name, _)| name.starts_with("oarsman/"));
        let options = options.filter_map(|(_, value)| parse_duration(value).ok());
        let wait = timers
            .chain(options)
            .fold(LEAST_PATIENCE + life, Duration::saturating_add);
        self.patience = self.patience.max(wait.min(settings.limit.max(LEAST_PATIENCE) * 2));
    }

    pub async fn until_calm(&mut self) -> Calm {
        let mut milestones = HashSet::new();
        let mut give_up = Instant::now() + self.patience;
        loop {
            if self.take_in_changes(&mut milestones) {
                give_up = Instant::now() + self.patience;
            }
            if self.timeline.lock().pods_created > MOST_CREATIONS || Instant::now() >= self.end {
                return Calm::LimitReached;
            }
            let is_settled = self.unsettled.is_empty() && self.timeline.lock().pods_terminating == 0;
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

    /// Returns whether some workload has got further.
    fn take_in_changes(&mut self, milestones: &mut HashSet<(WorkloadId, Milestone)>) -> bool {
        let timeline = &mut *self.timeline.lock();
        let mut has_progressed = std::mem::take(&mut timeline.job_retried);
        for id in timeline.changed.drain(..) {
            let state = &timeline.workloads[&id];
            has_progressed |= milestones.insert((id.clone(), state.milestone()));
            if state.standing(id.0).is_some() {
                self.unsettled.remove(&id);
            } else {
                self.unsettled.insert(id);
            }
        }
        has_progressed
    }
}
