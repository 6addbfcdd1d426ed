//! From a revision's template to the pod of one ordinal.

use oarsman_core::ResourceType;
use oarsman_core::pods::PodDraft;
use serde_json::{Value, json};

use crate::revision::Blueprint;
use crate::set::{INDEX_LABEL, NAME_LABEL, REVISION_LABEL, StatefulSet, pod_name};

pub fn pod_json(set: &StatefulSet, revision: &Blueprint, ordinal: u32) -> Result<String, serde_json::Error> {
    let name = pod_name(set, ordinal);
    let mut draft = PodDraft::new(&revision.template()?, &set.meta)?;
    draft.labels.insert(NAME_LABEL.into(), name.clone());
    draft.labels.insert(INDEX_LABEL.into(), ordinal.to_string());
    draft.labels.insert(REVISION_LABEL.into(), revision.name.clone());
    draft.spec.insert("hostname".into(), json!(name));
    draft.spec.insert("subdomain".into(), json!(set.spec.service_name));

    let templates = &set.spec.volume_claim_templates;
    if !templates.is_empty() {
        let mut volumes = Vec::new();
        for template in templates {
            let claim = template.claim_name(set.meta.name(), ordinal);
            volumes.push(json!({"name": template.volume(), "persistentVolumeClaim": {"claimName": claim}}));
        }
        for volume in draft
            .spec
            .get("volumes")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
        {
            if templates.iter().all(|template| volume["name"] != template.volume()) {
                volumes.push(volume.clone());
            }
        }
        draft.spec.insert("volumes".into(), volumes.into());
    }
    Ok(draft.to_json(
        &set.meta.key.sibling(name),
        &set.meta.as_controller(&ResourceType::STATEFUL_SET),
    ))
}
