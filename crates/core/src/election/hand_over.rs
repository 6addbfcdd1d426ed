//! What a leader that steps down leaves on its Lease, so that a warm standby can act at once.
//!
//! The leader writes it only when its caches show all its own writes. A standby whose caches have come as far then knows
//! what the leader would have known, had it gone on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lease::Lease;
use crate::object::{ResourceType, Version};

/// The annotation of the Lease that holds the [`LastVersions`], in JSON, from a release until the next claim.
const ANNOTATION: &str = "oarsman-hand-over";

/// The version of the last change that a leader saw, for each resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastVersions(BTreeMap<String, String>);

impl LastVersions {
    /// Keeps the later one, if two caches hold the same resource.
    pub fn insert(&mut self, resource: &ResourceType, version: Version) {
        let latest = version.max(self.get(resource).unwrap_or_default());
        self.0.insert(name_of(resource), latest.to_string());
    }

    pub fn get(&self, resource: &ResourceType) -> Option<Version> {
        let version = Version::parse(self.0.get(&name_of(resource))?);
        (version != Version::default()).then_some(version)
    }

    /// Takes those that the last leader has left off a Lease that is about to be claimed.
    pub(super) fn take_from(lease: &mut Lease) -> Option<Self> {
        serde_json::from_str(&lease.metadata.annotations.remove(ANNOTATION)?).ok()
    }

    pub(super) fn leave_on(&self, lease: &mut Lease) {
        if let Ok(text) = serde_json::to_string(self) {
            lease.metadata.annotations.insert(ANNOTATION.into(), text);
        }
    }
}

fn name_of(resource: &ResourceType) -> String {
    format!("{}/{}", resource.api_version(), resource.plural())
}
