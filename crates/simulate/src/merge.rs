//! What `kubectl apply` and Helm 3 make of a stored object: a merge with the new manifest, less what only the last one had.

use std::collections::HashMap;

use serde_json::Value;

/// `last` is null if there is no record of it.
pub fn apply(stored: &Value, last: &Value, new: &Value) -> Value {
    merge("", stored, last, new)
}

/// `field` is the name under which the values stand. Null stands for one that is absent.
fn merge(field: &str, stored: &Value, last: &Value, new: &Value) -> Value {
    // Others may have added entries to these.
    let is_shared = ["metadata", "labels", "annotations"].contains(&field);
    match (stored, new) {
        (_, Value::Null) if last.is_null() => stored.clone(),
        (Value::Object(_), Value::Null) if is_shared => merge_fields(field, stored, last, new),
        (Value::Object(_), Value::Object(_)) => merge_fields(field, stored, last, new),
        (Value::Array(stored), Value::Array(new)) => match merge_key(field) {
            Some(key) => merge_items(field, key, stored, last.as_array().map_or(&[], Vec::as_slice), new).into(),
            None => new.clone().into(),
        },
        _ => new.clone(),
    }
}

fn merge_fields(field: &str, stored: &Value, last: &Value, new: &Value) -> Value {
    // Of these, a change keeps only the manifest's alternative.
    let is_a_choice = ["strategy", "volumes", "resourceClaims"].contains(&field);
    let has_changed = names(new).any(|name| stored[name].is_null() || name == "type" && stored[name] != new[name]);
    let kept = names(stored).filter(|name| new[name].is_null() && !(is_a_choice && has_changed));
    let merged = |name: &String| (name.clone(), merge(name, &stored[name], &last[name], &new[name]));
    let fields = kept.chain(names(new)).map(merged);
    fields.filter(|(_, value)| !value.is_null()).collect()
}

fn names(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().into_iter().flat_map(|fields| fields.keys())
}

/// The manifest gives the order. An item of somebody else's stays before the next of those that it stood before.
fn merge_items(field: &str, key: &str, stored: &[Value], last: &[Value], new: &[Value]) -> Vec<Value> {
    let (stored, last, new) = (keyed(stored, key), keyed(last, key), keyed(new, key));
    let of_others = stored
        .iter()
        .filter(|(id, _)| !new.contains_key(*id) && !last.contains_key(*id));
    let mut of_others: Vec<_> = of_others.map(|(_, item)| *item).collect();
    of_others.sort_by_key(|(position, _)| *position);
    let mut of_others = of_others.into_iter().peekable();
    let mut wanted: Vec<_> = new.iter().collect();
    wanted.sort_by_key(|(_, (position, _))| *position);

    let mut items = Vec::new();
    for (id, (_, item)) in wanted {
        let (position, old) = stored.get(id).copied().unwrap_or((0, &Value::Null));
        while let Some((_, other)) = of_others.next_if(|(earlier, _)| *earlier < position) {
            items.push(other.clone());
        }
        items.push(merge(
            field,
            old,
            last.get(id).map_or(&Value::Null, |(_, item)| item),
            item,
        ));
    }
    items.extend(of_others.map(|(_, other)| other.clone()));
    items
}

/// Each item with its position, by its key and by how many before it have that key.
fn keyed<'a>(items: &'a [Value], key: &str) -> HashMap<(&'a Value, usize), (usize, &'a Value)> {
    let mut counts = HashMap::new();
    let identify = |(position, item): (usize, &'a Value)| {
        let count = counts.entry(&item[key]).and_modify(|count| *count += 1).or_insert(0);
        ((&item[key], *count), (position, item))
    };
    items.iter().enumerate().map(identify).collect()
}

/// The lists of a workload that have a `patchMergeKey`. Any other is replaced whole.
fn merge_key(field: &str) -> Option<&'static str> {
    Some(match field {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "resourceClaims"
        | "schedulingGates" => "name",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "ports" => "containerPort",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_only_the_last_manifest_had_is_removed() {
        let env = json!([{"name": "A", "value": "1"}, {"name": "THEIRS"}, {"name": "B"}, {"name": "C"}]);
        let stored = json!({"replicas": 6, "paused": true, "env": env, "annotations": {"ours": "", "theirs": ""}});
        let env = json!([{"name": "A", "value": "1"}, {"name": "B"}, {"name": "C"}]);
        let last = json!({"replicas": 3, "env": env, "annotations": {"ours": ""}});
        let new = json!({"env": [{"name": "A", "valueFrom": {}}, {"name": "C"}]});
        let env = json!([{"name": "A", "valueFrom": {}}, {"name": "THEIRS"}, {"name": "C"}]);
        assert_eq!(
            apply(&stored, &last, &new),
            json!({"paused": true, "env": env, "annotations": {"theirs": ""}})
        );
    }

    #[test]
    fn another_strategy_drops_the_defaults_of_the_first() {
        let stored = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}});
        let strategy = |kind| json!({"strategy": {"type": kind}});
        assert_eq!(
            apply(&stored, &Value::Null, &strategy("Recreate")),
            strategy("Recreate")
        );
        assert_eq!(apply(&stored, &Value::Null, &strategy("RollingUpdate")), stored);
    }
}
