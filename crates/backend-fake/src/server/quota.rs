//! ResourceQuotas on pods, their CPU and their memory. Other limits, and quotas with scopes, are ignored.

use std::collections::HashMap;

use oarsman_core::object::parse_quantity;
use oarsman_core::{ApiError, ObjectKey, Request, ResourceType, Subresource};
use serde_json::{Value, json};

use super::store::Id;
use super::writes::failure;
use super::{State, Write};
use crate::json::items;
use crate::rules::is_terminal;

/// What is counted of a pod.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Measure {
    Unended,
    Any,
    /// Such as `requests` and `cpu`.
    Resource(&'static str, &'static str),
}

const LIMITS: [(&str, Measure); 8] = [
    ("count/pods", Measure::Any),
    ("cpu", Measure::Resource("requests", "cpu")),
    ("limits.cpu", Measure::Resource("limits", "cpu")),
    ("limits.memory", Measure::Resource("limits", "memory")),
    ("memory", Measure::Resource("requests", "memory")),
    ("pods", Measure::Unended),
    ("requests.cpu", Measure::Resource("requests", "cpu")),
    ("requests.memory", Measure::Resource("requests", "memory")),
];

/// In thousandths, in the order of `LIMITS`.
type Amounts = [i128; LIMITS.len()];

/// By namespace.
pub type Usage = HashMap<String, Amounts>;

/// Whether a quota's limit of this name is enforced.
pub fn enforces_limit(name: &str) -> bool {
    LIMITS.iter().any(|(known, _)| *known == name)
}

impl State {
    pub(super) fn admit_to_quota(&self, id: &Id, pod: &Value) -> Result<(), ApiError> {
        if id.0 != ResourceType::POD {
            return Ok(());
        }
        let used = self.usage.get(id.1.namespace()).copied().unwrap_or_default();
        let refuse = |what: String| Err(failure(403, "Forbidden", id, &format!("is forbidden: {what}")));
        for (key, quota) in self.quotas(id.1.namespace()) {
            for ((name, measure), used) in LIMITS.into_iter().zip(used) {
                let Some(limit) = thousandths(&quota["spec"]["hard"][name]) else {
                    continue;
                };
                if let Some(container) = measure.unspecified_in(pod) {
                    return refuse(format!(
                        "failed quota: {}: must specify {name} for: {container}",
                        key.name()
                    ));
                }
                let requested = measure.of(pod);
                if requested > 0 && used + requested > limit {
                    let [requested, used, limit] = [requested, used, limit].map(|amount| measure.quantity(amount));
                    let amounts =
                        format!("requested: {name}={requested}, used: {name}={used}, limited: {name}={limit}");
                    return refuse(format!("exceeded quota: {}, {amounts}", key.name()));
                }
            }
        }
        Ok(())
    }

    pub(super) fn account_for(&mut self, write: &Write) {
        let namespace = write.key.namespace();
        if write.resource == ResourceType::POD {
            let amounts =
                |pod: &Option<Value>| LIMITS.map(|(_, measure)| pod.as_ref().map_or(0, |pod| measure.of(pod)));
            let (before, after) = (amounts(&write.before), amounts(&write.after));
            if before == after {
                return;
            }
            let used = self.usage.entry(namespace.to_owned()).or_default();
            *used = std::array::from_fn(|at| used[at] + after[at] - before[at]);
        } else if write.resource != ResourceType::RESOURCE_QUOTA || write.subresource.is_some() {
            return;
        }
        let used = self.usage.get(namespace).copied().unwrap_or_default();
        for (key, quota) in self.quotas(namespace) {
            let mut status = json!({});
            for ((name, measure), used) in LIMITS.into_iter().zip(used) {
                let limit = thousandths(&quota["spec"]["hard"][name]);
                status["hard"][name] = json!(limit.map(|limit| measure.quantity(limit)));
                status["used"][name] = json!(limit.map(|_| measure.quantity(used)));
            }
            let patch = json!({"status": status});
            self.as_system(&Request::merge_patch(&ResourceType::RESOURCE_QUOTA, &key, &patch).on(Subresource::Status));
        }
    }

    fn quotas(&self, namespace: &str) -> Vec<(ObjectKey, Value)> {
        let stored = self.store.scan(&ResourceType::RESOURCE_QUOTA, namespace);
        let has_no_scope =
            |quota: &Value| items(quota, "/spec/scopes").is_empty() && quota["spec"]["scopeSelector"].is_null();
        stored
            .map(|(key, quota)| (key.clone(), quota.value()))
            .filter(|(_, quota)| has_no_scope(quota))
            .collect()
    }
}

impl Measure {
    fn of(self, pod: &Value) -> i128 {
        match self {
            Self::Any => 1000,
            _ if is_terminal(pod) => 0,
            Self::Unended => 1000,
            Self::Resource(list, resource) => needed_at_once(&pod["spec"], list, resource),
        }
    }

    /// The name of a container that lacks the value.
    fn unspecified_in(self, pod: &Value) -> Option<&str> {
        let Self::Resource(list, resource) = self else {
            return None;
        };
        if !pod["spec"]["resources"].is_null() {
            return None;
        }
        let mut containers = items(pod, "/spec/containers")
            .iter()
            .chain(items(pod, "/spec/initContainers"));
        containers.find(|container| container["resources"][list][resource].is_null())?["name"].as_str()
    }

    fn quantity(self, thousandths: i128) -> String {
        const MEBIBYTE: i128 = 1000 << 20;
        match self {
            Self::Resource(_, "memory") if thousandths > 0 && thousandths % MEBIBYTE == 0 => {
                format!("{}Mi", thousandths / MEBIBYTE)
            }
            _ if thousandths % 1000 == 0 => (thousandths / 1000).to_string(),
            _ => format!("{thousandths}m"),
        }
    }
}

/// Init containers run one by one, each beside the sidecars that come before it.
fn needed_at_once(spec: &Value, list: &str, resource: &str) -> i128 {
    let amount = |holder: &Value| thousandths(&holder["resources"][list][resource]);
    if let Some(of_pod) = amount(spec) {
        return of_pod;
    }
    let mut sidecars = 0;
    let mut most = 0;
    for container in spec["initContainers"].as_array().into_iter().flatten() {
        let own = amount(container).unwrap_or(0);
        most = most.max(sidecars + own);
        if container["restartPolicy"] == "Always" {
            sidecars += own;
        }
    }
    let regular: i128 = spec["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(amount)
        .sum();
    most.max(sidecars + regular)
}

fn thousandths(quantity: &Value) -> Option<i128> {
    let amount = quantity.as_f64().or_else(|| parse_quantity(quantity.as_str()?))?;
    Some((amount.min(i64::MAX as f64) * 1000.0).round() as i128)
}
