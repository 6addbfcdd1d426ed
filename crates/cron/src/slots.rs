//! The instants that a schedule names in a time zone.
//!
//! A wall-clock time that summer time skips is no slot. One that it repeats is a slot only the first time, unless the
//! schedule names every hour.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::AmbiguousOffset;
use jiff::{SignedDuration, Timestamp};

use crate::schedule::{Calendar, Recurrence, Schedule};
use crate::time::{UnixTime, timestamp};
use crate::zone::Zone;

/// As in robfig/cron, the search ends with this calendar year after the present one.
const YEARS_SEARCHED: i16 = 5;
const SECOND: Duration = Duration::from_secs(1);

/// The instants that a schedule names in a time zone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slots {
    /// What it names.
    pub schedule: Schedule,
    /// Whose wall clock that is.
    pub zone: Zone,
}

impl Slots {
    /// Those of `schedule`, read in `zone`.
    pub fn new(schedule: Schedule, zone: Zone) -> Self {
        Self { schedule, zone }
    }

    /// The first slot after `time`. Those of `@every` count from `base`, which must not be later than `time`.
    pub fn first_after<T: UnixTime>(&self, time: T, base: T) -> Option<T> {
        let time = time.unix_seconds();
        let base = base.unix_seconds();
        let slot = match &self.schedule.0 {
            Recurrence::Every(period) => {
                let period = i64::try_from(period.as_secs()).ok()?;
                let periods = time.saturating_sub(base).max(0) / period;
                base.checked_add(periods.checked_add(1)?.checked_mul(period)?)?
            }
            Recurrence::Calendar(calendar) => self.search(calendar, timestamp(time))?.as_second(),
        };
        // Beyond the years that can be written, the search stands still.
        (slot > time).then(|| T::from_seconds(slot))
    }

    /// The last slot after `base` that is not after `now`.
    pub fn latest<T: UnixTime>(&self, base: T, now: T) -> Option<T> {
        let base = base.unix_seconds();
        let now = now.unix_seconds();
        let due_after = |time| self.first_after(time, base).filter(|slot| *slot <= now);
        let mut latest = due_after(base)?;
        // No slot between this and `now` is due. Halving the gap finds one among millions in a few steps.
        let mut none_after = now;
        while let Some(next) = due_after(latest) {
            let middle = next.midpoint(none_after).max(next);
            latest = due_after(middle).unwrap_or_else(|| {
                none_after = middle;
                next
            });
        }
        Some(T::from_seconds(latest))
    }

    /// How many slots lie after `from` and before `until`, up to `most`.
    pub fn count_between<T: UnixTime>(&self, from: T, until: T, base: T, most: usize) -> usize {
        let slots = std::iter::successors(self.first_after(from, base), |slot| self.first_after(*slot, base));
        slots.take_while(|slot| *slot < until).take(most).count()
    }

    /// Whether `time` could be a slot. Any could be one of `@every`.
    pub fn includes(&self, time: impl UnixTime) -> bool {
        let before = time.unix_seconds().saturating_sub(1);
        self.schedule.is_periodic() || self.first_after(before, before) == Some(time.unix_seconds())
    }

    /// Whether `time` is the second occurrence of a wall-clock time that the schedule names, and so no slot.
    pub fn repeats_at(&self, time: impl UnixTime) -> bool {
        let Recurrence::Calendar(calendar) = &self.schedule.0 else {
            return false;
        };
        let instant = timestamp(time);
        let civil = self.zone.0.to_datetime(instant);
        self.is_unwanted_repeat(calendar, instant) && first_from(calendar, civil, civil.year()) == Some(civil)
    }

    /// Goes through the stretches in which the zone's offset stays the same.
    fn search(&self, calendar: &Calendar, after: Timestamp) -> Option<Timestamp> {
        let zone = &self.zone.0;
        let last_year = zone.to_datetime(after).year().saturating_add(YEARS_SEARCHED);
        let mut from = after.checked_add(SECOND).ok()?;
        loop {
            let offset = zone.to_offset(from);
            let civil = first_from(calendar, offset.to_datetime(from), last_year)?;
            let candidate = offset.to_timestamp(civil).ok()?;
            let change = zone.following(from).next().map(|change| change.timestamp());
            match change {
                Some(change) if change <= candidate => from = change,
                _ if self.is_unwanted_repeat(calendar, candidate) => from = candidate.checked_add(SECOND).ok()?,
                _ => return Some(candidate),
            }
        }
    }

    fn is_unwanted_repeat(&self, calendar: &Calendar, instant: Timestamp) -> bool {
        let zone = &self.zone.0;
        let is_repeat = match zone.to_ambiguous_timestamp(zone.to_datetime(instant)).offset() {
            AmbiguousOffset::Fold { after, .. } => after == zone.to_offset(instant),
            AmbiguousOffset::Unambiguous { .. } | AmbiguousOffset::Gap { .. } => false,
        };
        is_repeat && !calendar.has_every_hour()
    }
}

/// The first wall-clock time that `calendar` names, from `start` on.
fn first_from(calendar: &Calendar, start: DateTime, last_year: i16) -> Option<DateTime> {
    // If no time of day matches, no date need be tried.
    calendar.first_time_from(0, 0)?;
    let to_whole_minute = SignedDuration::from_secs((60 - i64::from(start.second())) % 60);
    let mut from = start.checked_add(to_whole_minute).ok()?;
    while from.year() <= last_year {
        if calendar.has_day(from.month(), from.day(), from.weekday().to_sunday_zero_offset())
            && let Some((hour, minute)) = calendar.first_time_from(from.hour(), from.minute())
        {
            return Some(from.date().at(hour, minute, 0, 0));
        }
        from = from.tomorrow().ok()?.start_of_day();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(schedule: &str, zone: &str) -> Slots {
        Slots {
            schedule: Schedule::parse(schedule).unwrap(),
            zone: zone.parse().unwrap(),
        }
    }

    fn time(text: &str) -> i64 {
        format!("{text}Z").parse::<Timestamp>().unwrap().as_second()
    }

    #[test]
    fn summer_time_skips_a_time_and_repeats_only_an_hourly_one() {
        for (schedule, zone, after, expected) in [
            ("30 2 * * *", "Europe/Berlin", "2026-03-28T01:30", "2026-03-30T00:30"),
            ("30 2 * * *", "Europe/Berlin", "2026-10-24T00:30", "2026-10-25T00:30"),
            ("30 2 * * *", "Europe/Berlin", "2026-10-25T00:30", "2026-10-26T01:30"),
            ("30 * * * *", "Europe/Berlin", "2026-10-25T00:30", "2026-10-25T01:30"),
            ("0 * * * *", "Europe/Berlin", "2026-10-25T00:59:59", "2026-10-25T01:00"),
            ("0 3 * * *", "Europe/Berlin", "2026-03-29T00:00", "2026-03-29T01:00"),
            ("0 12 * * 6", "America/Santiago", "2026-09-05T16:00", "2026-09-12T15:00"),
            (
                "0 12 * * *",
                "Australia/Lord_Howe",
                "2026-10-03T01:30",
                "2026-10-04T01:00",
            ),
            ("0 0 29 2 *", "UTC", "2026-01-01T00:00", "2028-02-29T00:00"),
            ("@every 90s", "Asia/Tokyo", "2026-01-01T00:00:07", "2026-01-01T00:01:37"),
        ] {
            let found = slots(schedule, zone).first_after(time(after), time(after));
            assert_eq!(found, Some(time(expected)), "{schedule} in {zone} after {after}");
        }
        assert!(slots("30 2 * * *", "Europe/Berlin").repeats_at(time("2026-10-25T01:30")));
    }

    #[test]
    fn a_schedule_can_have_no_slot() {
        let start = time("2026-01-01T00:00");
        for schedule in ["0 0 31 2 *", ", * * * *"] {
            assert_eq!(slots(schedule, "Europe/Berlin").first_after(start, start), None);
        }
        let never = i64::MAX;
        assert_eq!(slots("* * * * *", "Europe/Berlin").first_after(never, never), None);
    }

    #[test]
    fn the_latest_slot_is_found_however_uneven_or_many_they_are() {
        for (schedule, base, now, expected) in [
            (
                "0 9,10 * * *",
                "2026-01-01T10:00",
                "2026-01-02T13:00",
                "2026-01-02T10:00",
            ),
            (
                "* * * * *",
                "1996-01-01T00:00",
                "2026-01-02T13:00:59",
                "2026-01-02T13:00",
            ),
            ("* 1 1 1 *", "2020-01-01T00:00", "2026-12-02T13:00", "2026-01-01T01:59"),
            (
                "@every 7s",
                "2026-01-01T00:00",
                "2026-01-01T00:01:10",
                "2026-01-01T00:01:10",
            ),
        ] {
            let found = slots(schedule, "UTC").latest(time(base), time(now));
            assert_eq!(found, Some(time(expected)), "{schedule}");
        }
    }
}
