//! Table tests for reconcilers: given objects and faults in, the expected writes and events in one order out.

use std::fmt::Write;

use oarsman_core::{
    ApiError, Client, Clock, EventType, ObjectKey, Propagation, Request, ResourceType, Subresource, Verb,
};
use serde_json::{Value, json};

use crate::json::{items, set, text};
use crate::{FakeServer, Fault, Faults};

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

/// One row of a table test. It fails on a missing write, an extra one, or another order.
#[must_use]
pub struct Case {
    name: String,
    given: Vec<Given>,
    faults: Vec<Rule>,
    expected: Vec<Expect>,
}

/// An object that exists before the test, status included.
#[derive(Clone, Debug)]
#[must_use]
pub struct Given {
    resource: ResourceType,
    object: Value,
    terminating: bool,
}

/// A write that the code under test should attempt. Objects are named as `namespace/name`, and a body lists fields that
/// the request must have; `null` asks for a removal, and [`ABSENT`] for a field that is not sent.
/// Resource versions play no part.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Expect {
    /// A create.
    Create(ResourceType, String, Value),
    /// A patch or a replacement of the object itself.
    Update(ResourceType, String, Value),
    /// A write to `/status`; the body is that of `status`.
    Status(ResourceType, String, Value),
    /// A delete.
    Delete(ResourceType, String),
    /// An event with this reason.
    Event(EventType, String),
}

/// Stands for a field that a request must not mention.
pub const ABSENT: &str = "(absent)";

/// Stands for the UID of the given object `name`, anywhere in later given objects and in expectations.
pub fn uid_of(name: &str) -> String {
    format!("uid-of-{name}-")
}

impl Given {
    /// `object` must name its namespace.
    pub fn new(resource: ResourceType, object: Value) -> Self {
        Self {
            resource,
            object,
            terminating: false,
        }
    }

    /// It has been deleted, and its finalizers keep it.
    pub fn terminating(self) -> Self {
        Self {
            terminating: true,
            ..self
        }
    }

    fn store(&self, server: &FakeServer, object: Value) -> Result<Value, ApiError> {
        let stored = server.create(&self.resource, object.clone())?;
        let resource = &self.resource;
        let key = ObjectKey::new(text(&stored, "/metadata/namespace"), text(&stored, "/metadata/name"));
        if !object["status"].is_null() {
            server.handle(
                &Request::merge_patch(resource, &key, &json!({"status": object["status"]})).on(Subresource::Status),
            )?;
        }
        if self.terminating && items(&stored, "/metadata/finalizers").is_empty() {
            return Err(ApiError::new(422, "Invalid", "a terminating object needs a finalizer"));
        } else if self.terminating {
            server.handle(&Request::delete(
                resource,
                &key,
                text(&stored, "/metadata/uid"),
                Propagation::Background,
            ))?;
        }
        Ok(stored)
    }
}

impl Case {
    /// A case with no objects that expects no write.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            given: Vec::new(),
            faults: Vec::new(),
            expected: Vec::new(),
        }
    }

    /// Adds an object.
    pub fn given(mut self, object: Given) -> Self {
        self.given.push(object);
        self
    }

    /// Adds a fault, as [`Faults::inject`] does. A write that it stops still counts as attempted.
    pub fn fault(mut self, decide: impl FnMut(&Request) -> Option<Fault> + Send + 'static) -> Self {
        self.faults.push(Box::new(decide));
        self
    }

    /// Appends to the expected writes.
    pub fn expect(mut self, writes: impl IntoIterator<Item = Expect>) -> Self {
        self.expected.extend(writes);
        self
    }

    /// Runs `code` against a new fake server, and returns its result.
    ///
    /// # Panics
    /// If the writes are not the expected ones, or a given object is invalid.
    pub async fn run<T>(self, code: impl AsyncFnOnce(Client, Clock) -> T) -> T {
        let server = FakeServer::new();
        let faults = Faults::new();
        let mut uids = Vec::<(String, String)>::new();
        let resolve = |value: &Value, uids: &[(String, String)]| -> Value {
            let text = uids.iter().fold(value.to_string(), |text, (placeholder, uid)| {
                text.replace(placeholder, uid)
            });
            serde_json::from_str(&text).unwrap_or_default()
        };
        for given in &self.given {
            let stored = given
                .store(&server, resolve(&given.object, &uids))
                .unwrap_or_else(|error| panic!("{}: {error}", self.name));
            uids.push((
                uid_of(text(&stored, "/metadata/name")),
                text(&stored, "/metadata/uid").into(),
            ));
        }
        let _in_force: Vec<_> = self.faults.into_iter().map(|decide| faults.inject(decide)).collect();
        let result = code(Client::new(faults.wrap(server.clone())), server.clock()).await;

        // A repeated event is a patch, which names neither type nor reason.
        let event = |request: &Request| {
            if request.resource == ResourceType::EVENT {
                server.get(&request.resource, &request.key)
            } else {
                None
            }
        };
        let log = faults.log();
        let actual: Vec<_> = log
            .iter()
            .filter(|one| one.request.is_write())
            .map(|one| describe(&one.request, event(&one.request)))
            .collect();
        let fits = |(expected, actual): (&Expect, &Expect)| match (expected, actual) {
            (Expect::Create(a, b, body), Expect::Create(c, d, sent))
            | (Expect::Update(a, b, body), Expect::Update(c, d, sent))
            | (Expect::Status(a, b, body), Expect::Status(c, d, sent)) => {
                (a, b) == (c, d) && contains(sent, &resolve(body, &uids))
            }
            _ => expected == actual,
        };
        let agreed = self.expected.iter().zip(&actual).take_while(|pair| fits(*pair)).count();
        let mut report = format!("{}: write {} differs", self.name, agreed + 1);
        for (label, writes) in [("expected", &self.expected), ("actual", &actual)] {
            let _ = write!(report, "\n  {label}: {:?}", writes.get(agreed));
        }
        assert!(agreed == actual.len().max(self.expected.len()), "{report}");
        result
    }
}

fn describe(request: &Request, stored_event: Option<Value>) -> Expect {
    let resource = request.resource.clone();
    let key = request.key.to_string();
    let mut body: Value = stored_event
        .or_else(|| serde_json::from_slice(&request.body).ok())
        .unwrap_or_default();
    set(&mut body, &["metadata", "resourceVersion"], Value::Null);
    match request.verb {
        _ if resource == ResourceType::EVENT => Expect::Event(
            if body["type"] == "Warning" {
                EventType::Warning
            } else {
                EventType::Normal
            },
            text(&body, "/reason").into(),
        ),
        _ if request.subresource == Some(Subresource::Status) => Expect::Status(resource, key, body["status"].clone()),
        Verb::Create => Expect::Create(resource, key, body),
        Verb::Delete => Expect::Delete(resource, key),
        _ => Expect::Update(resource, key, body),
    }
}

fn contains(sent: &Value, expected: &Value) -> bool {
    match (sent, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(name, field)| sent.get(name).map_or(field == ABSENT, |sent| contains(sent, field))),
        (Value::Array(sent), Value::Array(items)) => {
            sent.len() == items.len() && sent.iter().zip(items).all(|(a, b)| contains(a, b))
        }
        _ => sent == expected,
    }
}

impl std::fmt::Debug for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Case").field("name", &self.name).finish_non_exhaustive()
    }
}
