//! Sending requests and watches, under deadlines.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::{HeaderValue, RETRY_AFTER, USER_AGENT};
use http_body_util::BodyExt;
use kube::client::Body;
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, EventStream, Priority, Registry, Request, Status, Verb, WatchEvent, WatchRequest,
};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::pool::{Connections, Pool, with_cure};
use crate::retry::Retries;
use crate::warnings::Warnings;
use crate::watch::Events;
use crate::{ConnectError, RequestLimit, Source, wire};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("oarsman/", env!("CARGO_PKG_VERSION")));
/// For a read, and for silence on a watch. The server ends each watch before that, so longer silence means a dead
/// connection. Keepalives would not show that: a load balancer answers them itself.
const DEADLINE: Duration = Duration::from_secs(30);
/// Above the 34 s that the server allows admission, and below [`Request::WRITE_LIFETIME`].
const WRITE_DEADLINE: Duration = Duration::from_secs(37);
const URGENT_DEADLINE: Duration = Duration::from_secs(5);
/// The server is asked to give up this much before we do.
const MARGIN: Duration = Duration::from_secs(1);
/// The server sends a bookmark 2 s before a watch ends, if there is time for that.
const SHORT_WATCH_LENGTH: Duration = Duration::from_secs(3);
const FENCE_CHECK: Duration = Duration::from_millis(500);

/// A real API server. Clones share connections and the request limit.
#[derive(Clone)]
pub struct KubeBackend {
    pool: Arc<Pool>,
    server: Arc<str>,
    default_namespace: Arc<str>,
    agent: HeaderValue,
    gate: Gate,
    metrics: Option<Arc<Metrics>>,
    warnings: Arc<Warnings>,
}

/// An error, and the `Retry-After` that came with it.
type Failure = (ApiError, Option<Duration>);

impl KubeBackend {
    /// Loads credentials, and loads them again when they expire or are refused. There is no request limit until [`with_limit`](Self::with_limit).
    pub async fn connect(source: &Source) -> Result<Self, ConnectError> {
        let (pool, url) = Pool::connect(source).await?;
        let host = url.authority().map_or("", |authority| {
            authority.as_str().rsplit('@').next().unwrap_or_default()
        });
        let server = format!("{}://{host}", url.scheme_str().unwrap_or("https"));
        Ok(Self::new(pool, &server))
    }

    /// Uses a client that the program already has. Build it with `Config::default_retry` off.
    ///
    /// A write's fence is last checked as the write is given to this client, which may have yet to connect.
    pub fn from_client(client: kube::Client) -> Self {
        Self::new(Pool::fixed(client), "")
    }

    fn new(pool: Pool, server: &str) -> Self {
        Self {
            default_namespace: pool.default_namespace().into(),
            pool: pool.into(),
            server: server.into(),
            warnings: Warnings::new().into(),
            agent: AGENT,
            gate: Gate::new(),
            metrics: None,
        }
    }

    /// A handle on the same connections, with a request budget of its own. Watches and Leases draw nothing from it.
    pub fn with_limit(&self, limit: RequestLimit) -> Self {
        Self {
            gate: self.gate.with_limit(limit),
            ..self.clone()
        }
    }

    /// Sends `agent` as the user agent, unless it is no valid header. The server records its first word as the
    /// manager of the fields written.
    pub fn with_user_agent(self, agent: &str) -> Self {
        Self {
            agent: HeaderValue::from_str(agent).unwrap_or(AGENT),
            ..self
        }
    }

    /// Adds `rest_client_*` and `oarsman_slow_request_seconds` to `registry`, for this handle and those made from it.
    pub fn with_metrics(self, registry: &mut Registry) -> Self {
        let host = self.server.rsplit('/').next().unwrap_or_default();
        Self {
            metrics: Some(Arc::new(Metrics::register(registry, host))),
            ..self
        }
    }

    /// The server's URL; empty if this was made from a client.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// Reads a path that is no resource, such as `/version`.
    pub async fn get_path(&self, path: &str) -> Result<Bytes, ApiError> {
        self.exchange(wire::get(path)?, URGENT_DEADLINE * 2, Duration::ZERO)
            .await
            .map_err(|failure| failure.0)
    }

    async fn attempt(&self, request: &Request) -> Result<Bytes, Failure> {
        let queued = Instant::now();
        let deadline = match (request.priority, &request.verb) {
            (Priority::Urgent, _) => URGENT_DEADLINE,
            (_, Verb::Get | Verb::List(_)) => DEADLINE,
            _ => WRITE_DEADLINE,
        };
        let pass = self.gate.admit(request).await.map_err(at_once)?;
        let http = wire::request(request, deadline - MARGIN).map_err(at_once)?;
        request.check_fence().map_err(at_once)?;
        let sent = Instant::now();
        let result = self.exchange(http, deadline, sent - queued).await;
        pass.finish(result.as_ref().err().map(|failure| &failure.0));
        if let Some(metrics) = &self.metrics {
            metrics.slow_namespaces.observe(request.key.namespace(), sent.elapsed());
        }
        result
    }

    async fn exchange(
        &self,
        http: http::Request<Body>,
        deadline: Duration,
        waited: Duration,
    ) -> Result<Bytes, Failure> {
        let method = http.method().clone();
        let started = Instant::now();
        let connections = self.pool.connections();
        let exchange = async {
            let (head, body) = self.open(&connections, http).await?.into_parts();
            Ok((
                head.status.as_u16(),
                body.collect()
                    .await
                    .map_err(|error| at_once(transport(&error)))?
                    .to_bytes(),
            ))
        };
        let result = timeout(deadline, exchange)
            .await
            .unwrap_or_else(|_| Err(at_once(silent(&self.pool, &connections, deadline))));
        if let Some(metrics) = &self.metrics {
            let code = result.as_ref().map_or_else(
                |failure: &Failure| failure.0.status().map(|status| status.code),
                |ok| Some(ok.0),
            );
            metrics.observe(&method, code.filter(|code| *code > 0), waited, started.elapsed());
        }
        result.map(|(_, body)| body)
    }

    /// Sends a request and returns the reply if it is a success. Bodies are never logged.
    async fn open(
        &self,
        connections: &Connections,
        mut http: http::Request<Body>,
    ) -> Result<http::Response<Body>, Failure> {
        http.headers_mut().insert(USER_AGENT, self.agent.clone());
        let response = connections.client.send(http).await.map_err(|error| {
            if is_tls_failure(&error) {
                self.pool.credential_failed(connections);
            }
            at_once(transport(&error))
        })?;
        self.warnings.log_new(response.headers());
        if response.status().is_success() {
            return Ok(response);
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            self.pool.credential_failed(connections);
        }
        let (head, body) = response.into_parts();
        let retry_after = head
            .headers
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        Err((
            Status::from_reply(head.status.as_u16(), &body).into(),
            retry_after.map(Duration::from_secs),
        ))
    }
}

impl ApiClient for KubeBackend {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let mut retries = Retries::new();
            loop {
                match self.attempt(&request).await {
                    Ok(body) => return Ok(body),
                    Err((error, retry_after)) => {
                        let until = Instant::now() + retries.after(&request, &error, retry_after).ok_or(error)?;
                        let _waiting = request.begin_waiting();
                        // In slices, so that a long `Retry-After` does not hold up a shutdown.
                        while Instant::now() < until {
                            request.check_fence()?;
                            sleep_until(until.min(Instant::now() + FENCE_CHECK)).await;
                        }
                    }
                }
            }
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        Box::pin(async move {
            let connections = self.pool.connections();
            let length = if request.early_bookmark {
                SHORT_WATCH_LENGTH
            } else {
                WatchRequest::LENGTH
            };
            let opened = timeout(DEADLINE / 3, self.open(&connections, wire::watch(&request, length)?)).await;
            let (head, body) = match opened.map_err(|_| silent(&self.pool, &connections, DEADLINE / 3))? {
                Ok(response) => response.into_parts(),
                Err((error, retry_after)) => {
                    sleep(retry_after.unwrap_or_default().min(DEADLINE)).await;
                    return Err(error);
                }
            };
            let watch = OpenWatch {
                body,
                events: Events::new(&head.headers),
                pool: self.pool.clone(),
                connections,
            };
            Ok(stream::try_unfold(watch, OpenWatch::next_event).boxed())
        })
    }
}

struct OpenWatch {
    body: Body,
    events: Events,
    pool: Arc<Pool>,
    connections: Connections,
}

impl OpenWatch {
    async fn next_event(mut self) -> Result<Option<(WatchEvent, Self)>, ApiError> {
        loop {
            if let Some(event) = self.events.next() {
                return Ok(Some((event?, self)));
            }
            let frame = timeout(DEADLINE, self.body.frame()).await;
            let Some(frame) = frame.map_err(|_| silent(&self.pool, &self.connections, DEADLINE))? else {
                return Ok(None);
            };
            self.events.feed(
                frame
                    .map_err(|error| transport(&error))?
                    .into_data()
                    .unwrap_or_default(),
            );
        }
    }
}

fn at_once(error: ApiError) -> Failure {
    (error, None)
}

fn silent(pool: &Pool, used: &Connections, deadline: Duration) -> ApiError {
    pool.went_silent(used);
    ApiError::no_reply(format!("the API server sent nothing for {}s", deadline.as_secs()))
}

fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &(dyn Error + 'static)), |error| (*error).source())
}

fn root_cause(error: &kube::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

/// rustls' errors reach us inside I/O errors, as text.
fn is_tls_failure(error: &kube::Error) -> bool {
    let cause = root_cause(error);
    cause.contains("certificate") || cause.contains("fatal alert")
}

fn transport(error: &kube::Error) -> ApiError {
    let is_connecting = |cause: &(dyn Error + 'static)| {
        cause
            .downcast_ref()
            .is_some_and(hyper_util::client::legacy::Error::is_connect)
    };
    if causes(error).any(|cause| cause.downcast_ref() == Some(&ApiError::Fenced)) {
        return ApiError::Fenced;
    }
    if causes(error).any(is_connecting) {
        return ApiError::Unreachable(with_cure(root_cause(error)));
    }
    ApiError::no_reply(root_cause(error))
}

impl fmt::Debug for KubeBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubeBackend")
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}
