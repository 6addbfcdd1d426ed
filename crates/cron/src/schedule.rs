//! Cron schedules, in exactly the dialect of Go's robfig/cron 3, which is what Kubernetes accepts.
//!
//! The cron crates each have a dialect of their own. They take 7 for Sunday or count days from 1, and refuse oddities
//! such as `1,,2` and `*-5`, which a stored schedule may hold.

use std::time::Duration;

use crate::duration::parse_duration;

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// When something recurs. [`Slots`](super::Slots) turns it into instants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(pub(crate) Recurrence);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Recurrence {
    /// At certain wall-clock times, such as `30 2 * * mon` or `@daily`.
    Calendar(Calendar),
    /// `@every 1h30m`: in whole seconds, and at least one.
    Every(Duration),
}

/// The five fields of a schedule. It knows no time zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Calendar {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Field {
    /// One for each value that matches.
    bits: u64,
    /// Whether it has a `*` or `?` with no step above 1.
    is_open: bool,
}

/// What one of the five fields may hold.
struct Domain {
    noun: &'static str,
    first: i64,
    last: i64,
    /// For the values from `first` on.
    names: &'static [&'static str],
}

impl Schedule {
    /// Reads a schedule that has no `TZ=` prefix. The error is a sentence for the user.
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(period) = text.strip_prefix("@every ") {
            return Ok(Self(Recurrence::Every(parse_period(period)?)));
        }
        let fields = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => {
                return Err(format!("{text:?} is no descriptor, such as @daily or @every 5m"));
            }
            _ => text,
        };
        let fields: Vec<_> = fields.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(format!("a schedule has 5 fields, and this has {}", fields.len()));
        };
        let domain = |noun, first, last, names| Domain {
            noun,
            first,
            last,
            names,
        };
        Ok(Self(Recurrence::Calendar(Calendar {
            minutes: domain("minute", 0, 59, &[]).parse(minutes)?,
            hours: domain("hour", 0, 23, &[]).parse(hours)?,
            days: domain("day of the month", 1, 31, &[]).parse(days)?,
            months: domain("month", 1, 12, &MONTHS).parse(months)?,
            weekdays: domain("day of the week", 0, 6, &WEEKDAYS).parse(weekdays)?,
        })))
    }

    /// Whether it is an `@every`, whose slots count from a base and not from the wall clock.
    pub fn is_periodic(&self) -> bool {
        matches!(self.0, Recurrence::Every(_))
    }
}

impl Calendar {
    /// Whether it names this date. Months and days count from 1, and weekdays from 0 for Sunday.
    pub fn has_day(&self, month: i8, day: i8, weekday: i8) -> bool {
        let by_day = self.days.has(day);
        let by_weekday = self.weekdays.has(weekday);
        let is_named = if self.days.is_open || self.weekdays.is_open {
            by_day && by_weekday
        } else {
            by_day || by_weekday
        };
        is_named && self.months.has(month)
    }

    /// The first hour and minute that it names, from these on until the end of a day.
    pub fn first_time_from(&self, hour: i8, minute: i8) -> Option<(i8, i8)> {
        let mut hours = (hour..24).filter(|candidate| self.hours.has(*candidate));
        hours.find_map(|found| {
            let earliest = if found == hour { minute } else { 0 };
            Some((found, (earliest..60).find(|candidate| self.minutes.has(*candidate))?))
        })
    }

    /// Whether it names all 24 hours.
    pub fn has_every_hour(&self) -> bool {
        self.hours.bits.count_ones() == 24
    }
}

impl Field {
    fn has(self, value: i8) -> bool {
        (0..64).contains(&value) && self.bits & (1 << value) != 0
    }
}

impl Domain {
    fn parse(&self, text: &str) -> Result<Field, String> {
        let mut field = Field::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let Self { noun, first, last, .. } = self;
            let item = self
                .parse_item(item)
                .ok_or_else(|| format!("the {noun} {item:?} is no value, range or step within {first}-{last}"))?;
            field.bits |= item.bits;
            field.is_open |= item.is_open;
        }
        Ok(field)
    }

    fn parse_item(&self, item: &str) -> Option<Field> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<i64>().ok().filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let ends: Vec<_> = range.split('-').collect();
        let is_star = matches!(ends[..], ["*" | "?", ..]);
        let (from, to) = match ends[..] {
            _ if is_star => (self.first, self.last),
            [from] if step.is_some() => (self.value(from)?, self.last),
            [only] => (self.value(only)?, self.value(only)?),
            [from, to] => (self.value(from)?, self.value(to)?),
            _ => return None,
        };
        if from < self.first || to > self.last || from > to {
            return None;
        }
        let step = step.unwrap_or(1);
        let values = (from..=to).filter(|value| (value - from) % step == 0);
        Some(Field {
            bits: values.fold(0, |bits, value| bits | (1 << value)),
            is_open: is_star && step == 1,
        })
    }

    fn value(&self, word: &str) -> Option<i64> {
        // One letter for each, as Go has it.
        let name: String = word.chars().filter_map(|c| c.to_lowercase().next()).collect();
        let named = (self.first..).zip(self.names).find(|(_, known)| **known == name);
        named.map(|(value, _)| value).or(word.parse().ok())
    }
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let length = parse_duration(text.strip_prefix(['+', '-']).unwrap_or(text))?;
    let seconds = if text.starts_with('-') { 0 } else { length.as_secs() };
    Ok(Duration::from_secs(seconds.max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oddities_mean_what_they_do_to_the_server() {
        for (odd, plain) in [
            ("+5 05 1,,2 JAN ?", "5 5 1-2 1 *"),
            ("*-5 20/2 * * sun-mon", "* 20,22 * * 0,1"),
            ("0/99\t0  * * */1", "@daily"),
            ("@every -5m", "@every 1.9s"),
        ] {
            assert_eq!(Schedule::parse(odd).unwrap(), Schedule::parse(plain).unwrap(), "{odd}");
        }
        for wrong in [
            "",
            "* * * *",
            "* * * * 7",
            "5-1 * * * *",
            "*/0 * * * *",
            "* * L * *",
            "@Daily",
            "@daily ",
            "@every 1d",
        ] {
            assert!(Schedule::parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn either_day_field_may_match_unless_one_is_open() {
        let has_monday_the_2nd = |text| match Schedule::parse(text).unwrap().0 {
            Recurrence::Calendar(calendar) => calendar.has_day(3, 2, 1),
            Recurrence::Every(_) => panic!("{text} is no calendar"),
        };
        assert!(has_monday_the_2nd("0 0 */2 * 1") && has_monday_the_2nd("0 0 1-31 * 5"));
        assert!(!has_monday_the_2nd("0 0 * * 5") && !has_monday_the_2nd("0 0 1 * *"));
    }
}
