//! What a child should become: the desired fields, without those desired before, and with all that others added.

use std::hash::{DefaultHasher, Hash, Hasher};

use oarsman_core::object::merge_diff;
use serde_json::{Value, json};

/// Lists the fields that were last desired, so that one no longer desired can be removed. Of their values it holds
/// only those that identify a list item.
pub const FIELDS_ANNOTATION: &str = "oarsman/applied-fields";

/// The first of these that a list item has identifies it, as in Kubernetes' own merges.
const KEYS: [&str; 4] = ["mountPath", "containerPort", "port", "name"];
/// These tell apart items with the same key, such as a user and a service account of one name.
const QUALIFIERS: [&str; 3] = ["kind", "namespace", "protocol"];
/// Maps in which others have entries too. Any other object that is no longer desired goes whole, with its defaults.
const SHARED: [&str; 3] = ["metadata", "labels", "annotations"];

pub fn shape(value: &Value) -> Value {
    let item = |item: &Value| {
        let mut shape = shape(item);
        for (key, value) in identity(item).into_iter().chain(qualifiers(item)) {
            shape[key] = value.clone();
        }
        shape
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.clone(), shape(field)))
            .collect(),
        Value::Array(items) => items.iter().map(item).collect(),
        _ => json!(0),
    }
}

/// The merge patch that makes `actual` what it should be, if it is not.
pub fn patch(actual: &Value, desired: &Value) -> Option<Value> {
    let target = target(actual, desired);
    (target != *actual).then(|| merge_diff(actual, &target))
}

/// Stands for "the server turned this desired child into that result". `None` if it changed nothing that is ours.
pub fn fingerprint(actual: &Value, desired: &Value) -> Option<u64> {
    let target = target(actual, desired);
    let mut hasher = DefaultHasher::new();
    (desired, merge_diff(&target, actual)).hash(&mut hasher);
    (target != *actual).then(|| hasher.finish())
}

fn target(actual: &Value, desired: &Value) -> Value {
    let earlier = actual["metadata"]["annotations"][FIELDS_ANNOTATION]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok());
    merged(actual, &earlier.unwrap_or_default(), desired)
}

fn merged(actual: &Value, earlier: &Value, desired: &Value) -> Value {
    let before = earlier.as_array().map_or(&[][..], Vec::as_slice);
    match (actual, desired) {
        (Value::Object(fields), Value::Object(wanted_items)) => {
            let undesired = fields.iter().filter(|(name, _)| !wanted_items.contains_key(*name));
            let theirs =
                undesired.filter_map(|(name, field)| Some((name.clone(), remains(name, field, earlier.get(name))?)));
            let ours = wanted_items
                .iter()
                .map(|(name, wanted)| (name.clone(), merged(&actual[name], &earlier[name], wanted)));
            theirs.chain(ours).collect()
        }
        (Value::Array(items), Value::Array(wanted_items)) if items.iter().chain(wanted_items).all(Value::is_object) => {
            merged_list(items, before, wanted_items)
        }
        _ => desired.clone(),
    }
}

/// What others have put into a field that is not desired.
fn remains(name: &str, field: &Value, earlier: Option<&Value>) -> Option<Value> {
    let Some(earlier) = earlier else {
        return Some(field.clone());
    };
    let nothing = match field {
        Value::Array(_) => json!([]),
        Value::Object(_) if SHARED.contains(&name) => json!({}),
        _ => return None,
    };
    Some(merged(field, earlier, &nothing)).filter(|rest| *rest != nothing)
}

/// Our items fill our places in the desired order. Others' items, such as an injected sidecar, stay where they are,
/// unless they have no identity that tells them from ours.
fn merged_list(items: &[Value], earlier: &[Value], wanted_items: &[Value]) -> Value {
    let earlier_places = places(items, earlier);
    let places = places(items, wanted_items);
    let mut ours = wanted_items.iter().zip(&places).map(|(wanted, place)| {
        let Some(item) = place.and_then(|at| items.get(at)) else {
            return wanted.clone();
        };
        let shape = earlier
            .iter()
            .zip(&earlier_places)
            .find(|(_, other)| *other == place)
            .map(|(shape, _)| shape);
        let new = merged(item, shape.unwrap_or(&Value::Null), wanted);
        // A changed item without the same identity may be another thing, which must not inherit the old one's defaults.
        if new == *item || identity(wanted).is_some() && same_identity(item, wanted) {
            new
        } else {
            wanted.clone()
        }
    });
    let mut list = Vec::new();
    let never_ours = wanted_items.is_empty() && earlier.is_empty();
    for (at, item) in items.iter().enumerate() {
        if places.contains(&Some(at)) {
            list.extend(ours.next());
        } else if never_ours || identity(item).is_some() && !earlier_places.contains(&Some(at)) {
            list.push(item.clone());
        }
    }
    list.into_iter().chain(ours).collect()
}

/// Where in `items` each of `wanted` is: the first free one with its identity, or lack of one; or else with its name.
fn places(items: &[Value], wanted: &[Value]) -> Vec<Option<usize>> {
    let same_name = |a: &Value, b: &Value| a["name"].is_string() && a["name"] == b["name"];
    let mut free = Vec::from_iter(items.iter().enumerate());
    let mut places = vec![None; wanted.len()];
    for same in [same_identity, same_name] {
        for (wanted, place) in wanted.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            *place = free
                .iter()
                .position(|(_, item)| same(item, wanted))
                .map(|at| free.remove(at).0);
        }
    }
    places
}

/// A qualifier that `wanted` leaves out matches the server's default, which for a protocol is never one of these two.
fn same_identity(item: &Value, wanted: &Value) -> bool {
    let other_protocol = wanted["protocol"].is_null() && matches!(item["protocol"].as_str(), Some("UDP" | "SCTP"));
    identity(item) == identity(wanted) && qualifiers(wanted).all(|(key, value)| item[key] == *value) && !other_protocol
}

fn qualifiers(item: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    QUALIFIERS
        .into_iter()
        .map(|key| (key, &item[key]))
        .filter(|(_, value)| value.is_string())
}

fn identity(item: &Value) -> Option<(&'static str, &Value)> {
    KEYS.into_iter().find_map(|key| {
        Some((
            key,
            item.get(key).filter(|value| value.is_string() || value.is_number())?,
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_sent_only_when_our_part_of_it_differs_and_keeps_the_rest() {
        let a = json!({"name": "a"});
        let b = json!({"name": "b"});
        let injected = json!({"name": "injected"});
        let with_args = json!({"name": "a", "args": ["x"]});
        let rule = json!({"verb": "get", "default": 1});
        let http = json!({"name": "http", "port": 80});
        let user = json!({"name": "a", "kind": "User"});
        let robot = json!({"name": "a", "kind": "ServiceAccount"});
        let udp = json!({"port": 53, "protocol": "UDP"});
        let tcp = json!({"port": 53, "protocol": "TCP", "nodePort": 2});
        for (earlier, actual, desired, sent) in [
            (json!([a]), json!([injected, with_args]), json!([a]), None),
            (json!([with_args]), json!([with_args]), json!([a]), Some(json!([a]))),
            (
                json!([a, b]),
                json!([injected, a, b]),
                json!([a]),
                Some(json!([injected, a])),
            ),
            (
                json!([a]),
                json!([a]),
                json!([{"name": "a", "dir": {}}]),
                Some(json!([{"name": "a", "dir": {}}])),
            ),
            (
                json!([a, b]),
                json!([a, injected, b]),
                json!([b, a]),
                Some(json!([b, injected, a])),
            ),
            (
                json!([a]),
                json!([with_args]),
                json!([b, a]),
                Some(json!([b, with_args])),
            ),
            (json!([{"verb": "get"}]), json!([rule]), json!([{"verb": "get"}]), None),
            (
                json!([{"verb": "get"}]),
                json!([rule]),
                json!([{"verb": "put"}]),
                Some(json!([{"verb": "put"}])),
            ),
            (
                json!([http]),
                json!([{"name": "http", "port": 9, "to": 9}]),
                json!([http]),
                Some(json!([http])),
            ),
            (json!([]), json!([rule]), json!([]), None),
            (json!(["x"]), json!(["x", "y"]), json!(["x"]), Some(json!(["x"]))),
            (
                json!([{"key": 1}]),
                json!([{"key": 2}, {"key": 1}]),
                json!([{"key": 1}]),
                Some(json!([{"key": 1}])),
            ),
            (
                json!([user]),
                json!([{"name": "a", "kind": "User", "group": "g"}]),
                json!([robot]),
                Some(json!([robot])),
            ),
            (
                json!([udp, {"port": 53}]),
                json!([udp, tcp]),
                json!([{"port": 53}]),
                Some(json!([tcp])),
            ),
        ] {
            let patch = patch_of(
                json!({"list": earlier}),
                json!({"list": actual}),
                json!({"list": desired}),
            );
            assert_eq!(patch, sent.map(|list| json!({"list": list})), "{actual}");
        }
    }

    #[test]
    fn dropping_our_last_entry_leaves_those_of_others() {
        let a = json!({"name": "a"});
        let injected = json!({"name": "injected"});
        let earlier = json!({"shared": [a], "ours": [a], "labels": {"a": ""}, "probe": {"path": "/"}});
        let actual = json!({"shared": [a, injected], "ours": [a], "labels": {"a": "", "b": ""}, "probe": {"path": "/", "period": 1}});
        let sent = json!({"shared": [injected], "ours": null, "labels": {"a": null}, "probe": null});
        assert_eq!(patch_of(earlier, actual, json!({})), Some(sent));
    }

    fn patch_of(earlier: Value, mut actual: Value, desired: Value) -> Option<Value> {
        actual["metadata"] = json!({"annotations": {FIELDS_ANNOTATION: shape(&earlier).to_string()}});
        patch(&actual, &desired)
    }
}
