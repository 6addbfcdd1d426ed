//! What one sync does to a set's pods and claims.

use std::collections::BTreeSet;
use std::sync::Arc;

use oarsman_core::controller::Event;
use oarsman_core::object::Time;
use oarsman_core::pods::{Pod, resize};

use crate::hold::Hold;
use crate::retention::OwnerFix;
use crate::step::Step;

/// The lists are sent in this order. Condemned pods come first, since
/// their share of a quota may be what the missing ones need.
#[derive(Default)]
pub struct PodWork {
    /// Claims that the set lets go of. No delete depends on these, so their failure ends nothing.
    pub freed_claims: Vec<OwnerFix>,
    pub condemned_claims: Vec<OwnerFix>,
    /// Pods outside the range of ordinals.
    pub condemned: Vec<Arc<Pod>>,
    pub claims: Vec<OwnerFix>,
    pub steps: Vec<Step>,
    /// Deleted so that they return on the update revision.
    pub outdated: Vec<Arc<Pod>>,
    pub resizes: Vec<resize::Step>,
    /// The names of the pods that own a claim, or will once their claims are fixed. Deleting one deletes data.
    pub claim_owners: BTreeSet<String>,
    /// Whether `steps` create the first pods of a revision under `Recreate`.
    pub starts_new_version: bool,
    /// Whether `outdated` is a stuck pod, taken out of turn.
    pub out_of_turn: bool,
    /// The name of the pod that has been stuck for as long as the option allows.
    pub stuck_too_long: Option<String>,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
    /// Claims whose retention cannot be managed.
    pub conflicts: Vec<String>,
    /// The first claim that another set has a right to, and that set's name.
    pub shared: Option<(String, String)>,
    /// Of invalid options, and of pods that it waits for and that should have stopped by now.
    pub warnings: Vec<Event>,
}

impl PodWork {
    pub fn shared_claim(&self) -> Option<String> {
        let (claim, rival) = self.shared.as_ref()?;
        Some(format!(
            "The claim {claim} belongs to the StatefulSet {rival} too, so no retention policy deletes it; rename one of the sets"
        ))
    }
}
