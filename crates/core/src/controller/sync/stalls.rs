//! No owner waits, or fails again and again, without an event that names the cause. `explain` reads those back.

use std::time::Duration;

use tokio::time::Instant;

use crate::events::EventType;

/// A failure that lasts is reported again at the first sync after this long.
const REMINDER: Duration = Duration::from_secs(180);

/// What keeps an owner from getting further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Its plan holds back.
    Hold,
    /// Its syncs fail in a way that is routine if it is brief, such as a conflict or a lost reply.
    Failures,
    /// A cache is cut off, or does not show the owner's last writes.
    StaleCache,
}

/// The obstacles that an owner has met in every sync for a while.
#[derive(Default)]
pub(crate) struct Stalls(Vec<Stall>);

struct Stall {
    obstacle: Obstacle,
    /// When it began, or was last reported.
    since: Instant,
    reported: Option<String>,
}

/// Whether an obstacle is to be reported.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum EventDue {
    Now,
    After(Duration),
    NoMore,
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

impl Stalls {
    /// A sync has met `obstacle`. A cause that changes does not make the wait begin again.
    pub fn met(&mut self, obstacle: Obstacle, cause: &str, now: Instant) -> EventDue {
        let Some(stall) = self.0.iter_mut().find(|stall| stall.obstacle == obstacle) else {
            self.0.reserve_exact(1);
            self.0.push(Stall {
                obstacle,
                since: now,
                reported: None,
            });
            return EventDue::After(obstacle.patience());
        };
        let mut interval = obstacle.patience();
        if stall.reported.as_deref() == Some(cause) {
            let Some(reminder) = obstacle.reminder() else {
                return EventDue::NoMore;
            };
            interval = reminder;
        }
        let remaining = interval.saturating_sub(now - stall.since);
        if !remaining.is_zero() {
            return EventDue::After(remaining);
        }
        stall.since = now;
        stall.reported = Some(cause.into());
        EventDue::Now
    }

    /// `explain` takes a status that is newer than an event for the end of that failure. So one that lasts is told anew.
    pub fn status_stored(&mut self) {
        for stall in self.0.iter_mut().filter(|stall| stall.obstacle == Obstacle::Failures) {
            stall.reported = None;
        }
    }

    pub fn passed(&mut self, obstacle: Obstacle) {
        self.0.retain(|stall| stall.obstacle != obstacle);
        self.0.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_hold_is_reported_once_and_a_failure_while_it_lasts() {
        let start = Instant::now();
        let mut stalls = Stalls::default();
        let mut met = |second, cause| stalls.met(Obstacle::Hold, cause, start + Duration::from_secs(second));
        assert_eq!(met(0, "a"), EventDue::After(Duration::from_secs(45)));
        assert_eq!(met(40, "b"), EventDue::After(Duration::from_secs(5)));
        assert_eq!(met(45, "c"), EventDue::Now);
        assert_eq!(met(50, "d"), EventDue::After(Duration::from_secs(40)));
        assert_eq!(met(999, "c"), EventDue::NoMore);
        for (second, expected) in [
            (15, EventDue::Now),
            (20, EventDue::After(REMINDER / 36 * 35)),
            (195, EventDue::Now),
        ] {
            stalls.met(Obstacle::Failures, "a", start);
            assert_eq!(
                stalls.met(Obstacle::Failures, "a", start + Duration::from_secs(second)),
                expected
            );
        }
        stalls.passed(Obstacle::Hold);
        assert_ne!(stalls.met(Obstacle::Hold, "c", start), EventDue::NoMore);
    }
}
