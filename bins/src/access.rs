//! Asks the server whether our credential has each permission that the controllers need.

use std::fmt;

use oarsman_core::internal::{Permission, concurrently};
use oarsman_core::{ApiError, Client, Controller, LeaderElection, ObjectKey, Request, ResourceType};
use serde_json::{Value, json};

use crate::cli::Kind;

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
        let own = controller
            .permissions()
            .into_iter()
            .map(|permission| Need { permission, place: ObjectKey::new(namespace, "") });
        let lease =
            election.into_iter().map(|election| election.lease_for(&controller.lease_suffix())).flat_map(|lease| {
                let need = |verbs, place| Need { permission: Permission::on(ResourceType::LEASE, verbs), place };
                [need(&["create"], lease.sibling("")), need(&["get", "watch", "patch"], lease)]
            });
        for need in own.chain(lease) {
            if !needs.contains(&need) {
                needs.push(need);
            }
        }
    }
    concurrently(needs.into_iter().map(|need| examine(client, need)).collect()).await.into_iter().collect()
}

async fn examine(client: &Client, need: Need) -> Result<Finding, ApiError> {
    let reviews =
        ResourceType::cluster_scoped("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
    let (Permission { resource, subresource, verbs, .. }, mut missing) = (&need.permission, Vec::new());
    for verb in *verbs {
        let attributes = json!({
            "group": resource.group(), "resource": resource.plural(), "subresource": subresource, "verb": verb,
            "namespace": need.place.namespace(), "name": need.place.name(),
        });
        let review = json!({"apiVersion": reviews.api_version(), "kind": reviews.kind(), "spec": {"resourceAttributes": attributes}});
        let answer: Value = client.call(Request::create(&reviews, &ObjectKey::new("", ""), review.to_string())).await?;
        missing.extend((answer["status"]["allowed"] != true).then_some(*verb));
    }
    Ok(Finding { need, missing })
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.permission.resource.plural())?;
        self.permission.subresource.iter().try_for_each(|part| write!(f, "/{part}"))?;
        match (self.place.namespace(), self.place.name()) {
            ("", _) => Ok(()),
            (namespace, "") => write!(f, " in {namespace}"),
            _ => write!(f, " {}", self.place),
        }
    }
}
