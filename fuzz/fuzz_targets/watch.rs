//! A watch must give the same events however its bytes are cut into chunks, and no bytes may make it panic.
#![no_main]

use std::convert::Infallible;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use oarsman_backend_kube::KubeBackend;
use oarsman_core::{ApiClient, ApiError, ResourceType, WatchEventKind, WatchRequest};

const ENCODINGS: [&str; 2] = ["application/json", "application/vnd.kubernetes.protobuf"];

async fn events(
    encoding: &'static str,
    body: &[u8],
    chunk_size: usize,
) -> Vec<Result<(WatchEventKind, Bytes), ApiError>> {
    let chunks: Vec<_> = body.chunks(chunk_size).map(Bytes::copy_from_slice).collect();
    let server = tower::service_fn(move |_: http::Request<kube::client::Body>| {
        let frames = stream::iter(chunks.clone()).map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
        std::future::ready(
            http::Response::builder()
                .header("content-type", encoding)
                .body(StreamBody::new(frames)),
        )
    });
    let backend = KubeBackend::from_client(kube::Client::new(server, "default"));
    let events = backend.watch(WatchRequest::new(&ResourceType::POD, "")).await.unwrap();
    events
        .map(|event| event.map(|event| (event.kind, event.object)))
        .collect()
        .await
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, body)) = bytes.split_first() else {
        return;
    };
    let encoding = ENCODINGS[usize::from(choice % 2)];
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(async {
        let whole = events(encoding, body, usize::MAX).await;
        assert_eq!(events(encoding, body, usize::from(choice / 2) + 1).await, whole);
    });
});
