//! The first contact with a cluster, with a plain message for each way that it can fail.

use anyhow::{Context, Result, anyhow};
use oarsman_backend_kube::{ConnectError, KubeBackend, Source};
use oarsman_core::{ApiError, Client, LeaderElection, ObjectKey};
use serde::Deserialize;

use crate::cli::{Connection, Election, Leases};

pub struct Cluster {
    pub backend: KubeBackend,
    /// Such as `v1.34.3`.
    pub version: String,
}

impl Cluster {
    pub async fn reach(connection: &Connection) -> Result<Self> {
        Self::reach_as(connection, None).await
    }

    /// With a `user`, impersonates that one.
    pub async fn reach_as(connection: &Connection, user: Option<&str>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            #[serde(rename = "gitVersion")]
            version: String,
        }
        let mut source = Source::default();
        source.kubeconfig = connection.kubeconfig.clone();
        source.context = connection.context.clone();
        source.impersonate = user.map(Into::into);
        let backend = KubeBackend::connect(&source).await.map_err(|error| match error {
            ConnectError::NoCredentials => anyhow!("{error}. Pass --kubeconfig=PATH, or set KUBECONFIG."),
            _ => anyhow!("{error}. Check --kubeconfig and --context."),
        })?;
        let version = backend
            .get_path("/version")
            .await
            .and_then(|body| Ok(serde_json::from_slice(&body)?));
        let Version { version } = version.map_err(|error| advice(backend.server(), error))?;
        Ok(Self { backend, version })
    }

    pub fn advise(&self, error: ApiError) -> anyhow::Error {
        advice(self.backend.server(), error)
    }

    pub fn client(&self) -> Client {
        Client::new(self.backend.clone())
    }

    pub fn is_supported(&self) -> bool {
        let minor = self
            .version
            .strip_prefix("v1.")
            .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        minor.is_some_and(|minor: u32| (33..=37).contains(&minor))
    }
}

fn advice(server: &str, error: ApiError) -> anyhow::Error {
    match error {
        ApiError::Unauthorized(_) => {
            anyhow!("{server} refused the credential. Renew it, or choose another with --kubeconfig or --context.")
        }
        ApiError::Forbidden(_) => {
            anyhow!("{error}. Grant that permission, or choose another credential with --kubeconfig or --context.")
        }
        ApiError::Unreachable(cause) => {
            anyhow!(
                "cannot reach {server}: {cause}. Check that the API server is up, and that the kubeconfig has its address and certificate."
            )
        }
        ApiError::NotFound(_) => anyhow!("{error}"),
        _ => anyhow!("{server} did not answer as a working API server does: {error}. Check the address, or try again."),
    }
}

impl Leases {
    /// The Lease of a controller. It also holds the verdict on upstream, so it is used without an election too.
    pub fn lease_for(&self, suffix: &str) -> ObjectKey {
        LeaderElection::new("")
            .leases(&self.leader_elect_resource_namespace, &self.leader_elect_resource_name)
            .lease_for(suffix)
    }
}

impl Election {
    pub fn settings(&self) -> Result<Option<LeaderElection>> {
        let identity = format!(
            "{}_{}",
            gethostname::gethostname().display(),
            oarsman_core::Random::from_entropy().uuid()
        );
        let mut election = LeaderElection::new(identity).leases(
            &self.leases.leader_elect_resource_namespace,
            &self.leases.leader_elect_resource_name,
        );
        if self.warm_standby {
            election = election.warm_standby();
        }
        let election = election.timings(
            self.leader_elect_lease_duration,
            self.leader_elect_renew_deadline,
            self.leader_elect_retry_period,
        );
        let flags = "--leader-elect-lease-duration, -renew-deadline and -retry-period (15s, 10s and 2s by default)";
        self.leader_elect.then_some(election).transpose().context(flags)
    }
}
