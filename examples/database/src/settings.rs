//! A Secret that the spec names, and that the operator does not own.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use oarsman_reconciler::{Context, Error, Requeue, SyncStep};

use crate::Database;

/// Changes with any edit of the Secret, its labels included. Unlike a hash, it tells nothing of the settings.
#[derive(Clone, Default)]
pub struct SettingsVersion(pub String);

pub struct ReadSettings;

impl SyncStep<Database> for ReadSettings {
    async fn sync(&self, cx: &Context, database: &mut Database) -> Result<Requeue, Error> {
        let name = &database.spec.settings_secret;
        let Some(secret) = cx.get::<Secret>(name).await? else {
            cx.waiting("NoSettings", format!("waiting for the Secret {name}"));
            return Err(Error::Halt(Requeue::Never));
        };
        cx.stash(SettingsVersion(secret.resource_version().unwrap_or_default()));
        Ok(Requeue::Never)
    }
}
