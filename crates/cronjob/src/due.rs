//! Which slot is due, and which have been passed over. No slot is lost without a [`Miss`].

use std::fmt;

use oarsman_core::cron::{Slots, Zone};
use oarsman_core::object::{Time, format_duration, plural, seconds};

use crate::cron_job::CronJob;
use crate::starting::may_have_run;

/// Above this many missed slots upstream warns, and we stop counting.
pub const TOO_MANY_MISSED: usize = 100;

/// What is known of the slots beyond what the status says.
#[derive(Default)]
pub struct SlotMemory {
    /// As the last sync saw them.
    slots: Option<Slots>,
    /// When they were last seen to change.
    edited: Option<Time>,
    /// Misses up to this slot have been reported.
    reported: Option<Time>,
    /// The server has refused this slot's Job, so it has certainly not run.
    pub refused: Option<Time>,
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
    /// How many were lost before it, up to [`TOO_MANY_MISSED`].
    pub earlier: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// With `startingDeadlineSeconds`.
    Deadline(i64),
    Superseded,
    BeforeEdit,
    MayHaveRun,
}

impl SlotMemory {
    /// Call it in every sync, also while the CronJob is suspended.
    pub fn notice_edit(&mut self, slots: &Slots, now: Time) {
        if self.slots.replace(slots.clone()).is_some_and(|before| before != *slots) {
            self.edited = Some(now);
        }
    }

    /// `base` is the last slot that ran, or else the CronJob's creation.
    pub fn due(&mut self, cron_job: &CronJob, slots: &Slots, base: Time, now: Time) -> Due {
        let Some(latest) = slots.latest(base, now) else {
            return Due::default();
        };
        let obstacle = self.obstacle(cron_job, latest, now);
        let lost = match obstacle {
            Some(cause) => Some((latest, cause)),
            None => slots
                .latest(base, latest - seconds(1))
                .map(|slot| (slot, Cause::Superseded))
                .filter(|(slot, _)| Some(*slot) > self.edited),
        };
        let mut miss = None;
        if let Some((slot, cause)) = lost.filter(|(slot, _)| Some(*slot) > self.reported) {
            let counted_from = base.max(self.reported.max(self.edited).unwrap_or(base));
            let earlier = slots.count_between(counted_from, slot, base, TOO_MANY_MISSED);
            miss = Some(Miss { slot, cause, earlier });
            self.reported = Some(slot);
        }
        Due {
            slot: obstacle.is_none().then_some(latest),
            obstacle,
            miss,
        }
    }

    fn obstacle(&self, cron_job: &CronJob, slot: Time, now: Time) -> Option<Cause> {
        if Some(slot) <= self.edited {
            return Some(Cause::BeforeEdit);
        }
        if let Some(deadline) = cron_job.spec.starting_deadline_seconds
            && now >= slot + seconds(deadline)
        {
            return Some(Cause::Deadline(deadline));
        }
        (self.refused != Some(slot) && may_have_run(cron_job, slot, now)).then_some(Cause::MayHaveRun)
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
        match self.cause {
            Cause::Deadline(limit) => {
                let limit = format_duration(seconds(limit));
                write!(f, "it could not start within its deadline of {limit}")?;
            }
            Cause::Superseded => f.write_str("a later run was due before it could start")?,
            Cause::BeforeEdit => f.write_str("it lies before the change of the schedule")?,
            Cause::MayHaveRun => f.write_str("its Job may have run and deleted itself before that was recorded")?,
        }
        match self.earlier {
            0 => Ok(()),
            TOO_MANY_MISSED.. => write!(f, "; {TOO_MANY_MISSED} or more earlier runs did not start either"),
            count => write!(f, "; {} did not start either", plural(count, "earlier run")),
        }
    }
}
