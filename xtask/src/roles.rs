//! `cargo xtask roles`: writes the roles in `deploy/` from what the controllers declare. A test keeps them current.

use anyhow::Result;
use oarsman_core::controller::Permission;
use oarsman_core::{Controller, LeaderElection, Manager};
use oarsman_cronjob::CronJobController;
use oarsman_daemonset::DaemonSetController;
use oarsman_deployment::DeploymentController;
use oarsman_job::JobController;
use oarsman_replicaset::ReplicaSetController;
use oarsman_statefulset::StatefulSetController;
use oarsman_upstream::{Probe, Shadow, Survey, permissions_to_assist};

use crate::tools::root;

const HEADER: &str = "# Written by `cargo xtask roles`, from each controller's `permissions()`.\n";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy)]
enum Scope {
    Cluster,
    KubeSystem,
}

pub fn write() -> Result<()> {
    for (path, text) in files() {
        std::fs::write(root().join(path), text)?;
    }
    Ok(())
}

/// Each with its path from the root of the repository.
fn files() -> Vec<(String, String)> {
    let by_default: [&dyn Controller; 3] = [
        &JobController::new(),
        &StatefulSetController::new(),
        &ReplicaSetController::new(),
    ];
    let opt_in: [&dyn Controller; 3] = [
        &DeploymentController::new(),
        &CronJobController::new(),
        &DaemonSetController::new(),
    ];

    let mut files = Vec::new();
    let mut chart = format!("{HEADER}# The rules for Leases depend on the values, and are in templates/rbac.yaml.\n");
    for controller in by_default.iter().chain(&opt_in) {
        let name = controller.name();
        let run = rules(&controller.permissions(), "    ");
        let shadow = rules(&Shadow::permissions(&controller.permissions()), "    ");
        let assist = rules(&permissions_to_assist(&controller.permissions()), "    ");
        chart += &format!("{name}:\n  run:\n{run}  shadow:\n{shadow}  assist:\n{assist}");
        files.push((format!("deploy/rbac/{name}/roles.yaml"), roles_to_run(*controller)));
    }
    files.push(("deploy/chart/files/permissions.yaml".into(), chart));

    files.push((
        "deploy/assist/roles.yaml".into(),
        roles_to_assist(&[by_default, opt_in].concat()),
    ));

    let shadow = format!(
        "{HEADER}{}---\n{}",
        account("oarsman-shadow"),
        roles_to_shadow(&by_default)
    );
    files.push(("deploy/shadow/roles.yaml".into(), shadow));
    let hint = "# For a shadow of the opt-in controllers. Add this file to kustomization.yaml.\n";
    let shadow = format!("{HEADER}{hint}{}", roles_to_shadow(&opt_in));
    files.push(("deploy/shadow/opt-in-roles.yaml".into(), shadow));
    files
}

fn roles_to_run(controller: &dyn Controller) -> String {
    let name = format!("oarsman-{}", controller.name());
    let mut leases = name.clone();
    if controller.name() == "job" {
        // That of deploy/managed-by.
        leases += &format!(
            ", oarsman-{}",
            JobController::new().managed_by("oarsman/job").lease_suffix()
        );
    }
    let on_leases = to_lead(&leases) + &to_stand_down(controller);
    let work = bound_role(
        Scope::Cluster,
        &name,
        &rules(&controller.permissions(), "  "),
        "oarsman",
    );
    let election = bound_role(Scope::KubeSystem, &format!("{name}-lease"), &on_leases, "oarsman");
    format!("{HEADER}{work}---\n{election}")
}

/// With its Leases, so that they go when it does.
fn roles_to_assist(controllers: &[&dyn Controller]) -> String {
    let name = "oarsman-assist";
    let mut documents = vec![format!("{HEADER}{}", account(name))];
    let mut leases = Vec::new();
    for controller in controllers {
        let rules = rules(&permissions_to_assist(&controller.permissions()), "  ");
        documents.push(bound_role(
            Scope::Cluster,
            &format!("{name}-{}", controller.name()),
            &rules,
            name,
        ));
        let lease = format!("oarsman-{}", Manager::assisting_suffix(*controller));
        documents.push(format!(
            "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata:\n  name: {lease}\n  namespace: kube-system\n"
        ));
        leases.push(lease);
    }
    documents.push(bound_role(
        Scope::KubeSystem,
        &format!("{name}-leases"),
        &to_lead(&leases.join(", ")),
        name,
    ));
    documents.join("---\n")
}

fn account(name: &str) -> String {
    format!("apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: {name}\n  namespace: kube-system\n")
}

fn to_lead(leases: &str) -> String {
    format!(
        "  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{leases}]
    verbs: [get, watch, update]
"
    )
}

fn to_stand_down(controller: &dyn Controller) -> String {
    let lease = LeaderElection::new("any").lease_for(&controller.name());
    // The first permission is that on the owners.
    let probes = controller
        .permissions()
        .first()
        .and_then(|owners| Probe::of(&owners.resource, &lease));
    let mut text = String::from("  # For the probe, which shows whether upstream's controller is on.\n");
    for (permission, place) in probes.iter().flat_map(Probe::permissions).chain(Survey::permissions()) {
        text += &rules(&[permission], "  ");
        if !place.name().is_empty() {
            text += &format!("    resourceNames: [{}]\n", place.name());
        }
    }
    text
}

fn roles_to_shadow(controllers: &[&dyn Controller]) -> String {
    let mut roles = Vec::new();
    for controller in controllers {
        let name = format!("oarsman-shadow-{}", controller.name());
        let rules = rules(&Shadow::permissions(&controller.permissions()), "  ");
        roles.push(bound_role(Scope::Cluster, &name, &rules, "oarsman-shadow"));
    }
    roles.join("---\n")
}

fn bound_role(scope: Scope, name: &str, rules: &str, account: &str) -> String {
    let (kind, namespace) = match scope {
        Scope::Cluster => ("ClusterRole", ""),
        Scope::KubeSystem => ("Role", "\n  namespace: kube-system"),
    };
    format!(
        "apiVersion: {RBAC}/v1
kind: {kind}
metadata:
  name: {name}{namespace}
rules:
{rules}---
apiVersion: {RBAC}/v1
kind: {kind}Binding
metadata:
  name: {name}{namespace}
roleRef: {{apiGroup: {RBAC}, kind: {kind}, name: {name}}}
subjects:
  - {{kind: ServiceAccount, name: {account}, namespace: kube-system}}
"
    )
}

fn rules(permissions: &[Permission], indent: &str) -> String {
    let mut lines = Vec::new();
    for permission in permissions {
        lines.extend(permission.reason.map(|reason| format!("# {reason}")));
        lines.extend(
            permission
                .optional
                .map(|loss| format!("# Optional. Without it, {loss}.")),
        );
        let resource = &permission.resource;
        let part = permission
            .subresource
            .map(|part| format!("/{part}"))
            .unwrap_or_default();
        lines.push(format!("- apiGroups: [{:?}]", resource.group()));
        lines.push(format!("  resources: [{}{part}]", resource.plural()));
        lines.push(format!("  verbs: [{}]", permission.verbs.join(", ")));
    }
    lines.iter().map(|line| format!("{indent}{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_roles_grant_what_the_controllers_declare() {
        for (path, text) in files() {
            let stored = std::fs::read_to_string(root().join(&path)).unwrap();
            assert!(stored == text, "{path} is out of date; run `cargo xtask roles`");
        }
    }
}
