//! Serves any `ApiClient` over HTTP on loopback. This puts the fault wrapper, or the fake, in front of a real binary.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::StreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::{Method, Response};
use hyper_util::rt::TokioIo;
use oarsman_backend_kube::KubeBackend;
use oarsman_core::{
    ApiClient, ApiError, Client, ListOptions, ObjectKey, PatchKind, Reply, Request, ResourceType, Subresource, Verb,
    WatchRequest,
};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::cluster::write_kubeconfig;
use crate::protobuf::field;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

type Framer = fn(&str, &[u8]) -> Vec<u8>;
type Body = UnsyncBoxBody<Bytes, Infallible>;
/// A body with its content type.
type Typed = (&'static str, Body);

pub struct Gateway {
    pub kubeconfig: PathBuf,
    routes: Arc<Routes>,
    _server: JoinSet<()>,
}

struct Routes {
    client: Client,
    /// Answers discovery and access reviews. Without one, everything is allowed.
    real: Option<KubeBackend>,
    /// Lists and watches of all namespaces are narrowed to this, so that each scenario can have its own upstream.
    namespace: String,
    watches_pods: AtomicBool,
}

impl Gateway {
    pub async fn open(
        client: impl ApiClient,
        real: Option<KubeBackend>,
        namespace: &str,
        kubeconfig: &Path,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let kubeconfig = write_kubeconfig(
            kubeconfig,
            json!({"server": format!("http://{}", listener.local_addr()?)}),
            "unused",
        )?;
        let routes = Arc::new(Routes {
            client: Client::new(client),
            real,
            namespace: namespace.into(),
            watches_pods: false.into(),
        });
        let shared = routes.clone();
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let routes = shared.clone();
                let _ = stream.set_nodelay(true);
                let service = hyper::service::service_fn(move |request| routes.clone().answer(request));
                connections
                    .spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self {
            kubeconfig,
            routes,
            _server: server,
        })
    }

    /// True once the controllers have listed pods, and so are running.
    pub fn watches_pods(&self) -> bool {
        self.routes.watches_pods.load(Ordering::Relaxed)
    }
}

impl Routes {
    /// An error closes the connection, which is how a lost reply looks.
    async fn answer(self: Arc<Self>, http: hyper::Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = http.into_parts();
        let body = body.collect().await?.to_bytes();
        let (code, (encoding, body)) = match self.route(&head, body).await {
            Ok(body) => (200, body),
            Err(error) => match error.status().filter(|status| status.code > 0) {
                Some(status) => (status.code, whole(status.to_json().into())),
                None => bail!(error),
            },
        };
        Ok(Response::builder()
            .status(code)
            .header(CONTENT_TYPE, encoding)
            .body(body)?)
    }

    async fn route(&self, head: &hyper::http::request::Parts, body: Bytes) -> Result<Typed, ApiError> {
        let Some((resource, key, subresource)) = address(head.uri.path()) else {
            return self.other(head.uri.path(), body).await.map(whole);
        };
        let mut query: HashMap<_, _> = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        let key = if key.namespace().is_empty() && key.name().is_empty() && resource.is_namespaced() {
            ObjectKey::new(&*self.namespace, key.name())
        } else {
            key
        };
        let header = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let reply = match header(ACCEPT) {
            accept if accept.contains("PartialObjectMetadata") => Reply::Metadata,
            accept if accept.starts_with(PROTOBUF) => Reply::Protobuf,
            _ => Reply::Full,
        };
        let verb = match head.method {
            Method::GET if query.contains_key("watch") => return self.watch(&resource, &key, query, reply).await,
            Method::GET if key.name().is_empty() => {
                let mut options = ListOptions::default();
                options.label_selector = query.remove("labelSelector");
                options.field_selector = query.remove("fieldSelector");
                options.continue_token = query.remove("continue");
                options.limit = query.get("limit").and_then(|limit| limit.parse().ok());
                Verb::List(options)
            }
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Replace,
            Method::PATCH if header(CONTENT_TYPE) == PatchKind::Merge.content_type() => Verb::Patch(PatchKind::Merge),
            Method::PATCH if header(CONTENT_TYPE) == PatchKind::Json.content_type() => Verb::Patch(PatchKind::Json),
            Method::PATCH => Verb::Patch(PatchKind::Strategic),
            _ => Verb::Delete,
        };
        let mut request = Request::new(verb, &resource, &key, body);
        request.subresource = subresource;
        request.reply = reply;
        request.dry_run = query.contains_key("dryRun");
        self.client.send(request).await.map(whole)
    }

    async fn watch(
        &self,
        resource: &ResourceType,
        key: &ObjectKey,
        mut query: HashMap<String, String>,
        reply: Reply,
    ) -> Result<Typed, ApiError> {
        let mut request = WatchRequest::new(resource, key.namespace());
        request.since = query.remove("resourceVersion");
        request.label_selector = query.remove("labelSelector");
        request.field_selector = query.remove("fieldSelector");
        let length = Duration::from_secs(
            query
                .get("timeoutSeconds")
                .and_then(|seconds| seconds.parse().ok())
                .unwrap_or(600),
        );
        request.reply = reply;
        request.early_bookmark = length < Duration::from_secs(5);
        let (encoding, frame): (_, Framer) = if reply == Reply::Protobuf {
            (PROTOBUF, protobuf_frame)
        } else {
            (JSON, json_frame)
        };
        let frames = self
            .client
            .watch(request)
            .await?
            .take_until(tokio::time::sleep(length))
            .filter_map(move |event| async move {
                let (kind, object) = match event {
                    Ok(event) => (json!(event.kind), event.object),
                    Err(error) => (
                        json!("ERROR"),
                        error.status().filter(|status| status.code > 0)?.to_json().into(),
                    ),
                };
                Some(Ok(Frame::data(frame(kind.as_str()?, &object).into())))
            });
        self.watches_pods
            .fetch_or(*resource == ResourceType::POD, Ordering::Relaxed);
        Ok((encoding, StreamBody::new(frames).boxed_unsync()))
    }

    async fn other(&self, path: &str, body: Bytes) -> Result<Bytes, ApiError> {
        let reviews = ResourceType::cluster_scoped(
            "authorization.k8s.io/v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        );
        match &self.real {
            Some(real) if path.ends_with(reviews.plural()) => {
                real.send(Request::create(&reviews, &ObjectKey::new("", ""), body))
                    .await
            }
            Some(real) => real.get_path(path).await,
            None => Ok(json!({"gitVersion": "v1.34.0-fake", "status": {"allowed": true}})
                .to_string()
                .into()),
        }
    }
}

fn whole(bytes: Bytes) -> Typed {
    (
        if bytes.starts_with(b"k8s\0") { PROTOBUF } else { JSON },
        Full::new(bytes).boxed_unsync(),
    )
}

fn json_frame(kind: &str, object: &[u8]) -> Vec<u8> {
    [format!(r#"{{"type":"{kind}","object":"#).as_bytes(), object, b"}\n"].concat()
}

/// The object goes in as it came: oarsman tells the fake's JSON from protobuf by its first bytes.
fn protobuf_frame(kind: &str, object: &[u8]) -> Vec<u8> {
    let event = [field(1, kind), field(2, field(1, object))].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

/// `None` for a path that is not one of the resources that the controllers use.
fn address(path: &str) -> Option<(ResourceType, ObjectKey, Option<Subresource>)> {
    use ResourceType as R;
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    let (namespace, rest) = match segments.get(if segments[0] == "api" { 2 } else { 3 }..)? {
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        rest => ("", rest),
    };
    let known = [
        R::POD,
        R::NAMESPACE,
        R::POD_TEMPLATE,
        R::EVENT,
        R::PERSISTENT_VOLUME_CLAIM,
        R::RESOURCE_QUOTA,
        R::JOB,
        R::STATEFUL_SET,
        R::REPLICA_SET,
        R::DEPLOYMENT,
        R::CRON_JOB,
        R::DAEMON_SET,
        R::CONTROLLER_REVISION,
        R::LEASE,
        R::NODE,
        R::cluster_scoped("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    ];
    let resource = known
        .into_iter()
        .find(|resource| rest.first() == Some(&resource.plural()))?;
    Some((
        resource,
        ObjectKey::new(namespace, *rest.get(1).unwrap_or(&"")),
        rest.get(2).map(|part| {
            if *part == "resize" {
                Subresource::Resize
            } else {
                Subresource::Status
            }
        }),
    ))
}
