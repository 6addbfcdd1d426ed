//! A Job that runs once for each schema version and image, when the server is up.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use oarsman_reconciler::{Child, Context, Error, Requeue, SyncStep};
use serde_json::json;

use crate::Database;

pub struct AwaitServer;

impl SyncStep<Database> for AwaitServer {
    async fn sync(&self, cx: &Context, database: &mut Database) -> Result<Requeue, Error> {
        let wanted = database.spec.replicas;
        let ready = database.status.get_or_insert_default().ready_replicas;
        if ready < wanted {
            cx.waiting("Starting", format!("{ready} of {wanted} servers are ready"));
            return Err(Error::Halt(Requeue::Never));
        }
        Ok(Requeue::Never)
    }
}

pub struct Migration;

impl Child<Database> for Migration {
    type Object = Job;

    async fn desired_child(&self, _: &Context, database: &Database) -> Result<Option<Job>, Error> {
        let container = json!({
            "name": "migrate",
            "image": database.spec.image,
            "args": ["migrate", database.name_any(), database.spec.schema_version.to_string()],
            "envFrom": [{"secretRef": {"name": database.password_secret()}}],
        });
        Ok(Some(serde_json::from_value(json!({
            "metadata": {"name": format!("{}-migrate", database.name_any())},
            "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
        }))?))
    }

    fn reflect(&self, cx: &Context, database: &mut Database, job: Option<&Job>) {
        let version = database.spec.schema_version;
        if job.is_some_and(|job| has_condition(job, "Complete")) {
            database.status.get_or_insert_default().schema_version = Some(version);
        } else if job.is_some_and(|job| has_condition(job, "Failed")) {
            cx.waiting(
                "MigrationFailed",
                format!("the migration to version {version} has failed"),
            );
        } else {
            cx.waiting("Migrating", format!("migrating to version {version}"));
        }
    }
}

/// The migration's Job may have been deleted before it completed, and is not made again.
pub struct AwaitSchema;

impl SyncStep<Database> for AwaitSchema {
    async fn sync(&self, cx: &Context, database: &mut Database) -> Result<Requeue, Error> {
        let version = database.spec.schema_version;
        if database.status.get_or_insert_default().schema_version != Some(version) {
            cx.waiting(
                "NotMigrated",
                format!("no migration to version {version} has completed"),
            );
        }
        Ok(Requeue::Never)
    }
}

fn has_condition(job: &Job, kind: &str) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == kind && condition.status == "True")
}
