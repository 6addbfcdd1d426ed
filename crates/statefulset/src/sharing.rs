//! Claims that two sets could both take for their own.
//!
//! A claim is named `<template>-<set>-<ordinal>`, so `data-db` of the set `w` and `data` of the set `db-w` both come to
//! `data-db-w-0`. Neither set may own such a claim, or deleting the one would delete the other's data.

use std::sync::Arc;

use oarsman_core::ObjectKey;
use oarsman_core::cache::Cache;
use oarsman_core::object::Labels;

use crate::claims::Claim;
use crate::set::{StatefulSet, split_ordinal};

/// The other sets whose names end the names of a set's claims.
#[derive(Default)]
pub struct Namesakes(Vec<Arc<StatefulSet>>);

/// The sets that could have a claim of this name, less its ordinal.
pub fn sets_named_in<'a>(stem: &'a str, near: &'a ObjectKey) -> impl Iterator<Item = ObjectKey> {
    stem.match_indices('-').map(|(dash, _)| near.sibling(&stem[dash + 1..]))
}

/// The other sets that could have a claim with the name of one of this set's.
pub fn possible_namesakes(set: &StatefulSet) -> Vec<ObjectKey> {
    let mut keys = Vec::new();
    for template in &set.spec.volume_claim_templates {
        let stem = format!("{}-{}", template.volume(), set.meta.name());
        keys.extend(sets_named_in(&stem, &set.meta.key).filter(|key| *key != set.meta.key));
    }
    keys
}

impl Namesakes {
    pub fn of(set: &StatefulSet, sets: &Cache<StatefulSet>) -> Self {
        Self(possible_namesakes(set).iter().filter_map(|key| sets.get(key)).collect())
    }

    /// Whether another set has any right to this claim of `set`, now or once it is scaled up.
    pub fn may_want(&self, set: &StatefulSet, claim: &Claim) -> bool {
        let name = claim.meta.name();
        let derives = |other: &Arc<StatefulSet>| {
            let mut templates = other.spec.volume_claim_templates.iter();
            let digits = split_ordinal(name).map_or("", |(_, digits)| digits);
            templates.any(|one| name.strip_suffix(digits) == Some(&one.claim_prefix(other.meta.name())))
        };
        self.0.iter().any(derives) || self.rival_for(set, claim).is_some()
    }

    /// The name of another set that uses this claim of `set`, or that it seems to have been made for.
    pub fn rival_for(&self, set: &StatefulSet, claim: &Claim) -> Option<&str> {
        let name = claim.meta.name();
        let labels = &claim.meta.labels;
        let (stem, digits) = split_ordinal(name)?;
        let ordinal = digits.parse().ok()?;
        let rival = self.0.iter().find(|other| {
            let mut templates = other.spec.volume_claim_templates.iter();
            if templates.any(|one| one.claim_name(other.meta.name(), ordinal) == name) {
                return other.spec.range().contains(&ordinal) || would_label(other, labels);
            }
            // A set that was made again with other templates may yet want it back.
            stem.ends_with(&format!("-{}", other.meta.name()))
                && would_label(other, labels)
                && !would_label(set, labels)
        })?;
        Some(rival.meta.name())
    }
}

/// Whether a claim with these labels could have been made for `set`, which gives its claims its selector's.
fn would_label(set: &StatefulSet, labels: &Labels) -> bool {
    let mut wanted = set.spec.selector.match_labels.iter();
    wanted.all(|(key, value)| labels.get(key) == Some(value))
}
