//! Who should own a claim. The controller never deletes one: it sets the owners, and the garbage collector acts.

use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::object::OwnerRef;
use oarsman_core::pods::Pod;

use crate::claims::Claim;
use crate::ordinals::PodsByOrdinal;
use crate::set::{Retention, StatefulSet, pod_name, split_ordinal};
use crate::sharing::Namesakes;

/// The owner references that a claim should have instead of its present ones.
#[derive(Debug)]
pub struct OwnerFix {
    pub claim: Arc<Claim>,
    /// The name of the pod that it is for.
    pub pod: String,
    pub owners: Vec<OwnerRef>,
    /// Which of them is the set's or its pod's.
    pub owner: ClaimOwner,
}

/// With whose deletion a pod's claims should go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimOwner {
    Nobody,
    Set,
    Pod,
}

impl ClaimOwner {
    pub fn of(set: &StatefulSet, ordinal: u32) -> Self {
        let retention = &set.spec.retention;
        if retention.when_scaled == Retention::Delete && !set.spec.range().contains(&ordinal) {
            return Self::Pod;
        }
        if retention.when_deleted == Retention::Delete {
            Self::Set
        } else {
            Self::Nobody
        }
    }
}

/// Compares the claim's owners with the policy. Claims that are not ours to manage are added to `conflicts`.
pub fn owner_fix(
    set: &StatefulSet,
    pod: &Pod,
    claim: Arc<Claim>,
    owner: ClaimOwner,
    conflicts: &mut Vec<String>,
) -> Option<OwnerFix> {
    if claim.owners.is_empty() && owner == ClaimOwner::Nobody {
        return None;
    }
    let to_set = set.meta.as_controller(&ResourceType::STATEFUL_SET);
    let to_pod = pod.meta.as_controller(&ResourceType::POD);
    let mut ours = Vec::new();
    let mut others = Vec::new();
    for reference in &claim.owners {
        let namesake = if reference.is_a(&ResourceType::STATEFUL_SET) && reference.name == to_set.name {
            &to_set
        } else if reference.is_a(&ResourceType::POD) && reference.name == to_pod.name {
            &to_pod
        } else {
            others.push(reference.clone());
            continue;
        };
        // An earlier set or pod of the same name owns it, so the garbage collector is about to delete it.
        if namesake.uid != reference.uid {
            conflicts.push(claim.meta.name().into());
            return None;
        }
        ours.push(reference);
    }

    let has_other_controller = others.iter().any(OwnerRef::is_controller);
    let retention = &set.spec.retention;
    if has_other_controller
        && (retention.when_deleted == Retention::Delete || retention.when_scaled == Retention::Delete)
    {
        conflicts.push(claim.meta.name().into());
    }
    let wanted = match owner {
        ClaimOwner::Set if !has_other_controller => Some(to_set),
        ClaimOwner::Pod if !has_other_controller => Some(to_pod),
        _ => None,
    };
    let is_right = match (&ours[..], &wanted) {
        ([], None) => true,
        ([present], Some(wanted)) => present.uid == wanted.uid && present.is_controller(),
        _ => false,
    };
    if is_right {
        return None;
    }
    let owner = if wanted.is_some() { owner } else { ClaimOwner::Nobody };
    others.extend(wanted);
    Some(OwnerFix {
        claim,
        pod: pod.name().into(),
        owners: others,
        owner,
    })
}

/// Frees a claim that the set should not own, and that no pod's fix would reach.
pub fn disown(pods: &PodsByOrdinal, claim: &Arc<Claim>, namesakes: &Namesakes) -> Option<OwnerFix> {
    let set = pods.set;
    let should_own = set.spec.retention.when_deleted == Retention::Delete && namesakes.rival_for(set, claim).is_none();
    if should_own || claim.meta.deleted.is_some() {
        return None;
    }
    let name = claim.meta.name();
    let (_, digits) = split_ordinal(name)?;
    let ordinal = digits.parse().ok()?;
    let has_pod = pods.in_range.contains_key(&ordinal) || pods.condemned.contains_key(&ordinal);
    let is_ours = set
        .spec
        .volume_claim_templates
        .iter()
        .any(|one| one.claim_name(set.meta.name(), ordinal) == name);
    if has_pod || !is_ours {
        return None;
    }
    let owners = claim
        .owners
        .iter()
        .filter(|owner| owner.uid != set.meta.uid)
        .cloned()
        .collect();
    Some(OwnerFix {
        claim: claim.clone(),
        pod: pod_name(set, ordinal),
        owners,
        owner: ClaimOwner::Nobody,
    })
}

#[cfg(test)]
mod tests {
    use oarsman_core::fixture;
    use oarsman_core::pods::Phase;
    use serde_json::{Value, json};

    use super::*;

    /// `set`, `pod` and `other` are controllers, `old-set` is an earlier namesake, and `plain` is no controller.
    fn reference(who: &str) -> Value {
        let (api_version, kind, name) = match who {
            "set" | "old-set" => ("apps/v1", "StatefulSet", "set"),
            "pod" => ("v1", "Pod", "pod"),
            other => ("v1", "ConfigMap", other),
        };
        json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": who, "controller": who != "plain"})
    }

    /// The UIDs that the claim's owners are changed to, if they are, and whether there is a conflict.
    fn check(present: &[&str], owner: ClaimOwner) -> (Option<String>, bool) {
        let spec = json!({
            "replicas": 1, "selector": {}, "template": {},
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        });
        let set = fixture::decode(&json!({"metadata": {"name": "set", "uid": "set"}, "spec": spec}));
        let references: Vec<_> = present.iter().copied().map(reference).collect();
        let claim = Arc::new(fixture::decode(&json!({"metadata": {"ownerReferences": references}})));
        let mut conflicts = Vec::new();
        let fix = owner_fix(&set, &fixture::pod("pod", Phase::Running), claim, owner, &mut conflicts);
        let uids = |fix: OwnerFix| fix.owners.iter().map(|owner| &*owner.uid).collect::<Vec<_>>().join(" ");
        (fix.map(uids), !conflicts.is_empty())
    }

    #[test]
    fn a_claim_gets_the_one_owner_that_the_policy_names_and_keeps_those_of_others() {
        for (present, owner, changed_to) in [
            (&[][..], ClaimOwner::Nobody, None),
            (&[], ClaimOwner::Set, Some("set")),
            (&["set"], ClaimOwner::Set, None),
            (&["set", "plain"], ClaimOwner::Pod, Some("plain pod")),
            (&["pod", "plain"], ClaimOwner::Nobody, Some("plain")),
        ] {
            assert_eq!(
                check(present, owner),
                (changed_to.map(str::to_owned), false),
                "{present:?} {owner:?}"
            );
        }
    }

    #[test]
    fn a_claim_that_another_controls_is_let_go_and_reported() {
        assert_eq!(check(&["other"], ClaimOwner::Set), (None, true));
        assert_eq!(check(&["other", "set"], ClaimOwner::Set), (Some("other".into()), true));
    }

    #[test]
    fn a_claim_of_an_earlier_namesake_is_left_alone() {
        assert_eq!(check(&["old-set"], ClaimOwner::Set), (None, true));
    }
}
