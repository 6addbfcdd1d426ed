//! An operator for a `Database`: a server with a password, a migration for each schema version, and an entry in an
//! inventory outside the cluster. `docs/reconciler.md` goes through it.

mod database;
mod inventory;
mod migration;
mod password;
mod server;
mod settings;

use std::path::PathBuf;

use k8s_openapi::api::core::v1::Secret;
use oarsman_reconciler::{ChildReconciler, ParentReconciler, Reads, Sequence, SyncReconciler, Updates, WithFinalizer};

pub use crate::database::{Database, DatabaseSpec, DatabaseStatus};
use crate::inventory::Inventory;
use crate::migration::{AwaitSchema, AwaitServer, Migration};
use crate::password::Password;
use crate::server::{Address, Server};
use crate::settings::ReadSettings;

const INVENTORY: &str = "example.com/inventory";

/// The operator, which keeps its inventory in `folder`.
pub fn operator(folder: PathBuf) -> ParentReconciler<Database> {
    let steps = Sequence::new()
        .then(WithFinalizer::new(INVENTORY, SyncReconciler::new(Inventory { folder })))
        .then(SyncReconciler::new(ReadSettings))
        .then(ChildReconciler::new("password", Password).outliving(INVENTORY))
        .then(ChildReconciler::new("address", Address).updates(Updates::Apply("database-operator".into())))
        .then(ChildReconciler::new("server", Server).outliving(INVENTORY))
        .then(SyncReconciler::new(AwaitServer))
        .then(ChildReconciler::new("migration", Migration).updates(Updates::OncePerInput))
        .then(SyncReconciler::new(AwaitSchema));
    ParentReconciler::new("database", steps)
        .reads(Reads::all::<Secret>().by_metadata())
        .with_conditions()
}
