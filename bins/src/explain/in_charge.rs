//! Which controller acts on the workloads that are explained, if any does.

use std::time::Duration;

use oarsman_core::controller::{Explanation, Standing, StuckReason, Trouble};
use oarsman_core::object::Time;
use oarsman_upstream::{Leader, PodHealth, Survey};

use crate::kind::Kind;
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
    pub fn of_kind<'a>(signs: &Signs, workloads: impl Iterator<Item = &'a Explanation>) -> Self {
        // It may run with no election, or on Leases of another name.
        let mut writers = workloads.filter_map(|workload| workload.status_writer.as_ref());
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

    /// Adds what follows for one workload, of whose options upstream would ignore those named. Returns the warning that
    /// holds for its whole kind, if there is one.
    pub fn remark_on(&self, kind: Kind, ignored: &[String], explanation: &mut Explanation) -> Option<String> {
        if explanation.standing == Standing::Finished {
            return None;
        }
        let has_work = !explanation.next.is_empty();
        let shared = match self {
            Self::Nobody(evidence) => {
                let warning = format!(
                    "No controller is running for this {}: {evidence}",
                    kind.resource().kind()
                );
                if has_work {
                    explanation.add_stuck(Trouble::new(StuckReason::NoController, evidence));
                }
                warning
            }
            Self::Upstream | Self::PerhapsUpstream if !ignored.is_empty() => {
                let lead = match self {
                    Self::Upstream => "Upstream (kube-controller-manager) is its controller and",
                    _ => "No oarsman holds the Lease, and upstream (kube-controller-manager)",
                };
                let names = ignored.join(", ");
                explanation
                    .warnings
                    .push(format!("{lead} ignores {names}, which this answer takes into account"));
                return None;
            }
            Self::PerhapsUpstream if has_work => "Nothing shows whether a controller is running: no oarsman holds the \
                Lease, and neither flags nor a probe tell of upstream's"
                .into(),
            _ => return None,
        };
        explanation.warnings.insert(0, shared.clone());
        Some(shared)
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
