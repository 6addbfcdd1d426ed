//! Credentials, and the pool of connections that uses them.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use tower::{BoxError, ServiceBuilder};

/// For TCP and TLS together: a silent load balancer accepts the first and never answers the second.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than this, and an idle connection is more likely to have been dropped on the way.
const IDLE_LIFETIME: Duration = Duration::from_secs(20);

/// Where credentials come from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// Without one: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// Without one, the kubeconfig's current context.
    pub context: Option<String>,
}

/// Why no client could be made. Nothing has been sent yet.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// There is no kubeconfig, and this is not a pod.
    #[error("found no kubeconfig, and no service account of a pod")]
    NoCredentials,
    /// The kubeconfig or the service account cannot be used.
    #[error("cannot use {origin}: {cause}")]
    Unusable {
        /// The file, or other origin.
        origin: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl Source {
    pub(crate) async fn load(&self) -> Result<Config, ConnectError> {
        let named = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let default = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
        let (origin, kubeconfig) = match (&self.kubeconfig, named, default) {
            (Some(path), ..) => (path.display().to_string(), Kubeconfig::read_from(path)),
            (None, Some(paths), _) => (paths.display().to_string(), Kubeconfig::read()),
            (None, None, Some(path)) => (path.display().to_string(), Kubeconfig::read_from(path)),
            (None, None, None) if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && self.context.is_none() => {
                return Config::incluster().map_err(|error| unusable("the pod's service account", &error));
            }
            (None, None, None) => return Err(ConnectError::NoCredentials),
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = async { Config::from_custom_kubeconfig(kubeconfig?, &options).await };
        config.await.map_err(|error| unusable(&format!("the kubeconfig {origin}"), &error))
    }
}

fn unusable(origin: &str, error: &dyn Error) -> ConnectError {
    // A YAML error goes on to quote the file, credentials included.
    let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
    ConnectError::Unusable { origin: origin.to_owned(), cause }
}

/// A client that can be replaced, with all its pooled connections, once one has gone silent.
pub(crate) struct Pool {
    /// `None` for an embedder's client, which we cannot make again.
    config: Option<Config>,
    current: Mutex<(u64, kube::Client)>,
}

impl Pool {
    pub fn fixed(client: kube::Client) -> Self {
        Self { config: None, current: Mutex::new((0, client)) }
    }

    pub fn new(mut config: Config) -> Result<Self, ConnectError> {
        config.default_retry = false;
        let client = build(&config).map_err(|error| unusable("the credentials", &error))?;
        Ok(Self { config: Some(config), current: Mutex::new((0, client)) })
    }

    /// The client and its generation.
    pub fn client(&self) -> (u64, kube::Client) {
        self.current.lock().clone()
    }

    /// Where one connection went silent the others probably did too, and each would cost a whole deadline.
    pub fn replace(&self, generation: u64) {
        let mut current = self.current.lock();
        if current.0 == generation
            && let Some(Ok(client)) = self.config.as_ref().map(build)
        {
            *current = (generation + 1, client);
        }
    }
}

fn build(config: &Config) -> Result<kube::Client, kube::Error> {
    if config.proxy_url.is_some() {
        return config.clone().try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(IDLE_LIFETIME));
    let connector = config.rustls_https_connector_with_connector(tcp)?;
    let connector = ServiceBuilder::new().map_future(Box::pin).timeout(CONNECT_DEADLINE).service(connector);
    let http: legacy::Client<_, Body> = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIFETIME)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
