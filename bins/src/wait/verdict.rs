//! When waiting is over, from the explanations alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_core::controller::{Explanation, StuckReason};
use oarsman_core::object::{Str, Time, format_duration};

use crate::workloads::Id;

/// A container that crashes runs for a while between its crashes, and that is no recovery.
const RECOVERY: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Done,
    /// With a sentence.
    Failed(String),
}

/// A cause is timed for each pod, since a healthy rollout has one pod after another fail its first probes.
type Symptom = (Id, StuckReason, Option<Str>);

pub struct Judge {
    awaited: Vec<Id>,
    stuck_after: Duration,
    began: Time,
    /// Each workload's counts so far. One that gets to new ones is only slowed by a quota.
    states: BTreeSet<(Id, String)>,
    /// When each was first and last seen.
    seen: BTreeMap<Symptom, (Time, Time)>,
}

impl Judge {
    pub fn new(awaited: Vec<Id>, stuck_after: Duration, began: Time) -> Self {
        Self {
            awaited,
            stuck_after,
            began,
            states: BTreeSet::new(),
            seen: BTreeMap::new(),
        }
    }

    /// `None` while there is more to wait for.
    pub fn judge(&mut self, found: &BTreeMap<Id, Explanation>, now: Time) -> Option<Verdict> {
        self.seen.retain(|_, (_, last)| now.since(*last) < RECOVERY);
        let mut are_all_done = true;
        for id in &self.awaited {
            let title = title(id);
            let Some(explanation) = found.get(id) else {
                return Some(Verdict::Failed(format!("{title} was deleted")));
            };
            if explanation.done {
                continue;
            }
            are_all_done = false;
            if self.states.insert((id.clone(), explanation.state.clone())) {
                self.seen.remove(&(id.clone(), StuckReason::Quota, None));
            }
            for cause in &explanation.causes {
                let Some(stuck_from) = cause.stuck_from else { continue };
                // What made a rollout miss an earlier deadline may have been mended since.
                let has_just_expired = cause.reason == StuckReason::DeadlineExceeded && stuck_from >= self.began;
                if cause.reason == StuckReason::Failed || has_just_expired {
                    return Some(Verdict::Failed(format!("{title} has failed")));
                }
                let pods = cause.pods.iter().cloned().map(Some);
                for pod in pods.chain(cause.pods.is_empty().then_some(None)) {
                    let (first, last) = self.seen.entry((id.clone(), cause.reason, pod)).or_insert((now, now));
                    *last = now;
                    if now.since(*first) >= self.stuck_after {
                        let time = format_duration(self.stuck_after);
                        return Some(Verdict::Failed(format!(
                            "{title} has been stuck for {time} ({})",
                            cause.reason
                        )));
                    }
                }
            }
        }
        are_all_done.then_some(Verdict::Done)
    }
}

pub fn title((kind, key): &Id) -> String {
    format!("{} {key}", kind.resource().kind())
}

#[cfg(test)]
mod tests {
    use oarsman_core::ObjectKey;
    use oarsman_core::controller::Trouble;

    use super::*;
    use crate::kind::Kind;

    const START: i64 = 5000;

    /// The second at which a rollout is given up, by its state and its trouble at each second.
    fn gives_up(at: impl Fn(i64) -> (i64, Option<Trouble>)) -> Option<i64> {
        let id = (Kind::Deployment, ObjectKey::new("shop", "web"));
        let mut judge = Judge::new(vec![id.clone()], Duration::from_secs(180), Time::from_seconds(START));
        (0..1000).find(|second| {
            let (available, trouble) = at(*second);
            let mut explanation = Explanation::new(format!("{available} available"));
            explanation.causes.extend(trouble);
            let found = [(id.clone(), explanation)].into();
            judge.judge(&found, Time::from_seconds(START + second)).is_some()
        })
    }

    /// `crashing` names a pod.
    fn given_up_at(crashing: impl Fn(i64) -> Option<i64>) -> Option<i64> {
        let crash = |pod: i64| {
            let mut trouble = Trouble::new(StuckReason::CrashLoop, "");
            trouble.pods.push(pod.to_string().into());
            trouble
        };
        gives_up(|second| (0, crashing(second).map(crash)))
    }

    #[test]
    fn a_quota_counts_from_the_last_advance() {
        let quota = || Some(Trouble::new(StuckReason::Quota, ""));
        assert_eq!(gives_up(|second| ((second / 100).min(4), quota())), Some(580));
        assert_eq!(gives_up(|second| (second % 2, quota())), Some(181));
    }

    #[test]
    fn only_a_deadline_that_passes_meanwhile_is_final() {
        let expired_at = |time: i64| {
            let mut trouble = Trouble::new(StuckReason::DeadlineExceeded, "");
            trouble.stuck_from = Some(Time::from_seconds(START + time));
            gives_up(|second| (0, (second >= time).then(|| trouble.clone())))
        };
        assert_eq!((expired_at(20), expired_at(-20)), (Some(20), Some(180)));
    }

    #[test]
    fn a_pod_that_runs_between_its_crashes_is_stuck() {
        assert_eq!(given_up_at(|second| (second % 30 < 20).then_some(0)), Some(180));
    }

    #[test]
    fn pods_that_each_recover_are_not() {
        assert_eq!(given_up_at(|second| Some(second / 150)), None);
        assert_eq!(given_up_at(|second| (second % 300 < 150).then_some(0)), None);
    }
}
