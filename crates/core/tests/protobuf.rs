//! A pod must read the same from protobuf as from JSON.
//!
//! `recorded/` holds both forms of pods as kube-apiserver 1.34.3 sent them. To record them again, run
//! `RECORD_PODS=$PWD/crates/core/tests/recorded cargo xtask integration --cluster local encodings`.

use std::path::Path;

use oarsman_core::ApiError;
use oarsman_core::cache::decode;
use oarsman_core::object::{Decoder, Time};
use oarsman_core::pods::Pod;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// How a JSON value is written in protobuf. The numbers are those of Kubernetes' `generated.proto`.
#[derive(Clone, Copy)]
enum Shape {
    /// A string. The generator draws it from these, or freely if there are none.
    Text(&'static [&'static str]),
    Number,
    Flag,
    Timestamp,
    Map,
    List(&'static Shape),
    Message(&'static [(u64, &'static str, Shape)]),
    /// A field of an embedded message, which JSON shows as a field of the outer one.
    Inlined(u64, &'static Shape),
}

use Shape::{Flag, Inlined, List, Map, Message, Number, Text, Timestamp};

const FREE: Shape = Text(&[]);
const CONTAINER_NAME: Shape = Text(&["main", "side", "init"]);
const OWNER: Shape = Message(&[
    (1, "kind", FREE),
    (3, "name", FREE),
    (4, "uid", FREE),
    (5, "apiVersion", FREE),
    (6, "controller", Flag),
    (7, "blockOwnerDeletion", Flag),
]);
const METADATA: Shape = Message(&[
    (1, "name", FREE),
    (3, "namespace", FREE),
    (5, "uid", FREE),
    (6, "resourceVersion", Text(&["1", "18446744073709551615", "x"])),
    (7, "generation", Number),
    (8, "creationTimestamp", Timestamp),
    (9, "deletionTimestamp", Timestamp),
    (10, "deletionGracePeriodSeconds", Number),
    (11, "labels", Map),
    (12, "annotations", Map),
    (13, "ownerReferences", List(&OWNER)),
    (14, "finalizers", List(&FREE)),
]);
const VOLUME: Shape = Message(&[
    (1, "name", FREE),
    (
        2,
        "persistentVolumeClaim",
        Inlined(10, &Message(&[(1, "claimName", FREE)])),
    ),
]);
const REQUIREMENT: Shape = Message(&[
    (1, "key", Text(&["metadata.name"])),
    (2, "operator", Text(&["In"])),
    (3, "values", List(&FREE)),
]);
const NODE_TERMS: Shape = Message(&[(
    1,
    "nodeSelectorTerms",
    List(&Message(&[(2, "matchFields", List(&REQUIREMENT))])),
)]);
const NODE_AFFINITY: Shape = Message(&[(1, "requiredDuringSchedulingIgnoredDuringExecution", NODE_TERMS)]);
const SPEC: Shape = Message(&[
    (1, "volumes", List(&VOLUME)),
    (3, "restartPolicy", FREE),
    (10, "nodeName", FREE),
    (18, "affinity", Message(&[(1, "nodeAffinity", NODE_AFFINITY)])),
    (
        20,
        "initContainers",
        List(&Message(&[
            (1, "name", CONTAINER_NAME),
            (24, "restartPolicy", Text(&["Always"])),
        ])),
    ),
    (38, "schedulingGates", List(&Message(&[(1, "name", FREE)]))),
]);
const STATE: Shape = Message(&[
    (
        1,
        "waiting",
        Message(&[
            (1, "reason", Text(&["PodInitializing", "ErrImagePull"])),
            (2, "message", FREE),
        ]),
    ),
    (2, "running", Message(&[(1, "startedAt", Timestamp)])),
    (
        3,
        "terminated",
        Message(&[
            (1, "exitCode", Number),
            (5, "startedAt", Timestamp),
            (6, "finishedAt", Timestamp),
        ]),
    ),
]);
const CONTAINER: Shape = Message(&[
    (1, "name", CONTAINER_NAME),
    (2, "state", STATE),
    (3, "lastState", STATE),
    (4, "ready", Flag),
    (5, "restartCount", Number),
    (9, "started", Flag),
]);
const CONDITION: Shape = Message(&[
    (1, "type", Text(&["Ready", "PodScheduled", "DisruptionTarget"])),
    (2, "status", Text(&["True", "False"])),
    (4, "lastTransitionTime", Timestamp),
    (5, "reason", FREE),
    (6, "message", FREE),
]);
const STATUS: Shape = Message(&[
    (
        1,
        "phase",
        Text(&["", "Pending", "Running", "Succeeded", "Failed", "Unknown", "Newer"]),
    ),
    (2, "conditions", List(&CONDITION)),
    (3, "message", FREE),
    (4, "reason", FREE),
    (7, "startTime", Timestamp),
    (8, "containerStatuses", List(&CONTAINER)),
    (10, "initContainerStatuses", List(&CONTAINER)),
]);
const POD: Shape = Message(&[(1, "metadata", METADATA), (2, "spec", SPEC), (3, "status", STATUS)]);

/// The fields that a server never leaves out of an owner reference or an object.
const ALWAYS_SET: [&str; 5] = ["metadata", "apiVersion", "kind", "name", "uid"];

fn values(shape: Shape) -> BoxedStrategy<Value> {
    let text = || vec(any::<char>(), 0..4).prop_map(String::from_iter);
    match shape {
        Text([]) => text().prop_map(Value::from).boxed(),
        Text(choices) => select(choices).prop_map(Value::from).boxed(),
        Number => prop_oneof![0..3, any::<i32>()].prop_map(Value::from).boxed(),
        Flag => any::<bool>().prop_map(Value::from).boxed(),
        Timestamp => (1..4_000_000_000_i64)
            .prop_map(|seconds| json!(Time::from_seconds(seconds)))
            .boxed(),
        Map => btree_map(select(&["cost", "text", "other"]), text(), 0..3)
            .prop_map(|map| json!(map))
            .boxed(),
        List(item) => vec(values(*item), 0..3).prop_map(Value::from).boxed(),
        Inlined(_, inner) => values(*inner),
        Message(fields) => {
            let field = |(_, name, shape): &(u64, &'static str, Shape)| {
                let name = *name;
                (any::<bool>(), values(*shape))
                    .prop_map(move |(is_set, value)| (is_set || ALWAYS_SET.contains(&name)).then_some((name, value)))
            };
            let fields: Vec<_> = fields.iter().map(field).collect();
            fields.prop_map(|fields| fields.into_iter().flatten().collect()).boxed()
        }
    }
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn number_field(field: u64, number: i64) -> Vec<u8> {
    [varint(field << 3), varint(number.cast_unsigned())].concat()
}

fn bytes_field(field: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

fn encode(field: u64, shape: Shape, value: &Value) -> Vec<u8> {
    if value.is_null() {
        return Vec::new();
    }
    match shape {
        Text(_) => bytes_field(field, value.as_str().unwrap().as_bytes()),
        Number => number_field(field, value.as_i64().unwrap()),
        Flag => number_field(field, value.as_bool().unwrap().into()),
        Timestamp => {
            let time: jiff::Timestamp = value.as_str().unwrap().parse().unwrap();
            bytes_field(field, &number_field(1, time.as_second()))
        }
        Map => {
            let entry = |(key, value): (&String, &Value)| {
                bytes_field(
                    field,
                    &[bytes_field(1, key.as_bytes()), encode(2, FREE, value)].concat(),
                )
            };
            value.as_object().unwrap().iter().flat_map(entry).collect()
        }
        List(item) => value
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|value| encode(field, *item, value))
            .collect(),
        Inlined(inner_field, inner) => bytes_field(field, &encode(inner_field, *inner, value)),
        Message(fields) => {
            let content: Vec<_> = fields
                .iter()
                .flat_map(|(field, name, shape)| encode(*field, *shape, &value[name]))
                .collect();
            bytes_field(field, &content)
        }
    }
}

fn to_protobuf(pod: &Value) -> Vec<u8> {
    [&b"k8s\0"[..], &encode(2, POD, pod)].concat()
}

fn read(bytes: &[u8]) -> Result<Pod, ApiError> {
    decode(bytes, &mut Decoder::keeping_annotations(&["cost", "text"]))
}

/// Each recorded pod, as JSON and as protobuf.
fn recorded() -> Vec<(Vec<u8>, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let in_json = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let pods: Vec<_> = in_json
        .map(|path| {
            (
                std::fs::read(&path).unwrap(),
                std::fs::read(path.with_extension("pb")).unwrap(),
            )
        })
        .collect();
    assert!(!pods.is_empty());
    pods
}

#[test]
fn a_real_servers_pods_read_alike_in_both_encodings() {
    for (json, protobuf) in recorded() {
        assert!(protobuf.starts_with(b"k8s\0"));
        assert_eq!(read(&protobuf).unwrap(), read(&json).unwrap());
    }
}

#[test]
fn the_encoder_of_these_tests_agrees_with_the_real_server() {
    for (json, protobuf) in recorded() {
        let encoded = to_protobuf(&serde_json::from_slice(&json).unwrap());
        assert_eq!(read(&encoded).unwrap(), read(&protobuf).unwrap());
    }
}

#[test]
fn a_pod_that_is_cut_short_is_refused() {
    for (_, protobuf) in recorded() {
        // The envelope ends in two empty fields, which nothing reads.
        for length in 0..protobuf.len() - 4 {
            assert!(read(&protobuf[..length]).is_err(), "{length} of {}", protobuf.len());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_pod_reads_alike_in_both_encodings(pod in values(POD)) {
        prop_assert_eq!(read(&to_protobuf(&pod)).unwrap(), read(pod.to_string().as_bytes()).unwrap());
    }
}
