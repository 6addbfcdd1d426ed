//! A live, read-only look at a workload, for `oarsman explain`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::claim::is_controlled_by;
use super::driver::{OwnerOf, Workload};
use super::{Interner, Membership, Meta, OwnerSpec, Pod, Pods, Time};
use crate::cache::Cached;
use crate::{ApiError, Client, ObjectKey, ResourceType};

/// What a plan comes to, in plain words.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// Where the workload stands.
    pub state: String,
    /// What a sync would do now.
    pub next: Vec<String>,
    /// What it is waiting for.
    pub waiting: Option<String>,
    /// When it looks again without any event.
    pub until: Option<Time>,
    /// What only a running controller can know.
    pub caveat: Option<String>,
    pub warnings: Vec<String>,
}

/// An owner and its pods as a sync after a restart would see them, adoptions done.
pub struct Snapshot<W: Workload> {
    pub owner: OwnerOf<W>,
    pub pods: Pods,
    pub adoptions: Vec<String>,
}

impl<W: Workload> Snapshot<W> {
    pub async fn read(client: &Client, key: &ObjectKey) -> Result<Self, ApiError> {
        let owner: Box<RawValue> = client.call(crate::Request::get(&W::RESOURCE, key)).await?;
        let owner = OwnerOf::<W>::decode(owner.get().as_bytes(), &mut Interner::default())?;
        let labels: Vec<_> =
            owner.spec.selector().match_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut news: Vec<Arc<Pod>> =
            list(client, &ResourceType::POD, key.namespace(), Some(&labels.join(","))).await?;
        let adoptable = |pod: &Pod| pod.meta.controller.is_none() && pod.meta.deleted.or(owner.meta.deleted).is_none();
        news.retain(|pod| {
            let claimed = adoptable(pod) || is_controlled_by(&pod.meta, &owner.meta, &W::RESOURCE);
            claimed && W::membership(&owner, pod) == Membership::Member
        });
        let adoptions =
            news.iter().filter(|pod| adoptable(pod)).map(|pod| format!("adopt pod {}", pod.name())).collect();
        let members = news.iter().filter(|pod| W::reads_settled_pods(&owner) || !pod.is_settled()).cloned().collect();
        Ok(Self { owner, pods: Pods { members, news }, adoptions })
    }
}

/// Why the owner's last create was refused, unless it has had a pod since. A Job's status does not show this.
pub async fn last_refusal(client: &Client, owner: &Meta, pods: &[Arc<Pod>]) -> Option<String> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Event {
        involved_object: Involved,
        reason: String,
        message: String,
        last_timestamp: Option<Time>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Involved {
        uid: String,
    }

    // The answer is still useful to someone who may not read events.
    let mut events: Vec<Event> = client.list(&ResourceType::EVENT, owner.key.namespace(), None).await.ok()?;
    let newest_pod = pods.iter().map(|pod| pod.meta.created).max();
    events.retain(|event| *event.involved_object.uid == *owner.uid && event.reason == "FailedCreate");
    let last = events.into_iter().max_by_key(|event| event.last_timestamp)?;
    (last.last_timestamp >= newest_pod).then_some(last.message)
}

/// A live list, in the form that a cache would hold. An empty `namespace` means all.
pub async fn list<T: Cached>(
    client: &Client,
    resource: &ResourceType,
    namespace: &str,
    labels: Option<&str>,
) -> Result<Vec<Arc<T>>, ApiError> {
    let items: Vec<Box<RawValue>> = client.list(resource, namespace, labels).await?;
    let interner = &mut Interner::default();
    items.iter().map(|item| Ok(Arc::new(T::decode(item.get().as_bytes(), interner)?))).collect()
}

/// `1 pod`, `2 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `pod a`, `pods a, b, c and 4 more`.
pub fn name_some(pods: &[Arc<Pod>]) -> String {
    let mut names: Vec<_> = pods.iter().map(|pod| pod.name()).collect();
    names.sort_unstable();
    match names.len() {
        1 => format!("pod {}", names[0]),
        ..=3 => format!("pods {}", names.join(", ")),
        total => format!("pods {} and {} more", names[..3].join(", "), total - 3),
    }
}

/// ` (pod a is Pending: why)` for the first of `pods` that gives a reason, or nothing.
pub fn first_reason(pods: &[Arc<Pod>]) -> String {
    let reason = |pod: &Arc<Pod>| Some(format!(" ({} is {:?}: {})", pod.name(), pod.phase, pod.explanation.as_ref()?));
    pods.iter().find_map(reason).unwrap_or_default()
}
