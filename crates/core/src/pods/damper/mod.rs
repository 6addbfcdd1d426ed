//! Notices when creating more pods is not helping, and says how long to wait before the next.
//!
//! Each [trouble](PodTrouble) has a file. Two hold back one place, and two the whole owner:
//!
//! | File | Notices | Holds back |
//! |---|---|---|
//! | `early_ends.rs` | Pods that ended, or stopped counting, soon after they were created | The place |
//! | `repeats.rs` | A fixed place whose pods keep failing before they are ready | The place |
//! | `not_counted.rs` | Creates whose pod never counted | The owner |
//! | `rejections.rs` | Interchangeable pods of which kubelets reject too large a share | The owner |

mod damping;
mod early_ends;
mod goal;
mod not_counted;
mod rejections;
mod repeats;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use damping::{Allowance, Damping, PodTrouble};
use early_ends::EarlyEnds;
pub use goal::{Contribution, Goal, Places};
use not_counted::NotCounted;
use rejections::Rejections;
use repeats::Repeats;

use super::pod::Pod;
use crate::cache::Cache;
use crate::controller::{Ownership, View};
use crate::object::{Conditions, Time};

/// One owner's record of what became of its pods. Keep it in the workload's memory. A plan begins with
/// [`learn`](Self::learn) and ends with [`conclude`](Self::conclude).
pub struct Damper<P = ()> {
    /// The [template](Goal::template_hash) that the record is about. `None` before the first sync.
    template_hash: Option<u64>,
    early_ends: EarlyEnds<P>,
    repeats: Repeats<P>,
    not_counted: NotCounted,
    rejections: Rejections,
    /// Rejections that [`take_rejected`](Self::take_rejected) has yet to hand out.
    rejected: usize,
}

/// The pods that a plan deletes.
#[derive(Clone, Copy, Default)]
pub struct Deletions<'a> {
    /// Their end is held against nothing.
    pub surplus: &'a [Arc<Pod>],
    /// Those that were only just created count as early ends.
    pub unfit: &'a [Arc<Pod>],
    /// What is wrong with an unfit pod. The words follow its name in a sentence.
    pub flaw: &'a str,
}

impl<P> Default for Damper<P> {
    fn default() -> Self {
        Self {
            template_hash: None,
            early_ends: EarlyEnds::default(),
            repeats: Repeats::default(),
            not_counted: NotCounted::default(),
            rejections: Rejections::default(),
            rejected: 0,
        }
    }
}

impl<P: Ord> Damper<P> {
    /// Takes in what became of the pods since the last sync. `stored` are the owner's conditions, from which a
    /// restarted controller learns that it was sending probes.
    pub fn learn(&mut self, goal: &impl Goal<P>, pods: &Ownership<Pod>, stored: &Conditions, now: Time) {
        let template_hash = goal.template_hash();
        let earlier = self.template_hash.replace(template_hash);
        if earlier.is_some_and(|earlier| earlier != template_hash) {
            self.start_over(pods, now);
        } else {
            let uncounted = self.not_counted.learn(goal, pods, now);
            self.early_ends.pass_over(&uncounted, now);
            self.early_ends.learn(goal, pods, now);
        }
        match goal.places() {
            Places::Interchangeable => {
                self.rejections.created(pods.created.len(), now);
                self.rejected += self.rejections.absorb(&pods.news, now);
                if earlier.is_none() {
                    self.rejections.resume(stored, now);
                }
            }
            Places::Fixed => {
                self.repeats.learn(goal, pods, now);
                self.early_ends.keep_places(goal);
            }
            Places::WithOwnBackOff => {}
        }
    }

    /// Takes in what the plan deletes. Returns when a pod will have lasted long enough to end a [`damping`](Self::damping).
    pub fn conclude(&mut self, goal: &impl Goal<P>, deletions: Deletions, now: Time) -> Option<Time> {
        for pod in deletions.unfit {
            self.early_ends
                .count_early_end(&pod.meta.uid, PodTrouble::NotCounted, deletions.flaw, now);
        }
        self.early_ends.pass_over(deletions.surplus, now);
        if goal.places() == Places::Interchangeable {
            self.rejections.deleting(deletions.surplus, now);
        }
        self.early_ends.next_recovery()
    }

    /// How many of the `missing` interchangeable pods may be created now. What is no longer missing is forgotten.
    pub fn allow(&mut self, missing: usize, now: Time) -> Allowance {
        self.early_ends.keep_vacancies(missing);
        if missing == 0 {
            self.not_counted = NotCounted::default();
        }
        self.early_ends
            .allowance(missing, now)
            .and(self.not_counted.allowance(now))
            .and(self.rejections.allowance(now))
    }

    /// Why, and until when, this fixed place must wait for its next pod.
    pub fn delay_of(&self, place: &P, now: Time) -> Option<(Damping, Time)> {
        let delays = [
            self.repeats.delay_of(place),
            self.early_ends.delay_of(place),
            self.not_counted.delay(),
        ];
        let longest = delays.into_iter().flatten().max_by_key(|(_, until)| *until);
        longest.filter(|(_, until)| now < *until)
    }

    /// For a fixed place that has been mended, as a node is by a reboot. Its next pod need not wait.
    pub fn forget(&mut self, place: &P) {
        self.repeats.forget(place);
        self.early_ends.forget(place);
    }

    /// Ends the probing, since no fixed place lacks a pod.
    pub fn all_places_are_filled(&mut self) {
        self.not_counted = NotCounted::default();
    }

    /// Whether one pod at most should be created, in whichever fixed place, to see if it counts.
    pub fn is_probing(&self) -> bool {
        self.not_counted.damping().is_some()
    }

    /// Why creation is slowed, for an owner that has `pods` and wants `wanted` active ones. It lasts from one probe to
    /// the next, until a pod has shown that the trouble is over. An owner whose pods are all ready lacks nothing, however
    /// long the next would have to wait.
    pub fn damping(&self, pods: &[Arc<Pod>], wanted: usize) -> Option<Damping> {
        if wanted == 0 {
            return None;
        }
        let damping = self
            .not_counted
            .damping()
            .or_else(|| self.rejections.damping(pods, wanted))
            .or_else(|| self.repeats.damping())
            .or_else(|| self.early_ends.damping())?;
        let is_whole = pods.iter().filter(|pod| pod.is_active() && pod.ready).count() >= wanted;
        (!is_whole || damping.trouble == PodTrouble::NotCounted).then_some(damping)
    }

    /// How many interchangeable pods kubelets have rejected since the last call.
    pub fn take_rejected(&mut self) -> usize {
        std::mem::take(&mut self.rejected)
    }

    /// A new template may be the cure, so what became of the old one's pods no longer counts.
    fn start_over(&mut self, pods: &Ownership<Pod>, now: Time) {
        self.not_counted = NotCounted::default();
        self.repeats = Repeats::default();
        self.rejections.start_over(pods, now);
        self.early_ends = EarlyEnds::default();
        self.early_ends.pass_over(&pods.members, now);
        self.early_ends.pass_over(&pods.news, now);
    }
}

/// For [`Workload::is_wasting`](crate::controller::Workload::is_wasting): whether the server has stored one of this sync's
/// pods in a form that will never count, or a kubelet has rejected one. The next plan's damper then decides.
pub fn are_wasted<P>(view: &View, cache: &Cache<Pod>, goal: &impl Goal<P>) -> bool {
    let never_counts = |pod: &Arc<Pod>| {
        let is_anothers = pod
            .meta
            .controller
            .as_ref()
            .is_some_and(|other| other.uid != view.owner().uid);
        is_anothers || matches!(goal.contribution(pod), Contribution::Never(_))
    };
    let weighs_rejections = goal.places() == Places::Interchangeable;
    view.created(cache).iter().any(never_counts)
        || weighs_rejections && view.later_news(cache).iter().any(|pod| pod.is_rejected())
}
