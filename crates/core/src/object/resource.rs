//! Names for kinds of object, and for single objects.

use std::any::TypeId;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// A kind of object that an API server serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceType {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    plural: Cow<'static, str>,
    namespaced: bool,
}

macro_rules! built_in {
    ($($name:ident = $api_version:literal $kind:literal $plural:literal;)*) => {$(
        #[doc = concat!("`", $api_version, "` `", $kind, "`.")]
        pub const $name: Self = Self {
            api_version: Cow::Borrowed($api_version),
            kind: Cow::Borrowed($kind),
            plural: Cow::Borrowed($plural),
            namespaced: true,
        };
    )*};
}

impl ResourceType {
    built_in! {
        POD = "v1" "Pod" "pods";
        POD_TEMPLATE = "v1" "PodTemplate" "podtemplates";
        EVENT = "v1" "Event" "events";
        PERSISTENT_VOLUME_CLAIM = "v1" "PersistentVolumeClaim" "persistentvolumeclaims";
        RESOURCE_QUOTA = "v1" "ResourceQuota" "resourcequotas";
        JOB = "batch/v1" "Job" "jobs";
        STATEFUL_SET = "apps/v1" "StatefulSet" "statefulsets";
        REPLICA_SET = "apps/v1" "ReplicaSet" "replicasets";
        DEPLOYMENT = "apps/v1" "Deployment" "deployments";
        DAEMON_SET = "apps/v1" "DaemonSet" "daemonsets";
        CRON_JOB = "batch/v1" "CronJob" "cronjobs";
        CONTROLLER_REVISION = "apps/v1" "ControllerRevision" "controllerrevisions";
        LEASE = "coordination.k8s.io/v1" "Lease" "leases";
    }

    /// `v1` Node.
    pub const NODE: Self = Self {
        api_version: Cow::Borrowed("v1"),
        kind: Cow::Borrowed("Node"),
        plural: Cow::Borrowed("nodes"),
        namespaced: false,
    };
    /// `namespaces`.
    pub const NAMESPACE: Self = Self {
        api_version: Cow::Borrowed("v1"),
        kind: Cow::Borrowed("Namespace"),
        plural: Cow::Borrowed("namespaces"),
        namespaced: false,
    };

    /// A resource whose objects live in namespaces, such as `("v1", "ConfigMap", "configmaps")`.
    pub fn namespaced(api_version: &str, kind: &str, plural: &str) -> Self {
        let own = |text: &str| Cow::Owned(text.to_owned());
        Self {
            api_version: own(api_version),
            kind: own(kind),
            plural: own(plural),
            namespaced: true,
        }
    }

    /// A resource whose objects have no namespace.
    pub fn cluster_scoped(api_version: &str, kind: &str, plural: &str) -> Self {
        Self {
            namespaced: false,
            ..Self::namespaced(api_version, kind, plural)
        }
    }

    /// The resource of a k8s-openapi type, or of one made with kube's `CustomResource` derive.
    pub fn of<K: kube_core::Resource<DynamicType = ()> + 'static>() -> Self {
        let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<kube_core::ClusterResourceScope>();
        Self {
            namespaced,
            ..Self::namespaced(&K::api_version(&()), &K::kind(&()), &K::plural(&()))
        }
    }

    /// Such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// Such as `apps`; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Such as `StatefulSet`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Such as `statefulsets`.
    pub fn plural(&self) -> &str {
        &self.plural
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }
}

/// An object's namespace and name. Displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub(crate) namespace: Arc<str>,
    pub(crate) name: Arc<str>,
}

impl ObjectKey {
    /// The namespace of a cluster-scoped object is empty.
    pub fn new(namespace: impl Into<Arc<str>>, name: impl Into<Arc<str>>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: impl Into<Arc<str>>) -> Self {
        Self {
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}
