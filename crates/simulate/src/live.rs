//! Asking a cluster what runs now, and what it would make of each workload of the input. Nothing is stored there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiError, Client, ObjectKey, PatchKind, Request, ResourceType, Verb};
use serde_json::{Value, json};

use crate::claims::storage_classes;
use crate::error::Error;
use crate::helm;
use crate::kind::Kind;
use crate::manifest::{LAST_APPLIED, Manifest, limit_ranges, treat_as_ours};
use crate::removals::{drop_owned_fields, null_dropped_fields};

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
        self.workloads
            .contains_key(&(manifest.resource.clone(), manifest.key.clone()))
    }

    /// The UIDs of all that it has.
    pub fn uids(&self) -> &HashSet<String> {
        &self.uids
    }

    /// The server takes no dry run in a namespace that does not exist.
    pub fn lacks_the_namespace_of(&self, manifest: &Manifest) -> bool {
        self.missing_namespaces.contains(manifest.key.namespace())
    }

    /// Sends a workload as a dry run, and gives it the result.
    pub async fn ask(&self, client: &Client, manifest: &mut Manifest) -> Result<(), Error> {
        let stored = self.workloads.get(&(manifest.resource.clone(), manifest.key.clone()));
        let mut request = match stored {
            Some(stored) => update(manifest, stored),
            None => Request::create(&manifest.resource, &manifest.key, manifest.body.to_string()),
        };
        request.is_strict = true;
        match client.call(request.as_dry_run()).await {
            Ok(answer) => manifest.take_answer(answer, stored),
            // A hook, whose namesake Helm would delete first. The server says this last, so it has no other objection.
            Err(ApiError::AlreadyExists(_)) => manifest.decode(),
            Err(ApiError::Forbidden(status))
                if status.message.contains(" cannot ") && status.message.contains("User ") =>
            {
                Err(Error::MayNotDryRun(status.message.clone()))
            }
            Err(error) if error.status().is_none() => Err(error.into()),
            Err(error) => Err(manifest.refused(&error)),
        }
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

/// As whoever deploys it would send it, which is the manager that owns most of it.
fn update(manifest: &Manifest, stored: &Value) -> Request {
    let Manifest {
        resource, key, body, ..
    } = manifest;
    let entries = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut entries: Vec<_> = entries.filter(|entry| entry["subresource"] != "status").collect();
    entries.sort_by_cached_key(|entry| entry["fieldsV1"]["f:spec"].to_string().len());
    let deployer = entries.pop().unwrap_or(&Value::Null);
    if deployer["operation"] == "Apply" {
        let mut request = Request::new(Verb::Patch(PatchKind::ForcedApply), resource, key, body.to_string());
        request.field_manager = deployer["manager"].as_str().map(String::from);
        return request;
    }
    let mut patch = body.clone();
    if let Some(spec) = patch.get_mut("spec") {
        let others: Vec<_> = entries.iter().map(|entry| &entry["fieldsV1"]["f:spec"]).collect();
        drop_owned_fields(spec, &deployer["fieldsV1"]["f:spec"], &others);
    }
    let recorded = stored["metadata"]["annotations"][LAST_APPLIED].as_str();
    if let Some(applied) = recorded.and_then(|json| serde_json::from_str(json).ok()) {
        null_dropped_fields(&mut patch, &applied);
    }
    Request::strategic_patch(resource, key, &patch)
}
