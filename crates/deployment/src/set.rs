//! A ReplicaSet, as far as its Deployment reads it.

use oarsman_core::controller::{Membership, Owner};
use oarsman_core::object::{Conditions, Template};
use serde::Deserialize;

use crate::annotations::{DESIRED_REPLICAS, REVISION, number};
use crate::deployment::Deployment;

pub type ReplicaSet = Owner<Spec, Status>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub template: Template,
    pub replicas: i32,
    #[serde(default)]
    pub min_ready_seconds: i32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    pub terminating_replicas: Option<i32>,
    pub conditions: Conditions,
}

pub fn membership(deployment: &Deployment, set: &ReplicaSet) -> Membership {
    if deployment.spec.selector.matches(&set.meta.labels) {
        Membership::Member
    } else {
        Membership::Stranger
    }
}

/// One that is missing or invalid counts as 0.
pub fn revision(set: &ReplicaSet) -> i64 {
    number(&set.annotations, REVISION).unwrap_or(0)
}

/// The Deployment's replicas when it last resized this set.
pub fn desired_replicas(set: &ReplicaSet) -> Option<i64> {
    number(&set.annotations, DESIRED_REPLICAS)
}

/// Whether its status is about its present spec.
pub fn is_observed(set: &ReplicaSet) -> bool {
    set.status.observed_generation >= set.meta.generation
}
