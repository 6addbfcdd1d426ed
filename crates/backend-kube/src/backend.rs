//! Sending requests and watches, under deadlines.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{HeaderValue, USER_AGENT};
use http_body_util::BodyExt;
use kube::client::Body;
use oarsman_core::internal::protobuf;
use oarsman_core::{ApiClient, ApiError, BoxFuture, EventStream, Priority, Registry, Request, WatchRequest};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::connect::Pool;
use crate::limit::Limiter;
use crate::metrics::Metrics;
use crate::retry::Retries;
use crate::watch::Events;
use crate::{ConnectError, RequestLimit, Source, wire};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("oarsman/", env!("CARGO_PKG_VERSION")));
const DEADLINE: Duration = Duration::from_secs(30);
const URGENT_DEADLINE: Duration = Duration::from_secs(5);
/// The server is asked to give up this much before we do.
const MARGIN: Duration = Duration::from_secs(1);
/// The server ends each watch after this long, so longer silence means a dead connection. Keepalives would not show
/// that: a load balancer answers them itself.
const WATCH_LENGTH: Duration = Duration::from_secs(25);
const FENCE_CHECK: Duration = Duration::from_millis(500);
/// Requests in flight, and so connections, besides watches and Leases.
const CONNECTIONS: usize = 48;

/// A real API server. Clones share connections and the request limit.
#[derive(Clone)]
pub struct KubeBackend {
    pool: Arc<Pool>,
    server: Arc<str>,
    default_namespace: Arc<str>,
    agent: HeaderValue,
    connections: Arc<Semaphore>,
    limiter: Option<Arc<Limiter>>,
    metrics: Option<Arc<Metrics>>,
}

/// An error, and the `Retry-After` that came with it.
type Failure = (ApiError, Option<Duration>);

impl KubeBackend {
    /// Loads credentials. There is no request limit until [`with_limit`](Self::with_limit).
    pub async fn connect(source: &Source) -> Result<Self, ConnectError> {
        let config = source.load().await?;
        let url = &config.cluster_url;
        let host = url.authority().map_or("", |authority| authority.as_str().rsplit('@').next().unwrap_or_default());
        let server = format!("{}://{host}", url.scheme_str().unwrap_or("https"));
        Ok(Self::new(Pool::new(config)?, &server))
    }

    /// Uses a client that the program already has. Build it with `Config::default_retry` off.
    pub fn from_client(client: kube::Client) -> Self {
        Self::new(Pool::fixed(client), "")
    }

    fn new(pool: Pool, server: &str) -> Self {
        let (default_namespace, connections) =
            (pool.client().1.default_namespace().into(), Semaphore::new(CONNECTIONS).into());
        Self {
            pool: pool.into(),
            server: server.into(),
            default_namespace,
            agent: AGENT,
            connections,
            limiter: None,
            metrics: None,
        }
    }

    /// A handle on the same connections, with a request budget of its own. Watches and Leases draw nothing from it.
    pub fn with_limit(&self, limit: RequestLimit) -> Self {
        Self { limiter: Some(Arc::new(Limiter::new(limit))), ..self.clone() }
    }

    /// Sends `agent` as the user agent, unless it is no valid header. The server records its first word as the
    /// manager of the fields written.
    pub fn with_user_agent(self, agent: &str) -> Self {
        Self { agent: HeaderValue::from_str(agent).unwrap_or(AGENT), ..self }
    }

    /// Adds `rest_client_*` to `registry`, for this handle and those made from it.
    pub fn with_metrics(self, registry: &mut Registry) -> Self {
        let host = self.server.rsplit('/').next().unwrap_or_default();
        Self { metrics: Some(Arc::new(Metrics::register(registry, host))), ..self }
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
        self.exchange(wire::get(path)?, URGENT_DEADLINE * 2, Duration::ZERO).await.map_err(|failure| failure.0)
    }

    async fn attempt(&self, request: &Request) -> Result<Bytes, Failure> {
        let (queued, urgent) = (Instant::now(), request.priority == Priority::Urgent);
        let deadline = if urgent { URGENT_DEADLINE } else { DEADLINE };
        if let Some(limiter) = &self.limiter {
            limiter.admit(request).await.map_err(at_once)?;
        }
        let _connection = if urgent { None } else { Some(self.connections.acquire().await) };
        let http = wire::request(request, deadline - MARGIN).map_err(at_once)?;
        request.check_fence().map_err(at_once)?;
        self.exchange(http, deadline, queued.elapsed()).await
    }

    async fn exchange(
        &self,
        http: http::Request<Body>,
        deadline: Duration,
        waited: Duration,
    ) -> Result<Bytes, Failure> {
        let (method, started) = (http.method().clone(), Instant::now());
        let (generation, client) = self.pool.client();
        let exchange = async {
            let (head, body) = open(&client, &self.agent, http).await?.into_parts();
            Ok((head.status.as_u16(), body.collect().await.map_err(|error| at_once(transport(&error)))?.to_bytes()))
        };
        let result = timeout(deadline, exchange)
            .await
            .unwrap_or_else(|_| Err(at_once(silent(&self.pool, generation, deadline))));
        if let Some(metrics) = &self.metrics {
            let code = result
                .as_ref()
                .map_or_else(|failure: &Failure| failure.0.status().map(|status| status.code), |ok| Some(ok.0));
            metrics.observe(&method, code.filter(|code| *code > 0), waited, started.elapsed());
        }
        result.map(|(_, body)| body)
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
            let (generation, client) = self.pool.client();
            let opened = timeout(DEADLINE / 3, open(&client, &self.agent, wire::watch(&request, WATCH_LENGTH)?)).await;
            let (head, body) = match opened.map_err(|_| silent(&self.pool, generation, DEADLINE / 3))? {
                Ok(response) => response.into_parts(),
                Err((error, retry_after)) => {
                    sleep(retry_after.unwrap_or_default().min(DEADLINE)).await;
                    return Err(error);
                }
            };
            let stream = stream::try_unfold(
                (body, Events::new(&head.headers), self.pool.clone()),
                move |(mut body, mut events, pool)| async move {
                    loop {
                        if let Some(event) = events.next() {
                            return Ok(Some((event?, (body, events, pool))));
                        }
                        match timeout(DEADLINE, body.frame()).await.map_err(|_| silent(&pool, generation, DEADLINE))? {
                            Some(frame) => {
                                events.feed(frame.map_err(|error| transport(&error))?.into_data().unwrap_or_default())
                            }
                            None => return Ok(None),
                        }
                    }
                },
            );
            Ok(stream.boxed())
        })
    }
}

/// Sends a request and returns the reply if it is a success. Bodies are never logged.
async fn open(
    client: &kube::Client,
    agent: &HeaderValue,
    mut http: http::Request<Body>,
) -> Result<http::Response<Body>, Failure> {
    http.headers_mut().insert(USER_AGENT, agent.clone());
    let response = client.send(http).await.map_err(|error| at_once(transport(&error)))?;
    if response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let retry_after = head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    Err((protobuf::status(head.status.as_u16(), &body).into(), retry_after.map(Duration::from_secs)))
}

fn at_once(error: ApiError) -> Failure {
    (error, None)
}

fn silent(pool: &Pool, generation: u64, deadline: Duration) -> ApiError {
    pool.replace(generation);
    ApiError::no_reply(format!("the API server sent nothing for {}s", deadline.as_secs()))
}

fn transport(error: &kube::Error) -> ApiError {
    let causes = || std::iter::successors(Some(error as &(dyn Error + 'static)), |error| (*error).source());
    let root = causes().last().map(ToString::to_string).unwrap_or_default();
    let unconnected =
        |cause: &(dyn Error + 'static)| cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect);
    if causes().any(unconnected) { ApiError::Unreachable(root) } else { ApiError::no_reply(root) }
}

impl fmt::Debug for KubeBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubeBackend").field("server", &self.server).finish_non_exhaustive()
    }
}
