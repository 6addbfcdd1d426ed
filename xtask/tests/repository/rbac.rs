//! The roles in `deploy/` grant exactly what the controllers declare.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use oarsman_core::Controller;
use oarsman_core::controller::Permission;
use oarsman_core::controller::shadow::Shadow;
use oarsman_cronjob::CronJobController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use oarsman_statefulset::StatefulSetController;
use serde::Deserialize;

/// Each is a verb, a group and a resource, such as `patch batch jobs/status`.
type Grants = BTreeSet<String>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
}

#[derive(Deserialize)]
struct Manifest {
    kind: String,
    metadata: Metadata,
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct ChartRules {
    run: Vec<Rule>,
    shadow: Vec<Rule>,
}

fn controllers() -> [Box<dyn Controller>; 5] {
    [
        Box::new(JobController::new()),
        Box::new(StatefulSetController::new()),
        Box::new(ReplicaSetController::new()),
        Box::new(DeploymentController::new()),
        Box::new(CronJobController::new()),
    ]
}

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(path)).unwrap()
}

fn declared(permissions: &[Permission]) -> Grants {
    let mut grants = Grants::new();
    for Permission {
        resource,
        subresource,
        verbs,
        ..
    } in permissions
    {
        let part = subresource.map(|part| format!("/{part}")).unwrap_or_default();
        grants.extend(
            verbs
                .iter()
                .map(|verb| format!("{verb} {} {}{part}", resource.group(), resource.plural())),
        );
    }
    grants
}

fn granted(rules: &[Rule]) -> Grants {
    let mut grants = Grants::new();
    for rule in rules {
        for group in &rule.api_groups {
            for resource in &rule.resources {
                grants.extend(rule.verbs.iter().map(|verb| format!("{verb} {group} {resource}")));
            }
        }
    }
    grants
}

fn cluster_role(path: &str, name: &str) -> Grants {
    let manifests: Vec<Manifest> = serde_saphyr::from_multiple(&read(path)).unwrap();
    let role = manifests
        .iter()
        .find(|one| one.kind == "ClusterRole" && one.metadata.name == name);
    granted(&role.unwrap_or_else(|| panic!("{path} has no ClusterRole {name}")).rules)
}

#[test]
fn the_kustomize_folders_grant_what_is_declared() {
    for controller in controllers() {
        let name = controller.name();
        let permissions = controller.permissions();
        let run = cluster_role(&format!("rbac/{name}/roles.yaml"), &format!("oarsman-{name}"));
        assert_eq!(run, declared(&permissions), "{name}");
        let file = match name.as_str() {
            "deployment" | "cronjob" => "shadow/opt-in-roles.yaml",
            _ => "shadow/roles.yaml",
        };
        let shadow = cluster_role(file, &format!("oarsman-shadow-{name}"));
        assert_eq!(shadow, declared(&Shadow::permissions(&permissions)), "{name}");
    }
}

#[test]
fn the_chart_grants_what_is_declared() {
    let chart: BTreeMap<String, ChartRules> = serde_saphyr::from_str(&read("chart/files/permissions.yaml")).unwrap();
    assert_eq!(chart.len(), controllers().len());
    for controller in controllers() {
        let name = controller.name();
        let permissions = controller.permissions();
        assert_eq!(granted(&chart[&name].run), declared(&permissions), "{name}");
        assert_eq!(
            granted(&chart[&name].shadow),
            declared(&Shadow::permissions(&permissions)),
            "{name}"
        );
    }
}
