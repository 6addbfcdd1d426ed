//! Which nodes a template's pods belong on.

use std::collections::BTreeMap;

use oarsman_core::ResourceType;
use oarsman_core::cache::Cached;
use oarsman_core::controller::Permission;
use oarsman_core::object::{Decoder, Meta, Str, Template};
use oarsman_core::pods::{Node, Taint};
use serde::Deserialize;

const NO_SCHEDULE: &str = "NoSchedule";
const NO_EXECUTE: &str = "NoExecute";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// The keys and effects that every daemon tolerates. The last is only for those on the host's network.
const DAEMON_TOLERATIONS: [(&str, &str); 7] = [
    ("node.kubernetes.io/not-ready", NO_EXECUTE),
    (UNREACHABLE, NO_EXECUTE),
    ("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/unschedulable", NO_SCHEDULE),
    ("node.kubernetes.io/network-unavailable", NO_SCHEDULE),
];

/// The fields of a pod's spec that choose its node.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_name: String,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    host_network: bool,
    pub runtime_class_name: Option<String>,
    containers: Vec<Container>,
}

/// Admission adds its selector to the pods that name it.
pub struct RuntimeClass {
    pub meta: Meta,
    node_selector: BTreeMap<String, String>,
}

/// What a node is to one set. A change of the node that leaves this as it is does not concern the set.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeState {
    pub fit: Fit,
    /// This and the next are left out for a node that is to have no pod.
    pub is_down: bool,
    pub boot_id: Option<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Wanted,
    /// It gets no new pod, and keeps the one that it has.
    Kept(Obstacle),
    /// Its pods are deleted.
    Unwanted(Obstacle),
    /// There is no such node.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Selector,
    Taint,
    RuntimeClass,
    /// It is being deleted, and is down.
    Leaving,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: Option<Alternatives>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alternatives {
    node_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: Operator,
    value: String,
    effect: String,
}

/// Of a requirement or a toleration.
#[derive(Clone, Copy, Default, Deserialize)]
enum Operator {
    #[default]
    #[serde(alias = "")]
    Equal,
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[serde(other)]
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: i32,
    container_port: i32,
}

impl Placement {
    pub fn of(template: &Template) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Raw {
            spec: Placement,
        }
        serde_json::from_str(template.json()).map(|raw: Raw| raw.spec)
    }

    pub fn judge(&self, node: Option<&Node>, class: Option<&RuntimeClass>) -> NodeState {
        let fit = node.map_or(Fit::Gone, |node| self.fit(node, class));
        let node = node.filter(|_| fit.keeps_pods());
        NodeState {
            fit,
            is_down: node.is_some_and(is_down),
            boot_id: node.map(|node| node.boot_id.clone()),
        }
    }

    /// The first that keeps the pods off this node.
    pub fn untolerated<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        let first_with = |effect: &str| {
            let mut taints = node.taints.iter();
            taints.find(|taint| *taint.effect == *effect && !self.tolerates(taint))
        };
        first_with(NO_EXECUTE).or_else(|| first_with(NO_SCHEDULE))
    }

    /// The keys and effects that are added to the pods' tolerations.
    pub fn added_tolerations(&self) -> &'static [(&'static str, &'static str)] {
        &DAEMON_TOLERATIONS[..DAEMON_TOLERATIONS.len() - usize::from(!self.host_network)]
    }

    /// The first port of the node that a pod takes.
    pub fn host_port(&self) -> Option<i32> {
        let ports = self.containers.iter().flat_map(|container| &container.ports);
        let on_host = |port: &Port| {
            if self.host_network {
                port.container_port
            } else {
                port.host_port
            }
        };
        ports.map(on_host).find(|port| *port > 0)
    }

    fn fit(&self, node: &Node, class: Option<&RuntimeClass>) -> Fit {
        if !self.selects(node) {
            return Fit::Unwanted(Obstacle::Selector);
        }
        match self.untolerated(node) {
            Some(taint) if *taint.effect == *NO_EXECUTE => Fit::Unwanted(Obstacle::Taint),
            Some(_) => Fit::Kept(Obstacle::Taint),
            None if class.is_some_and(|class| !has_labels(node, &class.node_selector)) => {
                Fit::Kept(Obstacle::RuntimeClass)
            }
            None if node.meta.deleted.is_some() && is_down(node) => Fit::Kept(Obstacle::Leaving),
            None => Fit::Wanted,
        }
    }

    fn selects(&self, node: &Node) -> bool {
        let required = &self
            .affinity
            .node_affinity
            .required_during_scheduling_ignored_during_execution;
        let has_affinity = |required: &Alternatives| required.node_selector_terms.iter().any(|term| term.matches(node));
        let has_name = self.node_name.is_empty() || self.node_name == node.meta.name();
        has_name && has_labels(node, &self.node_selector) && required.as_ref().is_none_or(has_affinity)
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.added_tolerations().contains(&(&taint.key, &taint.effect))
            || self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }
}

impl Fit {
    pub fn keeps_pods(self) -> bool {
        matches!(self, Self::Wanted | Self::Kept(_))
    }
}

impl NodeState {
    /// For a node that has a pod, where nodes cannot be read.
    pub const PRESUMED: Self = Self {
        fit: Fit::Wanted,
        is_down: false,
        boot_id: None,
    };

    /// Whether what made its pods fail may be over.
    pub fn has_recovered_from(&self, earlier: &Self) -> bool {
        self.boot_id != earlier.boot_id || earlier.is_down && !self.is_down
    }
}

impl Term {
    fn matches(&self, node: &Node) -> bool {
        let is_empty = self.match_expressions.is_empty() && self.match_fields.is_empty();
        let has_label = |one: &Requirement| one.holds_for(node.meta.labels.get(&one.key));
        let has_field = |one: &Requirement| one.key == "metadata.name" && one.holds_for(Some(node.meta.name()));
        !is_empty && self.match_expressions.iter().all(has_label) && self.match_fields.iter().all(has_field)
    }
}

impl Requirement {
    fn holds_for(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match (self.operator, value, &self.values[..]) {
            (Operator::In, ..) => is_listed,
            (Operator::NotIn, ..) => !is_listed,
            (Operator::Exists, ..) => value.is_some(),
            (Operator::DoesNotExist, ..) => value.is_none(),
            (operator, Some(value), [bound]) => operator.compares(value, bound),
            _ => false,
        }
    }
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let fits = |own: &str, theirs: &str| own.is_empty() || own == theirs;
        let has_value = match self.operator {
            Operator::Exists => true,
            Operator::Equal => *self.value == *taint.value,
            other => other.compares(&taint.value, &self.value),
        };
        fits(&self.effect, &taint.effect) && fits(&self.key, &taint.key) && has_value
    }
}

impl Operator {
    fn compares(self, value: &str, bound: &str) -> bool {
        match (self, value.parse::<i64>(), bound.parse()) {
            (Self::Gt, Ok(value), Ok(bound)) => value > bound,
            (Self::Lt, Ok(value), Ok(bound)) => value < bound,
            _ => false,
        }
    }
}

impl RuntimeClass {
    pub fn permission() -> Permission {
        let resource = ResourceType::cluster_scoped("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
        Permission::on(resource, &["list", "watch"])
            .or_else("a node that a DaemonSet's RuntimeClass rules out gets a Pending pod")
    }
}

impl Cached for RuntimeClass {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Raw {
            #[serde(default)]
            scheduling: Placement,
        }
        let raw: Raw = serde_json::from_slice(json)?;
        Ok(Self {
            meta: decoder.meta(json)?,
            node_selector: raw.scheduling.node_selector,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

fn has_labels(node: &Node, labels: &BTreeMap<String, String>) -> bool {
    labels
        .iter()
        .all(|(key, value)| node.meta.labels.get(key) == Some(value))
}

fn is_down(node: &Node) -> bool {
    node.is_unready || node.taints.iter().any(|taint| *taint.key == *UNREACHABLE)
}

#[cfg(test)]
mod tests {
    use oarsman_core::fixture;
    use serde_json::{Value, json};

    use super::*;

    /// Of the node `a`, which has the label `cores=8`.
    fn fit(spec: &Value, taints: &Value) -> Fit {
        let node = json!({"metadata": {"name": "a", "labels": {"cores": "8"}}, "spec": {"taints": taints}});
        Placement::deserialize(spec).unwrap().fit(&fixture::decode(&node), None)
    }

    #[test]
    fn any_term_selects_a_node_if_all_its_requirements_hold() {
        let cores = |operator, values: &[&str]| json!({"key": "cores", "operator": operator, "values": values});
        let name = |operator| json!({"key": "metadata.name", "operator": operator, "values": ["a"]});
        for (terms, is_wanted) in [
            (json!([]), false),
            (json!([{}]), false),
            (json!([{}, {"matchFields": [name("In")]}]), true),
            (json!([{"matchFields": [name("NotIn")]}]), false),
            (
                json!([{"matchExpressions": [cores("Gt", &["7"]), cores("Lt", &["10"])]}]),
                true,
            ),
            (
                json!([{"matchExpressions": [cores("Exists", &[]), cores("Gt", &["8"])]}]),
                false,
            ),
            (json!([{"matchExpressions": [cores("Lt", &["many"])]}]), false),
            (json!([{"matchExpressions": [cores("Newer", &["8"])]}]), false),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let found = fit(&json!({"affinity": {"nodeAffinity": required}}), &json!([]));
            assert_eq!(found == Fit::Wanted, is_wanted, "{terms}");
        }
    }

    #[test]
    fn a_taint_keeps_new_pods_off_or_removes_those_that_are_there() {
        let taint = |key, effect| json!([{"key": key, "value": "5", "effect": effect}]);
        let tolerating = |toleration| json!({"tolerations": [toleration]});
        let no_network = taint("node.kubernetes.io/network-unavailable", NO_SCHEDULE);
        let kept = Fit::Kept(Obstacle::Taint);
        for (spec, taints, expected) in [
            (json!({}), taint("k", "PreferNoSchedule"), Fit::Wanted),
            (json!({}), taint("k", NO_SCHEDULE), kept),
            (json!({}), taint("k", NO_EXECUTE), Fit::Unwanted(Obstacle::Taint)),
            (json!({}), taint(UNREACHABLE, NO_EXECUTE), Fit::Wanted),
            (json!({}), no_network.clone(), kept),
            (json!({"hostNetwork": true}), no_network, Fit::Wanted),
            (
                tolerating(json!({"operator": "Exists"})),
                taint("k", NO_EXECUTE),
                Fit::Wanted,
            ),
            (
                tolerating(json!({"key": "k", "value": "5"})),
                taint("k", NO_SCHEDULE),
                Fit::Wanted,
            ),
            (tolerating(json!({"key": "k"})), taint("k", NO_SCHEDULE), kept),
            (
                tolerating(json!({"key": "k", "operator": "Gt", "value": "4"})),
                taint("k", NO_SCHEDULE),
                Fit::Wanted,
            ),
        ] {
            assert_eq!(fit(&spec, &taints), expected, "{spec} {taints}");
        }
    }
}
