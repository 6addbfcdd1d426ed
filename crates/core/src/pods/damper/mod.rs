//! Notices when creating more pods is not helping, and says how long to wait before the next.
//!
//! Each way in which a pod can be [wasted](Waste) has a file with its own count and schedule:
//!
//! | File | Notices |
//! |---|---|
//! | `strays.rs` | Creates whose pod never counted |
//! | `trials.rs` | Pods that ended, or stopped counting, soon after they were created |
//! | `rejections.rs` | Interchangeable pods of which kubelets reject too large a share |
//! | `repeats.rs` | A numbered place whose pods keep failing |

mod goal;
mod rejections;
mod repeats;
mod strays;
#[cfg(test)]
mod tests;
mod trials;
mod waste;

use std::sync::Arc;

pub use goal::{Goal, Places, Worth};
use rejections::Rejections;
use repeats::Repeats;
use strays::Strays;
use trials::Trials;
pub use waste::{Allowance, Damping, Waste};

use super::pod::Pod;
use crate::cache::Cache;
use crate::controller::{Ownership, View};
use crate::object::{Conditions, Time};

/// One owner's record of what became of its pods. Keep it in the workload's memory, and [`learn`](Self::learn) in
/// every plan.
#[derive(Default)]
pub struct Damper {
    /// The [recipe](Goal::recipe) that the record is about. `None` before the first sync.
    recipe: Option<u64>,
    strays: Strays,
    trials: Trials,
    rejections: Rejections,
    repeats: Repeats,
    /// Rejections that [`take_rejected`](Self::take_rejected) has yet to hand out.
    rejected: usize,
}

impl Damper {
    /// Takes in what became of the pods since the last sync. `stored` are the owner's conditions, from which a
    /// restarted controller learns that it was sending probes.
    pub fn learn(&mut self, goal: &impl Goal, pods: &Ownership<Pod>, stored: &Conditions, now: Time) {
        let recipe = goal.recipe();
        let earlier = self.recipe.replace(recipe);
        if earlier.is_some_and(|earlier| earlier != recipe) {
            self.start_over(pods, now);
        } else {
            let strays = self.strays.learn(goal, pods, now);
            self.trials.pass_over(&strays, now);
            self.trials.learn(goal, pods, now);
        }
        match goal.places() {
            Places::Interchangeable => {
                self.rejections.created(pods.created.len(), now);
                self.rejected += self.rejections.absorb(&pods.news, now);
                if earlier.is_none() {
                    self.rejections.resume(stored, now);
                }
            }
            Places::Numbered(range) => {
                self.repeats.learn(goal, &range, pods, now);
                self.trials.keep_places(&range);
                let fills_a_place = |pod: &&Arc<Pod>| {
                    goal.place_of(pod).is_some_and(|place| range.contains(&place)) && goal.worth(pod) == Worth::Counts
                };
                if self.is_probing() && pods.members.iter().filter(fills_a_place).count() == range.len() {
                    self.strays = Strays::default();
                }
            }
            Places::WithOwnBackOff => {}
        }
    }

    /// Names pods that the plan deletes, so that their end is not held against anything.
    pub fn deleting(&mut self, goal: &impl Goal, pods: &[Arc<Pod>], now: Time) {
        self.trials.pass_over(pods, now);
        if goal.places() == Places::Interchangeable {
            self.rejections.deleting(pods, now);
        }
    }

    /// Names pods that the plan deletes as unfit. Those that were only just created were a waste. `flaw` follows a pod's
    /// name in a sentence. Call it before [`deleting`](Self::deleting).
    pub fn discarding(&mut self, pods: &[Arc<Pod>], flaw: &str, now: Time) {
        for pod in pods {
            self.trials.convict(&pod.meta.uid, Waste::NotCounted, flaw, now);
        }
    }

    /// How many of the `missing` interchangeable pods may be created now. What is no longer missing is forgotten.
    pub fn allow(&mut self, missing: usize, now: Time) -> Allowance {
        self.trials.keep_vacancies(missing);
        if missing == 0 {
            self.strays = Strays::default();
        }
        self.trials
            .allowance(missing, now)
            .and(self.strays.allowance(now))
            .and(self.rejections.allowance(now))
    }

    /// Why, and until when, this numbered place must wait for its next pod.
    pub fn delay_of(&self, place: u32, now: Time) -> Option<(Damping, Time)> {
        let delays = [
            self.repeats.delay_of(place),
            self.trials.delay_of(place),
            self.strays.delay(),
        ];
        let longest = delays.into_iter().flatten().max_by_key(|(_, until)| *until);
        longest.filter(|(_, until)| now < *until)
    }

    /// Whether one pod at most should be created, in whichever numbered place, to see if it counts.
    pub fn is_probing(&self) -> bool {
        self.strays.damping().is_some()
    }

    /// Why creation is slowed, for an owner that has `pods` and wants `wanted` active ones. It lasts from one probe to
    /// the next, until a pod has shown that the trouble is over.
    pub fn damping(&self, pods: &[Arc<Pod>], wanted: usize) -> Option<Damping> {
        if wanted == 0 {
            return None;
        }
        self.strays
            .damping()
            .or_else(|| self.rejections.damping(pods, wanted))
            .or_else(|| self.repeats.damping())
            .or_else(|| self.trials.damping())
    }

    /// When a pod will have lasted long enough to end a [`damping`](Self::damping).
    pub fn next_acquittal(&self) -> Option<Time> {
        self.trials.next_acquittal()
    }

    /// How many interchangeable pods kubelets have rejected since the last call.
    pub fn take_rejected(&mut self) -> usize {
        std::mem::take(&mut self.rejected)
    }

    /// A new recipe may be the cure, so what became of the old one's pods no longer counts.
    fn start_over(&mut self, pods: &Ownership<Pod>, now: Time) {
        self.strays = Strays::default();
        self.repeats = Repeats::default();
        self.rejections.start_over(pods, now);
        self.trials = Trials::default();
        self.trials.pass_over(&pods.members, now);
        self.trials.pass_over(&pods.news, now);
    }
}

/// For [`Workload::is_wasting`](crate::controller::Workload::is_wasting): whether the server has stored one of this sync's
/// pods in a form that will never count, or a kubelet has rejected one. The next plan's damper then decides.
pub fn are_wasted(view: &View, cache: &Cache<Pod>, goal: &impl Goal) -> bool {
    let is_stray = |pod: &Arc<Pod>| {
        let is_anothers = pod
            .meta
            .controller
            .as_ref()
            .is_some_and(|other| other.uid != view.owner().uid);
        is_anothers || matches!(goal.worth(pod), Worth::Nothing(_))
    };
    let weighs_rejections = goal.places() == Places::Interchangeable;
    view.created(cache).iter().any(is_stray)
        || weighs_rejections && view.later_news(cache).iter().any(|pod| pod.is_rejected())
}
