//! What the recent plans for one workload wanted, against which upstream's writes are held. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::report::Disagreement;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, Wanted, WriteKey};

/// How long after a plan upstream may still act as that did. One of its syncs can take 25 s at its request limit.
const RECENT: Duration = Duration::from_secs(30);
/// How long a reason to leave writes out still explains one of upstream's, which may come a little late.
const AFTERMATH: Duration = Duration::from_secs(3);
/// Writes that are named before the rest are counted.
const NAMED: usize = 3;
const NOTHING: &str = "nothing";

#[derive(Default)]
pub(super) struct History {
    latest: Forecast,
    /// The writes that upstream may yet make and be agreed with. Each that it makes is used up.
    credit: BTreeMap<WriteKey, Credit>,
    /// What earlier plans left out on purpose, and when that ended.
    forgone: BTreeMap<Action, (&'static Difference, Instant)>,
}

struct Credit {
    times: usize,
    /// When the last plan that wanted it was replaced.
    dropped: Option<Instant>,
}

impl History {
    /// Says whether the new plan wants other writes than the last.
    pub fn plan(&mut self, forecast: Forecast, now: Instant) -> bool {
        self.credit
            .retain(|_, credit| now - *credit.dropped.get_or_insert(now) < RECENT);
        let wanted = forecast.wanted.iter().map(|(write, wanted)| (write, wanted.times));
        let accepted = forecast.accepted.iter().map(|write| (write, 1));
        for (write, times) in wanted.chain(accepted) {
            // Counters pass through values that depend on timing, so they are judged only at rest.
            if write.action != Action::SetStatus {
                let left = self.credit.get(write).map_or(0, |credit| credit.times);
                let times = times.max(left);
                self.credit.insert(write.clone(), Credit { times, dropped: None });
            }
        }
        for (action, reason) in &self.latest.forgone {
            self.forgone.insert(*action, (reason, now));
        }
        let is_different = forecast.wanted != self.latest.wanted;
        self.latest = forecast;
        is_different
    }

    /// Whether a recent plan wanted this write of upstream's.
    pub fn redeem(&mut self, write: &WriteKey, now: Instant) -> bool {
        let Some(mut credit) = self.credit.remove(write) else {
            return false;
        };
        let is_recent = credit.dropped.is_none_or(|dropped| now - dropped < RECENT);
        credit.times -= 1;
        if credit.times > 0 && is_recent {
            self.credit.insert(write.clone(), credit);
        }
        is_recent
    }

    /// Describes a write of upstream's that no plan wanted.
    pub fn disagree_with(&self, write: &WriteKey, now: Instant) -> Disagreement {
        let lately = self
            .forgone
            .get(&write.action)
            .filter(|(_, ended)| now - *ended < AFTERMATH);
        let current = self.latest.forgone.iter().find(|(action, _)| *action == write.action);
        let wanted: Vec<_> = self.latest.wanted.iter().collect();
        Disagreement {
            ours: in_words(&wanted),
            upstreams: write.in_words(1),
            reason: current.map(|(_, reason)| *reason).or(lately.map(|(reason, _)| *reason)),
        }
    }

    /// Describes the writes that the latest plan wants and upstream has not made, grouped by their reason. Those that
    /// upstream would have tried are left out if it `was_refused`.
    pub fn still_wanted(&self, was_refused: bool) -> Vec<Disagreement> {
        let mut groups: BTreeMap<Option<&str>, (Option<&'static Difference>, Vec<_>)> = BTreeMap::new();
        for (write, wanted) in &self.latest.wanted {
            let reason = match wanted.upstream {
                Upstream::Tries if was_refused => continue,
                Upstream::Always | Upstream::Tries => None,
                Upstream::MayNot(reason) => Some(reason),
            };
            let group = groups.entry(reason.map(|reason| reason.name));
            group.or_insert((reason, Vec::new())).1.push((write, wanted));
        }
        let describe = |(reason, writes): (_, Vec<_>)| Disagreement {
            ours: in_words(&writes),
            upstreams: NOTHING.into(),
            reason,
        };
        groups.into_values().map(describe).collect()
    }

    /// Frees what no write can redeem any more.
    pub fn expire(&mut self, now: Instant) {
        self.credit
            .retain(|_, credit| credit.dropped.is_none_or(|dropped| now - dropped < RECENT));
    }
}

fn in_words(writes: &[(&WriteKey, &Wanted)]) -> String {
    let named = writes
        .iter()
        .take(NAMED)
        .map(|(write, wanted)| write.in_words(wanted.times));
    let named = named.collect::<Vec<_>>().join(", ");
    match writes.len() {
        0 => NOTHING.into(),
        1..=NAMED => named,
        total => format!("{named} and {} more", total - NAMED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oarsman_core::object::ResourceType;

    const SLOWER: Difference = Difference::new("slower", "less churn");

    fn create() -> WriteKey {
        WriteKey::to_child(Action::Create, &ResourceType::POD, "")
    }

    fn creating(times: usize, upstream: Upstream) -> Forecast {
        let mut forecast = Forecast::default();
        for _ in 0..times {
            forecast.add(create(), upstream);
        }
        forecast
    }

    #[tokio::test(start_paused = true)]
    async fn each_wanted_write_agrees_once_and_only_while_its_plan_is_recent() {
        let now = Instant::now();
        let mut history = History::default();
        history.plan(creating(2, Upstream::Tries), now);
        history.plan(Forecast::default(), now);
        assert_eq!([(); 3].map(|()| history.redeem(&create(), now)), [true, true, false]);

        history.plan(creating(1, Upstream::Tries), now);
        history.plan(Forecast::default(), now);
        assert!(!history.redeem(&create(), now + RECENT));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_was_left_out_on_purpose_has_its_reason_for_a_while() {
        let now = Instant::now();
        let mut history = History::default();
        let mut forecast = Forecast::default();
        forecast.forgo(Action::Create, &SLOWER);
        history.plan(forecast, now);
        assert_eq!(history.disagree_with(&create(), now + RECENT).reason, Some(&SLOWER));
        history.plan(Forecast::default(), now);
        assert_eq!(history.disagree_with(&create(), now).reason, Some(&SLOWER));
        assert_eq!(history.disagree_with(&create(), now + AFTERMATH).reason, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_excuses_only_what_upstream_would_try() {
        for (upstream, left) in [
            (Upstream::Tries, 0),
            (Upstream::Always, 1),
            (Upstream::MayNot(&SLOWER), 1),
        ] {
            let mut history = History::default();
            history.plan(creating(3, upstream), Instant::now());
            assert_eq!(history.still_wanted(true).len(), left);
            assert_eq!(history.still_wanted(false)[0].ours, "create 3 pods");
        }
    }
}
