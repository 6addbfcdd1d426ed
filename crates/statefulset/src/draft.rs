//! From a revision's template to the pod of one ordinal.

use oarsman_core::ResourceType;
use serde_json::{Value, json};

use crate::revision::Blueprint;
use crate::set::{INDEX_LABEL, NAME_LABEL, REVISION_LABEL, StatefulSet, pod_name};

pub fn pod_json(set: &StatefulSet, revision: &Blueprint, ordinal: u32) -> Result<String, serde_json::Error> {
    let (mut draft, name) = (revision.template()?.draft(&set.meta)?, pod_name(set, ordinal));
    let identity =
        [(NAME_LABEL, name.clone()), (INDEX_LABEL, ordinal.to_string()), (REVISION_LABEL, revision.name.clone())];
    draft.labels.extend(identity.map(|(label, value)| (label.to_owned(), value)));
    draft.spec.insert("hostname".into(), json!(name));
    draft.spec.insert("subdomain".into(), json!(set.spec.service_name));

    let templates = &set.spec.volume_claim_templates;
    if !templates.is_empty() {
        let claims = templates.iter().map(
            |one| json!({"name": one.volume(), "persistentVolumeClaim": {"claimName": one.claim_name(set, ordinal)}}),
        );
        let others = draft.spec.get("volumes").and_then(Value::as_array).into_iter().flatten();
        let others = others.filter(|volume| templates.iter().all(|template| volume["name"] != template.volume()));
        let volumes = claims.chain(others.cloned()).collect();
        draft.spec.insert("volumes".into(), volumes);
    }
    Ok(draft.to_json(&set.meta.key.sibling(name), &set.meta.as_controller(&ResourceType::STATEFUL_SET)))
}
