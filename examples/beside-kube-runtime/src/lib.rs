//! Leader election, an indexed cache and the recorder, each with no `Manager`, for a program on kube-runtime.

pub mod mirror;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use oarsman_backend_kube::KubeBackend;
use oarsman_core::cache::{Cache, Index, Whole};
use oarsman_core::events::{Recorder, Subject};
use oarsman_core::object::Selector;
use oarsman_core::{Client, Clock, EventType, LeaderElection, ResourceType};

/// Runs a controller of kube-runtime only while this process holds the Lease `default/example-mirror`.
pub async fn run_as_leader(kube: kube::Client, identity: &str, clock: Clock) {
    let client = Client::new(KubeBackend::from_client(kube.clone()));
    let election = LeaderElection::new(identity).leases("default", "example");
    election
        .lead("mirror", &client, clock, |_| mirror::run(kube.clone()))
        .await;
}

/// Every pod, under the name of its node. It is complete when this returns, and stays current.
pub async fn pods_by_node(kube: kube::Client) -> Index<Whole<Pod>> {
    let client = Client::new(KubeBackend::from_client(kube));
    let (pods, keep_current) = Cache::<Whole<Pod>>::alone(client, ResourceType::POD, "", Selector::default());
    let by_node = pods.index(|pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()));
    tokio::spawn(keep_current);
    pods.refresh().await;
    by_node
}

/// A recorder that never makes its caller wait, and folds repeats into one event.
pub fn start_recorder(kube: kube::Client, clock: Clock) -> Recorder {
    let recorder = Recorder::new("mirror", Client::new(KubeBackend::from_client(kube)), clock);
    tokio::spawn(recorder.clone().run());
    recorder
}

/// As a `reconcile` function would use it.
pub fn announce(recorder: &Recorder, map: &ConfigMap) {
    recorder.record(Subject::of(map), EventType::Normal, "Mirrored", "Copied to the archive");
}
