//! Why a CronJob starts no Job. Logs, events and `oarsman explain` all show this.

use std::fmt;

use oarsman_core::object::Time;

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Deleted,
    Suspended,
    UnknownZone(String),
    Unparseable {
        schedule: String,
        cause: String,
    },
    /// The schedule names no date that will come, such as the 31st of February.
    NoSlot(String),
    /// `lastScheduleTime` has yet to come. Our own clock may be the wrong one, so the slots before it may have run.
    LastRunAhead(Time),
    /// Under `Forbid`, with the name of an active Job.
    Forbidden(String),
    /// The due slot's name is that of a Job which is not this CronJob's.
    NameTaken(String),
}

impl Hold {
    /// The reason and message of its Warning, if it is a fault.
    pub fn warning(&self) -> Option<(&'static str, String)> {
        Some(match self {
            Self::UnknownZone(zone) => (
                "UnknownTimeZone",
                format!("invalid timeZone: {zone:?}: no such zone is known"),
            ),
            Self::Unparseable { schedule, cause } => (
                "UnparseableSchedule",
                format!("unparseable schedule: {schedule:?} : {cause}"),
            ),
            Self::NoSlot(schedule) => (
                "InvalidSchedule",
                format!("invalid schedule: {schedule} : it names no time in the next five years"),
            ),
            Self::LastRunAhead(time) => (
                "LastScheduleTimeAhead",
                format!(
                    "No Job starts before {time}, which status.lastScheduleTime names; if a wrong clock has left that, \
                     set it to the present time with kubectl edit --subresource=status"
                ),
            ),
            Self::NameTaken(job) => (
                "FailedCreate",
                format!("Error creating job: {job} exists, and is not this CronJob's"),
            ),
            Self::Deleted | Self::Suspended | Self::Forbidden(_) => return None,
        })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("waiting for the garbage collector, since the CronJob is being deleted"),
            Self::Suspended => f.write_str("waiting for spec.suspend to be turned off"),
            Self::UnknownZone(zone) => write!(f, "waiting for a time zone that it knows, in place of {zone:?}"),
            Self::Unparseable { cause, .. } => write!(f, "waiting for a schedule that can be read: {cause}"),
            Self::NoSlot(schedule) => write!(
                f,
                "waiting for another schedule, since {schedule:?} names no time that will come"
            ),
            Self::LastRunAhead(time) => write!(f, "waiting for {time}, since status.lastScheduleTime lies ahead"),
            Self::Forbidden(job) => write!(f, "waiting for Job {job} to finish, as concurrencyPolicy Forbid asks"),
            Self::NameTaken(job) => write!(f, "waiting for the name {job}, which another owner's Job has"),
        }
    }
}
