//! Which resources are served, and the documents that say so.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_core::ResourceType;
use serde_json::{Value, json};

use crate::FakeServer;

/// Each line is an API version and its kinds. A `/` marks those with no namespace.
const BUILT_IN: &str = "\
v1 ConfigMap Endpoints Event LimitRange /Namespace /Node /PersistentVolume PersistentVolumeClaim Pod PodTemplate
v1 ReplicationController ResourceQuota Secret Service ServiceAccount
admissionregistration.k8s.io/v1 /MutatingWebhookConfiguration /ValidatingWebhookConfiguration
apiextensions.k8s.io/v1 /CustomResourceDefinition
apps/v1 ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet
autoscaling/v2 HorizontalPodAutoscaler
batch/v1 CronJob Job
coordination.k8s.io/v1 Lease
discovery.k8s.io/v1 EndpointSlice
events.k8s.io/v1 Event
networking.k8s.io/v1 Ingress /IngressClass NetworkPolicy
node.k8s.io/v1 /RuntimeClass
policy/v1 PodDisruptionBudget
rbac.authorization.k8s.io/v1 /ClusterRole /ClusterRoleBinding Role RoleBinding
scheduling.k8s.io/v1 /PriorityClass
storage.k8s.io/v1 /CSIDriver /StorageClass /VolumeAttachment";

/// The built-in resources, and those of `known` that are not among them.
pub fn resources(known: Vec<ResourceType>) -> Vec<ResourceType> {
    let mut resources = BTreeSet::from_iter(known);
    for (api_version, kinds) in BUILT_IN.lines().filter_map(|line| line.split_once(' ')) {
        for kind in kinds.split(' ') {
            resources.insert(match kind.strip_prefix('/') {
                Some(kind) => ResourceType::cluster_scoped(api_version, kind, &plural(kind)),
                None => ResourceType::namespaced(api_version, kind, &plural(kind)),
            });
        }
    }
    resources.into_iter().collect()
}

fn plural(kind: &str) -> String {
    let name = kind.to_lowercase();
    match name.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if name.ends_with("ss") => name + "es",
        None if name.ends_with('s') => name,
        None => name + "s",
    }
}

/// The document at this path, if it is one of discovery.
pub fn answer(segments: &[&str], resources: &[ResourceType], server: &FakeServer) -> Option<Value> {
    match segments {
        ["version"] => Some(json!({"major": "1", "minor": "37", "gitVersion": "v1.37.0-fake"})),
        ["api"] => Some(
            json!({"apiVersion": "v1", "kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ),
        ["apis"] => Some(json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups(resources)})),
        ["apis", name] => groups(resources).into_iter().find(|group| group["name"] == *name),
        ["api", version] => resource_list(version, resources, server),
        ["apis", group, version] => resource_list(&format!("{group}/{version}"), resources, server),
        _ => None,
    }
}

fn groups(resources: &[ResourceType]) -> Vec<Value> {
    let mut by_name = BTreeMap::<_, BTreeSet<_>>::new();
    for (group, version) in resources
        .iter()
        .filter_map(|resource| resource.api_version().split_once('/'))
    {
        by_name.entry(group).or_default().insert(version);
    }
    let group = |(name, versions): (&str, BTreeSet<&str>)| {
        let versions = versions
            .iter()
            .map(|version| json!({"groupVersion": format!("{name}/{version}"), "version": version}));
        let versions: Vec<_> = versions.collect();
        json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "preferredVersion": versions.first(), "versions": versions})
    };
    by_name.into_iter().map(group).collect()
}

fn resource_list(api_version: &str, resources: &[ResourceType], server: &FakeServer) -> Option<Value> {
    let mut served = Vec::new();
    for resource in resources
        .iter()
        .filter(|resource| resource.api_version() == api_version)
    {
        let describe = |name: &str, verbs: &str| {
            json!({
                "name": name, "singularName": resource.kind().to_lowercase(), "kind": resource.kind(),
                "namespaced": resource.is_namespaced(), "verbs": verbs.split(' ').collect::<Vec<_>>(),
            })
        };
        served.push(describe(
            resource.plural(),
            "create delete deletecollection get list patch update watch",
        ));
        if server.has_status(resource) {
            served.push(describe(&format!("{}/status", resource.plural()), "get patch update"));
        }
    }
    (!served.is_empty()).then(
        || json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": served}),
    )
}
