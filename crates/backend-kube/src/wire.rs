//! From requests to HTTP.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, request};
use kube::client::Body;
use oarsman_core::{ApiError, ObjectKey, PatchKind, Reply, Request, ResourceType, Verb, WatchRequest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf,application/json";
const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

type Http = Result<http::Request<Body>, ApiError>;

/// `patience` tells the server when to give up, so that it stores nothing after we have stopped waiting.
pub(crate) fn request(request: &Request, patience: Duration) -> Http {
    let mut path = collection(&request.resource, &request.key);
    let addresses_one = !matches!(request.verb, Verb::List(_) | Verb::Create) || request.subresource.is_some();
    if addresses_one {
        if request.key.name().is_empty() {
            // The bare path would address the whole collection.
            return Err(ApiError::Unsendable("the object has no name".into()));
        }
        path.extend(["/".into(), segment(request.key.name())]);
        path.extend(request.subresource.iter().flat_map(|part| ["/", part.as_str()]));
    }
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("timeout", &format!("{}s", patience.as_secs()));
    if request.dry_run {
        query.append_pair("dryRun", "All");
    }
    if matches!(request.verb, Verb::Create | Verb::Replace | Verb::Patch(_)) {
        // Nobody reads the warnings about unknown fields, and looking for them costs the server a stricter decode.
        query.append_pair("fieldValidation", if request.is_strict { "Strict" } else { "Ignore" });
    }
    query.extend_pairs(request.field_manager.iter().map(|name| ("fieldManager", name)));
    if request.verb == Verb::Patch(PatchKind::ForcedApply) {
        query.append_pair("force", "true");
    }
    let (method, content_type) = match &request.verb {
        Verb::Get => (Method::GET, JSON),
        Verb::List(options) => {
            query.extend_pairs(
                options
                    .label_selector
                    .iter()
                    .map(|selector| ("labelSelector", selector)),
            );
            query.extend_pairs(
                options
                    .field_selector
                    .iter()
                    .map(|selector| ("fieldSelector", selector)),
            );
            query.extend_pairs(options.limit.map(|limit| ("limit", limit.to_string())));
            query.extend_pairs(options.continue_token.iter().map(|token| ("continue", token)));
            (Method::GET, JSON)
        }
        Verb::Create => (Method::POST, JSON),
        Verb::Replace => (Method::PUT, JSON),
        Verb::Patch(kind) => (Method::PATCH, kind.content_type()),
        Verb::Delete => (Method::DELETE, JSON),
    };
    let accept = match (request.reply, matches!(request.verb, Verb::List(_))) {
        (Reply::Metadata, false) => METADATA,
        (Reply::Metadata, true) => METADATA_LIST,
        (Reply::Protobuf, true) => PROTOBUF,
        _ => JSON,
    };
    let mut head = head(method, &format!("{path}?{}", query.finish()), accept);
    if let Some(fence) = &request.fence {
        // For `FencedBody`.
        head = head.extension(fence.clone());
    }
    finish(head.header(CONTENT_TYPE, content_type), body(request)?.into())
}

/// A delete that has a body takes its options from that alone.
fn body(request: &Request) -> Result<Bytes, ApiError> {
    if !request.dry_run || request.verb != Verb::Delete || request.body.is_empty() {
        return Ok(request.body.clone());
    }
    let mut options: Map<String, Value> = serde_json::from_slice(&request.body)?;
    options.insert("dryRun".into(), json!(["All"]));
    Ok(serde_json::to_vec(&options)?.into())
}

pub(crate) fn watch(request: &WatchRequest, length: Duration) -> Http {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs([
        ("watch", "true"),
        ("allowWatchBookmarks", "true"),
        ("timeoutSeconds", &length.as_secs().to_string()),
    ]);
    query.extend_pairs(request.since.iter().map(|version| ("resourceVersion", version)));
    query.extend_pairs(
        request
            .label_selector
            .iter()
            .map(|selector| ("labelSelector", selector)),
    );
    let mut fields = Vec::from_iter(request.field_selector.clone());
    if !request.key.name().is_empty() {
        fields.push(format!("metadata.name={}", request.key.name()));
    }
    if !fields.is_empty() {
        query.append_pair("fieldSelector", &fields.join(","));
    }
    let uri = format!("{}?{}", collection(&request.resource, &request.key), query.finish());
    let accept = match request.reply {
        Reply::Protobuf => PROTOBUF,
        Reply::Metadata => METADATA,
        _ => JSON,
    };
    finish(head(Method::GET, &uri, accept), Body::empty())
}

pub(crate) fn get(path: &str) -> Http {
    finish(head(Method::GET, path, JSON), Body::empty())
}

fn head(method: Method, uri: &str, accept: &'static str) -> request::Builder {
    http::Request::builder().method(method).uri(uri).header(ACCEPT, accept)
}

fn finish(head: request::Builder, body: Body) -> Http {
    head.body(body).map_err(|error| ApiError::Unsendable(error.to_string()))
}

fn collection(resource: &ResourceType, key: &ObjectKey) -> String {
    let root = if resource.group().is_empty() { "api" } else { "apis" };
    match key.namespace() {
        "" => format!("/{root}/{}/{}", resource.api_version(), resource.plural()),
        namespace => {
            format!(
                "/{root}/{}/namespaces/{}/{}",
                resource.api_version(),
                segment(namespace),
                resource.plural()
            )
        }
    }
}

fn segment(text: &str) -> String {
    utf8_percent_encode(text, UNSAFE_IN_PATH).to_string()
}
