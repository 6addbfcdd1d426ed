//! Which slot is due, and which have been passed over. No slot is lost without a [`Miss`].

use std::fmt;

use oarsman_core::cron::{Slots, Zone};
use oarsman_core::object::{Str, Time, format_duration, plural, seconds};

/// Above this many missed slots upstream warns, and we stop counting.
pub const TOO_MANY_MISSED: usize = 100;

/// What decides which slot may start.
pub struct Rules<'a> {
    pub slots: &'a Slots,
    /// The last slot that ran, or else the CronJob's creation.
    pub base: Time,
    pub edited: Option<Time>,
    /// `startingDeadlineSeconds`.
    pub deadline: Option<i64>,
    /// Under `Forbid`, a Job that is active.
    pub blocker: Option<&'a Str>,
}

#[derive(Default)]
pub struct Due {
    /// The slot to start, if the concurrency policy allows.
    pub slot: Option<Time>,
    /// Why the latest slot cannot be that.
    pub obstacle: Option<Cause>,
    /// The latest slot that will never start, unless that has been reported.
    pub miss: Option<Miss>,
}

#[derive(Debug, PartialEq)]
pub struct Miss {
    pub slot: Time,
    pub cause: Cause,
    /// The Job that has held it back.
    pub blocker: Option<Str>,
    /// How many were lost before it, up to [`TOO_MANY_MISSED`].
    pub earlier: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// With `startingDeadlineSeconds`.
    Deadline(i64),
    Superseded,
    BeforeEdit,
}

impl Rules<'_> {
    /// Misses up to the slot `reported` are known already.
    pub fn due(&self, reported: Option<Time>, now: Time) -> Due {
        let Self { slots, base, .. } = *self;
        let Some(latest) = slots.latest(base, now) else {
            return Due::default();
        };
        let obstacle = self.obstacle(latest, now);
        let lost = match obstacle {
            Some(cause) => Some((latest, cause)),
            None => slots
                .latest(base, latest - seconds(1))
                .map(|slot| (slot, Cause::Superseded))
                .filter(|(slot, _)| Some(*slot) > self.edited),
        };
        let counted_from = base.max(reported.max(self.edited).unwrap_or(base));
        let unreported = lost.filter(|(slot, _)| Some(*slot) > reported);
        Due {
            slot: obstacle.is_none().then_some(latest),
            obstacle,
            miss: unreported.map(|(slot, cause)| Miss {
                slot,
                cause,
                blocker: self.blocker.filter(|_| cause != Cause::BeforeEdit).cloned(),
                earlier: slots.count_between(counted_from, slot, base, TOO_MANY_MISSED),
            }),
        }
    }

    fn obstacle(&self, slot: Time, now: Time) -> Option<Cause> {
        if Some(slot) <= self.edited {
            return Some(Cause::BeforeEdit);
        }
        let deadline = self.deadline?;
        (now >= slot + seconds(deadline)).then_some(Cause::Deadline(deadline))
    }
}

impl Miss {
    /// It begins with upstream's words.
    pub fn message(&self) -> String {
        let slot = Zone::UTC.rfc_2822(self.slot);
        format!("Missed scheduled time to start a job: {slot}, since {self}")
    }
}

/// Its cause, to follow the word "since".
impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.blocker, self.cause) {
            (Some(job), _) => write!(f, "concurrencyPolicy is Forbid and Job {job} has not finished")?,
            (None, Cause::Deadline(limit)) => {
                let limit = format_duration(seconds(limit));
                write!(f, "it could not start within its deadline of {limit}")?;
            }
            (None, Cause::Superseded) => f.write_str("a later run was due before it could start")?,
            (None, Cause::BeforeEdit) => f.write_str("it lies before the change of the schedule")?,
        }
        match self.earlier {
            0 => Ok(()),
            TOO_MANY_MISSED.. => write!(f, "; {TOO_MANY_MISSED} or more earlier runs did not start either"),
            count => write!(f, "; {} did not start either", plural(count, "earlier run")),
        }
    }
}
