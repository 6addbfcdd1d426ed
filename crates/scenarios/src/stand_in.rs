//! Upstream, for the fake: oarsman's own controllers, to which every option that `assist` acts on reads as someone else's.

use futures::StreamExt;
use oarsman_core::{ApiClient, ApiError, BoxFuture, Bytes, EventStream, Request, WatchRequest};

const OPTIONS: [&str; 5] = [
    "claim-size",
    "resize-in-place",
    "replace-stuck-pods-after",
    "pending-timeout",
    "keep-failed-pods",
];

pub struct WithoutOptions<C>(pub C);

impl<C: ApiClient> ApiClient for WithoutOptions<C> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move { self.0.send(request).await.map(hide_options) })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        Box::pin(async move {
            let events = self.0.watch(request).await?.map(|event| {
                let mut event = event?;
                event.object = hide_options(event.object);
                Ok(event)
            });
            Ok(events.boxed())
        })
    }
}

/// The mark of a resize goes too, since upstream knows nothing of it.
fn hide_options(json: Bytes) -> Bytes {
    let mut text = String::from_utf8_lossy(&json).into_owned();
    for name in OPTIONS.iter().chain(&["resizing-to"]) {
        text = text.replace(&format!("\"oarsman/{name}"), &format!("\"example.com/{name}"));
    }
    text.into()
}
