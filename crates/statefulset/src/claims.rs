//! PersistentVolumeClaims. The controller never deletes one: it sets the owners, and the garbage collector acts.

use std::collections::HashSet;
use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::internal::defaults::drop_nulls;
use oarsman_core::internal::{Cached, Interner, Meta, OwnerRef, Pod};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::roster::Roster;
use crate::set::{Retention, StatefulSet, pod_name, split_ordinal};

#[derive(Debug)]
pub struct Claim {
    pub meta: Meta,
    owners: Vec<OwnerRef>,
}

/// Finds a claim of the set's namespace by name.
pub type Claims<'a> = &'a (dyn Fn(&str) -> Option<Arc<Claim>> + Sync);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimTemplate {
    metadata: TemplateMeta,
    #[serde(default)]
    spec: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TemplateMeta {
    #[serde(default)]
    name: String,
    #[serde(default)]
    labels: Map<String, Value>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// The owner references that a claim should have instead of its present ones.
#[derive(Debug)]
pub struct OwnerFix {
    pub claim: Arc<Claim>,
    /// The name of the pod that it is for.
    pub pod: String,
    pub owners: Vec<OwnerRef>,
}

/// Which owner a pod's claims should have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeper {
    Nobody,
    Set,
    Pod,
}

impl Cached for Claim {
    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Raw {
            metadata: Owners,
        }
        #[derive(Deserialize)]
        struct Owners {
            #[serde(default, rename = "ownerReferences")]
            owners: Vec<OwnerRef>,
        }
        let raw: Raw = serde_json::from_slice(json)?;
        Ok(Self { meta: Meta::decode(json, interner)?, owners: raw.metadata.owners })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Claim {
    pub fn is_owned_by(&self, set: &StatefulSet) -> bool {
        self.owners.iter().any(|owner| owner.uid == set.meta.uid)
    }

    pub fn is_owned_by_pod(&self, name: &str) -> bool {
        self.owners.iter().any(|owner| owner.is_a(&ResourceType::POD) && *owner.name == *name)
    }
}

impl ClaimTemplate {
    /// The server accepts templates of one name, but no pod with two such volumes.
    pub fn last_of_each_name<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Self>, D::Error> {
        let (mut templates, mut seen) = (Vec::<Self>::deserialize(list)?, HashSet::new());
        templates.reverse();
        templates.retain(|one| seen.insert(one.volume().to_owned()));
        templates.reverse();
        Ok(templates)
    }

    pub fn volume(&self) -> &str {
        &self.metadata.name
    }

    pub fn claim_name(&self, set: &StatefulSet, ordinal: u32) -> String {
        format!("{}-{}", self.volume(), pod_name(set, ordinal))
    }

    pub fn to_json(&self, set: &StatefulSet, ordinal: u32) -> String {
        let mut metadata = self.metadata.clone();
        metadata.name = self.claim_name(set, ordinal);
        metadata.labels.extend(set.spec.selector.match_labels.iter().map(|(key, value)| (key.clone(), json!(value))));
        metadata.other.insert("namespace".into(), set.meta.key.namespace().into());
        let mut claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": self.spec});
        drop_nulls(&mut claim);
        claim.to_string()
    }
}

impl Keeper {
    pub fn of(set: &StatefulSet, ordinal: u32) -> Self {
        let retention = &set.spec.retention;
        match (retention.when_scaled, retention.when_deleted) {
            (Retention::Delete, _) if !set.spec.range().contains(&ordinal) => Self::Pod,
            (_, Retention::Delete) => Self::Set,
            _ => Self::Nobody,
        }
    }
}

/// Compares the claim's owners with the policy. Claims that are not ours to manage are added to `conflicts`.
pub fn owner_fix(
    set: &StatefulSet,
    pod: &Arc<Pod>,
    claim: Arc<Claim>,
    keeper: Keeper,
    conflicts: &mut Vec<String>,
) -> Option<OwnerFix> {
    if claim.owners.is_empty() && keeper == Keeper::Nobody {
        return None;
    }
    let ours = [(&set.meta, ResourceType::STATEFUL_SET), (&pod.meta, ResourceType::POD)];
    let namesake = |owner: &OwnerRef| ours.iter().find(|(meta, kind)| owner.is_a(kind) && *owner.name == *meta.name());
    if claim.owners.iter().any(|owner| namesake(owner).is_some_and(|(meta, _)| meta.uid != owner.uid)) {
        conflicts.push(claim.meta.name().into());
        return None;
    }
    let (present, mut owners): (Vec<_>, Vec<_>) =
        claim.owners.iter().cloned().partition(|owner| namesake(owner).is_some());
    let foreign = owners.iter().any(OwnerRef::is_controller);
    if foreign && [set.spec.retention.when_deleted, set.spec.retention.when_scaled].contains(&Retention::Delete) {
        conflicts.push(claim.meta.name().into());
    }
    let wanted = match keeper {
        Keeper::Set if !foreign => Some(set.meta.as_controller(&ours[0].1)),
        Keeper::Pod if !foreign => Some(pod.meta.as_controller(&ours[1].1)),
        _ => None,
    };
    let essence = |owner: &OwnerRef| (owner.uid.clone(), owner.is_controller());
    if present.iter().map(essence).eq(wanted.iter().map(essence)) {
        return None;
    }
    owners.extend(wanted);
    Some(OwnerFix { claim, pod: pod.name().into(), owners })
}

/// Under `whenDeleted: Retain`, frees a claim that the set still owns and that no pod's fix would reach.
pub fn disown(roster: &Roster, claim: &Arc<Claim>) -> Option<OwnerFix> {
    let (set, name) = (roster.set, claim.meta.name());
    if set.spec.retention.when_deleted == Retention::Delete || claim.meta.deleted.is_some() {
        return None;
    }
    let ordinal = split_ordinal(name)?.1.parse().ok()?;
    let has_pod = roster.in_range.contains_key(&ordinal) || roster.condemned.contains_key(&ordinal);
    let is_ours = set.spec.volume_claim_templates.iter().any(|one| one.claim_name(set, ordinal) == name);
    let owners = claim.owners.iter().filter(|owner| owner.uid != set.meta.uid).cloned().collect();
    (is_ours && !has_pod).then(|| OwnerFix { claim: claim.clone(), pod: pod_name(set, ordinal), owners })
}
