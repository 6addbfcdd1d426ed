//! Which controller acts on the workloads that are explained, if any does.

use std::time::Duration;

use oarsman_core::controller::{Explanation, Explanations, Standing};
use oarsman_core::object::Time;
use oarsman_upstream::{Leader, PodHealth, Survey};

use crate::rival::{Holder, Rival, Signs};

/// By this age, a Job with `managedBy` has had a status from its controller.
const MANAGED_JOB_OVERDUE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum InCharge {
    Oarsman,
    Upstream,
    /// With the evidence.
    Nobody(String),
    /// No oarsman holds the Lease, and nothing shows whether upstream's controller is on.
    PerhapsUpstream,
    Unknown,
}

impl InCharge {
    pub fn of_kind(signs: &Signs, workloads: &Explanations) -> Self {
        // It may run with no election, or on Leases of another name.
        let mut writers = workloads
            .values()
            .filter_map(|workload| workload.status_writer.as_ref());
        let may_run_unseen = matches!(signs.holder, Some(Holder::Never)) && writers.any(|writer| writer.is_ours());
        let has_no_oarsman = signs.holder.is_some() && !signs.oarsman_leads() && !may_run_unseen;
        if has_no_oarsman && signs.survey.is_some_and(is_down) {
            return Self::Nobody("upstream is down, and no oarsman holds the Lease".into());
        }
        match signs.rival() {
            Rival::On(_) => Self::Upstream,
            _ if signs.oarsman_leads() && signs.is_asking() => Self::Unknown,
            _ if signs.oarsman_leads() => Self::Oarsman,
            Rival::Off(_) if may_run_unseen => Self::Oarsman,
            Rival::Off(evidence) if has_no_oarsman => Self::Nobody(format!(
                "upstream's is off ({evidence}), and no oarsman holds the Lease"
            )),
            Rival::Unknown if has_no_oarsman => Self::PerhapsUpstream,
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
            Self::PerhapsUpstream | Self::Unknown => None,
        }
    }
}

fn is_down(survey: &Survey) -> bool {
    let has_expired = matches!(survey.leader, Leader::Process { is_alive: false, .. });
    let all_crash = !survey.pods.is_empty() && survey.pods.iter().all(|pod| pod.health == PodHealth::Crashing);
    has_expired || all_crash
}
