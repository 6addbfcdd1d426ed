//! What CustomResourceDefinitions say. A custom resource with none works too, and has a status subresource.

use oarsman_core::{ObjectKey, ResourceType};
use serde_json::{Value, json};

use super::State;
use crate::json::{items, set, text};
use crate::rules;

fn definitions() -> ResourceType {
    ResourceType::cluster_scoped(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    )
}

/// A real server takes a moment to do this.
pub fn establish(resource: &ResourceType, object: &mut Value) {
    if *resource == definitions() {
        let holds = |kind| json!({"type": kind, "status": "True"});
        let status = json!({
            "acceptedNames": object["spec"]["names"], "conditions": [holds("NamesAccepted"), holds("Established")],
        });
        set(object, &["status"], status);
    }
}

impl State {
    /// Whether status is written apart from the rest.
    pub(super) fn has_status(&self, resource: &ResourceType) -> bool {
        if !rules::is_custom(resource) {
            return rules::has_status(resource);
        }
        let name = format!("{}.{}", resource.plural(), resource.group());
        let Some(definition) = self.store.get(&(definitions(), ObjectKey::new("", name))) else {
            return true;
        };
        let definition = definition.value();
        let mut versions = items(&definition, "/spec/versions").iter();
        versions.any(|version| {
            api_version(&definition, version) == resource.api_version() && version["subresources"]["status"].is_object()
        })
    }

    #[cfg(feature = "kube")]
    pub(super) fn defined_resources(&self) -> Vec<ResourceType> {
        let mut resources = Vec::new();
        for (_, stored) in self.store.scan(&definitions(), "") {
            let definition = stored.value();
            let kind = text(&definition, "/spec/names/kind");
            let plural = text(&definition, "/spec/names/plural");
            let make = match text(&definition, "/spec/scope") {
                "Cluster" => ResourceType::cluster_scoped,
                _ => ResourceType::namespaced,
            };
            let served = items(&definition, "/spec/versions")
                .iter()
                .filter(|version| version["served"] == true);
            resources.extend(served.map(|version| make(&api_version(&definition, version), kind, plural)));
        }
        resources
    }
}

fn api_version(definition: &Value, version: &Value) -> String {
    format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"))
}
