//! Applies manifests to the fake server, and finds bad input before anything runs.

use std::collections::BTreeMap;

use oarsman_backend_fake::FakeServer;
use oarsman_core::object::merge_diff;
use oarsman_core::{ApiError, ObjectKey, Request, ResourceType};

use crate::error::Error;
use crate::kind::Kind;
use crate::manifest::Manifest;
use crate::outline::PodManagement;

const MOST_PODS: i64 = 200_000;
/// Each step of a StatefulSet passes over all its pods, and an ordered set or a rollout takes a step for each.
const MOST_IN_ORDER: i64 = 5_000;

/// Applies manifests as kubectl does: a later one changes only what differs from the one before.
#[derive(Default)]
pub struct Applier<'a> {
    applied: BTreeMap<(&'a ResourceType, &'a ObjectKey), &'a Manifest>,
}

impl<'a> Applier<'a> {
    pub fn apply(&mut self, server: &FakeServer, manifest: &'a Manifest) -> Result<(), Error> {
        let Manifest {
            resource, key, body, ..
        } = manifest;
        let request = match self.applied.insert((resource, key), manifest) {
            Some(earlier) if server.get(resource, key).is_some() => {
                Request::merge_patch(resource, key, &merge_diff(&earlier.body, body))
            }
            _ => Request::create(resource, key, body.to_string()),
        };
        match server.handle(&request) {
            // A claim that a StatefulSet has made in the meantime.
            Ok(_) | Err(ApiError::AlreadyExists(_)) => Ok(()),
            Err(error) => Err(manifest.refused(&error)),
        }
    }
}

/// Applies everything to a server without controllers, and checks the limits on size.
pub fn rehearse<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Result<(), Error> {
    let server = FakeServer::new();
    let mut applier = Applier::default();
    let mut sizes = BTreeMap::new();
    let mut total = 0;
    for (position, manifest) in manifests.enumerate() {
        applier.apply(&server, manifest)?;
        let spec = &manifest.outline.spec;
        let (pods, field) = spec.size();
        // A later manifest replaces the earlier one of its name, unless the name is generated.
        let generated = manifest.key.name().is_empty().then_some(position);
        let replaced = sizes
            .insert((&manifest.resource, &manifest.key, generated), pods)
            .unwrap_or(0);
        total += pods - replaced;
        if total > MOST_PODS {
            return Err(manifest.fault(
                field,
                &format!("this makes {total} pods, and at most {MOST_PODS} can be simulated"),
            ));
        }
        let is_ordered =
            manifest.kind == Some(Kind::StatefulSet) && spec.pod_management_policy == PodManagement::OrderedReady;
        if is_ordered && pods > MOST_IN_ORDER {
            return Err(manifest.fault(
                field,
                &format!("an OrderedReady set of at most {MOST_IN_ORDER} pods can be simulated"),
            ));
        }
    }
    Ok(())
}
