//! Work on one ordinal, and which steps are sent together.

use std::sync::Arc;

use oarsman_core::pods::Pod;

use crate::revision::Blueprint;
use crate::set::Spec;

/// Positions from 64 on share a round, which widens as it succeeds and so never waits for its slowest request.
const LAST_ROUND: u32 = 6;

/// Work on one ordinal in range. Its missing claims are created first.
#[derive(Debug)]
pub struct Step {
    pub ordinal: u32,
    /// Positions among the claim templates.
    pub missing_claims: Vec<usize>,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Create(Blueprint),
    /// The pod has ended. A later sync recreates it.
    Delete(Arc<Pod>),
    OnlyClaims,
    Relabel(Arc<Pod>),
    /// A claim that the pod needs is being deleted.
    CannotCreate {
        claim: String,
    },
    /// The pod lacks a claim's volume, and volumes are immutable.
    CannotRepair {
        volume: String,
    },
}

/// In the order of sending. It depends on no memory of failures, so a lasting one gives the same error in every sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    /// Under `OrderedReady`, by ordinal.
    Alone(u32),
    /// All that creates no pod. It may free the quota that a pod needs, and its failure holds nothing back.
    Repairs,
    /// Pods whose claims exist, by positions in rounds of 1, 2, 4, ….
    Pods(u32),
    /// These come last, so that a refused claim keeps no pod from returning, and refused pods leave few claims behind.
    PodsAndClaims(u32),
}

impl Step {
    pub fn round(&self, spec: &Spec) -> Round {
        if spec.is_ordered() {
            return Round::Alone(self.ordinal);
        }
        let number = self
            .ordinal
            .saturating_sub(spec.range().start)
            .saturating_add(1)
            .ilog2()
            .min(LAST_ROUND);
        match self.action {
            Action::Create(_) if self.missing_claims.is_empty() => Round::Pods(number),
            Action::Create(_) => Round::PodsAndClaims(number),
            _ => Round::Repairs,
        }
    }
}
