//! The custom resource. `crd.yaml` has its schema.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};

/// What is asked for.
#[derive(Clone, Debug, Serialize, Deserialize, CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
#[kube(status = "DatabaseStatus", schema = "disabled", doc = "A database server.")]
#[serde(rename_all = "camelCase")]
pub struct DatabaseSpec {
    /// Of the server, and of its migrations.
    pub image: String,
    /// How many servers run.
    pub replicas: i32,
    /// The name of a Secret whose entries become the server's environment.
    pub settings_secret: String,
    /// Each value gets one migration.
    pub schema_version: u32,
}

/// How far it has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DatabaseStatus {
    /// The reconciler keeps this.
    pub observed_generation: Option<i64>,
    /// The reconciler keeps `Ready`, `Reconciling` and `Stalled` here.
    pub conditions: Vec<Condition>,
    /// The servers that are ready, and run the current image and settings.
    pub ready_replicas: i32,
    /// That of the last migration that completed.
    pub schema_version: Option<u32>,
}

impl Database {
    pub(crate) fn password_secret(&self) -> String {
        format!("{}-password", self.name_any())
    }
}
