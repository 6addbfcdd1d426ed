//! The fields of a pod and of a node that are read, by JSON name and protobuf number.

use serde::Deserialize;
use serde::de::{IgnoredAny, value};

use super::pod::Phase;
use crate::object::protobuf::{Field, Malformed, Merge, message};
use crate::object::{RawMeta, Text, Time};

/// Declares borrowed structs in which every field is optional.
macro_rules! wire {
    ($(struct $name:ident { $($number:literal $(/ $inner:literal)? $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
        pub(super) struct $name<'a> { $(pub $field: $type),* }
        message!($name<'a> { $($number $(/ $inner)? $field),* });
    )*};
}

wire! {
    struct RawPod { 1 metadata: RawMeta<'a>, 2 spec: Spec<'a>, 3 status: Status<'a> }
    struct Spec {
        1 volumes: Vec<Volume<'a>>,
        2 containers: Vec<Container<'a>>,
        10 node_name: Text<'a>,
        18 affinity: Affinity<'a>,
        20 init_containers: Vec<Container<'a>>,
        38 scheduling_gates: Vec<IgnoredAny>,
    }
    struct Affinity { 1 node_affinity: NodeAffinity<'a> }
    struct NodeAffinity { 1 required_during_scheduling_ignored_during_execution: NodeSelector<'a> }
    struct NodeSelector { 1 node_selector_terms: Vec<NodeTerm<'a>> }
    struct NodeTerm { 2 match_fields: Vec<Requirement<'a>> }
    struct Requirement { 1 key: Text<'a>, 2 operator: Text<'a>, 3 values: Vec<Text<'a>> }
    struct Resources { 1 limits: Quantities<'a>, 2 requests: Quantities<'a> }
    struct QuantityEntry { 1 key: Text<'a>, 2/1 value: Text<'a> }
    struct Container { 1 name: Text<'a>, 8 resources: Resources<'a>, 24 restart_policy: Text<'a> }
    struct Volume { 1 name: Text<'a>, 2/10 persistent_volume_claim: Option<ClaimSource<'a>> }
    struct ClaimSource { 1 claim_name: Text<'a> }
    struct Status {
        1 phase: Phase,
        2 conditions: Vec<Condition<'a>>,
        3 message: Text<'a>,
        4 reason: Text<'a>,
        7 start_time: Option<Time>,
        8 container_statuses: Vec<ContainerStatus<'a>>,
        10 init_container_statuses: Vec<ContainerStatus<'a>>,
        17 observed_generation: i64,
    }
    struct Condition {
        1 r#type: Text<'a>,
        2 status: Text<'a>,
        4 last_transition_time: Option<Time>,
        5 reason: Text<'a>,
        6 message: Text<'a>,
        7 observed_generation: i64,
    }
    struct ContainerStatus {
        1 name: Text<'a>,
        2 state: State<'a>,
        3 last_state: State<'a>,
        5 restart_count: i32,
        9 started: Option<bool>,
        11 resources: Option<Resources<'a>>,
    }
    struct State { 1 waiting: Option<Wait<'a>>, 2 running: Option<IgnoredAny>, 3 terminated: Option<Run<'a>> }
    struct Run {
        1 exit_code: i32,
        3 reason: Text<'a>,
        4 message: Text<'a>,
        5 started_at: Option<Time>,
        6 finished_at: Option<Time>,
    }
    struct Wait { 1 reason: Text<'a>, 2 message: Text<'a> }

    struct RawNode { 1 metadata: RawMeta<'a>, 2 spec: NodeSpec<'a>, 3 status: NodeStatus<'a> }
    struct NodeSpec { 5 taints: Vec<RawTaint<'a>> }
    struct RawTaint { 1 key: Text<'a>, 2 value: Text<'a>, 3 effect: Text<'a> }
    struct NodeStatus { 4 conditions: Vec<NodeCondition<'a>>, 7 node_info: NodeInfo<'a> }
    struct NodeCondition { 1 r#type: Text<'a>, 2 status: Text<'a> }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct NodeInfo<'a> {
    #[serde(rename = "bootID")]
    pub boot_id: Text<'a>,
}

message!(NodeInfo<'a> { 3 boot_id });

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Quantities<'a> {
    pub cpu: Text<'a>,
    pub memory: Text<'a>,
}

impl<'a> Merge<'a> for Quantities<'a> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
        let entry: QuantityEntry = field.message()?.read()?;
        match &*entry.key {
            "cpu" => self.cpu = entry.value,
            "memory" => self.memory = entry.value,
            _ => {}
        }
        Ok(())
    }
}

impl Merge<'_> for Phase {
    fn merge(&mut self, field: Field<'_>) -> Result<(), Malformed> {
        *self =
            Self::deserialize(value::StrDeserializer::<value::Error>::new(&field.text()?)).map_err(|_| Malformed)?;
        Ok(())
    }
}
