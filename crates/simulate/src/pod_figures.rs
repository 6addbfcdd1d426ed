//! A workload's pods, counted at every write: a status can skip the moment at which there were most or fewest.

use std::collections::HashMap;
use std::time::Duration;

use crate::pod_news::Pod;
use crate::run::Figures;

#[derive(Default)]
pub struct PodFigures {
    pub figures: Figures,
    /// The fewest that have been available since the last manifest was applied.
    pub fewest_since_edit: usize,
    changed_at: Duration,
    is_rolling: bool,
    pub active: usize,
    /// The active pods, and those that are stopping.
    unended: usize,
    ready: usize,
    /// By name, when the ready pods that have yet to last `minReadySeconds` will have.
    maturing: HashMap<String, Duration>,
}

/// What a write did to one pod.
pub struct PodChange<'a> {
    pub name: &'a str,
    pub before: Option<&'a Pod>,
    pub after: Option<&'a Pod>,
}

impl PodFigures {
    pub fn spec_changed(&mut self, now: Duration) {
        self.changed_at = now;
        self.figures.took = None;
    }

    pub fn rollout_began(&mut self, now: Duration) {
        self.is_rolling = true;
        self.note_availability(now);
    }

    pub fn settled(&mut self, now: Duration) {
        self.is_rolling = false;
        self.figures.took.get_or_insert(now.saturating_sub(self.changed_at));
    }

    pub fn pod_changed(&mut self, change: &PodChange, min_ready: Duration, now: Duration) {
        let follow = |count: &mut usize, counts: fn(&Pod) -> bool| {
            let grown = *count + usize::from(change.after.is_some_and(counts));
            *count = grown.saturating_sub(change.before.is_some_and(counts).into());
        };
        follow(&mut self.active, |pod| !pod.has_ended() && !pod.is_deleted());
        follow(&mut self.unended, |pod| !pod.has_ended());
        follow(&mut self.ready, Pod::is_ready);
        self.figures.most_pods = self.figures.most_pods.max(self.active);
        self.figures.most_with_stopping = self.figures.most_with_stopping.max(self.unended);

        match [change.before, change.after].map(|pod| pod.is_some_and(Pod::is_ready)) {
            [false, true] if !min_ready.is_zero() => _ = self.maturing.insert(change.name.into(), now + min_ready),
            [true, false] => {
                self.maturing.remove(change.name);
                self.note_availability(now);
            }
            _ => {}
        }
    }

    /// Returns how many are available.
    pub fn edited(&mut self, now: Duration) -> usize {
        self.fewest_since_edit = self.available(now);
        self.fewest_since_edit
    }

    /// For pods that were there before the simulation began.
    pub fn count_as_mature(&mut self) {
        self.maturing.clear();
    }

    fn available(&mut self, now: Duration) -> usize {
        // A controller sees the time at which a pod became ready rounded down to the second.
        self.maturing.retain(|_, mature_at| now.as_secs() < mature_at.as_secs());
        self.ready.saturating_sub(self.maturing.len())
    }

    fn note_availability(&mut self, now: Duration) {
        let available = self.available(now);
        self.fewest_since_edit = self.fewest_since_edit.min(available);
        if self.is_rolling {
            let fewest = self.figures.fewest_available.get_or_insert(available);
            *fewest = available.min(*fewest);
        }
    }
}
