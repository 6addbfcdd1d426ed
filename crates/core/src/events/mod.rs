//! Events on objects. Recording only queues: no sync ever waits for an event's write.

mod correlator;
mod outbox;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{debug, warn};

use self::correlator::{Correlator, Series};
use self::outbox::{Loss, Outbox};
pub use self::stored::StoredEvent;
use crate::api::{ApiClient, ApiError, Client, Clock, ErrorClass, Priority, Random, Request};
use crate::object::{Meta, ObjectKey, ResourceType, Str, Time, fnv1};

const TRIES: u32 = 12;
/// The most that the server accepts in `reportingInstance`.
const LONGEST_INSTANCE: usize = 128;
const RETRY: Duration = Duration::from_secs(10);

/// An event's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum EventType {
    /// Things go as they should.
    Normal,
    /// Something needs attention.
    Warning,
}

/// An object may have only so many events of a type in a while. Each budget is counted by itself.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Budget {
    Ordinary,
    Vital,
}

/// The object that an event is about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subject {
    /// Its kind.
    pub resource: ResourceType,
    /// Its name.
    pub key: ObjectKey,
    /// Its UID.
    pub uid: Str,
    /// Its `resourceVersion` when the event happened.
    pub version: String,
}

impl Subject {
    /// An object of the kind `resource`.
    pub fn new(resource: &ResourceType, meta: &Meta) -> Self {
        Self::from_parts(resource, &meta.key, &meta.uid, &meta.version.to_string())
    }

    /// A k8s-openapi object, or one of a type made with kube's `CustomResource` derive.
    pub fn of<K: kube_core::Resource<DynamicType = ()> + 'static>(object: &K) -> Self {
        let meta = object.meta();
        let [namespace, name, uid, version] = [&meta.namespace, &meta.name, &meta.uid, &meta.resource_version]
            .map(|text| text.as_deref().unwrap_or_default());
        Self::from_parts(&ResourceType::of::<K>(), &ObjectKey::new(namespace, name), uid, version)
    }

    /// The same, for an object that is not at hand as a [`Meta`].
    pub fn from_parts(resource: &ResourceType, key: &ObjectKey, uid: &str, version: &str) -> Self {
        Self {
            resource: resource.clone(),
            key: key.clone(),
            uid: uid.into(),
            version: version.into(),
        }
    }
}

/// Records events for one controller. Repeats are counted on one Event, and floods are thinned out.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    component: String,
    /// Which process reports. It is empty if unknown.
    instance: String,
    /// Ends the names of its events, which would otherwise be those of another recorder while time stands still.
    name_suffix: u32,
    client: Client,
    clock: Clock,
    random: Random,
    dropped: Counter,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    correlator: Correlator,
    outbox: Outbox<Arc<Event>>,
    /// Drops since the outbox was last empty.
    overflow: u64,
}

struct Event {
    subject: Subject,
    kind: EventType,
    reason: String,
    message: String,
    series: Series,
    time: Time,
}

impl Recorder {
    /// A recorder for use outside a manager. `component` is the source that its events name. Nothing is sent until
    /// [`run`](Self::run) is polled.
    pub fn new(component: &str, client: Client, clock: Clock) -> Self {
        let random = Random::from_entropy();
        let name_suffix = fnv1(random.uuid().into_bytes());
        Self::with(component, "", name_suffix, client, clock, random, Counter::default())
    }

    pub(crate) fn for_manager(
        component: &str,
        instance: &str,
        client: Client,
        clock: Clock,
        random: Random,
        dropped: Counter,
    ) -> Self {
        let name_suffix = fnv1(component.bytes().chain(instance.bytes()));
        Self::with(component, instance, name_suffix, client, clock, random, dropped)
    }

    fn with(
        component: &str,
        instance: &str,
        name_suffix: u32,
        client: Client,
        clock: Clock,
        random: Random,
        dropped: Counter,
    ) -> Self {
        let state = Mutex::new(State {
            correlator: Correlator::new(),
            outbox: Outbox::new(),
            overflow: 0,
        });
        Self(Arc::new(Shared {
            component: component.into(),
            instance: instance.chars().take(LONGEST_INSTANCE).collect(),
            name_suffix,
            client,
            clock,
            random,
            dropped,
            state,
            changed: Notify::new(),
        }))
    }

    /// Queues an event. `reason` is one word in CamelCase.
    pub fn record(&self, subject: Subject, kind: EventType, reason: &str, message: impl Into<String>) {
        self.record_from(Budget::Ordinary, subject, kind, reason, message.into());
    }

    pub(crate) fn record_from(&self, budget: Budget, subject: Subject, kind: EventType, reason: &str, message: String) {
        let time = self.0.clock.now();
        let mut state = self.0.state.lock();
        let Some((series, message)) = state
            .correlator
            .admit(&subject.uid, budget, kind, reason, message, time)
        else {
            return;
        };
        let namespace = subject.key.namespace.clone();
        let event = Event {
            subject,
            kind,
            reason: reason.into(),
            message,
            series,
            time,
        };
        if state.outbox.push(&namespace, Arc::new(event)) == Loss::One {
            state.overflow += 1;
            self.0.dropped.inc();
        }
        self.0.changed.notify_waiters();
    }

    /// Sends events for ever, one at a time for each namespace. A manager does this for its controllers.
    pub async fn run(self) {
        let mut deliveries = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(namespace) = deliveries.next() => self.note_sent(&namespace),
                (namespace, event) = self.wait_for(|state| state.outbox.take()) => {
                    let recorder = &self;
                    deliveries.push(async move {
                        recorder.deliver(&event).await;
                        namespace
                    });
                }
            }
        }
    }

    fn note_sent(&self, namespace: &Str) {
        let mut state = self.0.state.lock();
        state.outbox.sent(namespace);
        if !state.outbox.is_empty() {
            return;
        }
        self.0.changed.notify_waiters();
        if let dropped @ 1.. = std::mem::take(&mut state.overflow) {
            warn!(
                component = self.0.component,
                dropped, "dropped events: they came faster than they could be sent"
            );
        }
    }

    /// Completes when nothing is left to send.
    pub async fn flushed(&self) {
        self.wait_for(|state| state.outbox.is_empty().then_some(())).await;
    }

    async fn wait_for<T>(&self, found: impl Fn(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.0.changed.notified();
            if let Some(found) = found(&mut self.0.state.lock()) {
                return found;
            }
            changed.await;
        }
    }

    async fn deliver(&self, event: &Event) {
        for _ in 0..TRIES {
            match self.send(event).await {
                Ok(()) | Err(ApiError::AlreadyExists(_)) => return,
                // The namespace is going or gone, and would take the event with it.
                Err(ApiError::NotFound(_)) => return,
                Err(error) if error.class() == ErrorClass::NamespaceTerminating => return,
                Err(error) if error.is_outage() && error != ApiError::Fenced => sleep(RETRY).await,
                Err(error) => {
                    debug!(object = %event.subject.key, %error, "an event was refused");
                    break;
                }
            }
        }
        self.0.dropped.inc();
    }

    async fn send(&self, event: &Event) -> Result<(), ApiError> {
        let Event {
            subject,
            kind,
            reason,
            message,
            series,
            time,
        } = event;
        let send = |request: Request| {
            self.0
                .client
                .send(request.metadata_only().with_priority(Priority::Background))
        };
        let name = format!("{}.{:x}{:08x}", subject.key.name(), series.id, self.0.name_suffix);
        let valid = name.len() <= 253
            && name
                .bytes()
                .all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
        let namespace = Some(subject.key.namespace())
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or("default");
        let key = ObjectKey::new(namespace, if valid { name } else { self.0.random.uuid() });
        if series.count > 1 && valid {
            let patch = json!({"count": series.count, "lastTimestamp": time, "message": message});
            match send(Request::merge_patch(&ResourceType::EVENT, &key, &patch)).await {
                Err(ApiError::NotFound(_)) => {}
                other => return other.map(drop),
            }
        }
        let body = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": key.name(), "namespace": key.namespace()},
            "involvedObject": {
                "apiVersion": subject.resource.api_version(), "kind": subject.resource.kind(),
                "namespace": subject.key.namespace(), "name": subject.key.name(),
                "uid": subject.uid, "resourceVersion": subject.version,
            },
            "type": kind, "reason": reason, "message": message,
            "source": {"component": self.0.component}, "reportingComponent": self.0.component,
            "reportingInstance": self.0.instance,
            "firstTimestamp": series.first, "lastTimestamp": time, "count": series.count,
        });
        send(Request::create(&ResourceType::EVENT, &key, body.to_string()))
            .await
            .map(drop)
    }
}
