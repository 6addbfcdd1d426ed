//! Which controller acts on the workloads that are explained, if any does.

use std::time::Duration;

use oarsman_core::ObjectKey;
use oarsman_core::controller::{Explanation, Explanations, Standing};
use oarsman_core::object::Time;
use oarsman_upstream::{Leader, PodHealth, Survey};

use crate::rival::{Holder, Rival, Signs};

/// A controller that runs has answered a stale status within this time, or has at least written some other.
pub const SECOND_LOOK: Duration = Duration::from_secs(3);
/// By this age, a Job with `managedBy` has had a status from its controller.
const MANAGED_JOB_OVERDUE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum InCharge {
    Oarsman,
    Upstream,
    /// With the evidence.
    Nobody(String),
    Unknown,
}

impl InCharge {
    pub fn of_kind(signs: &Signs) -> Self {
        if signs.oarsman_acts() {
            return Self::Oarsman;
        }
        let rival = signs.rival();
        let has_stopped = matches!(signs.holder, Some(Holder::Released | Holder::Silent(..)));
        let oarsman_wrote_last = signs.oarsman_wrote_last().is_some();
        // It may run with no election, or on Leases of another name.
        if oarsman_wrote_last && !has_stopped && !matches!(rival, Rival::On(_)) {
            return Self::Oarsman;
        }
        let has_no_oarsman = signs.holder.is_some() && !signs.oarsman_leads();
        if has_no_oarsman && signs.survey.is_some_and(is_down) {
            return Self::Nobody("upstream is down, and no oarsman holds the Lease".into());
        }
        match rival {
            Rival::On(_) => Self::Upstream,
            Rival::Off(evidence) if has_no_oarsman => Self::Nobody(format!(
                "upstream's is off ({evidence}), and no oarsman holds the Lease"
            )),
            Rival::Unknown if has_stopped && oarsman_wrote_last => {
                Self::Nobody("oarsman has stopped, and upstream has written nothing since".into())
            }
            Rival::Off(_) | Rival::Unknown => Self::Unknown,
        }
    }

    /// What holds for one workload, which may have a controller of its own.
    pub fn for_workload(&self, workload: &Explanation, now: Time) -> Self {
        if workload.standing != Standing::Foreign {
            return self.clone();
        }
        match &workload.status_writer {
            Some(writer) if writer.is_ours() => Self::Oarsman,
            None if workload.created + MANAGED_JOB_OVERDUE < now => Self::Nobody("it has never had a status".into()),
            _ => Self::Unknown,
        }
    }

    /// Its name in the JSON.
    pub fn name(&self) -> Option<&'static str> {
        match self {
            Self::Oarsman => Some("oarsman"),
            Self::Upstream => Some("upstream"),
            Self::Nobody(_) => Some("none"),
            Self::Unknown => None,
        }
    }
}

/// A workload whose status was stale at both looks, if no status at all was written in between.
pub fn neglected<'a>(first: &Explanations, second: &'a Explanations) -> Option<&'a ObjectKey> {
    let was_written = |(key, workload): (&ObjectKey, &Explanation)| {
        workload.status_writer.as_ref() != first.get(key).and_then(|before| before.status_writer.as_ref())
    };
    if second.iter().any(was_written) {
        return None;
    }
    let is_stale =
        |workloads: &Explanations, key| workloads.get(key).is_some_and(|one| one.forecast.finds_status_stale());
    second.keys().find(|key| is_stale(first, key) && is_stale(second, key))
}

fn is_down(survey: &Survey) -> bool {
    let has_expired = matches!(survey.leader, Leader::Process { is_alive: false, .. });
    let all_crash = !survey.pods.is_empty() && survey.pods.iter().all(|pod| pod.health == PodHealth::Crashing);
    has_expired || all_crash
}
