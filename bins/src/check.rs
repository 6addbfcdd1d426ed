//! `oarsman check`: whether it is safe to start. It stores nothing.

use std::process::ExitCode;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use oarsman_core::{Client, ObjectKey, ResourceType};

use crate::access::{Finding, review};
use crate::cli::{Kind, Target, Workers};
use crate::cluster::Cluster;
use crate::rival::{Rival, look_for};
use crate::{Linked, print};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Ok,
    Note,
    Unsure,
    Fail,
}

pub async fn check(target: &Target, linked: &[Linked]) -> Result<ExitCode> {
    let (controllers, election) =
        (target.selection.controllers(linked, &Workers::default())?, target.election.settings()?);
    let cluster = Cluster::reach(&target.connection).await?;
    let (client, namespace) =
        (Client::new(cluster.backend.clone()), target.selection.namespace.as_deref().unwrap_or_default());

    let server = format!("server {} is {}", cluster.backend.server(), cluster.version);
    let mut lines = vec![if cluster.is_supported() {
        (Grade::Ok, server)
    } else {
        (Grade::Fail, format!("{server}; 1.33 to 1.37 are supported"))
    }];
    let findings =
        review(&client, &controllers, namespace, election.as_ref()).await.map_err(|error| cluster.advise(error))?;
    lines.extend(findings.iter().map(permission));
    for (kind, controller) in &controllers {
        if let Some(election) = &election {
            lines.push(lease(&client, &election.lease_for(&controller.lease_suffix())).await);
        }
        lines.push(match &target.selection.job_managed_by {
            Some(name) => (Grade::Ok, format!("upstream can stay on: it skips Jobs managed by {name}")),
            None => upstream(&client, *kind, namespace).await,
        });
    }

    for (grade, line) in &lines {
        print(&format!("{:<6} {line}\n", ["ok", "note", "unsure", "FAIL"][*grade as usize]));
    }
    let (verdict, code) = match lines.iter().map(|line| line.0).max() {
        Some(Grade::Fail) => ("Not safe to start.", ExitCode::FAILURE),
        Some(Grade::Unsure) => ("Safe to start, if you know that upstream's controllers are off.", ExitCode::SUCCESS),
        _ => ("Safe to start.", ExitCode::SUCCESS),
    };
    print(&format!("\n{verdict}\n"));
    Ok(code)
}

fn permission(Finding { need, missing }: &Finding) -> (Grade, String) {
    match need.permission.optional {
        _ if missing.is_empty() => (Grade::Ok, format!("may {} {need}", need.permission.verbs.join(", "))),
        Some(loss) => (Grade::Note, format!("may not {} {need}, so {loss}", missing.join(", "))),
        None => (Grade::Fail, format!("may not {} {need}", missing.join(", "))),
    }
}

async fn lease(client: &Client, key: &ObjectKey) -> (Grade, String) {
    let spec = match client.get::<Lease>(&ResourceType::LEASE, key).await {
        Ok(lease) => lease.and_then(|lease| lease.spec).unwrap_or_default(),
        Err(error) => return (Grade::Fail, format!("cannot read Lease {key}: {error}")),
    };
    let renewed = spec.renew_time.map(|time| format!(", last renewed at {:.0}", time.0)).unwrap_or_default();
    match spec.holder_identity.filter(|holder| !holder.is_empty()) {
        Some(holder) => {
            (Grade::Note, format!("Lease {key} is held by {holder}{renewed}; a new process would stand by"))
        }
        None => (Grade::Ok, format!("Lease {key} is free")),
    }
}

async fn upstream(client: &Client, kind: Kind, namespace: &str) -> (Grade, String) {
    let name = kind.name();
    let flag = format!(
        "To turn it off, add -{name}-controller to kube-controller-manager's flag: --controllers=*,-{name}-controller"
    );
    match look_for(client, kind, namespace).await {
        Ok(Rival::On(evidence)) => {
            (Grade::Fail, format!("upstream's {name} controller appears to be on: {evidence}. {flag}"))
        }
        Ok(Rival::Off(evidence)) => (Grade::Ok, format!("upstream's {name} controller appears to be off: {evidence}")),
        Ok(Rival::Unknown) => {
            (Grade::Unsure, format!("there is no {name} to show whether upstream's controller is on. {flag}"))
        }
        Err(error) => (Grade::Unsure, format!("cannot tell whether upstream's {name} controller is on: {error}")),
    }
}
