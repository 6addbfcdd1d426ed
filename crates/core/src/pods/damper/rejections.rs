//! Slows creation to a trickle of probes while the kubelet rejects an owner's interchangeable pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::damping::{Allowance, Damping, PodTrouble};
use crate::controller::{Ownership, REPLICA_FAILURE};
use crate::object::{Conditions, Str, Time};
use crate::pods::pod::{Phase, Pod};

/// How far back rejections and acceptances count.
const WINDOW: Duration = Duration::from_secs(300);
/// Rejections that need no accepted pod to excuse them.
const TOLERATED: usize = 5;
const ALLOWED_PER_ACCEPTED: usize = 2;
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Rejections {
    /// Pods that were created before this are of an earlier template, and do not count.
    template_since: Time,
    /// By UID. Kept here, since failed pods may be collected at once.
    admissions: BTreeMap<Str, Known>,
    /// The kubelet's words, unless a pod has been accepted since.
    latest: Option<Str>,
    /// A pod that had a start time was rejected after all, so only a started container proves acceptance.
    doubts_start_times: bool,
    throttle: Option<Throttle>,
}

#[derive(Clone, Copy)]
struct Known {
    admission: Admission,
    at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Admission {
    Accepted,
    Rejected,
    /// It ran, and then ended or was deleted.
    Evicted,
    /// Likewise, and its acceptance within the window still counts.
    AcceptedThenEvicted,
    /// Of an earlier template, or deleted: a deleted Pending pod ends just like a rejected one.
    Irrelevant,
}

struct Throttle {
    since: Time,
    /// Creations earned by accepted pods.
    credit: usize,
    interval: Duration,
    next_probe: Time,
}

impl Rejections {
    /// Goes on with the probes that the owner's conditions tell of, after a restart.
    pub fn resume(&mut self, stored: &Conditions, now: Time) {
        let condition = stored.get_true(REPLICA_FAILURE);
        let Some(condition) = condition.filter(|condition| condition.reason == PodTrouble::Rejected.reason()) else {
            return;
        };
        // The intervals double, so the next is about as long as all before it.
        let age = now.since(condition.last_transition_time.unwrap_or(now));
        let interval = age.clamp(FIRST_INTERVAL, LONGEST_INTERVAL);
        // The last probe may have been a whole interval ago, and start times may have proved false.
        self.throttle = Some(Throttle {
            interval,
            ..Throttle::new(now)
        });
        self.doubts_start_times = true;
        self.latest = Some(condition.message.as_str().into());
    }

    /// Makes what became of all pods so far count for nothing.
    pub fn start_over(&mut self, pods: &Ownership<Pod>, now: Time) {
        let earlier = pods
            .members
            .iter()
            .chain(&pods.news)
            .map(|pod| &pod.meta.uid)
            .chain(self.admissions.keys());
        let admissions = earlier
            .map(|uid| {
                (
                    uid.clone(),
                    Known {
                        admission: Admission::Irrelevant,
                        at: now,
                    },
                )
            })
            .collect();
        // The new template begins after the last old pod by the server's clock, which may be behind ours.
        let rejections = self
            .admissions
            .values()
            .filter(|known| known.admission == Admission::Rejected)
            .map(|known| known.at);
        let last_old_pod = pods
            .members
            .iter()
            .map(|pod| pod.meta.created)
            .chain(rejections)
            .max()
            .unwrap_or_default();
        *self = Self {
            template_since: last_old_pod.min(now.whole_seconds()),
            admissions,
            ..Self::default()
        };
    }

    /// Takes in pods that changed. Seeing the same state twice does no harm. Returns how many
    /// rejections are new.
    pub fn absorb(&mut self, news: &[Arc<Pod>], now: Time) -> usize {
        self.admissions.retain(|_, known| now.since(known.at) < WINDOW);
        let mut news: Vec<_> = news
            .iter()
            .filter(|pod| pod.meta.created >= self.template_since)
            .collect();
        news.sort_by_key(|pod| admitted(pod));
        let rejected = news
            .into_iter()
            .filter(|pod| self.note(pod, now) == Some(Admission::Rejected))
            .count();
        self.weigh(rejected, now);
        rejected
    }

    /// Returns the pod's admission if that is new.
    fn note(&mut self, pod: &Pod, now: Time) -> Option<Admission> {
        let before = self.admissions.get(&pod.meta.uid).map(|known| known.admission);
        let (admission, at) = match before {
            None | Some(Admission::Accepted) if pod.is_rejected() => (Admission::Rejected, admitted(pod)),
            Some(Admission::Accepted) if pod.has_run && !pod.is_active() => (Admission::AcceptedThenEvicted, now),
            // By when it ended, or collecting pods that ended long ago would earn as many creations.
            None if pod.has_run && pod.is_terminal() => (Admission::Evicted, pod.finished.min(now)),
            None if pod.has_run && !pod.is_active() => (Admission::Evicted, now),
            None | Some(Admission::Accepted) if !pod.is_active() => (Admission::Irrelevant, now),
            None if self.is_accepted(pod) => (Admission::Accepted, admitted(pod)),
            _ => return None,
        };
        if now.since(at) >= WINDOW {
            return None;
        }
        self.admissions.insert(pod.meta.uid.clone(), Known { admission, at });
        let credit = self.throttle.as_ref().map_or(0, |throttle| throttle.credit);
        let credit = match admission {
            Admission::Accepted => {
                self.latest = None;
                credit + ALLOWED_PER_ACCEPTED
            }
            Admission::Rejected => {
                self.latest = Some(pod.explanation.clone().unwrap_or("no reason was reported".into()));
                self.doubts_start_times |= before.is_some();
                if before.is_some() { 0 } else { credit }
            }
            Admission::Evicted | Admission::AcceptedThenEvicted => credit + 1,
            Admission::Irrelevant => credit,
        };
        if let Some(throttle) = &mut self.throttle {
            throttle.credit = credit;
        }
        Some(admission)
    }

    fn weigh(&mut self, rejected_anew: usize, now: Time) {
        let count = |wanted| {
            self.admissions
                .values()
                .filter(|known| known.admission == wanted)
                .count()
        };
        let rejected = count(Admission::Rejected);
        let accepted = count(Admission::Accepted) + count(Admission::AcceptedThenEvicted);
        match &self.throttle {
            None if rejected_anew > 0 && rejected > TOLERATED + ALLOWED_PER_ACCEPTED * accepted => {
                self.throttle = Some(Throttle::new(now));
            }
            None => self.doubts_start_times &= rejected > 0,
            // Leaving is harder than entering, or each lull would let a full wave through.
            Some(throttle)
                if rejected == 0 && now.since(throttle.since) >= WINDOW
                    || self.latest.is_none() && accepted > rejected + TOLERATED && rejected > 0 =>
            {
                self.throttle = None;
                self.doubts_start_times = false;
            }
            _ => {}
        }
    }

    pub fn allowance(&self, now: Time) -> Allowance {
        match &self.throttle {
            None => Allowance::ANY,
            Some(throttle) if throttle.credit == 0 && now < throttle.next_probe => {
                Allowance::none_until(throttle.next_probe)
            }
            Some(throttle) => Allowance::up_to(throttle.credit.max(1)),
        }
    }

    pub fn created(&mut self, pods: usize, now: Time) {
        let Some(throttle) = &mut self.throttle else { return };
        if pods > throttle.credit {
            throttle.interval = (throttle.interval * 2).min(LONGEST_INTERVAL);
            throttle.next_probe = now + throttle.interval;
        }
        throttle.credit = throttle.credit.saturating_sub(pods);
    }

    /// Pods that a scale-down removes are no rejections, and earn no replacement.
    pub fn deleting(&mut self, pods: &[Arc<Pod>], now: Time) {
        for pod in pods {
            let accepted = pod.has_run
                && self
                    .admissions
                    .get(&pod.meta.uid)
                    .is_some_and(|known| known.admission == Admission::Accepted);
            let admission = if accepted {
                Admission::AcceptedThenEvicted
            } else {
                Admission::Irrelevant
            };
            self.admissions
                .insert(pod.meta.uid.clone(), Known { admission, at: now });
        }
    }

    fn is_accepted(&self, pod: &Pod) -> bool {
        pod.start_time.is_some() && pod.phase != Phase::Failed && (pod.has_run || !self.doubts_start_times)
    }

    /// It lasts while creation is slowed and the last word was a rejection, until `wanted` pods are accepted.
    pub fn damping(&self, pods: &[Arc<Pod>], wanted: usize) -> Option<Damping> {
        self.throttle.as_ref()?;
        let cause = self.latest.as_deref()?;
        let accepted = pods.iter().filter(|pod| pod.is_active() && self.is_accepted(pod));
        (accepted.count() < wanted).then(|| Damping::new(PodTrouble::Rejected, cause))
    }
}

impl Throttle {
    fn new(now: Time) -> Self {
        Self {
            since: now,
            credit: 0,
            interval: FIRST_INTERVAL,
            next_probe: now + FIRST_INTERVAL,
        }
    }
}

/// When the kubelet decided on the pod.
fn admitted(pod: &Pod) -> Time {
    pod.start_time.unwrap_or_default().max(pod.meta.created)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{self, NOW};

    fn pods(prefix: &str, count: usize, phase: Phase, has_run: bool) -> Vec<Arc<Pod>> {
        let pod = |number| {
            let mut pod = fixture::pod(&format!("{prefix}{number}"), phase);
            pod.has_run = has_run;
            pod.start_time = Some(NOW);
            pod
        };
        (0..count).map(pod).map(Arc::new).collect()
    }

    #[test]
    fn only_rejections_that_dominate_slow_creation() {
        for (rejected, accepted, evicted, slowed) in [
            (5, 0, 0, false),
            (6, 0, 0, true),
            (25, 10, 0, false),
            (26, 10, 0, true),
            (0, 0, 99, false),
        ] {
            let mut memory = Rejections::default();
            let news = [
                pods("a", accepted, Phase::Running, true),
                pods("e", evicted, Phase::Failed, true),
                pods("r", rejected, Phase::Failed, false),
            ];
            memory.absorb(&news.concat(), NOW);
            assert_eq!(
                memory.allowance(NOW).pods == 0,
                slowed,
                "{rejected} rejected, {accepted} accepted"
            );
        }
    }

    #[test]
    fn only_a_pod_that_is_lost_now_earns_a_replacement() {
        let mut memory = Rejections::default();
        memory.absorb(&pods("r", 50, Phase::Failed, false), NOW);
        let ended = |name, finished| {
            let mut pod = fixture::pod(name, Phase::Failed);
            pod.finished = finished;
            Arc::new(pod)
        };
        memory.deleting(&pods("surplus", 1, Phase::Running, true), NOW);
        memory.absorb(&[ended("collected", NOW - WINDOW), ended("surplus0", NOW)], NOW);
        assert_eq!(memory.allowance(NOW).pods, 0);
        memory.absorb(&[ended("evicted", NOW)], NOW);
        assert_eq!(memory.allowance(NOW), Allowance::up_to(1));
    }

    #[test]
    fn an_accepted_pod_allows_two_more_unless_start_times_have_proved_false() {
        let mut memory = Rejections::default();
        memory.absorb(&pods("r", 50, Phase::Failed, false), NOW);
        memory.absorb(&pods("probe", 1, Phase::Pending, false), NOW);
        assert_eq!(
            (memory.allowance(NOW), memory.damping(&[], 1)),
            (Allowance::up_to(2), None)
        );
        memory.absorb(&pods("probe", 1, Phase::Failed, false), NOW);
        memory.absorb(&pods("next", 1, Phase::Pending, false), NOW);
        assert_eq!(memory.allowance(NOW), Allowance::none_until(NOW + FIRST_INTERVAL));
    }
}
