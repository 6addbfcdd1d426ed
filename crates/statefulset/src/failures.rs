//! A growing delay for each ordinal whose pod keeps failing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::Ownership;
use oarsman_core::object::{Time, doubled};
use oarsman_core::pods::{Phase, Pod};

use crate::set::{StatefulSet, ordinal_of};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Failures {
    revision: String,
    by_ordinal: BTreeMap<u32, Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// Kept, since the pod itself may be collected at once.
    pub pod: Arc<Pod>,
    pub count: u32,
    pub until: Time,
}

impl Failures {
    pub fn learn(&mut self, set: &StatefulSet, update_revision: &str, pods: &Ownership<Pod>, now: Time) {
        if self.revision != update_revision {
            *self = Self {
                revision: update_revision.into(),
                ..Self::default()
            };
        }
        for (ordinal, pod) in pods
            .news
            .iter()
            .chain(&pods.members)
            .filter_map(|pod| Some((ordinal_of(pod)?, pod)))
        {
            let last = self.by_ordinal.get(&ordinal);
            // A running pod that is deleted often ends as Failed, through no fault of its own.
            let failed = pod.phase == Phase::Failed && (pod.meta.deleted.is_none() || pod.is_rejected());
            if pod.ready && pod.phase == Phase::Running {
                self.by_ordinal.remove(&ordinal);
            } else if failed && last.is_none_or(|last| last.pod.meta.uid != pod.meta.uid) {
                let before = last.map_or(0, |last| last.count);
                let delay = before
                    .checked_sub(1)
                    .map_or(Duration::ZERO, |repeats| doubled(FIRST_DELAY, repeats, LONGEST_DELAY));
                self.by_ordinal.insert(
                    ordinal,
                    Failure {
                        pod: pod.clone(),
                        count: before.saturating_add(1),
                        until: now + delay,
                    },
                );
            }
        }
        self.by_ordinal.retain(|ordinal, _| set.spec.range().contains(ordinal));
    }

    pub fn delaying(&self, ordinal: u32, now: Time) -> Option<&Failure> {
        self.by_ordinal.get(&ordinal).filter(|failure| now < failure.until)
    }

    pub fn repeated(&self) -> impl Iterator<Item = (u32, &Failure)> {
        self.by_ordinal
            .iter()
            .filter(|(_, failure)| failure.count > 1)
            .map(|(ordinal, failure)| (*ordinal, failure))
    }
}

impl Failure {
    pub fn cause(&self) -> &str {
        self.pod.explanation.as_deref().unwrap_or("no reason was reported")
    }
}
