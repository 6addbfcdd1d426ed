//! The made-up cluster's objects, each worked out from its number. Pods are protobuf of about 3.5 KB, as a server sends.

use std::sync::LazyLock;

use oarsman_scenarios::objects::merged;
use serde_json::{Value, json};

use crate::bench::workloads::replica_set;
use crate::protobuf::{field, integer, message};

pub const PODS_PER_SET: usize = 20;
const SETS_PER_NAMESPACE: usize = 100;
const PODS_PER_NODE: usize = 100;
const CREATED_SECONDS: u64 = 1_700_000_000;
const IMAGE: &str = "registry.example.com/team/service:1.2.3";

/// All that can change of a pod.
#[derive(Clone, Copy)]
pub struct PodState {
    pub version: u64,
    pub is_ready: bool,
    pub restarts: u32,
}

/// What every pod has alike, and oarsman has to read past.
static MANAGED_FIELDS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let entry = |manager| {
        message(
            17,
            &[
                field(1, manager),
                field(2, "Update"),
                message(7, &[field(1, [b' '; 900])]),
            ],
        )
    };
    [entry("oarsman"), entry("kubelet")].concat()
});
static CONTAINER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut fields = vec![field(1, "main"), field(2, IMAGE)];
    for number in 0..10 {
        let name = field(1, format!("SETTING_NUMBER_{number}"));
        fields.push(message(
            7,
            &[name, field(2, format!("service-{number}.team.svc.cluster.local"))],
        ));
    }
    message(2, &fields)
});

fn set_name(set: usize) -> String {
    format!("service-{set:05}-5d4f8c7b9")
}

pub fn set_number(name: &str) -> Option<usize> {
    name.split('-').nth(1)?.parse().ok()
}

fn namespace(set: usize) -> String {
    format!("team-{:03}", set / SETS_PER_NAMESPACE)
}

fn set_uid(set: usize) -> String {
    format!("00000000-0000-4000-8000-{set:012}")
}

/// With all its pods ready.
pub fn settled_set(set: usize) -> Value {
    let metadata = json!({"namespace": namespace(set), "uid": set_uid(set), "resourceVersion": "1", "generation": 1});
    let status = json!({
        "observedGeneration": 1, "replicas": PODS_PER_SET, "fullyLabeledReplicas": PODS_PER_SET,
        "readyReplicas": PODS_PER_SET, "availableReplicas": PODS_PER_SET,
    });
    merged(
        replica_set(&set_name(set), PODS_PER_SET as u32),
        json!({"metadata": metadata, "status": status}),
    )
}

/// `pods` is how many the cluster has, which sets the number of nodes.
pub fn pod(number: usize, pods: usize, state: PodState) -> Vec<u8> {
    let node = format!("node-{:05}.zone-a.example.com", number % (pods / PODS_PER_NODE));
    let token_volume = message(1, &[field(1, format!("kube-api-access-{number:05x}"))]);
    let spec = message(2, &[token_volume, CONTAINER.clone(), field(10, node)]);
    [metadata(number, state), spec, status(number, state)].concat()
}

fn metadata(number: usize, state: PodState) -> Vec<u8> {
    let set = number / PODS_PER_SET;
    let set_name = set_name(set);
    let label = |key, value: &str| message(11, &[field(1, key), field(2, value)]);
    let owner = [
        field(1, "ReplicaSet"),
        field(3, &set_name),
        field(4, set_uid(set)),
        field(5, "apps/v1"),
        integer(6, 1),
        integer(7, 1),
    ];
    let fields = [
        field(1, format!("{set_name}-{:05}", number % PODS_PER_SET)),
        field(3, namespace(set)),
        field(5, format!("00000000-0000-4000-9000-{number:012}")),
        field(6, state.version.to_string()),
        time(8),
        label("app", &set_name),
        label("app.kubernetes.io/part-of", "benchmark"),
        label("app.kubernetes.io/version", "1.2.3"),
        message(13, &owner),
        MANAGED_FIELDS.clone(),
    ];
    message(1, &fields)
}

fn status(number: usize, state: PodState) -> Vec<u8> {
    let readiness = if state.is_ready { "True" } else { "False" };
    let condition = |kind, status| message(2, &[field(1, kind), field(2, status), time(4)]);
    let container = [
        field(1, "main"),
        message(2, &[message(2, &[time(1)])]),
        integer(5, state.restarts.into()),
        field(6, IMAGE),
        field(7, format!("{IMAGE}@sha256:{:064}", 0)),
        field(8, format!("containerd://{number:064x}")),
    ];
    let fields = [
        field(1, "Running"),
        condition("PodReadyToStartContainers", "True"),
        condition("Initialized", "True"),
        condition("Ready", readiness),
        condition("ContainersReady", readiness),
        condition("PodScheduled", "True"),
        time(7),
        message(8, &container),
    ];
    message(3, &fields)
}

fn time(number: u64) -> Vec<u8> {
    message(number, &[integer(1, CREATED_SECONDS)])
}
