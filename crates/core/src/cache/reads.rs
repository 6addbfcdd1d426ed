//! Putting single objects into a cache that no watch feeds.

use serde_json::value::RawValue;

use super::{Cache, Cached};
use crate::api::{ApiClient, ApiError, Client, ListOptions, Page, Request};
use crate::object::ObjectKey;

impl<T: Cached> Cache<T> {
    pub(crate) async fn read_one(&self, client: &Client, key: &ObjectKey) -> Result<(), ApiError> {
        let json = client.send(Request::get(self.resource(), key)).await?;
        self.put(T::decode(&json, &mut self.decoder())?, 0);
        Ok(())
    }

    /// For a field selector that few objects match.
    pub(crate) async fn read_some(&self, client: &Client, namespace: &str, fields: String) -> Result<(), ApiError> {
        let options = ListOptions {
            field_selector: Some(fields),
            ..ListOptions::default()
        };
        let page: Page<Box<RawValue>> = client.call(Request::list(self.resource(), namespace, options)).await?;
        for json in page.items.unwrap_or_default() {
            self.put(T::decode(json.get().as_bytes(), &mut self.decoder())?, 0);
        }
        Ok(())
    }
}
