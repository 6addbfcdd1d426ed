//! Who else acts as an owner's controller, as its `managedFields` show.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::object::{Str, Text, Time};

/// The name under which the API server records kube-controller-manager's writes.
const UPSTREAM_MANAGER: &str = "kube-controller-manager";
/// Distributions that build it into a program of their own, whose name the server then records.
const UPSTREAM_HOSTS: [&str; 4] = ["k3s", "kubelite", "hyperkube", "microshift"];
const OWN_MANAGER: &str = "oarsman";

/// The last write that some controller made to an owner's status, and that still stands in part.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StatusWriter {
    /// The first word of its user agent.
    pub manager: Str,
    /// By the server's clock, in whole seconds.
    pub time: Time,
}

/// The `managedFields` of an object's metadata.
#[derive(Deserialize)]
pub(crate) struct ManagedFields<'a> {
    #[serde(borrow, default, rename = "managedFields")]
    entries: Vec<Entry<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    manager: Text<'a>,
    subresource: Text<'a>,
    time: Option<Time>,
    #[serde(rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "f:status")]
    status: BTreeMap<String, IgnoredAny>,
}

impl StatusWriter {
    /// Whether it is oarsman.
    pub fn is_ours(&self) -> bool {
        *self.manager == *OWN_MANAGER
    }

    /// Whether its name is one that kube-controller-manager is known to go by.
    pub fn is_upstream_by_name(&self) -> bool {
        Self::is_upstreams_name(&self.manager)
    }

    /// The same, for any field manager.
    pub fn is_upstreams_name(manager: &str) -> bool {
        manager == UPSTREAM_MANAGER || UPSTREAM_HOSTS.contains(&manager)
    }
}

impl ManagedFields<'_> {
    /// The controller that wrote the status last. Of two in one second, it is the one that is not oarsman.
    pub fn last_status_writer(&self) -> Option<StatusWriter> {
        let controllers = self.entries.iter().filter(|entry| entry.is_a_controllers_status());
        let last = controllers.max_by_key(|entry| (entry.time, &*entry.manager != OWN_MANAGER))?;
        Some(StatusWriter {
            manager: (*last.manager).into(),
            time: last.time?,
        })
    }
}

impl Entry<'_> {
    /// Tools add conditions, and people use kubectl. Anyone else who writes a status acts as its controller.
    fn is_a_controllers_status(&self) -> bool {
        if &*self.subresource != "status" || self.manager.starts_with("kubectl") {
            return false;
        }
        if &*self.manager == OWN_MANAGER || StatusWriter::is_upstreams_name(&self.manager) {
            return true;
        }
        let fields = self
            .fields
            .and_then(|raw| serde_json::from_str::<Fields>(raw.get()).ok());
        fields.is_some_and(|fields| fields.status.keys().any(|key| key != "." && key != "f:conditions"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Of these managers, each with a second and the status field that it holds.
    fn last_writer(entries: &[(&str, i64, &str)]) -> Option<String> {
        let entry = |(manager, second, field): &(&str, i64, &str)| {
            let fields = json!({"f:status": {format!("f:{field}"): {}}});
            json!({"manager": manager, "subresource": "status", "time": Time::from_seconds(*second), "fieldsV1": fields})
        };
        let text = json!({"managedFields": entries.iter().map(entry).collect::<Vec<_>>()}).to_string();
        let fields: ManagedFields = serde_json::from_str(&text).unwrap();
        fields.last_status_writer().map(|writer| writer.manager.to_string())
    }

    #[test]
    fn a_controller_of_any_name_counts_and_tools_and_people_do_not() {
        let tools = [("kstatus", 5, "conditions"), ("kubectl-patch", 6, "replicas")];
        assert_eq!(last_writer(&tools), None);
        assert_eq!(last_writer(&[("distro", 1, "replicas"), tools[0]]).unwrap(), "distro");
        assert_eq!(last_writer(&[("k3s", 1, "conditions")]).unwrap(), "k3s");
    }

    #[test]
    fn in_the_same_second_a_rival_counts_as_later() {
        assert_eq!(last_writer(&[("k3s", 1, "a"), ("oarsman", 1, "b")]).unwrap(), "k3s");
        assert_eq!(last_writer(&[("k3s", 1, "a"), ("oarsman", 2, "b")]).unwrap(), "oarsman");
    }
}
