//! What runs on a cluster now, as the start of a simulation.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};
use serde_json::{Value, json};

use crate::claims::storage_classes;
use crate::helm;
use crate::kind::Kind;
use crate::manifest::{Manifest, limit_ranges, treat_as_ours};

/// What a simulation starts from.
#[derive(Default)]
pub struct Live {
    /// Each after its owner.
    objects: Vec<(ResourceType, Value)>,
    uids: HashSet<String>,
    workloads: BTreeMap<(ResourceType, ObjectKey), Value>,
    missing_namespaces: BTreeSet<String>,
}

impl Live {
    /// Reads those of the workloads that exist, and all that bears on them.
    pub async fn read(client: &Client, manifests: &[&Manifest]) -> Result<Self, ApiError> {
        let mut live = Self::default();
        let workloads: Vec<_> = manifests.iter().filter(|manifest| manifest.kind.is_some()).collect();
        for manifest in workloads.iter().filter(|manifest| !helm::is_hook(manifest)) {
            let id = (manifest.resource.clone(), manifest.key.clone());
            let is_new = !manifest.key.name().is_empty() && !live.workloads.contains_key(&id);
            if is_new && let Some(stored) = client.get::<Value>(&id.0, &id.1).await? {
                live.add(&id.0, stored.clone());
                live.workloads.insert(id, stored);
            }
        }
        let namespaces: BTreeSet<_> = workloads.iter().map(|manifest| manifest.key.namespace()).collect();
        for namespace in namespaces {
            live.read_namespace(client, namespace).await?;
        }
        if workloads.iter().any(|manifest| manifest.kind == Some(Kind::DaemonSet)) {
            live.add_all(client, &ResourceType::NODE, "").await?;
        }
        // Without them, every class lets its claims grow.
        let _ = live.add_all(client, &storage_classes(), "").await;
        Ok(live)
    }

    pub fn has(&self, manifest: &Manifest) -> bool {
        self.stored(manifest).is_some()
    }

    /// The UIDs of all that it has.
    pub fn uids(&self) -> &HashSet<String> {
        &self.uids
    }

    /// The server takes no dry run in a namespace that does not exist.
    pub fn lacks_the_namespace_of(&self, manifest: &Manifest) -> bool {
        self.missing_namespaces.contains(manifest.key.namespace())
    }

    pub fn stored(&self, manifest: &Manifest) -> Option<&Value> {
        self.workloads.get(&(manifest.resource.clone(), manifest.key.clone()))
    }

    /// A warning for each quota that bears on pods, and is not simulated.
    pub fn ignored_quotas(&self) -> impl Iterator<Item = String> {
        let quotas = self
            .objects
            .iter()
            .filter(|(resource, _)| *resource == ResourceType::RESOURCE_QUOTA);
        let has_scopes = |spec: &Value| !spec["scopes"].is_null() || !spec["scopeSelector"].is_null();
        quotas
            .filter(move |(_, quota)| has_scopes(&quota["spec"]))
            .map(|(_, quota)| {
                let name = quota["metadata"]["name"].as_str().unwrap_or_default();
                format!("Warning: the ResourceQuota {name} is ignored, since scopes are not simulated")
            })
    }

    pub fn load_into(&self, server: &FakeServer) {
        for (resource, object) in &self.objects {
            server.load(resource, object.clone());
        }
    }

    async fn read_namespace(&mut self, client: &Client, name: &str) -> Result<(), ApiError> {
        match client.get(&ResourceType::NAMESPACE, &ObjectKey::new("", name)).await {
            Ok(Some(namespace)) => self.add(&ResourceType::NAMESPACE, namespace),
            Ok(None) => _ = self.missing_namespaces.insert(name.into()),
            Err(ApiError::Forbidden(_)) => {}
            Err(error) => return Err(error),
        }
        let has_quota = self.add_all(client, &ResourceType::RESOURCE_QUOTA, name).await? > 0;
        self.add_all(client, &limit_ranges(), name).await?;
        for resource in [
            ResourceType::REPLICA_SET,
            ResourceType::CONTROLLER_REVISION,
            ResourceType::POD,
        ] {
            for mut object in client.list::<Value>(&resource, name, None).await? {
                let controller = owners(&object).iter().find(|owner| owner["controller"] == true);
                let is_ours = controller.is_some_and(|owner| self.is_known(owner));
                if is_ours || controller.is_none() && resource != ResourceType::REPLICA_SET {
                    self.add(&resource, object);
                } else if resource == ResourceType::POD && has_quota {
                    // It only takes up room, and nobody may adopt it.
                    object["metadata"]["labels"] = json!({});
                    object["metadata"]["finalizers"] = json!([]);
                    self.add(&resource, object);
                }
            }
        }
        self.add_all(client, &ResourceType::PERSISTENT_VOLUME_CLAIM, name)
            .await
            .map(drop)
    }

    /// Returns how many there are.
    async fn add_all(&mut self, client: &Client, resource: &ResourceType, namespace: &str) -> Result<usize, ApiError> {
        let objects: Vec<Value> = client.list(resource, namespace, None).await?;
        let count = objects.len();
        for object in objects {
            self.add(resource, object);
        }
        Ok(count)
    }

    /// Takes away what would tie it to things that are not simulated.
    fn add(&mut self, resource: &ResourceType, mut object: Value) {
        let Some(uid) = object["metadata"]["uid"].as_str() else {
            return;
        };
        self.uids.insert(uid.into());
        let kept: Vec<_> = owners(&object)
            .iter()
            .filter(|owner| self.is_known(owner))
            .cloned()
            .collect();
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = resource.kind().into();
        object["metadata"]["ownerReferences"] = kept.into();
        object["metadata"]["managedFields"] = Value::Null;
        if *resource == ResourceType::PERSISTENT_VOLUME_CLAIM {
            object["metadata"]["finalizers"] = Value::Null;
        }
        if *resource == ResourceType::CRON_JOB {
            // Its past runs are no part of the answer.
            object["status"] = json!({});
            object["metadata"]["creationTimestamp"] = json!(oarsman_core::Clock::system().now().whole_seconds());
        }
        oarsman_core::object::drop_nulls(&mut object);
        treat_as_ours(&mut object, resource);
        self.objects.push((resource.clone(), object));
    }

    fn is_known(&self, owner: &Value) -> bool {
        owner["uid"].as_str().is_some_and(|uid| self.uids.contains(uid))
    }
}

fn owners(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"]
        .as_array()
        .map_or(&[], Vec::as_slice)
}
