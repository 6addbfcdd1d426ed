//! What separates two templates that differ only in their containers' CPU and memory.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::object::drop_nulls;
use crate::object::size::{VALUES, Value};
use crate::pods::Pod;

const LISTS: [&str; 2] = ["initContainers", "containers"];

#[derive(Debug)]
pub(super) struct Changes(Vec<Change>);

#[derive(Debug)]
struct Change {
    list: &'static str,
    container: String,
    value: Value,
    /// `None` removes it.
    quantity: Option<String>,
    restarts: bool,
}

impl Changes {
    /// Takes the `data` of two revisions. `None` if they differ in anything else.
    pub fn between(from: &str, to: &str) -> Option<Self> {
        let (mut from, mut to) = (template(from)?, template(to)?);
        let mut changes = Vec::new();
        for list in LISTS {
            for (old, new) in containers(&mut from, list).zip(containers(&mut to, list)) {
                let (had, has) = (take_quantities(old), take_quantities(new));
                for ((value, had), quantity) in VALUES.into_iter().zip(had).zip(has) {
                    if had != quantity {
                        changes.push(Change {
                            list,
                            container: new["name"].as_str()?.into(),
                            value,
                            quantity,
                            restarts: is_restarted_for(new, value),
                        });
                    }
                }
            }
        }
        (from == to).then_some(Self(changes))
    }

    pub fn restart_a_container(&self) -> bool {
        self.0.iter().any(|change| change.restarts)
    }

    pub fn are_in(&self, pod: &Pod) -> bool {
        self.0.iter().all(|change| change.is_in(pod))
    }

    pub fn some_are_in(&self, pod: &Pod) -> bool {
        self.0.iter().any(|change| change.is_in(pod))
    }

    /// The `spec` of a strategic merge patch, which leaves alone whatever admission has added.
    pub fn as_patch(&self) -> Json {
        let mut spec = json!({});
        for changes in self.0.chunk_by(|a, b| a.container == b.container) {
            let mut container = json!({});
            for change in changes {
                container["name"] = json!(change.container);
                container["resources"][change.value.list][change.value.resource] = json!(change.quantity);
            }
            let list = &mut spec[changes[0].list];
            match list.as_array_mut() {
                Some(containers) => containers.push(container),
                None => *list = json!([container]),
            }
        }
        spec
    }
}

impl Change {
    fn is_in(&self, pod: &Pod) -> bool {
        let container = pod.sizes.iter().find(|size| *size.name == self.container);
        let amounts = container.map(|size| size.amounts).unwrap_or_default();
        let wanted = self.quantity.as_ref().and_then(|text| self.value.amount(text));
        VALUES.into_iter().zip(amounts).any(|had| had == (self.value, wanted))
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = self.0.iter().map(|change| {
            let Value { list, resource } = change.value;
            let quantity = change.quantity.as_deref().unwrap_or("none");
            let restart = if change.restarts { " with a restart" } else { "" };
            format!("{list}.{resource} of {} to {quantity}{restart}", change.container)
        });
        f.write_str(&changes.collect::<Vec<_>>().join(", "))
    }
}

fn template(data: &str) -> Option<Json> {
    let mut data: Json = serde_json::from_str(data).ok()?;
    drop_nulls(&mut data);
    data.pointer_mut("/spec/template").map(Json::take)
}

fn containers<'a>(template: &'a mut Json, list: &str) -> impl Iterator<Item = &'a mut Json> + use<'a> {
    let containers = template.pointer_mut(&format!("/spec/{list}"));
    containers.and_then(Json::as_array_mut).into_iter().flatten()
}

/// Takes the values out of a container, as a pod would have them: a request that is not given is the limit.
fn take_quantities(container: &mut Json) -> [Option<String>; VALUES.len()] {
    let Some(resources) = container.get_mut("resources").and_then(Json::as_object_mut) else {
        return Default::default();
    };
    let [cpu_request, memory_request, cpu_limit, memory_limit] = VALUES.map(|value| {
        let quantity = resources.get_mut(value.list)?.as_object_mut()?.remove(value.resource)?;
        quantity.as_str().map(String::from)
    });
    resources.retain(|_, list| *list != json!({}));
    [
        cpu_request.or(cpu_limit.clone()),
        memory_request.or(memory_limit.clone()),
        cpu_limit,
        memory_limit,
    ]
}

fn is_restarted_for(container: &Json, value: Value) -> bool {
    let mut policies = container["resizePolicy"].as_array().into_iter().flatten();
    policies.any(|policy| policy["resourceName"] == value.resource && policy["restartPolicy"] == "RestartContainer")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(resources: &Json) -> String {
        let containers = json!([{"name": "db", "resources": resources}, {"name": "proxy", "resources": {}}]);
        json!({"spec": {"template": {"spec": {"containers": containers}}}}).to_string()
    }

    fn patch(from: &Json, to: &Json) -> Option<Json> {
        Some(Changes::between(&data(from), &data(to))?.as_patch())
    }

    #[test]
    fn only_what_differs_is_sent_and_a_missing_request_follows_its_limit() {
        let from = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
        let to = json!({"limits": {"cpu": "1", "memory": "2Gi"}});
        let resources = json!({"requests": {"memory": "2Gi"}, "limits": {"memory": "2Gi"}});
        let expected = json!({"containers": [{"name": "db", "resources": resources}]});
        assert_eq!(patch(&from, &to), Some(expected));
    }

    #[test]
    fn no_other_resource_is_changed_in_place() {
        let with_disk = |size| json!({"limits": {"memory": "1Gi", "ephemeral-storage": size}});
        assert_eq!(patch(&with_disk("1Gi"), &with_disk("2Gi")), None);
    }
}
