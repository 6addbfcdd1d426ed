//! The way to the outside world: an API server, the clock and randomness. Tests replace all three.

mod backlog;
mod client;
mod clock;
mod error;
mod error_class;
mod fence;
mod random;
mod request;

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

pub(crate) use backlog::Backlog;
pub use backlog::Waiting;
pub use client::Client;
pub(crate) use client::{PAGE_SIZE, Page, PageMeta};
pub use clock::Clock;
pub use error::{ApiError, Cause, Status};
pub use error_class::ErrorClass;
pub(crate) use error_class::{ConditionChange, Report, Retry};
pub use fence::Fence;
pub use random::Random;
pub use request::{ListOptions, PatchKind, Priority, Propagation, Reply, Request, Subresource, Verb, WatchRequest};

use crate::object::protobuf::Message;

/// A Kubernetes API server, with bodies as bytes. [`Client`](crate::Client) adds typed helpers.
///
/// It may answer every request in JSON, and must unless the request asks for [`Reply::Protobuf`].
pub trait ApiClient: Send + Sync + 'static {
    /// Gets, lists, creates, replaces, patches or deletes, and returns the reply's body.
    ///
    /// An implementation that makes a request wait must call [`Request::check_fence`] just before each send.
    /// It should call [`Request::begin_waiting`] for the wait.
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>>;

    /// Opens a watch. The stream may end at any time; an error is its last item.
    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>>;
}

impl<C: ApiClient + ?Sized> ApiClient for Arc<C> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        (**self).send(request)
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        (**self).watch(request)
    }
}

/// The events of one watch.
pub type EventStream = BoxStream<'static, Result<WatchEvent, ApiError>>;

/// One change seen by a watch.
#[derive(Clone, Debug)]
pub struct WatchEvent {
    /// What happened.
    pub kind: WatchEventKind,
    /// The object as JSON, or possibly as protobuf if the watch asked for [`Reply::Protobuf`].
    pub object: Bytes,
}

impl WatchEvent {
    /// For backends: reads one frame of a protobuf watch, without the length before it. An `ERROR` event is an error.
    pub fn from_protobuf(frame: &Bytes) -> Result<Self, ApiError> {
        let event = Message(frame);
        let object = frame.slice_ref(event.part(2)?.part(1)?.0);
        let kind = String::from_utf8_lossy(event.part(1)?.0);
        match WatchEventKind::deserialize(StrDeserializer::<ValueError>::new(&kind)) {
            Ok(kind) => Ok(Self { kind, object }),
            Err(_) => Err(Status::from_reply(500, &object).into()),
        }
    }
}

/// The `type` of a watch event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum WatchEventKind {
    /// The object is new to this watch.
    Added,
    /// The object changed.
    Modified,
    /// The object is gone; the event carries its last state.
    Deleted,
    /// Nothing changed up to the `resourceVersion` in the event.
    Bookmark,
}
