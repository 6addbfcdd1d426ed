//! The revisions that a set's pods are made from.

use std::collections::BTreeMap;

use oarsman_core::pods::revisions::RevisionTemplate;

pub struct Revisions {
    /// For the pods that a rollout has not reached.
    pub current: RevisionTemplate,
    /// The set's template.
    pub update: RevisionTemplate,
    /// By ordinal, the revision that the last pod had, for those below the partition.
    pub held: BTreeMap<u32, RevisionTemplate>,
    /// Of all the set's revisions.
    pub names: Vec<String>,
    /// How many names were taken by other revisions. It goes into the hash.
    pub collisions: i32,
}
