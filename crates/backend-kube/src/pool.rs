//! The pool of connections, which is replaced whole when one goes silent or the credentials are loaded again.
//!
//! Credentials are loaded in a task of their own, so requests go on with the old ones in the meantime.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{AuthError, ConfigExt};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder};
use tracing::{debug, warn};

use crate::credentials::{self, Occasion, Renewal};
use crate::fenced_body::FencedBody;
use crate::source::Origin;
use crate::{ConnectError, Source};

/// For TCP and TLS together: a silent load balancer accepts the first and never answers the second.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than this, and an idle connection is more likely to have been dropped on the way.
const IDLE_LIFETIME: Duration = Duration::from_secs(20);
/// Each admission warning is a header. The server sends at most 4,096 characters of them.
const MOST_HEADERS: usize = 2000;

pub(crate) struct Pool(Mutex<State>);

/// A client, and the number by which its failures are reported.
#[derive(Clone)]
pub(crate) struct Connections {
    pub client: kube::Client,
    generation: u64,
}

struct State {
    current: Connections,
    /// `None` for an embedder's client, which we cannot make again.
    login: Option<Login>,
    reload: Reload,
}

/// What a client is made from.
#[derive(Clone)]
struct Login {
    origin: Origin,
    /// As read, with any plugin or token file still in it.
    read: Config,
    /// With fixed credentials.
    resolved: Config,
    renewal: Renewal,
    loaded_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reload {
    WhenDue,
    Soon,
    Running,
}

impl Pool {
    pub fn fixed(client: kube::Client) -> Self {
        Self::new(client, None)
    }

    /// Also returns the server's address.
    pub async fn connect(source: &Source) -> Result<(Self, http::Uri), ConnectError> {
        let mut origin = source.origin()?;
        let read = origin.load().await?;
        let server = read.cluster_url.clone();
        let login = Login::new(origin, read, Occasion::Start).await?;
        Ok((Self::new(build(&login.resolved)?, Some(login)), server))
    }

    fn new(client: kube::Client, login: Option<Login>) -> Self {
        Self(Mutex::new(State {
            current: Connections { client, generation: 0 },
            login,
            reload: Reload::WhenDue,
        }))
    }

    pub fn default_namespace(&self) -> String {
        self.0.lock().current.client.default_namespace().to_owned()
    }

    /// The connections to use now. Starts loading the credentials again if that is due.
    pub fn connections(self: &Arc<Self>) -> Connections {
        let mut state = self.0.lock();
        if let Some(login) = state.login.as_ref().filter(|login| login.is_due(state.reload)) {
            tokio::spawn(self.clone().reload(login.clone()));
            state.reload = Reload::Running;
        }
        state.current.clone()
    }

    /// The server refused the credential, or TLS failed. Either may be cured by what is on disk now.
    pub fn credential_failed(self: &Arc<Self>, used: &Connections) {
        {
            let mut state = self.0.lock();
            if state.current.generation == used.generation && state.reload == Reload::WhenDue {
                state.reload = Reload::Soon;
            }
        }
        self.connections();
    }

    /// Where one connection went silent the others probably did too, and each would cost a whole deadline.
    pub fn went_silent(&self, used: &Connections) {
        let mut state = self.0.lock();
        if state.current.generation == used.generation
            && let Some(Ok(client)) = state.login.as_ref().map(|login| build(&login.resolved))
        {
            state.replace(client);
        }
    }

    async fn reload(self: Arc<Self>, old: Login) {
        let renewed = old.again().await.and_then(|login| Ok((build(&login.resolved)?, login)));
        let mut state = self.0.lock();
        match renewed {
            Ok((client, login)) => {
                debug!("loaded the credentials again");
                state.replace(client);
                state.login = Some(login);
            }
            Err(error) => {
                warn!(%error, "cannot load the credentials again; going on with the old ones");
                state.login = Some(Login {
                    loaded_at: Instant::now(),
                    ..old
                });
            }
        }
        state.reload = Reload::WhenDue;
    }
}

impl State {
    fn replace(&mut self, client: kube::Client) {
        self.current = Connections {
            client,
            generation: self.current.generation + 1,
        };
    }
}

impl Login {
    async fn new(origin: Origin, mut read: Config, occasion: Occasion) -> Result<Self, ConnectError> {
        read.default_retry = false;
        let mut resolved = read.clone();
        let renewal = credentials::resolve(&mut resolved.auth_info, occasion).await?;
        Ok(Self {
            origin,
            read,
            resolved,
            renewal,
            loaded_at: Instant::now(),
        })
    }

    /// A kubeconfig that is gone, or now names another server, is used as it was.
    async fn again(&self) -> Result<Self, ConnectError> {
        let mut origin = self.origin.clone();
        let mut read = self.read.clone();
        if origin.can_reload()
            && let Ok(newer) = origin.load().await
            && newer.cluster_url == read.cluster_url
        {
            read = newer;
        }
        Self::new(origin, read, Occasion::Renewal).await
    }

    fn is_due(&self, reload: Reload) -> bool {
        let age = self.loaded_at.elapsed();
        let is_wanted = match reload {
            Reload::WhenDue => self.renewal.due_after.is_some_and(|due| age >= due),
            Reload::Soon => true,
            Reload::Running => false,
        };
        is_wanted && age >= self.renewal.least_gap
    }
}

fn build(config: &Config) -> Result<kube::Client, ConnectError> {
    let logs_in_to_socks = |proxy: &http::Uri| {
        proxy.scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
            && proxy
                .authority()
                .is_some_and(|authority| authority.as_str().contains('@'))
    };
    if config.proxy_url.as_ref().is_some_and(logs_in_to_socks) {
        return Err(ConnectError::unusable(
            "the proxy",
            "a user name for socks5 is not supported; use an HTTP proxy",
        ));
    }
    let client = if config.proxy_url.is_some() {
        config.clone().try_into()
    } else {
        direct_client(config)
    };
    client.map_err(|error| match error {
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => ConnectError::unusable(
            &format!("the credential plugin {cmd}"),
            format!("it ended with {}", out.status),
        ),
        // kube's own message would quote the proxy's password.
        kube::Error::ProxyProtocolUnsupported { .. } => {
            ConnectError::unusable("the proxy", "its scheme is none of http, https and socks5")
        }
        other => ConnectError::unusable("the credentials", with_cure(other.to_string())),
    })
}

/// Adds plain words to the errors by which rustls refuses what kubectl accepts.
pub(crate) fn with_cure(error: String) -> String {
    let cure = if error.contains("UnsupportedCertVersion") {
        "X.509 version 1 certificates are not supported; issue one of version 3, by signing it with any extension"
    } else if error.contains("failed to parse private key") {
        "the key is damaged, or is a P-521 key, which is not supported; use an RSA, P-256, P-384 or Ed25519 key"
    } else if error.contains("HandshakeFailure") || error.contains("UnsupportedSignatureAlgorithm") {
        "the server or its CA may have a P-521 key, which is not supported; use an RSA, P-256, P-384 or Ed25519 key"
    } else {
        return error;
    };
    format!("{error} ({cure})")
}

fn direct_client(config: &Config) -> Result<kube::Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(IDLE_LIFETIME));
    let connector = config.rustls_https_connector_with_connector(tcp)?;
    let connector = ServiceBuilder::new()
        .map_future(Box::pin)
        .timeout(CONNECT_DEADLINE)
        .service(connector);
    let http: legacy::Client<_, FencedBody> = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIFETIME)
        .http1_max_headers(MOST_HEADERS)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(FencedBody::wrap)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
