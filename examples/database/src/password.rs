//! A generated Secret, whose password is made once.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use oarsman_reconciler::{Child, Context, Error};

use crate::Database;

const KEY: &str = "PASSWORD";

pub struct Password;

impl Child<Database> for Password {
    type Object = Secret;

    async fn desired_child(&self, _: &Context, database: &Database) -> Result<Option<Secret>, Error> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| Error::failed(error.to_string()))?;
        let password = format!("{:032x}", u128::from_le_bytes(random));

        let mut secret = Secret::default();
        secret.metadata.name = Some(database.password_secret());
        secret.data = Some([(KEY.into(), ByteString(password.into()))].into());
        Ok(Some(secret))
    }

    fn revise(&self, _: &Context, _: &Database, desired: &mut Secret, actual: &Secret) {
        if let Some(password) = actual.data.as_ref().and_then(|data| data.get(KEY)) {
            desired.data = Some([(KEY.into(), password.clone())].into());
        }
    }
}
