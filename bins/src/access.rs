//! Asks the server whether our credential has each permission that the controllers need.

use std::fmt;

use anyhow::{Result, bail};
use oarsman_core::controller::{Permission, concurrently};
use oarsman_core::{ApiError, Client, Controller, LeaderElection, Manager, ObjectKey, Request, ResourceType};
use oarsman_upstream::{Probe, Shadow, Survey, permissions_to_assist};
use serde_json::{Value, json};

use crate::cli::Target;
use crate::kind::Kind;

/// Missing permissions that an error names before the rest are counted.
const NAMED: usize = 3;

/// Verbs on a resource in one place.
#[derive(PartialEq)]
pub struct Need {
    pub permission: Permission,
    /// An empty namespace or name means all.
    place: ObjectKey,
}

pub struct Finding {
    pub need: Need,
    pub missing: Vec<&'static str>,
}

/// What `run` needs for these flags.
pub fn needs_to_run(
    target: &Target,
    controllers: &[(Kind, Box<dyn Controller>)],
    election: Option<&LeaderElection>,
) -> Vec<Need> {
    let namespace = target.selection.namespace.as_deref().unwrap_or_default();
    let mut needs = Vec::new();
    let placed = |(permission, place)| Need { permission, place };
    for (kind, controller) in controllers {
        needs.extend(in_namespace(controller.permissions(), namespace));
        let lease = target.election.leases.lease_for(&controller.lease_suffix());
        if election.is_some() {
            needs.extend(to_lead(&lease));
        }
        if target.stands_down()
            && let Some(probe) = Probe::of(&kind.resource(), &lease)
        {
            needs.extend(probe.permissions().into_iter().chain(Survey::permissions()).map(placed));
        }
    }
    needs
}

/// What `assist` needs.
pub fn needs_to_assist(
    controllers: &[Box<dyn Controller>],
    namespace: &str,
    election: Option<&LeaderElection>,
) -> Vec<Need> {
    let mut needs = Vec::new();
    for controller in controllers {
        needs.extend(in_namespace(
            permissions_to_assist(&controller.permissions()),
            namespace,
        ));
        if let Some(election) = election {
            needs.extend(to_lead(&election.lease_for(&Manager::assisting_suffix(controller))));
        }
    }
    needs
}

fn to_lead(lease: &ObjectKey) -> [Need; 2] {
    let on_lease = |verbs, place| Need {
        permission: Permission::on(ResourceType::LEASE, verbs),
        place,
    };
    [
        on_lease(&["create"], lease.sibling("")),
        on_lease(&["get", "watch", "update"], lease.clone()),
    ]
}

/// What `shadow` needs.
pub fn needs_to_shadow(controllers: &[(Kind, Box<dyn Controller>)], namespace: &str) -> Vec<Need> {
    let permissions = controllers
        .iter()
        .flat_map(|(_, controller)| Shadow::permissions(&controller.permissions()));
    in_namespace(permissions.collect(), namespace).collect()
}

/// Fails if a needed permission is missing. Otherwise returns a sentence for each optional one that is.
pub fn insist_on(findings: &[Finding], remedy: &str) -> Result<Vec<String>> {
    let mut lacking = Vec::new();
    let mut notes = Vec::new();
    for Finding { need, missing } in findings.iter().filter(|finding| !finding.missing.is_empty()) {
        let verbs = missing.join(", ");
        match need.permission.optional {
            // An optional cache says so itself.
            Some(_) if need.permission.verbs == ["list", "watch"] => {}
            Some(loss) => notes.push(format!("this credential may not {verbs} {need}, so {loss}")),
            None => lacking.push(format!("{verbs} {need}")),
        }
    }
    if lacking.is_empty() {
        return Ok(notes);
    }
    let more = if lacking.len() > NAMED {
        format!(", and {} more", lacking.len() - NAMED)
    } else {
        String::new()
    };
    lacking.truncate(NAMED);
    bail!("this credential may not {}{more}. {remedy}", lacking.join("; "))
}

pub async fn review(client: &Client, with_repeats: Vec<Need>) -> Result<Vec<Finding>, ApiError> {
    let mut needs = Vec::new();
    for need in with_repeats {
        if !needs.contains(&need) {
            needs.push(need);
        }
    }
    let reviews = needs.into_iter().map(|need| examine(client, need)).collect();
    concurrently(reviews).await.into_iter().collect()
}

fn in_namespace(permissions: Vec<Permission>, namespace: &str) -> impl Iterator<Item = Need> {
    permissions.into_iter().map(move |permission| {
        let namespace = if permission.resource.is_namespaced() {
            namespace
        } else {
            ""
        };
        Need {
            permission,
            place: ObjectKey::new(namespace, ""),
        }
    })
}

async fn examine(client: &Client, need: Need) -> Result<Finding, ApiError> {
    let reviews = ResourceType::cluster_scoped(
        "authorization.k8s.io/v1",
        "SelfSubjectAccessReview",
        "selfsubjectaccessreviews",
    );
    let Permission {
        resource,
        subresource,
        verbs,
        ..
    } = &need.permission;
    let mut missing = Vec::new();
    for verb in *verbs {
        let attributes = json!({
            "group": resource.group(), "resource": resource.plural(), "subresource": subresource, "verb": verb,
            "namespace": need.place.namespace(), "name": need.place.name(),
        });
        let review = json!({"apiVersion": reviews.api_version(), "kind": reviews.kind(), "spec": {"resourceAttributes": attributes}});
        let answer: Value = client
            .call(Request::create(&reviews, &ObjectKey::new("", ""), review.to_string()))
            .await?;
        if answer["status"]["allowed"] != true {
            missing.push(*verb);
        }
    }
    Ok(Finding { need, missing })
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.permission.resource.plural())?;
        if let Some(part) = self.permission.subresource {
            write!(f, "/{part}")?;
        }
        match (self.place.namespace(), self.place.name()) {
            ("", _) => Ok(()),
            (namespace, "") => write!(f, " in {namespace}"),
            _ => write!(f, " {}", self.place),
        }
    }
}
