//! `oarsman check`: whether it is safe to start. It stores nothing.

use std::process::ExitCode;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use oarsman_core::object::{Time, seconds};
use oarsman_core::{ApiError, Client, Clock, ObjectKey, ResourceType};
use serde::de::IgnoredAny;

use crate::access::{Finding, review};
use crate::cli::{Target, Workers};
use crate::cluster::Cluster;
use crate::kind::Kind;
use crate::rival::{Flags, Ours, Rival, by_last_writer};
use crate::{LinkedController, print};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Ok,
    Note,
    Unsure,
    Fail,
}

pub async fn check(target: &Target, linked: &[LinkedController]) -> Result<ExitCode> {
    let controllers = target.selection.controllers(linked, &Workers::default())?;
    let election = target.election.settings()?;
    let cluster = Cluster::reach(&target.connection).await?;
    let client = Client::new(cluster.backend.clone());
    let namespace = target.selection.namespace.as_deref().unwrap_or_default();

    let server = format!("server {} is {}", cluster.backend.server(), cluster.version);
    let mut lines = vec![if cluster.is_supported() {
        (Grade::Ok, server)
    } else {
        (Grade::Fail, format!("{server}; 1.33 to 1.37 are supported"))
    }];
    let findings = review(&client, &controllers, namespace, election.as_ref())
        .await
        .map_err(|error| cluster.advise(error))?;
    lines.extend(findings.iter().map(permission));
    let leases = election
        .as_ref()
        .map(|_| (Grade::Fail, &target.election.leader_elect_resource_namespace));
    for (grade, name) in leases
        .into_iter()
        .chain(target.selection.namespace.iter().map(|name| (Grade::Note, name)))
    {
        lines.extend(
            is_missing(&client, name)
                .await
                .then(|| (grade, format!("there is no namespace {name}"))),
        );
    }
    let flags = Flags::read(&client).await;
    let mut in_doubt = false;
    for (kind, controller) in &controllers {
        let mut ours = Ours::Absent;
        if let Some(election) = &election {
            let key = election.lease_for(&controller.lease_suffix());
            lines.push(match holder(&client, &key).await {
                Ok(Holder::Nobody) => (Grade::Ok, format!("Lease {key} is free")),
                Ok(Holder::Silent(name, since)) => (
                    Grade::Ok,
                    format!("Lease {key} has expired; {name} last renewed it at {since}"),
                ),
                Ok(Holder::Live(name)) => {
                    ours = Ours::Running;
                    (
                        Grade::Note,
                        format!("Lease {key} is held by {name}; a new process would stand by"),
                    )
                }
                Err(error) => (Grade::Fail, format!("cannot read Lease {key}: {error}")),
            });
        }
        let line = match (&target.selection.job_managed_by, flags.rival(*kind)) {
            (Some(name), _) => (
                Grade::Ok,
                format!("upstream can stay on: it skips Jobs managed by {name}"),
            ),
            (None, Rival::Unknown) => upstream(*kind, by_last_writer(&client, *kind, namespace, ours).await),
            (None, known) => upstream(*kind, Ok(known)),
        };
        in_doubt |= line.0 != Grade::Ok;
        lines.push(line);
    }

    for (grade, line) in &lines {
        print(&format!(
            "{:<6} {line}\n",
            ["ok", "note", "unsure", "FAIL"][*grade as usize]
        ));
    }
    if in_doubt {
        let kinds: Vec<_> = controllers.iter().map(|(kind, _)| *kind).collect();
        print(&format!("\nTo turn upstream's off, {}\n", flags.advice(&kinds)));
    }
    let (verdict, code) = match lines.iter().map(|line| line.0).max() {
        Some(Grade::Fail) => ("Not safe to start.", ExitCode::FAILURE),
        Some(Grade::Unsure) => (
            "Safe to start, if you know that upstream's controllers are off.",
            ExitCode::SUCCESS,
        ),
        _ => ("Safe to start.", ExitCode::SUCCESS),
    };
    print(&format!("\n{verdict}\n"));
    Ok(code)
}

fn permission(Finding { need, missing }: &Finding) -> (Grade, String) {
    if missing.is_empty() {
        return (Grade::Ok, format!("may {} {need}", need.permission.verbs.join(", ")));
    }
    match need.permission.optional {
        Some(loss) => (Grade::Note, format!("may not {} {need}, so {loss}", missing.join(", "))),
        None => (Grade::Fail, format!("may not {} {need}", missing.join(", "))),
    }
}

/// A credential that may not read namespaces finds none missing.
async fn is_missing(client: &Client, namespace: &str) -> bool {
    let namespaces = ResourceType::cluster_scoped("v1", "Namespace", "namespaces");
    matches!(
        client
            .get::<IgnoredAny>(&namespaces, &ObjectKey::new("", namespace))
            .await,
        Ok(None)
    )
}

enum Holder {
    Nobody,
    Live(String),
    Silent(String, Time),
}

async fn holder(client: &Client, key: &ObjectKey) -> Result<Holder, ApiError> {
    let spec = client
        .get::<Lease>(&ResourceType::LEASE, key)
        .await?
        .and_then(|lease| lease.spec)
        .unwrap_or_default();
    let renewed = spec
        .renew_time
        .map_or(Time::default(), |time| Time::from_seconds(time.0.as_second()));
    let expired = renewed + seconds(spec.lease_duration_seconds.unwrap_or(0)) < Clock::system().time();
    Ok(match spec.holder_identity.filter(|holder| !holder.is_empty()) {
        Some(name) if expired => Holder::Silent(name, renewed),
        Some(name) => Holder::Live(name),
        None => Holder::Nobody,
    })
}

fn upstream(kind: Kind, rival: Result<Rival, ApiError>) -> (Grade, String) {
    let subject = format!("upstream's {} controller", kind.name());
    match rival {
        Ok(Rival::On(evidence)) => (Grade::Fail, format!("{subject} appears to be on: {evidence}")),
        Ok(Rival::Off(evidence)) => (Grade::Ok, format!("{subject} appears to be off: {evidence}")),
        Ok(Rival::Unknown) => {
            let probe = format!("create a {} and check again in 30 s", kind.resource().kind());
            (Grade::Unsure, format!("nothing shows whether {subject} is on; {probe}"))
        }
        Err(error) => (Grade::Unsure, format!("cannot tell whether {subject} is on: {error}")),
    }
}
