//! A `kube::Client` whose HTTP requests the fake answers, with no socket.

mod discovery;

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, future};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{Method, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use oarsman_core::{
    ApiClient, ApiError, Client, ListOptions, ObjectKey, PatchKind, Request, ResourceType, Subresource, Verb,
    WatchEvent, WatchEventKind, WatchRequest,
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tower::BoxError;

use crate::json::{items, set, text};
use crate::server::unsupported_patch;
use crate::{FakeServer, Faults};

/// A real server ends a watch after 30 to 60 minutes, unless it is asked for less.
const LONGEST_WATCH: Duration = Duration::from_secs(1800);

type Body = UnsyncBoxBody<Bytes, Infallible>;

#[derive(Clone)]
struct Front {
    server: FakeServer,
    /// The same, perhaps behind faults.
    client: Client,
}

/// One HTTP request about objects.
struct Call<'a> {
    head: &'a Parts,
    query: HashMap<String, String>,
    resource: ResourceType,
    key: ObjectKey,
    subresource: Option<Subresource>,
}

impl FakeServer {
    /// A client for programs that are written on kube-rs. Make it inside the runtime that will use it.
    ///
    /// It serves the built-in kinds, and each custom one that has a CustomResourceDefinition or has had an object.
    pub fn kube_client(&self) -> kube::Client {
        self.front(Client::new(self.clone()))
    }

    /// The same, with `faults` between it and the server.
    pub fn kube_client_with(&self, faults: &Faults) -> kube::Client {
        self.front(Client::new(faults.wrap(self.clone())))
    }

    fn front(&self, client: Client) -> kube::Client {
        let front = Front {
            server: self.clone(),
            client,
        };
        kube::Client::new(
            tower::service_fn(move |request| front.clone().answer(request)),
            "default",
        )
    }
}

impl Front {
    /// An error with no status is a broken connection.
    async fn answer(self, request: http::Request<kube::client::Body>) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let (code, body) = match self.route(&head, body).await {
            Ok(body) if head.method == Method::POST => (201, body),
            Ok(body) => (200, body),
            Err(error) => match error.status().filter(|status| status.code > 0) {
                Some(status) => (status.code, whole(status.to_json())),
                None => return Err(error.into()),
            },
        };
        Ok(Response::builder()
            .status(code)
            .header(CONTENT_TYPE, "application/json")
            .body(body)?)
    }

    async fn route(&self, head: &Parts, body: Bytes) -> Result<Body, ApiError> {
        let resources = discovery::resources(self.server.known_resources());
        let segments = head.uri.path().split('/').filter(|segment| !segment.is_empty());
        let segments: Vec<_> = segments
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
            .collect();
        let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
        if let Some(document) = discovery::answer(&segments, &resources, &self.server) {
            return Ok(whole(document.to_string()));
        }
        let unknown = || ApiError::new(404, "NotFound", "the server could not find the requested resource");
        let call = Call::of(head, &segments, &resources).ok_or_else(unknown)?;
        let is_collection = call.key.name().is_empty();
        let verb = match head.method {
            Method::GET if call.is_set("watch") => return self.watch(&call).await,
            Method::GET if is_collection => Verb::List(call.list_options()),
            Method::DELETE if is_collection => return self.delete_all(&call, body).await,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Replace,
            Method::PATCH => Verb::Patch(call.patch_kind()?),
            _ => Verb::Delete,
        };
        let mut reply: Value = self.client.call(call.request(verb, &call.key, body)).await?;
        if call.wants_metadata() {
            reduce_to_metadata(&mut reply);
        }
        Ok(whole(reply.to_string()))
    }

    async fn delete_all(&self, call: &Call<'_>, options: Bytes) -> Result<Body, ApiError> {
        let list = Verb::List(call.list_options());
        let list: Value = self.client.call(call.request(list, &call.key, Bytes::new())).await?;
        for object in items(&list, "/items") {
            let key = ObjectKey::new(text(object, "/metadata/namespace"), text(object, "/metadata/name"));
            match self
                .client
                .send(call.request(Verb::Delete, &key, options.clone()))
                .await
            {
                Ok(_) | Err(ApiError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(whole(list.to_string()))
    }

    async fn watch(&self, call: &Call<'_>) -> Result<Body, ApiError> {
        let mut request = WatchRequest::new(&call.resource, call.key.namespace());
        request.label_selector = call.query.get("labelSelector").cloned();
        request.field_selector = call.query.get("fieldSelector").cloned();
        // In a streaming list a bookmark marks the end of the objects that there were.
        request.early_bookmark = call.is_set("sendInitialEvents");
        if !request.early_bookmark {
            request.since = call.query.get("resourceVersion").cloned();
        }
        let length = call
            .query
            .get("timeoutSeconds")
            .and_then(|seconds| seconds.parse().ok());
        let mut lines = EventLines {
            resource: call.resource.clone(),
            is_listing: request.early_bookmark,
            wants_metadata: call.wants_metadata(),
        };
        let events = self.client.watch(request).await?;
        let events = events.take_until(tokio::time::sleep(length.map_or(LONGEST_WATCH, Duration::from_secs)));
        let frames =
            events.filter_map(move |event| future::ready(lines.line(event).map(|line| Ok(Frame::data(line.into())))));
        Ok(StreamBody::new(frames).boxed_unsync())
    }
}

/// Writes one watch's events as the server does.
struct EventLines {
    resource: ResourceType,
    is_listing: bool,
    wants_metadata: bool,
}

impl EventLines {
    /// `None` for a broken connection.
    fn line(&mut self, event: Result<WatchEvent, ApiError>) -> Option<String> {
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                let status = error.status().filter(|status| status.code > 0)?.to_json();
                return Some(format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n"));
            }
        };
        let mut object: Value = serde_json::from_slice(&event.object).ok()?;
        if event.kind == WatchEventKind::Bookmark {
            set(&mut object, &["apiVersion"], self.resource.api_version().into());
            set(&mut object, &["kind"], self.resource.kind().into());
            if std::mem::take(&mut self.is_listing) {
                set(
                    &mut object,
                    &["metadata", "annotations", "k8s.io/initial-events-end"],
                    "true".into(),
                );
            }
        }
        if self.wants_metadata {
            reduce_to_metadata(&mut object);
        }
        Some(format!("{}\n", json!({"type": event.kind, "object": object})))
    }
}

impl<'a> Call<'a> {
    fn of(head: &'a Parts, segments: &[&str], resources: &[ResourceType]) -> Option<Self> {
        let (api_version, rest) = match segments {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, subresource) = match rest {
            [plural] => (plural, "", None),
            [plural, name] => (plural, *name, None),
            [plural, name, part] => {
                let parts = [
                    Subresource::Status,
                    Subresource::Scale,
                    Subresource::Binding,
                    Subresource::Resize,
                ];
                (
                    plural,
                    *name,
                    Some(parts.into_iter().find(|known| known.as_str() == *part)?),
                )
            }
            _ => return None,
        };
        let is_addressed =
            |resource: &&ResourceType| resource.api_version() == api_version && resource.plural() == *plural;
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Some(Self {
            head,
            query: query.into_owned().collect(),
            resource: resources.iter().find(is_addressed)?.clone(),
            key: ObjectKey::new(namespace, name),
            subresource,
        })
    }

    fn is_set(&self, parameter: &str) -> bool {
        self.query
            .get(parameter)
            .is_some_and(|value| value == "true" || value == "1")
    }

    fn header(&self, name: http::HeaderName) -> &str {
        let value = self.head.headers.get(name);
        value.and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn wants_metadata(&self) -> bool {
        self.header(ACCEPT).contains("as=PartialObjectMetadata")
    }

    fn list_options(&self) -> ListOptions {
        let mut options = ListOptions::default();
        options.label_selector = self.query.get("labelSelector").cloned();
        options.field_selector = self.query.get("fieldSelector").cloned();
        options.continue_token = self.query.get("continue").cloned();
        options.limit = self.query.get("limit").and_then(|limit| limit.parse().ok());
        options
    }

    fn patch_kind(&self) -> Result<PatchKind, ApiError> {
        let apply = if self.is_set("force") {
            PatchKind::ForcedApply
        } else {
            PatchKind::Apply
        };
        let kinds = [PatchKind::Merge, PatchKind::Strategic, PatchKind::Json, apply];
        let found = kinds
            .into_iter()
            .find(|kind| kind.content_type() == self.header(CONTENT_TYPE));
        found.ok_or_else(unsupported_patch)
    }

    fn request(&self, verb: Verb, key: &ObjectKey, body: Bytes) -> Request {
        let mut request = Request::new(verb, &self.resource, key, body);
        request.subresource = self.subresource;
        request.field_manager = self.query.get("fieldManager").cloned();
        // A delete has its options in its body.
        let is_dry_delete = request.verb == Verb::Delete
            && serde_json::from_slice(&request.body).is_ok_and(|options: Value| !items(&options, "/dryRun").is_empty());
        request.dry_run = self.query.contains_key("dryRun") || is_dry_delete;
        request
    }
}

fn whole(json: String) -> Body {
    Full::new(json.into()).boxed_unsync()
}

/// Of an object, or of a list and its items.
fn reduce_to_metadata(object: &mut Value) {
    let mut reduced =
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]});
    if text(object, "/kind").ends_with("List")
        && let Some(list) = object.get_mut("items").and_then(Value::as_array_mut)
    {
        for item in &mut *list {
            reduce_to_metadata(item);
        }
        reduced["kind"] = "PartialObjectMetadataList".into();
        reduced["items"] = std::mem::take(list).into();
    }
    *object = reduced;
}
