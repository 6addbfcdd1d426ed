//! The limits of a [`KubeBackend`](crate::KubeBackend), around any backend.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use oarsman_core::{ApiClient, ApiError, BoxFuture, EventStream, Request, WatchRequest};

use crate::RequestLimit;
use crate::gate::Gate;

/// Makes requests wait exactly as [`KubeBackend`](crate::KubeBackend) does: for the request budget, for room among
/// those in flight, and for their namespace's turn. Around the fake server, it shows a controller under load on paused
/// time.
pub struct Paced<C> {
    inner: Arc<C>,
    gate: Gate,
}

impl<C: ApiClient> Paced<C> {
    /// There is no request limit until [`with_limit`](Self::with_limit).
    pub fn new(inner: C) -> Self {
        Self {
            inner: Arc::new(inner),
            gate: Gate::new(),
        }
    }

    /// A handle with a request budget of its own, and the same room for requests in flight.
    pub fn with_limit(&self, limit: RequestLimit) -> Self {
        Self {
            inner: self.inner.clone(),
            gate: self.gate.with_limit(limit),
        }
    }
}

impl<C: ApiClient> ApiClient for Paced<C> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let pass = self.gate.admit(&request).await?;
            request.check_fence()?;
            let result = self.inner.send(request).await;
            pass.finish(result.as_ref().err());
            result
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        self.inner.watch(request)
    }
}

impl<C> fmt::Debug for Paced<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Paced").finish_non_exhaustive()
    }
}
