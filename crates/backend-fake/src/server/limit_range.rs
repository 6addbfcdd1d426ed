//! The requests and limits that a LimitRange gives to containers that name none. Its bounds are not enforced.

use oarsman_core::ResourceType;
use serde_json::{Value, json};

use super::State;
use super::store::Id;
use crate::json::{each, fill, items};

/// For each list of a container's resources, the fields of a LimitRange that fill it. The first that has a value counts.
const SOURCES: [(&str, &[&str]); 2] = [
    ("limits", &["default", "max"]),
    ("requests", &["defaultRequest", "default", "max", "min"]),
];

impl State {
    pub(super) fn apply_limit_ranges(&self, id: &Id, pod: &mut Value) {
        let Some(spec) = pod.get_mut("spec").filter(|_| id.0 == ResourceType::POD) else {
            return;
        };
        let ranges = ResourceType::namespaced("v1", "LimitRange", "limitranges");
        for (_, range) in self.store.scan(&ranges, id.1.namespace()) {
            let range = range.value();
            for limit in items(&range, "/spec/limits")
                .iter()
                .filter(|limit| limit["type"] == "Container")
            {
                for list in ["containers", "initContainers"] {
                    for resources in each(spec, list).filter_map(|container| container.get_mut("resources")) {
                        fill_from(resources, limit);
                    }
                }
            }
        }
    }
}

fn fill_from(resources: &mut Value, limit: &Value) {
    for (list, fields) in SOURCES {
        for defaults in fields.iter().filter_map(|field| limit.get(field)) {
            fill(resources, json!({list: {}}));
            if let Some(values) = resources.get_mut(list) {
                fill(values, defaults.clone());
            }
        }
    }
}
