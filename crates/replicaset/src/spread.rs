//! The template's topology spread constraints, which a scale-down keeps to where it has the choice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use oarsman_core::cache::{Cache, Cached};
use oarsman_core::controller::Permission;
use oarsman_core::object::{Decoder, Labels, Meta, Selector, Str, Template};
use oarsman_core::pods::{self, Pod};
use oarsman_core::{ApiError, ObjectKey, ResourceType};
use serde::Deserialize;

/// Only its labels are read, so the server sends no more unless another controller needs that.
pub struct Node {
    meta: Meta,
}

/// One constraint: pods should be spread evenly over the values of a node label, such as zones.
pub struct Spread {
    /// By node. A node without the label is in no domain.
    pub domains: HashMap<Str, Str>,
    /// The pods that the scheduler would count.
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    topology_spread_constraints: Vec<Constraint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraint {
    topology_key: String,
    label_selector: Option<Selector>,
    match_label_keys: Vec<String>,
}

impl Cached for Node {
    const READS_ONLY_METADATA: bool = true;
    const READS_PROTOBUF: bool = true;

    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        decoder.meta(json).map(|meta| Self { meta })
    }

    fn decode_protobuf(message: &[u8], decoder: &mut Decoder) -> Result<Self, ApiError> {
        pods::Node::decode_protobuf(message, decoder).map(|node| Self { meta: node.meta })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn to_watch_nodes() -> Permission {
    Permission::on(ResourceType::NODE, &["list", "watch"]).because("A scale-down keeps a template's topology spread.")
}

/// The template's constraints over `pods`. That with the fewest domains comes first, so zones outrank hosts.
pub fn spreads(template: &Template, pods: &[Arc<Pod>], nodes: &Cache<Node>) -> Vec<Spread> {
    let parsed: PodTemplate = serde_json::from_str(template.json()).unwrap_or_default();
    let own_labels = template.labels();
    let mut spreads = Vec::new();
    for constraint in parsed.spec.topology_spread_constraints {
        let Some(selector) = &constraint.label_selector else {
            continue;
        };
        if !selector.matches_with(|key| own_labels.get(key).map(String::as_str)) {
            continue;
        }
        let shares_keys = |labels: &Labels| {
            let mut keys = constraint.match_label_keys.iter();
            keys.all(|key| own_labels.get(key).is_none_or(|own| labels.get(key) == Some(own)))
        };
        let counted = pods
            .iter()
            .filter(|pod| selector.matches(&pod.meta.labels) && shares_keys(&pod.meta.labels));
        spreads.push(Spread {
            domains: domains(&constraint.topology_key, pods, nodes),
            pods: counted.cloned().collect(),
        });
    }
    spreads.sort_by_cached_key(|spread| spread.domains.values().collect::<HashSet<_>>().len());
    spreads
}

fn domains(label: &str, pods: &[Arc<Pod>], nodes: &Cache<Node>) -> HashMap<Str, Str> {
    let names: HashSet<_> = pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
    let mut domains = HashMap::new();
    for name in names {
        if let Some(node) = nodes.get(&ObjectKey::new("", name.clone()))
            && let Some(domain) = node.meta.labels.get(label)
        {
            domains.insert(name.clone(), domain.into());
        }
    }
    domains
}
