//! What the backend repeats, against a scripted HTTP service on paused time.

use std::convert::Infallible;
use std::sync::Arc;

use kube::client::Body;
use oarsman_backend_kube::KubeBackend;
use oarsman_core::{ApiClient, ApiError, ObjectKey, Request, ResourceType, Verb};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The seconds at which the service was asked, and the final result. A code of 0 never answers.
async fn check(verb: Verb, codes: &'static [u16]) -> (Vec<u64>, Result<(), ApiError>) {
    let start = Instant::now();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let service = tower::service_fn(move |_: http::Request<Body>| {
        log.lock().push(start.elapsed().as_secs());
        let code = codes[log.lock().len() - 1];
        async move {
            if code == 0 {
                std::future::pending::<()>().await;
            }
            Ok::<_, Infallible>(
                http::Response::builder()
                    .status(code)
                    .header("retry-after", "7")
                    .body(Body::empty())
                    .unwrap(),
            )
        }
    });
    let backend = KubeBackend::from_client(kube::Client::new(service, "default"));
    let result = backend
        .send(Request::new(verb, &ResourceType::POD, &ObjectKey::new("a", "b"), "{}"))
        .await;
    (asked.lock().clone(), result.map(drop))
}

#[tokio::test(start_paused = true)]
async fn a_throttled_create_is_repeated_after_retry_after() {
    assert_eq!(check(Verb::Create, &[429, 429, 201]).await, (vec![0, 7, 14], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_write_with_an_unknown_outcome_is_not_repeated() {
    for codes in [&[504], &[0]] {
        let (asked, result) = check(Verb::Create, codes).await;
        assert_eq!((asked.len(), result.unwrap_err().may_have_applied()), (1, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_is_repeated_after_its_deadline_but_not_after_a_refusal() {
    assert_eq!(check(Verb::Get, &[0, 200]).await, (vec![0, 30], Ok(())));
    assert!(matches!(check(Verb::Get, &[403]).await, (asked, Err(ApiError::Forbidden(_))) if asked == [0]));
}

#[tokio::test(start_paused = true)]
async fn a_write_is_given_longer_than_the_server_gives_admission() {
    let start = Instant::now();
    assert!(check(Verb::Create, &[0]).await.1.is_err());
    assert!((35..Request::WRITE_LIFETIME.as_secs()).contains(&start.elapsed().as_secs()));
}
