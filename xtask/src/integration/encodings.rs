//! A pod or a node must read the same from the real server's protobuf as from its JSON.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use oarsman_core::object::Decoder;
use oarsman_core::pods::{Node, Pod};
use oarsman_core::{ApiClient, ApiError, ListOptions, Reply, Request, ResourceType, WatchRequest, cache};
use oarsman_scenarios::objects::{bare_pod, merged, resource_of};
use oarsman_scenarios::{Object, World};
use serde_json::{Value, json};

use super::stage::RealStage;

const NAMESPACE: &str = "encodings";
/// If this variable names a folder, both forms of each pod are saved there, as fixtures for core's tests.
const RECORD_INTO: &str = "RECORD_PODS";

pub async fn pods_read_alike(stage: &RealStage) -> Result<()> {
    let w = World::new(stage, NAMESPACE).await?;
    w.alongside(check(&w)).await
}

async fn check(w: &World<'_>) -> Result<()> {
    let owner = w.create(bare_pod("owner", json!({}))).await?;
    compare_node(w).await?;
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let gated =
        json!({"spec": {"nodeName": null, "schedulingGates": [{"name": "example.com/gate"}], "affinity": affinity}});
    compare(w, &w.create(merged(bare_pod("gated", json!({})), gated)).await?).await?;
    for (number, status) in statuses().into_iter().enumerate() {
        let pod = w.create(rich_pod(&format!("p{number}"), &owner)).await?;
        w.patch_status(&pod, status).await?;
        compare(w, &pod).await?;
        w.delete(&pod).await?;
        compare(w, &pod).await?;
    }
    let json = refusal(w, Reply::Full).await;
    let protobuf = refusal(w, Reply::Protobuf).await;
    ensure!(
        matches!(json, Some(ApiError::Refused(_))) && json == protobuf,
        "{json:?}, but {protobuf:?}"
    );
    Ok(())
}

fn rich_pod(name: &str, owner: &Value) -> Value {
    let metadata = json!({
        "labels": {"a": "1", "b": ""}, "finalizers": ["example.com/hold", "example.com/other"],
        "annotations": {"dropped": "3", "cost": "-5", "text": "é\""},
        "ownerReferences": [{
            "apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": owner.uid(), "controller": true, "blockOwnerDeletion": false,
        }],
    });
    let spec = json!({
        "nodeName": "node", "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "i", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "1", "memory": "1Gi"}}}],
        "initContainers": [{"name": "side", "image": "i", "restartPolicy": "Always"}, {"name": "init", "image": "i"}],
        "volumes": [{"name": "empty", "emptyDir": {}}, {"name": "data", "persistentVolumeClaim": {"claimName": "claim"}}],
    });
    merged(bare_pod(name, metadata), json!({"spec": spec}))
}

/// Together they make each field that is read show in the slim view.
fn statuses() -> [Value; 8] {
    let at = |second: u32| format!("2026-01-01T00:00:{second:02}Z");
    let container = |name: &str, state: Value, rest: Value| {
        merged(
            json!({"name": name, "image": "i", "imageID": "", "ready": false, "restartCount": 0, "state": state}),
            rest,
        )
    };
    let ended = |code: i32, start: Option<u32>, end| json!({"terminated": {"exitCode": code, "startedAt": start.map(at), "finishedAt": at(end)}});
    let condition = |kind: &str, status: &str| json!([{"type": kind, "status": status, "reason": "Why", "message": "because", "lastTransitionTime": at(9)}]);
    let running = || json!({"running": {"startedAt": at(1)}});
    let none = || json!({});
    [
        json!({"phase": "Pending", "conditions": condition("PodScheduled", "False"),
            "initContainerStatuses": [container("init", running(), none())]}),
        json!({"phase": "Pending", "conditions": condition("PodScheduled", "True"),
        "containerStatuses": [container("main", json!({"waiting": {"reason": "ErrImagePull", "message": "no"}}), none())],
        "initContainerStatuses": [
            container("side", running(), json!({"started": true, "restartCount": 2, "lastState": ended(1, Some(1), 3)})),
            container("init", ended(0, Some(4), 8), none()),
        ]}),
        json!({"phase": "Running", "startTime": at(1), "conditions": condition("Ready", "True"),
            "containerStatuses": [container("main", running(), json!({"restartCount": 7}))]}),
        json!({"phase": "Failed", "reason": "OutOfcpu", "message": "no room", "conditions": condition("DisruptionTarget", "True"),
            "containerStatuses": [container("main", ended(-1, None, 5), none())]}),
        json!({"phase": "Running", "containerStatuses": [container("main", running(), json!({"resources": {"limits": {"cpu": "2"}}}))]}),
        json!({"phase": "Running", "observedGeneration": 1, "conditions": condition("PodResizePending", "True")}),
        json!({"phase": "Running", "conditions": [{"type": "PodResizePending", "status": "True", "observedGeneration": 1}]}),
        json!({"phase": "Succeeded", "containerStatuses": [container("main", ended(0, Some(2), 6), none())]}),
    ]
}

async fn compare(w: &World<'_>, pod: &Value) -> Result<()> {
    let decode = |bytes: &[u8]| cache::decode::<Pod>(bytes, &mut Decoder::keeping_annotations(&["cost", "text"]));
    let pod: Value = w.client.call(Request::get(&ResourceType::POD, &w.key(pod))).await?;
    let json = watched(w, &pod, Reply::Full).await?;
    let protobuf = watched(w, &pod, Reply::Protobuf).await?;
    ensure!(protobuf.starts_with(b"k8s\0"), "the server sent no protobuf");
    let expected = decode(&json)?;
    let actual = decode(&protobuf)?;
    if let Some(folder) = std::env::var_os(RECORD_INTO) {
        let state = if pod.is_deleted() { "deleted" } else { "live" };
        let stem = std::path::Path::new(&folder).join(format!("{}-{state}", pod.name()));
        std::fs::write(stem.with_extension("json"), &json)?;
        std::fs::write(stem.with_extension("pb"), &protobuf)?;
    }
    ensure!(
        expected == actual,
        "JSON gives {expected:#?}\nprotobuf gives {actual:#?}"
    );
    // Damage may give an error or another pod, but no panic.
    for (at, byte) in (0..protobuf.len()).flat_map(|at| [(at, 0), (at, 0xff)]) {
        let mut damaged = protobuf.to_vec();
        damaged[at] = byte;
        let _ = (decode(&damaged), decode(&protobuf[..at]));
    }
    Ok(())
}

async fn compare_node(w: &World<'_>) -> Result<()> {
    let node = w
        .create(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": NAMESPACE, "labels": {"a": "1"}},
            "spec": {"taints": [{"key": "k", "value": "v", "effect": "NoExecute"}]},
            "status": {"conditions": [{"type": "Ready", "status": "Unknown"}], "nodeInfo": {"bootID": "b"}},
        }))
        .await?;
    let decode = |bytes: &[u8]| cache::decode::<Node>(bytes, &mut Decoder::default());
    let expected = decode(&watched(w, &node, Reply::Full).await?)?;
    let actual = decode(&watched(w, &node, Reply::Protobuf).await?)?;
    ensure!(
        expected == actual && actual.is_unready && &*actual.boot_id == "b",
        "{expected:?}, but {actual:?}"
    );
    w.client
        .send(Request::delete_by_uid(&ResourceType::NODE, &w.key(&node), node.uid()))
        .await?;
    Ok(())
}

/// This very version of the object, as a watch delivers it.
async fn watched(w: &World<'_>, object: &Value, reply: Reply) -> Result<Bytes> {
    let version: u64 = object.text("/metadata/resourceVersion").parse()?;
    let mut request = WatchRequest::new(&resource_of(object), "").since((version - 1).to_string());
    request.key = w.key(object);
    request.reply = reply;
    Ok(w.client
        .watch(request)
        .await?
        .try_next()
        .await?
        .context("the watch ended")?
        .object)
}

async fn refusal(w: &World<'_>, reply: Reply) -> Option<ApiError> {
    let mut options = ListOptions::default();
    options.label_selector = Some("not a selector".into());
    let mut request = Request::list(&ResourceType::POD, NAMESPACE, options);
    request.reply = reply;
    w.client.send(request).await.err()
}
