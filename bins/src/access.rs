//! Asks the server whether our credential has each permission that the controllers need.

use std::fmt;

use anyhow::{Result, bail};
use oarsman_core::controller::shadow::Shadow;
use oarsman_core::controller::upstream::Survey;
use oarsman_core::controller::{Permission, concurrently};
use oarsman_core::{ApiError, Client, Controller, LeaderElection, ObjectKey, Request, ResourceType};
use serde_json::{Value, json};

use crate::cli::Target;
use crate::kind::Kind;

const RENEWED_BY_PATCH: &str = "it is renewed by PATCH, which an overloaded API server throttles";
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
    for (_, controller) in controllers {
        needs.extend(in_namespace(controller.permissions(), namespace));
        if let Some(election) = election {
            needs.extend(lease_needs(election.lease_for(&controller.lease_suffix())));
        }
    }
    if target.stands_down() {
        let loss = "a restart of upstream is noticed only by its pods' flags, or by its first write";
        needs.push(Need {
            permission: Permission::on(ResourceType::LEASE, &["get", "watch"]).or_else(loss),
            place: Survey::lease(),
        });
    }
    needs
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
            // The election says so itself, once for all its Leases.
            Some(RENEWED_BY_PATCH) => {}
            // So does an optional cache.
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
    let mut findings: Vec<Finding> = concurrently(reviews).await.into_iter().collect::<Result<_, _>>()?;
    // A Lease that may not be updated is patched.
    let lacks_update =
        |finding: &&Finding| finding.need.permission.resource == ResourceType::LEASE && finding.missing == ["update"];
    let unupdatable: Vec<_> = findings
        .iter()
        .filter(lacks_update)
        .map(|finding| finding.need.place.clone())
        .collect();
    for place in unupdatable {
        findings.push(
            examine(
                client,
                Need {
                    permission: Permission::on(ResourceType::LEASE, &["patch"]),
                    place,
                },
            )
            .await?,
        );
    }
    Ok(findings)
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

fn lease_needs(lease: ObjectKey) -> [Need; 3] {
    let on_leases = |verbs| Permission::on(ResourceType::LEASE, verbs);
    [
        Need {
            permission: on_leases(&["create"]),
            place: lease.sibling(""),
        },
        Need {
            permission: on_leases(&["get", "watch"]),
            place: lease.clone(),
        },
        Need {
            permission: on_leases(&["update"]).or_else(RENEWED_BY_PATCH),
            place: lease,
        },
    ]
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
