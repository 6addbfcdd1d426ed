//! What a shadow has found.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Serialize;
use tracing::{info, warn};

use oarsman_core::controller::Difference;
use oarsman_core::object::{ObjectKey, ResourceType};

/// The most entries in each of a report's lists.
const MOST_FINDINGS: usize = 1000;

/// The results so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Upstream's writes that a plan wanted too, and times that a workload was still with nothing left to do.
    pub agreed: u64,
    /// Differences that are documented.
    pub intended: Vec<Finding>,
    /// All other differences.
    pub unexplained: Vec<Finding>,
    /// Workloads that had work when the run ended, and had not been still for long enough to be judged.
    pub undecided: u64,
    /// Entries left out, since their list had 1,000 already.
    pub omitted: u64,
}

/// One way in which a plan and upstream differed about one workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The workload's kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What the plan would have done, the first time.
    pub oarsman: String,
    /// What upstream did then.
    pub upstream: String,
    /// How often it happened.
    pub times: u64,
    /// The name of the intended difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<&'static str>,
    /// What users gain by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gain: Option<&'static str>,
}

/// A handle on the results of a [`Shadow`](super::Shadow).
#[derive(Clone, Default)]
pub struct Findings {
    tally: Arc<Mutex<Tally>>,
    agreed: Family<[(&'static str, String); 1], Counter>,
    differences: Family<[(&'static str, String); 2], Gauge>,
}

#[derive(Default)]
struct Tally {
    agreed: u64,
    intended: BTreeMap<Identity, Finding>,
    unexplained: BTreeMap<Identity, Finding>,
    undecided: u64,
    omitted: u64,
}

/// The workload's kind and name, and the difference's name or else both actions.
type Identity = (String, ObjectKey, String);

/// What the two controllers did about the same workload.
pub(super) struct Disagreement {
    pub ours: String,
    pub upstreams: String,
    pub reason: Option<&'static Difference>,
}

impl Findings {
    /// The results so far.
    pub fn report(&self) -> Report {
        let tally = self.tally.lock();
        Report {
            agreed: tally.agreed,
            intended: tally.intended.values().cloned().collect(),
            unexplained: tally.unexplained.values().cloned().collect(),
            undecided: tally.undecided,
            omitted: tally.omitted,
        }
    }

    pub(crate) fn register(registry: &mut Registry) -> Self {
        let findings = Self::default();
        registry.register(
            "oarsman_shadow_agreed",
            "Writes and still workloads on which the plans and kube-controller-manager agreed",
            findings.agreed.clone(),
        );
        registry.register(
            "oarsman_shadow_differences",
            "Entries in the report, intended or unexplained",
            findings.differences.clone(),
        );
        findings
    }

    /// Gives the metrics their zeros.
    pub(super) fn expect(&self, kind: &ResourceType) {
        self.agreed_on(kind);
        self.differences_in(kind, "intended");
        self.differences_in(kind, "unexplained");
    }

    pub(super) fn agree(&self, kind: &ResourceType) {
        self.tally.lock().agreed += 1;
        self.agreed_on(kind).inc();
    }

    pub(super) fn leave_undecided(&self) {
        self.tally.lock().undecided += 1;
    }

    pub(super) fn disagree(&self, kind: &ResourceType, workload: &ObjectKey, disagreement: Disagreement) {
        let Disagreement {
            ours,
            upstreams,
            reason,
        } = disagreement;
        let tally = &mut *self.tally.lock();
        let (list, verdict, what) = match reason {
            Some(difference) => (&mut tally.intended, "intended", difference.name.to_owned()),
            None => (&mut tally.unexplained, "unexplained", format!("{ours}; {upstreams}")),
        };
        let identity = (kind.kind().to_owned(), workload.clone(), what);
        if let Some(known) = list.get_mut(&identity) {
            known.times += 1;
            return;
        }
        self.differences_in(kind, verdict).inc();
        let kind = kind.kind();
        if let Some(Difference { name, .. }) = reason {
            info!(kind, object = %workload, oarsman = ours, upstream = upstreams, "intended difference: {name}");
        } else {
            warn!(kind, object = %workload, oarsman = ours, upstream = upstreams, "unexplained difference");
        }
        if list.len() >= MOST_FINDINGS {
            tally.omitted += 1;
            return;
        }
        let finding = Finding {
            kind: kind.into(),
            namespace: workload.namespace().into(),
            name: workload.name().into(),
            oarsman: ours,
            upstream: upstreams,
            times: 1,
            difference: reason.map(|difference| difference.name),
            gain: reason.map(|difference| difference.gain),
        };
        list.insert(identity, finding);
    }

    fn agreed_on(&self, kind: &ResourceType) -> Counter {
        self.agreed
            .get_or_create_owned(&[("controller", kind.kind().to_lowercase())])
    }

    fn differences_in(&self, kind: &ResourceType, verdict: &str) -> Gauge {
        self.differences
            .get_or_create_owned(&[("controller", kind.kind().to_lowercase()), ("verdict", verdict.into())])
    }
}
