//! When waiting is over, from the explanations alone.

use std::collections::BTreeMap;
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
    /// When each was first and last seen.
    seen: BTreeMap<Symptom, (Time, Time)>,
}

impl Judge {
    pub fn new(awaited: Vec<Id>, stuck_after: Duration) -> Self {
        Self {
            awaited,
            stuck_after,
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
            for cause in &explanation.causes {
                if cause.reason.is_final() {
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

    /// The second at which a rollout is given up, if the pod that `crashing` names at each second is crashing.
    fn given_up_at(crashing: impl Fn(i64) -> Option<i64>) -> Option<i64> {
        let id = (Kind::Deployment, ObjectKey::new("shop", "web"));
        let mut judge = Judge::new(vec![id.clone()], Duration::from_secs(180));
        (0..1000).find(|second| {
            let mut explanation = Explanation::default();
            if let Some(pod) = crashing(*second) {
                let mut trouble = Trouble::new(StuckReason::CrashLoop, "");
                trouble.pods.push(pod.to_string().into());
                explanation.add_stuck(trouble);
            }
            judge
                .judge(&[(id.clone(), explanation)].into(), Time::from_seconds(*second))
                .is_some()
        })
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
