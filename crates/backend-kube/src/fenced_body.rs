//! The last check of a write's fence, as its bytes go to the connection.
//!
//! A request that has passed the fence still crosses two tasks, and may wait for a new connection. A leader that was
//! frozen meanwhile would send it on waking. Only the body is asked for anything that late, so it makes the check.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use kube::client::Body;
use oarsman_core::{ApiError, Fence};
use tower::BoxError;

/// A body that fails with [`ApiError::Fenced`] once its fence has closed. No server acts on a request without its body.
///
/// An empty body is never asked for, and so never fails. All of oarsman's writes have one that is not empty.
pub(crate) struct FencedBody {
    body: Body,
    fence: Option<Fence>,
}

impl FencedBody {
    /// Puts the body behind the [`Fence`] in the request's extensions, if there is one.
    pub fn wrap(mut request: http::Request<Body>) -> http::Request<Self> {
        let fence = request.extensions_mut().remove();
        request.map(|body| Self { body, fence })
    }
}

impl http_body::Body for FencedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let is_fenced = self.fence.as_ref().is_some_and(|fence| !fence.is_open());
        if is_fenced && !self.body.is_end_stream() {
            return Poll::Ready(Some(Err(ApiError::Fenced.into())));
        }
        Pin::new(&mut self.body).poll_frame(context).map_err(BoxError::from)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
