//! From a revision's template to the pod of one ordinal.

use oarsman_core::object::Meta;
use oarsman_core::pods::PodDraft;
use oarsman_core::pods::revisions::RevisionTemplate;
use serde_json::{Value, json};

use crate::set::{INDEX_LABEL, NAME_LABEL, REVISION_LABEL, StatefulSet};

/// What a pod has of its set, whatever its revision.
pub struct PodMaker {
    set: Meta,
    service: String,
    /// The name of each volume that has a claim, and what the names of those claims begin with.
    claims: Vec<(String, String)>,
}

impl PodMaker {
    pub fn of(set: &StatefulSet) -> Self {
        let templates = set.spec.volume_claim_templates.iter();
        Self {
            set: set.meta.clone(),
            service: set.spec.service_name.clone(),
            claims: templates
                .map(|one| (one.volume().into(), one.claim_prefix(set.meta.name())))
                .collect(),
        }
    }

    pub fn draft(&self, revision: &RevisionTemplate, ordinal: u32) -> Result<PodDraft, serde_json::Error> {
        let name = format!("{}-{ordinal}", self.set.name());
        let mut draft = PodDraft::new(&revision.decode()?, &self.set);
        draft.labels.insert(NAME_LABEL.into(), name.clone());
        draft.labels.insert(INDEX_LABEL.into(), ordinal.to_string());
        draft.labels.insert(REVISION_LABEL.into(), revision.name.clone());
        draft.spec.insert("hostname".into(), json!(name));
        draft.spec.insert("subdomain".into(), json!(self.service));
        if self.claims.is_empty() {
            return Ok(draft);
        }
        let mut volumes = Vec::new();
        for (volume, prefix) in &self.claims {
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": format!("{prefix}{ordinal}")}}));
        }
        for volume in draft
            .spec
            .get("volumes")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
        {
            if self.claims.iter().all(|(name, _)| volume["name"] != *name) {
                volumes.push(volume.clone());
            }
        }
        draft.spec.insert("volumes".into(), volumes.into());
        Ok(draft)
    }
}
