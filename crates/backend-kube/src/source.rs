//! Where credentials come from. kube loads them; this file evens out where it reads them differently from kubectl.

use std::error::Error;
use std::path::PathBuf;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::proxy;

/// A name in every API server's certificate.
const SERVICE_NAME: &str = "kubernetes.default.svc";

/// Where credentials come from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// Without one: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// Without one, the kubeconfig's current context.
    pub context: Option<String>,
    /// A user to act as, as with `kubectl --as`.
    pub impersonate: Option<String>,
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

/// A [`Source`] with every choice made, so that loading it again cannot lead to another cluster.
#[derive(Clone)]
pub(crate) struct Origin {
    place: Place,
    impersonate: Option<String>,
}

#[derive(Clone)]
enum Place {
    Kubeconfig {
        files: Vec<PathBuf>,
        context: Option<String>,
    },
    ServiceAccount,
}

impl Source {
    pub(crate) fn origin(&self) -> Result<Origin, ConnectError> {
        Ok(Origin {
            place: self.place()?,
            impersonate: self.impersonate.clone(),
        })
    }

    fn place(&self) -> Result<Place, ConnectError> {
        let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let default = std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .filter(|path| path.exists());
        let files = match (&self.kubeconfig, listed, default) {
            (Some(path), ..) => vec![path.clone()],
            (None, Some(paths), _) => {
                let all: Vec<_> = std::env::split_paths(&paths).collect();
                let existing: Vec<_> = all.iter().filter(|path| path.exists()).cloned().collect();
                // If none exists, reading the first gives the message.
                if existing.is_empty() { all } else { existing }
            }
            (None, None, Some(path)) => vec![path],
            (None, None, None) if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && self.context.is_none() => {
                return Ok(Place::ServiceAccount);
            }
            (None, None, None) => return Err(ConnectError::NoCredentials),
        };
        Ok(Place::Kubeconfig {
            files,
            context: self.context.clone(),
        })
    }
}

impl Origin {
    /// The first call fixes the context.
    pub async fn load(&mut self) -> Result<Config, ConnectError> {
        let mut config = self.place.load().await?;
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
        }
        Ok(config)
    }

    /// A pipe can be read only once.
    pub fn can_reload(&self) -> bool {
        match &self.place {
            Place::Kubeconfig { files, .. } => files.iter().all(|path| path.is_file()),
            Place::ServiceAccount => true,
        }
    }
}

impl Place {
    async fn load(&mut self) -> Result<Config, ConnectError> {
        let Self::Kubeconfig { files, context } = self else {
            return in_cluster();
        };
        let config = from_files(files, context).await;
        let names: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
        config.map_err(|error| {
            let origin = format!("the kubeconfig {}", names.join(":"));
            match error {
                KubeconfigError::ParseNoProxy(cause) => ConnectError::because("NO_PROXY", &cause),
                other => ConnectError::because(&origin, &other),
            }
        })
    }
}

impl ConnectError {
    pub(crate) fn because(origin: &str, error: &dyn Error) -> Self {
        // A YAML error goes on to quote the file, credentials included.
        Self::unusable(origin, error.to_string().lines().next().unwrap_or_default())
    }

    pub(crate) fn unusable(origin: &str, cause: impl Into<String>) -> Self {
        Self::Unusable {
            origin: origin.to_owned(),
            cause: cause.into(),
        }
    }
}

fn in_cluster() -> Result<Config, ConnectError> {
    let mut config = Config::incluster().map_err(|error| ConnectError::because("the pod's service account", &error))?;
    // A pod may be told to use its node's address, which the certificate need not name.
    if proxy::ip_address(&config.cluster_url).is_some() {
        config.tls_server_name = Some(SERVICE_NAME.into());
    }
    Ok(config)
}

async fn from_files(files: &[PathBuf], context: &mut Option<String>) -> Result<Config, KubeconfigError> {
    let mut kubeconfig = Kubeconfig::default();
    for file in files {
        kubeconfig = kubeconfig.merge(Kubeconfig::read_from(file)?)?;
    }
    if context.is_none() {
        context.clone_from(&kubeconfig.current_context);
    }
    let named_proxy = tidy(&mut kubeconfig, context.as_deref());
    let options = KubeConfigOptions {
        context: context.clone(),
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    let proxy = named_proxy.or_else(|| proxy::from_environment(&config.cluster_url));
    config.proxy_url = proxy
        .map(|url| url.parse())
        .transpose()
        .map_err(KubeconfigError::ParseProxyUrl)?;
    Ok(config)
}

/// Gives the context's server the scheme that kubectl would assume, and returns its `proxy-url`.
fn tidy(kubeconfig: &mut Kubeconfig, context: Option<&str>) -> Option<String> {
    let context = kubeconfig
        .contexts
        .iter()
        .find(|named| Some(named.name.as_str()) == context)?
        .context
        .as_ref()?;
    let cluster = kubeconfig
        .clusters
        .iter_mut()
        .find(|named| named.name == context.cluster)?
        .cluster
        .as_mut()?;
    if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
        let user = kubeconfig
            .auth_infos
            .iter()
            .find(|named| Some(&named.name) == context.user.as_ref());
        let user = user.and_then(|named| named.auth_info.as_ref());
        let uses_tls = cluster.certificate_authority.is_some()
            || cluster.certificate_authority_data.is_some()
            || cluster.insecure_skip_tls_verify == Some(true)
            || user.is_some_and(|user| user.client_certificate.is_some() || user.client_certificate_data.is_some());
        if !uses_tls {
            // kubectl would use plain HTTP, and send no credentials over it.
            kubeconfig.auth_infos.clear();
        }
        server.insert_str(0, if uses_tls { "https://" } else { "http://" });
    }
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}
