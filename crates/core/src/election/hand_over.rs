//! What a leader that steps down leaves on its Lease, so that a warm standby can act at once.
//!
//! The leader writes it only when its caches show all its own writes. A standby whose caches have come as far then knows
//! what the leader would have known, had it gone on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lease::Lease;
use crate::object::{ResourceType, Version};

/// The annotation of the Lease that holds a [`Note`], in JSON.
const ANNOTATION: &str = "oarsman-hand-over";

/// The version of the last change that a leader saw, for each resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastVersions(BTreeMap<String, String>);

#[derive(Serialize, Deserialize)]
struct Note {
    /// The `renewTime` of the release. A later leader may leave the annotation as it is, but not that.
    released: String,
    versions: LastVersions,
}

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

    /// Those of the leader that has released `lease`, if it left any.
    pub(super) fn left_on(lease: &Lease) -> Option<Self> {
        let note: Note = serde_json::from_str(lease.metadata.annotations.get(ANNOTATION)?).ok()?;
        let is_current = lease.spec.holder_identity.is_empty() && lease.spec.renew_time == Some(note.released);
        is_current.then_some(note.versions)
    }

    /// `lease` must already hold the record of its release.
    pub(super) fn leave_on(&self, lease: &mut Lease) {
        let note = Note {
            released: lease.spec.renew_time.clone().unwrap_or_default(),
            versions: self.clone(),
        };
        if let Ok(text) = serde_json::to_string(&note) {
            lease.metadata.annotations.insert(ANNOTATION.into(), text);
        }
    }
}

fn name_of(resource: &ResourceType) -> String {
    format!("{}/{}", resource.api_version(), resource.plural())
}
