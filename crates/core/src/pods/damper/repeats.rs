//! A growing delay for each fixed place whose pods keep failing before they are ready.

use std::collections::BTreeMap;

use std::sync::Arc;
use std::time::Duration;

use super::damping::{Damping, PodTrouble};
use super::goal::Goal;
use crate::controller::Ownership;
use crate::object::{Time, doubled};
use crate::pods::pod::{Phase, Pod};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

/// By place.
pub struct Repeats<P>(BTreeMap<P, Failure>);

struct Failure {
    /// Kept, since the pod itself may be collected at once.
    pod: Arc<Pod>,
    times: u32,
    until: Time,
    /// Whether a later pod has started, and not ended.
    has_running_replacement: bool,
}

impl<P> Default for Repeats<P> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<P: Ord> Repeats<P> {
    pub fn learn(&mut self, goal: &impl Goal<P>, pods: &Ownership<Pod>, now: Time) {
        for pod in pods.news.iter().chain(&pods.members) {
            if let Some(place) = goal.place_of(pod) {
                self.note(place, pod, now);
            }
        }
        self.0.retain(|place, _| goal.wants(place));
    }

    fn note(&mut self, place: P, pod: &Arc<Pod>, now: Time) {
        if pod.ready && pod.phase == Phase::Running {
            self.0.remove(&place);
            return;
        }
        let mut times_before = 0;
        if let Some(last) = self.0.get_mut(&place) {
            if last.pod.meta.uid == pod.meta.uid {
                return;
            }
            last.has_running_replacement = pod.has_run && !pod.is_terminal();
            times_before = last.times;
        }
        if !pod.has_failed_by_itself() {
            return;
        }
        let delay = match times_before {
            0 => Duration::ZERO,
            more => doubled(FIRST_DELAY, more - 1, LONGEST_DELAY),
        };
        let failure = Failure {
            pod: pod.clone(),
            times: times_before.saturating_add(1),
            until: now + delay,
            has_running_replacement: false,
        };
        self.0.insert(place, failure);
    }

    pub fn forget(&mut self, place: &P) {
        self.0.remove(place);
    }

    pub fn delay_of(&self, place: &P) -> Option<(Damping, Time)> {
        let failure = self.0.get(place)?;
        let damping = Damping {
            repeats: Some((failure.pod.name().into(), failure.times)),
            ..Damping::new(failure.trouble(), failure.cause())
        };
        Some((damping, failure.until))
    }

    pub fn damping(&self) -> Option<Damping> {
        let is_cured = |failure: &Failure| failure.trouble() == PodTrouble::Rejected && failure.has_running_replacement;
        let failure = self.0.values().find(|one| one.times > 1 && !is_cured(one))?;
        let cause = format!("pod {}: {}", failure.pod.name(), failure.cause());
        Some(Damping::new(failure.trouble(), cause))
    }
}

impl Failure {
    fn trouble(&self) -> PodTrouble {
        if self.pod.is_rejected() {
            PodTrouble::Rejected
        } else {
            PodTrouble::Failing
        }
    }

    fn cause(&self) -> &str {
        self.pod.explanation.as_deref().unwrap_or("no reason was reported")
    }
}
