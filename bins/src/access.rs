//! Asks the server whether our credential has each permission that the controllers need.

use std::fmt;

use oarsman_core::controller::{Permission, concurrently};
use oarsman_core::{ApiError, Client, Controller, LeaderElection, ObjectKey, Request, ResourceType};
use serde_json::{Value, json};

use crate::kind::Kind;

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

pub async fn review(
    client: &Client,
    controllers: &[(Kind, Box<dyn Controller>)],
    namespace: &str,
    election: Option<&LeaderElection>,
) -> Result<Vec<Finding>, ApiError> {
    let mut needs = Vec::new();
    for (_, controller) in controllers {
        let own = controller.permissions().into_iter().map(|permission| Need {
            permission,
            place: ObjectKey::new(namespace, ""),
        });
        let lease = election.map(|election| election.lease_for(&controller.lease_suffix()));
        for need in own.chain(lease.into_iter().flat_map(lease_needs)) {
            if !needs.contains(&need) {
                needs.push(need);
            }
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

fn lease_needs(lease: ObjectKey) -> [Need; 3] {
    let on_leases = |verbs| Permission::on(ResourceType::LEASE, verbs);
    let throttled = "it is renewed by PATCH, which an overloaded API server throttles";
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
            permission: on_leases(&["update"]).or_else(throttled),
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
