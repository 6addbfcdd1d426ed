//! Carries out the steps of a file on the fake server.

use std::collections::BTreeMap;

use oarsman_backend_fake::FakeServer;
use oarsman_core::object::{Decoder, merge_diff};
use oarsman_core::{ApiError, ObjectKey, Propagation, Request, ResourceType};
use serde_json::Value;

use crate::error::Error;
use crate::helm::Step;
use crate::manifest::{Manifest, Source};
use crate::merge;

/// Applies manifests as kubectl does: a later one changes only what differs from the one before.
#[derive(Default)]
pub struct Applier<'a> {
    applied: BTreeMap<(&'a ResourceType, &'a ObjectKey), &'a Manifest>,
}

impl<'a> Applier<'a> {
    /// Returns the object's name, which the server may have generated.
    pub fn take(&mut self, server: &FakeServer, step: &Step<'a>) -> Result<ObjectKey, Error> {
        match step {
            Step::Apply(manifest) => self.apply(server, manifest),
            Step::Hook(manifest) => {
                self.delete(server, manifest)?;
                self.apply(server, manifest)
            }
            Step::Delete(manifest) => {
                let last_applied = self.applied.get(&(&manifest.resource, &manifest.key));
                if last_applied.is_some_and(|applied| std::ptr::eq(*applied, *manifest)) {
                    self.delete(server, manifest)?;
                }
                Ok(manifest.key.clone())
            }
        }
    }

    fn apply(&mut self, server: &FakeServer, manifest: &'a Manifest) -> Result<ObjectKey, Error> {
        let Manifest {
            resource, key, body, ..
        } = manifest;
        let earlier = self.applied.insert((resource, key), manifest);
        let request = match (server.get(resource, key), &manifest.source) {
            (Some(stored), Source::Answered) => {
                let mut new = stored.clone();
                new["spec"] = body["spec"].clone();
                for part in ["labels", "annotations"] {
                    new["metadata"][part] = body["metadata"][part].clone();
                }
                Request::merge_patch(resource, key, &merge_diff(&stored, &new))
            }
            // A claim that a StatefulSet has made in the meantime.
            (Some(_), _) if earlier.is_none() && *resource == ResourceType::PERSISTENT_VOLUME_CLAIM => {
                return Ok(key.clone());
            }
            (Some(stored), _) => {
                let new = merge::apply(&stored, earlier.map_or(&Value::Null, Manifest::as_applied), body);
                Request::merge_patch(resource, key, &merge_diff(&stored, &new))
            }
            (None, _) => Request::create(resource, key, body.to_string()),
        };
        match server.handle(&request) {
            Ok(stored) => Ok(Decoder::default().meta(&stored).map_err(ApiError::from)?.key),
            Err(error) => Err(manifest.refused(&error)),
        }
    }

    fn delete(&mut self, server: &FakeServer, manifest: &'a Manifest) -> Result<(), Error> {
        let Manifest { resource, key, .. } = manifest;
        self.applied.remove(&(resource, key));
        if let Some(stored) = server.get(resource, key) {
            let uid = stored["metadata"]["uid"].as_str().unwrap_or_default();
            server.handle(&Request::delete(resource, key, uid, Propagation::Background))?;
        }
        Ok(())
    }
}
