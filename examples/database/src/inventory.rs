//! Something outside the cluster: a folder with a file for each database. Only a finalizer can clean that up.

use std::io::ErrorKind;
use std::path::PathBuf;

use kube::ResourceExt;
use oarsman_reconciler::{Context, Error, Requeue, SyncStep};

use crate::Database;

pub struct Inventory {
    pub folder: PathBuf,
}

impl Inventory {
    /// By UID, since a later database can have the same name.
    fn entry(&self, database: &Database) -> PathBuf {
        self.folder.join(database.uid().unwrap_or_default())
    }
}

impl SyncStep<Database> for Inventory {
    async fn sync(&self, _: &Context, database: &mut Database) -> Result<Requeue, Error> {
        let address = format!("{}.{}\n", database.name_any(), database.namespace().unwrap_or_default());
        std::fs::write(self.entry(database), address).map_err(|error| failure("write", &error))?;
        Ok(Requeue::Never)
    }

    async fn finalize(&self, _: &Context, database: &mut Database) -> Result<Requeue, Error> {
        match std::fs::remove_file(self.entry(database)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failure("remove", &error)),
            _ => Ok(Requeue::Never),
        }
    }
}

fn failure(verb: &str, error: &std::io::Error) -> Error {
    Error::failed(format!("cannot {verb} the inventory's entry: {error}"))
}
