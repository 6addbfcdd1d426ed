//! Asking a cluster what it would make of each workload of the input. Nothing is stored there.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_core::object::merge_diff;
use oarsman_core::{ApiError, Client, ObjectKey, PatchKind, Request, ResourceType, Verb};
use serde_json::{Value, json};

use crate::error::Error;
use crate::helm::File;
use crate::live::Live;
use crate::manifest::{Manifest, last_applied};
use crate::merge;
use crate::release::Release;

pub struct DryRun<'a> {
    client: &'a Client,
    live: &'a Live,
    releases: BTreeMap<ObjectKey, Option<Release>>,
    pub warnings: Vec<String>,
}

impl<'a> DryRun<'a> {
    pub fn new(client: &'a Client, live: &'a Live) -> Self {
        Self {
            client,
            live,
            releases: BTreeMap::new(),
            warnings: live.ignored_quotas().collect(),
        }
    }

    /// Gives each workload of the file the server's answer.
    pub async fn check(&mut self, file: &mut File) -> Result<(), Error> {
        for manifest in file.manifests.iter_mut().filter(|manifest| manifest.kind.is_some()) {
            if self.live.lacks_the_namespace_of(manifest) {
                manifest.decode()?;
                let why = "the cluster has no such namespace yet, so it could not check this";
                self.warn(manifest, "metadata.namespace", why);
            } else {
                self.ask(manifest).await?;
                self.try_a_pod(manifest).await;
            }
        }
        if file.origin.is_whole_release() {
            self.warn_of_deletions(file).await;
        }
        Ok(())
    }

    async fn ask(&mut self, manifest: &mut Manifest) -> Result<(), Error> {
        let stored = self.live.stored(manifest);
        let mut request = match stored {
            Some(stored) => self.update(manifest, stored).await,
            None => Request::create(&manifest.resource, &manifest.key, manifest.body.to_string()),
        };
        request.is_strict = true;
        match self.client.call(request.as_dry_run()).await {
            Ok(answer) => manifest.take_answer(answer, stored),
            // A hook, whose namesake Helm would delete first. The server says this last, so it has no other objection.
            Err(ApiError::AlreadyExists(_)) => manifest.decode(),
            Err(ApiError::Forbidden(status)) if lacks_a_right(&status.message) => {
                Err(Error::MayNotDryRun(status.message.clone()))
            }
            Err(error) if error.status().is_none() => Err(error.into()),
            Err(error) => Err(manifest.refused(&error)),
        }
    }

    /// As whoever deploys it would send it, which is the manager that owns most of it.
    async fn update(&mut self, manifest: &Manifest, stored: &Value) -> Request {
        let Manifest {
            resource, key, body, ..
        } = manifest;
        let entries = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
        let entries = entries.filter(|entry| entry["subresource"] != "status");
        let deployer = entries.max_by_key(|entry| entry["fieldsV1"]["f:spec"].to_string().len());
        if let Some(deployer) = deployer.filter(|deployer| deployer["operation"] == "Apply") {
            let mut request = Request::new(Verb::Patch(PatchKind::ForcedApply), resource, key, body.to_string());
            request.field_manager = deployer["manager"].as_str().map(String::from);
            return request;
        }
        let last = match Release::of(stored) {
            Some(release) => self.last_of_helm(manifest, release).await,
            None => last_applied(stored),
        };
        let new = merge::apply(stored, &last.unwrap_or_default(), body);
        Request::merge_patch(resource, key, &merge_diff(stored, &new))
    }

    async fn last_of_helm(&mut self, manifest: &Manifest, release: ObjectKey) -> Option<Value> {
        let Some(release) = self.release(release).await else {
            let why =
                "the Secret of its Helm release cannot be read, so a field that the chart has dropped is not noticed";
            self.warn(manifest, "spec", why);
            return None;
        };
        release.0.get(&(manifest.kind?, manifest.key.clone())).cloned()
    }

    async fn release(&mut self, name: ObjectKey) -> Option<&Release> {
        if !self.releases.contains_key(&name) {
            self.releases
                .insert(name.clone(), Release::read(self.client, &name).await);
        }
        self.releases.get(&name)?.as_ref()
    }

    /// Admission judges pods apart from their workload. It gets only a warning, since the input may bring what is missing.
    async fn try_a_pod(&mut self, manifest: &Manifest) {
        let pointer = format!("/{}/template", manifest.spec_path().replace('.', "/"));
        let old = self.live.stored(manifest).and_then(|stored| stored.pointer(&pointer));
        let Some(template) = manifest.body.pointer(&pointer).filter(|new| Some(*new) != old) else {
            return;
        };
        let claims = manifest.body["spec"]["volumeClaimTemplates"]
            .as_array()
            .into_iter()
            .flatten();
        let volume = |name: &Value| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        let volumes: Vec<_> = claims.map(|claim| volume(&claim["metadata"]["name"])).collect();
        let more = json!({"metadata": {"generateName": "dry-run-"}, "spec": {"volumes": volumes}});
        let pod = merge::apply(template, &Value::Null, &more);
        let key = ObjectKey::new(manifest.key.namespace(), "");
        let request = Request::create(&ResourceType::POD, &key, pod.to_string()).as_dry_run();
        let Err(error) = self.client.call::<Value>(request).await else {
            return;
        };
        let message = error.to_string();
        // Quotas are simulated, and a chart brings its ServiceAccount.
        let is_passing = message.contains("exceeded quota: ") || message.contains("looking up service account");
        if !is_passing && !lacks_a_right(&message) {
            let field = format!("{}.template", manifest.spec_path());
            self.warn(manifest, &field, &format!("the cluster refuses such a pod: {message}"));
        }
    }

    async fn warn_of_deletions(&mut self, file: &File) {
        let workloads = || {
            file.manifests
                .iter()
                .filter_map(|one| Some((one, (one.kind?, one.key.clone()))))
        };
        let by_label = |manifest: &Manifest| Some(ObjectKey::new(manifest.key.namespace(), file.origin.instance()?));
        let by_annotation = workloads().find_map(|(manifest, _)| Release::of(self.live.stored(manifest)?));
        let Some(name) = by_annotation.or_else(|| workloads().find_map(|(manifest, _)| by_label(manifest))) else {
            return;
        };
        let remaining: BTreeSet<_> = workloads().map(|(_, id)| id).collect();
        let recorded = self.release(name).await.into_iter().flat_map(Release::deletable);
        let warnings: Vec<_> = recorded
            .filter(|id| !remaining.contains(id))
            .map(|(kind, key)| format!("Warning: the upgrade deletes {} {key}", kind.resource().kind()))
            .collect();
        self.warnings.extend(warnings);
    }

    fn warn(&mut self, manifest: &Manifest, field: &str, why: &str) {
        self.warnings.push(format!("Warning: {}", manifest.fault(field, why)));
    }
}

fn lacks_a_right(message: &str) -> bool {
    message.contains(" cannot ") && message.contains("User ")
}
