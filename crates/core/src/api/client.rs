//! Typed helpers over an [`ApiClient`].

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ApiClient, ApiError, Backlog, EventStream, Fence, ListOptions, Request, WatchRequest};
use crate::object::{ObjectKey, ResourceType};

/// Objects in one page of a list.
pub(crate) const PAGE_SIZE: u32 = 500;

/// A cheap, cloneable handle on any [`ApiClient`], with typed helpers.
#[derive(Clone)]
pub struct Client {
    api: Arc<dyn ApiClient>,
    fence: Option<Fence>,
    backlog: Arc<Backlog>,
}

/// One page of a list.
#[derive(Deserialize)]
pub(crate) struct Page<T> {
    pub metadata: PageMeta,
    pub items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PageMeta {
    #[serde(default)]
    pub resource_version: String,
    pub r#continue: Option<String>,
}

impl PageMeta {
    pub fn next_token(&self) -> Option<String> {
        self.r#continue.clone().filter(|token| !token.is_empty())
    }
}

impl Client {
    /// Wraps a backend.
    pub fn new(api: impl ApiClient) -> Self {
        Self {
            api: Arc::new(api),
            fence: None,
            backlog: Arc::default(),
        }
    }

    /// Sends a request and decodes the reply.
    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.send(request).await?)?)
    }

    /// Reads one object; `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: &ResourceType,
        key: &ObjectKey,
    ) -> Result<Option<T>, ApiError> {
        match self.call(Request::get(resource, key)).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Reads every page of a list. An empty `namespace` means all.
    pub async fn list<T: DeserializeOwned>(
        &self,
        resource: &ResourceType,
        namespace: &str,
        label_selector: Option<&str>,
    ) -> Result<Vec<T>, ApiError> {
        let label_selector = label_selector.map(str::to_owned);
        let mut options = ListOptions {
            label_selector,
            limit: Some(PAGE_SIZE),
            ..ListOptions::default()
        };
        let mut items = Vec::new();
        loop {
            let page: Page<T> = self.call(Request::list(resource, namespace, options.clone())).await?;
            items.extend(page.items.into_iter().flatten());
            options.continue_token = page.metadata.next_token();
            if options.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    /// The same client, sending only while `other` may. A controller needs this for a second cluster, to which it
    /// must not write either once it has stopped leading.
    pub fn fenced_like(&self, other: &Self) -> Self {
        Self {
            fence: other.fence.clone(),
            ..self.clone()
        }
    }

    /// The same client, sending only while `fence` is open.
    pub(crate) fn fenced(&self, fence: &Fence) -> Self {
        Self {
            fence: Some(fence.clone()),
            ..self.clone()
        }
    }

    /// A client like this one in all but its backend.
    pub(crate) fn through(&self, api: impl ApiClient) -> Self {
        Self {
            api: Arc::new(api),
            ..self.clone()
        }
    }

    pub(crate) fn backlog(&self) -> &Backlog {
        &self.backlog
    }
}

impl ApiClient for Client {
    fn send(&self, mut request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        request.fence = request.fence.or_else(|| self.fence.clone());
        request.backlog.get_or_insert_with(|| self.backlog.clone());
        Box::pin(async move {
            request.check_fence()?;
            self.api.send(request).await
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        self.api.watch(request)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
