//! No owner waits, or fails again and again, without an event that names the cause. `explain` reads those back.

use std::time::Duration;

use tokio::time::Instant;

use super::explanation::Explanation;
use super::owner::Owner;
use crate::cache::Cache;
use crate::events::{EventType, StoredEvent};
use crate::object::Time;

/// A failure that lasts is reported again at the first sync after this long.
const REMINDER: Duration = Duration::from_secs(180);
/// A failing sync is retried within 1,000 s, so an older event than this is of a failure that has ended.
const LONGEST_RETRY: Duration = Duration::from_secs(1200);

/// What keeps an owner from getting further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Its plan holds back.
    Hold,
    /// Its syncs fail in a way that is routine if it is brief, such as a conflict or a lost reply.
    Failures,
    /// A cache is cut off, or does not show the owner's last writes.
    StaleCache,
}

/// The obstacles that an owner has met in every sync for a while.
#[derive(Default)]
pub(super) struct Silence(Vec<Spell>);

struct Spell {
    obstacle: Obstacle,
    /// When it began, or was last reported.
    since: Instant,
    reported: Option<String>,
}

/// Whether an obstacle is to be reported.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Report {
    Now,
    After(Duration),
    Made,
}

impl Obstacle {
    pub fn event(self) -> (EventType, &'static str) {
        match self {
            Self::Hold => (EventType::Normal, "Waiting"),
            Self::Failures => (EventType::Warning, "FailedSync"),
            Self::StaleCache => (EventType::Warning, "StaleCache"),
        }
    }

    /// How soon it is reported again while it lasts. `explain` finds a hold by itself, and the others only in events.
    pub fn reminder(self) -> Option<Duration> {
        (self != Self::Hold).then_some(REMINDER)
    }

    fn patience(self) -> Duration {
        match self {
            Self::Hold | Self::StaleCache => Duration::from_secs(45),
            // The retries double, so the first after this comes within twice the time.
            Self::Failures => Duration::from_secs(15),
        }
    }
}

impl Silence {
    /// A sync has met `obstacle`. A cause that changes does not make the wait begin again.
    pub fn met(&mut self, obstacle: Obstacle, cause: &str, now: Instant) -> Report {
        let Some(spell) = self.0.iter_mut().find(|spell| spell.obstacle == obstacle) else {
            self.0.reserve_exact(1);
            self.0.push(Spell {
                obstacle,
                since: now,
                reported: None,
            });
            return Report::After(obstacle.patience());
        };
        let mut interval = obstacle.patience();
        if spell.reported.as_deref() == Some(cause) {
            let Some(reminder) = obstacle.reminder() else {
                return Report::Made;
            };
            interval = reminder;
        }
        let remaining = interval.saturating_sub(now - spell.since);
        if !remaining.is_zero() {
            return Report::After(remaining);
        }
        spell.since = now;
        spell.reported = Some(cause.into());
        Report::Now
    }

    pub fn passed(&mut self, obstacle: Obstacle) {
        self.0.retain(|spell| spell.obstacle != obstacle);
        self.0.shrink_to_fit();
    }
}

/// A plan cannot know that its writes keep failing. If the owner has work and its events tell of a failure since its
/// status was last written, the explanation says that too.
pub(super) fn add_reported_failure<Spec, Status>(
    explanation: &mut Explanation,
    owner: &Owner<Spec, Status>,
    events: &Cache<StoredEvent>,
    now: Time,
) {
    let has_work = !explanation.next.is_empty() || !explanation.forecast.wanted.is_empty();
    if !has_work || explanation.stuck {
        return;
    }
    let last_status = owner.status_writer.as_ref().map(|writer| writer.time);
    let since = last_status.max(Some(now - LONGEST_RETRY));
    let reasons = [Obstacle::Failures, Obstacle::StaleCache].map(|obstacle| obstacle.event().1);
    let failures = events
        .owned_by(&owner.meta.uid)
        .into_iter()
        .filter(|event| reasons.contains(&event.reason.as_str()) && event.time >= since);
    if let Some(failure) = failures.max_by_key(|event| event.time) {
        explanation.waiting = Some(format!("waiting to try again: {}", failure.message));
        explanation.caveat = Some("That is from an event, and may have ended since".into());
        explanation.stuck = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_hold_is_reported_once_and_a_failure_while_it_lasts() {
        let start = Instant::now();
        let mut silence = Silence::default();
        let mut met = |second, cause| silence.met(Obstacle::Hold, cause, start + Duration::from_secs(second));
        assert_eq!(met(0, "a"), Report::After(Duration::from_secs(45)));
        assert_eq!(met(40, "b"), Report::After(Duration::from_secs(5)));
        assert_eq!(met(45, "c"), Report::Now);
        assert_eq!(met(50, "d"), Report::After(Duration::from_secs(40)));
        assert_eq!(met(999, "c"), Report::Made);
        for (second, expected) in [
            (15, Report::Now),
            (20, Report::After(REMINDER / 36 * 35)),
            (195, Report::Now),
        ] {
            silence.met(Obstacle::Failures, "a", start);
            assert_eq!(
                silence.met(Obstacle::Failures, "a", start + Duration::from_secs(second)),
                expected
            );
        }
        silence.passed(Obstacle::Hold);
        assert_ne!(silence.met(Obstacle::Hold, "c", start), Report::Made);
    }
}
