//! What the blocks of reconciler.md leave to the example.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::{ConfigMap as Database, ConfigMap as Notice, Secret};
use oarsman_backend_fake::{Case, Expect, Given};
use oarsman_core::{EventType, ObjectKey, ResourceType};
use oarsman_reconciler::*;
use serde_json::{Value, json};

use self::{Keep as Address, Keep as Migration, Keep as Password, Keep as Server};
use self::{Step as AwaitSchema, Step as AwaitServer, Step as ReadSettings};

const INVENTORY: &str = "example.com/inventory";

struct Inventory {
    folder: PathBuf,
}

struct Step;

struct Keep;

impl SyncStep<Database> for Inventory {
    async fn sync(&self, _: &Context, _: &mut Database) -> Result<Requeue, Error> {
        Ok(Requeue::Never)
    }
}

impl Child<Database> for Keep {
    type Object = Secret;

    async fn desired_child(&self, _: &Context, _: &Database) -> Result<Option<Secret>, Error> {
        Ok(None)
    }
}

fn steps(folder: PathBuf) -> ParentReconciler<Database> {
    // The page's next block.
}

impl SyncStep<Database> for Step {
    async fn sync(&self, cx: &Context, _: &mut Database) -> Result<Requeue, Error> {
        let name = "settings";
        // The page's next block.
        Ok(Requeue::Never)
    }
}

async fn table(operator: fn() -> ParentReconciler<Notice>, notice_with_finalizer: Value) -> Result<(), Error> {
    // The page's next block.
    Ok(())
}
