//! Fault injection around any [`ApiClient`].

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use oarsman_core::{ApiClient, ApiError, BoxFuture, EventStream, Request, ResourceType, WatchEvent, WatchRequest};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

const WEBHOOK_TIMEOUT: &str =
    "Internal error occurred: failed calling webhook \"hang.example.com\": context deadline exceeded";

/// What happens to one request.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails with this error and never reaches the server.
    Refuse(ApiError),
    /// It never reaches the server, but the caller cannot know that.
    LoseRequest,
    /// The server handles it, but the caller gets no reply.
    LoseReply,
    /// It reaches the server this much later.
    Delay(Duration),
    /// It is sent at once, and the server takes this long over it, as behind a slow webhook. It is stored even if the
    /// caller has gone by then.
    Hold(Duration),
    /// It is sent at once, and fails after this long, as behind a webhook that does not answer.
    Hang(Duration),
    /// The caller gets no reply, and the server handles it only just before the caller's next request of that verb.
    Straggle,
    /// The server gets this body in place of the request's, as behind a mutating webhook.
    Rewrite(Bytes),
}

/// A request and what its sender was told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exchange {
    /// What was asked.
    pub request: Request,
    /// `None` on success.
    pub error: Option<ApiError>,
    /// When the answer came.
    pub time: Instant,
}

/// The faults in force for every client that this has wrapped, and a log of their requests. Clones share both.
#[derive(Clone, Default)]
pub struct Faults(Arc<Shared>);

/// Keeps a fault in force until it is dropped.
#[must_use = "the fault is lifted when this is dropped"]
pub struct FaultHandle(Faults, u64);

/// A client whose requests and watches suffer the [`Faults`] that wrapped it.
#[derive(Debug)]
pub struct Faulty<C> {
    inner: Arc<C>,
    faults: Faults,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    rules: BTreeMap<u64, Rule>,
    next_rule: u64,
    /// Every order to end watches, in sequence. A watch heeds those given after it opened.
    /// One that names no resource is for all.
    breaks: Vec<(Option<ResourceType>, ApiError)>,
    stragglers: Vec<Request>,
    log: Vec<Exchange>,
}

type Decide = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

enum Rule {
    Requests(Decide),
    Stall(ResourceType),
    /// With the time between two events.
    Slow(ResourceType, Duration),
    Outage,
}

impl Faults {
    /// No faults yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Subjects `client` to these faults.
    pub fn wrap<C: ApiClient>(&self, client: C) -> Faulty<C> {
        Faulty {
            inner: Arc::new(client),
            faults: self.clone(),
        }
    }

    /// Asks `decide` about every request. The oldest rule that returns a fault wins.
    pub fn inject(&self, decide: impl FnMut(&Request) -> Option<Fault> + Send + 'static) -> FaultHandle {
        self.add(Rule::Requests(Box::new(decide)))
    }

    /// Holds back the events of every watch of `resource`. They are delivered once the handle is dropped.
    pub fn stall_watches(&self, resource: &ResourceType) -> FaultHandle {
        self.add(Rule::Stall(resource.clone()))
    }

    /// Delivers the events of every watch of `resource` at least `interval` apart, so that its reader passes through
    /// states that are no longer true.
    pub fn slow_watches(&self, resource: &ResourceType, interval: Duration) -> FaultHandle {
        self.add(Rule::Slow(resource.clone(), interval))
    }

    /// Puts the server out of reach: every watch breaks, and no request or new watch gets through.
    pub fn outage(&self) -> FaultHandle {
        self.0.state.lock().breaks.push((None, connection_cut()));
        self.0.changed.notify_waiters();
        self.add(Rule::Outage)
    }

    /// Ends the open watches of `resource` with `error`, losing the events held back. A 410 forces a relist.
    pub fn break_watches(&self, resource: &ResourceType, error: ApiError) {
        self.0.state.lock().breaks.push((Some(resource.clone()), error));
        self.0.changed.notify_waiters();
    }

    /// Every request so far, in the order of the answers.
    pub fn log(&self) -> Vec<Exchange> {
        self.0.state.lock().log.clone()
    }

    /// Completes when the next request has been answered, or a fault changes.
    pub fn activity(&self) -> impl Future<Output = ()> + '_ {
        self.0.changed.notified()
    }

    fn add(&self, rule: Rule) -> FaultHandle {
        let mut state = self.0.state.lock();
        state.next_rule += 1;
        let id = state.next_rule;
        state.rules.insert(id, rule);
        FaultHandle(self.clone(), id)
    }

    fn decide(&self, request: &Request) -> Option<Fault> {
        if self.has_outage() {
            return Some(Fault::Refuse(connection_refused()));
        }
        self.0.state.lock().rules.values_mut().find_map(|rule| match rule {
            Rule::Requests(decide) => decide(request),
            Rule::Stall(_) | Rule::Slow(..) | Rule::Outage => None,
        })
    }

    fn has_outage(&self) -> bool {
        let state = self.0.state.lock();
        state.rules.values().any(|rule| matches!(rule, Rule::Outage))
    }

    async fn next_event(&self, watch: &mut Watch) -> Option<Result<WatchEvent, ApiError>> {
        loop {
            let changed = self.0.changed.notified();
            let delivery = self.0.state.lock().delivery(watch);
            let due = match delivery {
                Delivery::Broken(error) => return Some(Err(error)),
                Delivery::Stalled => None,
                Delivery::From(due) => Some(due),
            };
            let is_due = due.is_some_and(|due| due <= Instant::now());
            if is_due && let Some(event) = watch.held.take() {
                watch.delivered = Instant::now();
                return event;
            }
            tokio::select! {
                biased;
                () = changed => {}
                event = watch.events.next(), if watch.held.is_none() => watch.held = Some(event),
                Some(()) = OptionFuture::from(due.map(sleep_until)), if !is_due => {}
            }
        }
    }
}

/// When a watch may deliver its next event.
enum Delivery {
    From(Instant),
    Stalled,
    Broken(ApiError),
}

impl State {
    fn delivery(&self, watch: &Watch) -> Delivery {
        for (resource, error) in &self.breaks[watch.breaks_before..] {
            if resource.as_ref().is_none_or(|resource| *resource == watch.resource) {
                return Delivery::Broken(error.clone());
            }
        }
        let mut due = watch.delivered;
        for rule in self.rules.values() {
            match rule {
                Rule::Stall(resource) if *resource == watch.resource => return Delivery::Stalled,
                Rule::Slow(resource, interval) if *resource == watch.resource => due = watch.delivered + *interval,
                _ => {}
            }
        }
        Delivery::From(due)
    }
}

fn connection_cut() -> ApiError {
    ApiError::no_reply("the connection was cut")
}

fn connection_refused() -> ApiError {
    ApiError::Unreachable("connection refused".into())
}

struct Watch {
    events: EventStream,
    resource: ResourceType,
    breaks_before: usize,
    held: Option<Option<Result<WatchEvent, ApiError>>>,
    /// When it delivered its last event, or opened.
    delivered: Instant,
}

impl<C: ApiClient> Faulty<C> {
    async fn suffer(&self, request: Request) -> Result<Bytes, ApiError> {
        let same = |late: &mut Request| late.verb == request.verb && late.resource == request.resource;
        let stragglers: Vec<_> = self.faults.0.state.lock().stragglers.extract_if(.., same).collect();
        for late in stragglers {
            let _ = self.inner.send(late).await;
        }
        let fault = self.faults.decide(&request);
        match fault {
            None => return self.inner.send(request).await,
            Some(Fault::Delay(delay)) => {
                sleep(delay).await;
                return self.inner.send(request).await;
            }
            Some(Fault::Rewrite(body)) => {
                let mut rewritten = request;
                rewritten.body = body;
                return self.inner.send(rewritten).await;
            }
            Some(Fault::Hold(time)) => return self.hold(request, time).await,
            Some(Fault::Hang(time)) => {
                request.check_fence()?;
                sleep(time).await;
                return Err(ApiError::new(500, "InternalError", WEBHOOK_TIMEOUT));
            }
            Some(Fault::LoseReply) => drop(self.inner.send(request).await),
            Some(Fault::Straggle) => self.faults.0.state.lock().stragglers.push(request),
            Some(Fault::Refuse(_) | Fault::LoseRequest) => sleep(Duration::from_millis(1)).await,
        }
        Err(match fault {
            Some(Fault::Refuse(error)) => error,
            _ => connection_cut(),
        })
    }

    async fn hold(&self, mut request: Request, time: Duration) -> Result<Bytes, ApiError> {
        request.check_fence()?;
        request.fence = None;
        let server = self.inner.clone();
        let handling = tokio::spawn(async move {
            sleep(time).await;
            server.send(request).await
        });
        handling
            .await
            .unwrap_or_else(|_| Err(ApiError::no_reply("the server has stopped")))
    }
}

impl<C: ApiClient> ApiClient for Faulty<C> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let result = self.suffer(request.clone()).await;
            let exchange = Exchange {
                request,
                error: result.as_ref().err().cloned(),
                time: Instant::now(),
            };
            self.faults.0.state.lock().log.push(exchange);
            self.faults.0.changed.notify_waiters();
            result
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        Box::pin(async move {
            if self.faults.has_outage() {
                return Err(connection_refused());
            }
            let resource = request.resource.clone();
            let breaks_before = self.faults.0.state.lock().breaks.len();
            let watch = Watch {
                events: self.inner.watch(request).await?,
                resource,
                breaks_before,
                held: None,
                delivered: Instant::now(),
            };
            let events = stream::unfold(Some((self.faults.clone(), watch)), |open| async {
                let (faults, mut watch) = open?;
                let event = faults.next_event(&mut watch).await?;
                let open = event.is_ok().then_some((faults, watch));
                Some((event, open))
            });
            Ok(events.boxed())
        })
    }
}

impl Drop for FaultHandle {
    fn drop(&mut self) {
        let rule = self.0.0.state.lock().rules.remove(&self.1);
        drop(rule);
        self.0.0.changed.notify_waiters();
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Faults").finish_non_exhaustive()
    }
}

impl fmt::Debug for FaultHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FaultHandle").field(&self.1).finish()
    }
}
