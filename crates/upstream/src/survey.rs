//! One look at upstream: who holds its Lease, and what the flags of its pods say.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::flag::ControllersFlag;
use oarsman_core::controller::Permission;
use oarsman_core::object::{ObjectKey, ResourceType, Time, Version, seconds};
use oarsman_core::{ApiError, Client, Priority, Request};

pub(crate) const NAMESPACE: &str = "kube-system";
pub(crate) const POD_SELECTOR: &str = "component=kube-controller-manager";

/// What upstream's Lease and pods showed at one time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Survey {
    /// Who leads.
    pub leader: Leader,
    /// There are none unless it runs as pods, and the credential may list them.
    pub pods: Vec<UpstreamPod>,
    pub(crate) lease_version: Version,
}

/// What upstream's Lease says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Leader {
    /// The credential may not read the Lease.
    Hidden,
    /// The Lease is missing or free. Upstream may still run, without leader election.
    Nobody,
    /// It has a holder.
    #[non_exhaustive]
    Process {
        /// Its host's name and a UUID. Each start gives a new one.
        identity: String,
        /// When it became the leader.
        since: Time,
        /// When it last renewed the Lease.
        renewed: Time,
        /// Whether that was recent enough for the Lease to hold.
        is_alive: bool,
    },
}

/// One of upstream's pods.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpstreamPod {
    /// Its name in `kube-system`.
    pub name: String,
    /// `None` if its command line does not show the flag's value.
    pub flag: Option<ControllersFlag>,
    /// Whether it runs.
    pub health: PodHealth,
    node: String,
}

/// Whether one of upstream's pods runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodHealth {
    /// It runs, or is about to.
    Running,
    /// Its container has exited, keeps doing so, or cannot be started.
    Crashing,
    /// Its node has stopped reporting, so its flags may be out of date.
    Lost,
}

/// What the flags say of one controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FlagEvidence {
    /// The flags of the pod with this name leave it on.
    On(String),
    /// They turn it off.
    Off,
    /// There are no flags to read, or the pods that may lead disagree.
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RawLease {
    pub metadata: Metadata,
    pub spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LeaseSpec {
    pub holder_identity: String,
    acquire_time: Option<Time>,
    renew_time: Option<Time>,
    lease_duration_seconds: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawPod {
    metadata: Metadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    name: String,
    resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: String,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    command: Vec<String>,
    args: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    conditions: Vec<PodCondition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodCondition {
    r#type: String,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    ready: bool,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Waiting>,
    terminated: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
}

impl Survey {
    /// What a controller that stands down needs for its surveys, each with where.
    pub fn permissions() -> Vec<(Permission, ObjectKey)> {
        vec![
            (
                Permission::on(ResourceType::LEASE, &["get", "watch"])
                    .because("A new holder shows that upstream has restarted, perhaps with other flags."),
                Self::lease(),
            ),
            (
                Permission::on(ResourceType::POD, &["list", "watch"]).because("For upstream's flags."),
                ObjectKey::new(NAMESPACE, ""),
            ),
        ]
    }

    /// Upstream's Lease.
    pub fn lease() -> ObjectKey {
        ObjectKey::new(NAMESPACE, "kube-controller-manager")
    }

    /// Reads the Lease and the pods. What the credential may not read is left out, and is no error.
    pub async fn take(client: &Client, now: Time) -> Result<Self, ApiError> {
        let request = Request::get(&ResourceType::LEASE, &Self::lease()).with_priority(Priority::Urgent);
        let mut lease_version = Version::default();
        let leader = match client.call::<RawLease>(request).await {
            Ok(lease) => {
                lease_version = lease.metadata.version();
                Leader::of(lease.spec, now)
            }
            Err(ApiError::NotFound(_)) => Leader::Nobody,
            Err(ApiError::Forbidden(_)) => Leader::Hidden,
            Err(error) => return Err(error),
        };
        let pods: Option<Vec<RawPod>> = match client.list(&ResourceType::POD, NAMESPACE, Some(POD_SELECTOR)).await {
            Ok(pods) => Some(pods),
            Err(ApiError::Forbidden(_)) => None,
            Err(error) => return Err(error),
        };
        Ok(Self {
            leader,
            lease_version,
            pods: pods.into_iter().flatten().map(UpstreamPod::of).collect(),
        })
    }

    /// The flag of each pod that shows it.
    pub fn flags(&self) -> impl Iterator<Item = &ControllersFlag> {
        self.pods.iter().filter_map(|pod| pod.flag.as_ref())
    }

    /// What the flags say of the controller `name` now. Only the leader runs controllers, so its pod decides. If that
    /// cannot be found, the running pods decide only if they agree.
    pub fn flags_on(&self, name: &str) -> FlagEvidence {
        let is_running = |pod: &&UpstreamPod| pod.health == PodHealth::Running;
        let leading = self
            .pods
            .iter()
            .filter(|pod| self.leader.is_on_node(&pod.node) && (self.leader.is_alive() || is_running(pod)));
        let mut deciding: Vec<_> = leading.collect();
        if deciding.is_empty() {
            deciding.extend(self.pods.iter().filter(is_running));
        }
        let enables = |pod: &UpstreamPod| pod.flag.as_ref().map(|flag| flag.enables(name));
        let Some((first, others)) = deciding.split_first() else {
            return FlagEvidence::Unknown;
        };
        if others.iter().any(|pod| enables(pod) != enables(first)) {
            return FlagEvidence::Unknown;
        }
        match enables(first) {
            Some(true) => FlagEvidence::On(first.name.clone()),
            Some(false) => FlagEvidence::Off,
            None => FlagEvidence::Unknown,
        }
    }
}

impl Leader {
    /// The holder's identity, if there is one to be seen.
    pub fn identity(&self) -> Option<&str> {
        match self {
            Self::Process { identity, .. } => Some(identity),
            Self::Hidden | Self::Nobody => None,
        }
    }

    /// Whether a process is seen to keep the Lease.
    pub fn is_alive(&self) -> bool {
        matches!(self, Self::Process { is_alive: true, .. })
    }

    fn of(spec: LeaseSpec, now: Time) -> Self {
        if spec.holder_identity.is_empty() {
            return Self::Nobody;
        }
        let renewed = spec.renew_time.unwrap_or_default();
        Self::Process {
            identity: spec.holder_identity,
            since: spec.acquire_time.unwrap_or(renewed),
            renewed,
            is_alive: now <= renewed + seconds(spec.lease_duration_seconds),
        }
    }

    /// A node's name may have a domain that its host's name lacks, or the other way round.
    fn is_on_node(&self, node: &str) -> bool {
        let Some((host, _uuid)) = self.identity().and_then(|identity| identity.rsplit_once('_')) else {
            return false;
        };
        let host = host.to_lowercase();
        host == node || host.starts_with(&format!("{node}.")) || node.starts_with(&format!("{host}."))
    }
}

impl UpstreamPod {
    fn of(pod: RawPod) -> Self {
        let containers = pod.spec.containers.iter();
        let arguments = containers.flat_map(|container| container.command.iter().chain(&container.args));
        let arguments: Vec<_> = arguments.map(String::as_str).collect();
        // With no flag at all, they must be coming from a script or a file.
        let has_flags = arguments.iter().any(|argument| argument.contains("--"));
        let is_bare = arguments.len() == 1 && arguments.concat().ends_with("kube-controller-manager");
        let flag = if has_flags || is_bare {
            ControllersFlag::in_command(arguments)
        } else {
            None
        };
        Self {
            flag,
            health: pod.status.health(),
            name: pod.metadata.name,
            node: pod.spec.node_name,
        }
    }
}

impl Metadata {
    pub fn version(&self) -> Version {
        Version::parse(&self.resource_version)
    }
}

impl PodStatus {
    fn health(&self) -> PodHealth {
        let is_down = |container: &ContainerStatus| {
            let waiting = container.state.waiting.as_ref();
            container.state.terminated.is_some()
                || waiting.is_some_and(|why| !["ContainerCreating", "PodInitializing"].contains(&&*why.reason))
        };
        if self.container_statuses.iter().any(is_down) {
            return PodHealth::Crashing;
        }
        // Of a silent node's pods, only the condition is changed. A starting pod's containers are unready too.
        let is_unready = self
            .conditions
            .iter()
            .any(|condition| condition.r#type == "Ready" && condition.status != "True");
        let was_ready = !self.container_statuses.is_empty() && self.container_statuses.iter().all(|one| one.ready);
        if is_unready && was_ready {
            PodHealth::Lost
        } else {
            PodHealth::Running
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(node: &str, controllers: &str, status: Value) -> UpstreamPod {
        let container = json!({"command": ["kube-controller-manager", format!("--controllers={controllers}")]});
        let spec = json!({"nodeName": node, "containers": [container]});
        let pod = json!({"metadata": {"name": node}, "spec": spec, "status": status});
        UpstreamPod::of(serde_json::from_value(pod).unwrap())
    }

    fn flags(holder: Option<(&str, bool)>, pods: &[UpstreamPod]) -> FlagEvidence {
        let leader = holder.map_or(Leader::Hidden, |(identity, is_alive)| Leader::Process {
            identity: identity.into(),
            since: Time::default(),
            renewed: Time::default(),
            is_alive,
        });
        let survey = Survey {
            leader,
            pods: pods.to_vec(),
            lease_version: Version::default(),
        };
        survey.flags_on("job")
    }

    #[test]
    fn the_leaders_pod_decides_and_without_it_all_must_agree() {
        let pods = [pod("a.internal", "*,-job", json!({})), pod("b", "*", json!({}))];
        assert_eq!(flags(Some(("A_1", true)), &pods), FlagEvidence::Off);
        assert_eq!(flags(Some(("b_1", true)), &pods), FlagEvidence::On("b".into()));
        assert_eq!(flags(Some(("c_1", true)), &pods), FlagEvidence::Unknown);
        assert_eq!(flags(None, &pods), FlagEvidence::Unknown);
        assert_eq!(flags(None, &pods[1..]), FlagEvidence::On("b".into()));
        assert_eq!(flags(None, &[]), FlagEvidence::Unknown);
    }

    #[test]
    fn the_flags_of_a_pod_that_does_not_run_keep_no_controller_waiting() {
        let unready = json!([{"type": "Ready", "status": "False"}]);
        let lost = json!({"conditions": unready, "containerStatuses": [{"ready": true}]});
        let starting = json!({"conditions": unready, "containerStatuses": [{"ready": false}]});
        let crashing = json!({"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]});
        let off = pod("a", "-job", json!({}));
        assert_eq!(flags(None, &[off, pod("b", "*", lost)]), FlagEvidence::Off);
        assert_eq!(flags(None, &[pod("b", "*", starting)]), FlagEvidence::On("b".into()));
        let crashing = [pod("b", "*", crashing)];
        assert_eq!(flags(Some(("b_1", false)), &crashing), FlagEvidence::Unknown);
        assert_eq!(flags(Some(("b_1", true)), &crashing), FlagEvidence::On("b".into()));
    }
}
