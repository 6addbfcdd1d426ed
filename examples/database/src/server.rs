//! The StatefulSet, and the Service in front of it.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use oarsman_reconciler::{Child, Context, Error};
use serde_json::json;

use crate::Database;
use crate::settings::SettingsVersion;

const LABEL: &str = "example.com/database";
const PORT: u16 = 5432;

pub struct Address;

impl Child<Database> for Address {
    type Object = Service;

    async fn desired_child(&self, _: &Context, database: &Database) -> Result<Option<Service>, Error> {
        let name = database.name_any();
        Ok(Some(serde_json::from_value(json!({
            "metadata": {"name": name},
            "spec": {"clusterIP": "None", "selector": {LABEL: name}, "ports": [{"name": "sql", "port": PORT}]},
        }))?))
    }
}

pub struct Server;

impl Child<Database> for Server {
    type Object = StatefulSet;

    async fn desired_child(&self, cx: &Context, database: &Database) -> Result<Option<StatefulSet>, Error> {
        let name = database.name_any();
        let SettingsVersion(settings) = cx.stashed().unwrap_or_default();
        let container = json!({
            "name": "server",
            "image": database.spec.image,
            "envFrom": [
                {"secretRef": {"name": database.spec.settings_secret}},
                {"secretRef": {"name": database.password_secret()}},
            ],
        });
        // The annotation makes the pods restart when their settings change.
        let template = json!({
            "metadata": {"labels": {LABEL: name}, "annotations": {"example.com/settings": settings}},
            "spec": {"containers": [container]},
        });
        Ok(Some(serde_json::from_value(json!({
            "metadata": {"name": name},
            "spec": {
                "replicas": database.spec.replicas,
                "serviceName": name,
                "selector": {"matchLabels": {LABEL: name}},
                "template": template,
            },
        }))?))
    }

    fn reflect(&self, _: &Context, database: &mut Database, set: Option<&StatefulSet>) {
        database.status.get_or_insert_default().ready_replicas = set.and_then(ready_and_current).unwrap_or(0);
    }
}

/// `None` until the set's status is about its present spec.
fn ready_and_current(set: &StatefulSet) -> Option<i32> {
    let status = set.status.as_ref()?;
    if status.observed_generation != set.metadata.generation {
        return None;
    }
    status.ready_replicas.min(status.updated_replicas)
}
