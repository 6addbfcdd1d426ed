//! What pods do in a simulation, unless their annotations say otherwise, and how long it may run.

use std::time::Duration;

use oarsman_backend_fake::Fate;
use oarsman_core::cron::Zone;
use oarsman_core::object::Time;

/// How a simulation is run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// What pods do. Without it, a Job's succeed and others become ready.
    pub pods: Option<Fates>,
    /// What those pods do whose template first appears in the last file. It outranks `pods`, and their annotations.
    pub new_pods: Option<Fates>,
    /// From a pod's creation until it starts.
    pub start_time: Duration,
    /// From a pod's start until it is ready, or ends.
    pub run_time: Duration,
    /// From a pod's deletion until it has stopped.
    pub stop_time: Duration,
    /// The most virtual time to simulate. CronJobs run for all of it. Without one each gets three slots, however long
    /// that takes, and other workloads get a day.
    pub limit: Option<Duration>,
    /// The date and time at which it begins, in place of 2030-01-01.
    pub start: Option<Time>,
    /// The zone of the CronJobs that name none. Give their controller the same.
    pub cron_zone: Zone,
    /// How many plain nodes there are for DaemonSets. Without it there are three, unless the input has Node objects.
    pub nodes: Option<u16>,
    /// Decides the pods' names.
    pub seed: u64,
}

/// One fate for each attempt of a pod; the last repeats. Never empty.
#[derive(Clone, Debug)]
pub struct Fates(pub(crate) Vec<Fate>);

impl Default for Settings {
    fn default() -> Self {
        Self {
            pods: None,
            new_pods: None,
            start_time: Duration::from_secs(1),
            run_time: Duration::from_secs(5),
            stop_time: Duration::from_secs(1),
            limit: None,
            start: None,
            cron_zone: Zone::UTC,
            nodes: None,
            seed: 0,
        }
    }
}

impl Settings {
    /// How long workloads have to settle.
    pub(crate) fn time_allowed(&self) -> Duration {
        self.limit.unwrap_or(Duration::from_secs(24 * 3600))
    }
}

impl Fates {
    /// Reads a list such as `fail,fail:42,succeed`. The error is a sentence for the user.
    pub fn parse(text: &str) -> Result<Self, String> {
        let fate = |word: &str| match word.trim() {
            "ready" => Some(Fate::Ready),
            "unready" => Some(Fate::Unready),
            "succeed" => Some(Fate::Succeed),
            "fail" => Some(Fate::Fail(1)),
            "reject" => Some(Fate::Reject),
            "pending" => Some(Fate::Pending),
            other => other
                .strip_prefix("fail:")?
                .parse()
                .ok()
                .filter(|code| (1..=255).contains(code))
                .map(Fate::Fail),
        };
        let fates = text.split(',').map(|word| {
            fate(word).ok_or(format!(
                "{word:?} is not ready, unready, succeed, fail, fail:CODE (1 to 255), reject or pending"
            ))
        });
        fates.collect::<Result<_, _>>().map(Self)
    }
}
