//! Work on one ordinal, and which steps are sent together.

use std::sync::Arc;

use oarsman_core::pods::Pod;

use crate::set::Spec;
use oarsman_core::pods::revisions::RevisionTemplate;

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
    Create(RevisionTemplate),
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
    /// Under `OrderedReady`, where each step follows the one before.
    InOrder,
    /// All that creates nothing. It may free the quota that a pod needs.
    Repairs,
    /// Pods whose claims exist, by positions in rounds of 1, 2, 4, ….
    Pods(u32),
    /// These come later, so that a slow claim keeps no pod from returning, and refused pods leave few claims behind.
    PodsAndClaims(u32),
    /// For pods that exist, or cannot be created.
    Claims,
}

impl Step {
    pub fn round(&self, spec: &Spec) -> Round {
        let position = self.ordinal.saturating_sub(spec.range().start).saturating_add(1);
        let number = position.ilog2().min(LAST_ROUND);
        let lacks_claims = !self.missing_claims.is_empty();
        match self.action {
            _ if spec.is_ordered() => Round::InOrder,
            Action::Create(_) if lacks_claims => Round::PodsAndClaims(number),
            Action::Create(_) => Round::Pods(number),
            _ if lacks_claims => Round::Claims,
            _ => Round::Repairs,
        }
    }
}
