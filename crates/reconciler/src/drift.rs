//! What a child should become: the desired fields, without those desired before, and with all that others added.

use std::hash::{DefaultHasher, Hash, Hasher};

use oarsman_core::internal::merge_diff;
use serde_json::{Value, json};

/// Lists the fields that were last desired, so that one no longer desired can be removed. Of their values it holds
/// only those that identify a list item.
pub const FIELDS_ANNOTATION: &str = "oarsman/applied-fields";

/// The first of these that a list item has identifies it, as in Kubernetes' own merges.
const KEYS: [&str; 4] = ["mountPath", "containerPort", "port", "name"];

pub fn shape(value: &Value) -> Value {
    let item = |item: &Value| {
        let mut shape = shape(item);
        identity(item).inspect(|(key, value)| shape[key] = (*value).clone());
        shape
    };
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), shape(field))).collect(),
        Value::Array(items) => items.iter().map(item).collect(),
        _ => json!(0),
    }
}

/// The merge patch that makes `actual` what it should be, if it is not.
pub fn patch(actual: &Value, desired: &Value) -> Option<Value> {
    let target = target(actual, desired);
    (target != *actual).then(|| merge_diff(actual, &target))
}

/// Stands for "the server turned this wish into that result". `None` if it changed nothing that is ours.
pub fn fingerprint(actual: &Value, desired: &Value) -> Option<u64> {
    let (target, mut hasher) = (target(actual, desired), DefaultHasher::new());
    (desired, merge_diff(&target, actual)).hash(&mut hasher);
    (target != *actual).then(|| hasher.finish())
}

fn target(actual: &Value, desired: &Value) -> Value {
    let earlier =
        actual["metadata"]["annotations"][FIELDS_ANNOTATION].as_str().and_then(|text| serde_json::from_str(text).ok());
    merged(actual, &earlier.unwrap_or_default(), desired)
}

fn merged(actual: &Value, earlier: &Value, desired: &Value) -> Value {
    let before = earlier.as_array().map_or(&[][..], Vec::as_slice);
    match (actual, desired) {
        (Value::Object(fields), Value::Object(wishes)) => {
            let theirs = fields.iter().filter(|(name, _)| !wishes.contains_key(*name) && earlier.get(name).is_none());
            let ours = wishes.iter().map(|(name, wish)| (name.clone(), merged(&actual[name], &earlier[name], wish)));
            theirs.map(|(name, field)| (name.clone(), field.clone())).chain(ours).collect()
        }
        (Value::Array(items), Value::Array(wishes)) if items.iter().chain(wishes).all(Value::is_object) => {
            merged_list(items, before, wishes)
        }
        _ => desired.clone(),
    }
}

/// Our items fill our places in the desired order. Others' items, such as an injected sidecar, stay where they are.
fn merged_list(items: &[Value], earlier: &[Value], wishes: &[Value]) -> Value {
    let (places, earlier_places) = (places(items, wishes), places(items, earlier));
    let mut ours = wishes.iter().zip(&places).map(|(wish, place)| {
        let Some(item) = place.and_then(|at| items.get(at)) else { return wish.clone() };
        let shape = earlier.iter().zip(&earlier_places).find(|(_, other)| *other == place).map(|(shape, _)| shape);
        let new = merged(item, shape.unwrap_or(&Value::Null), wish);
        // A changed item without the same identity may be another thing, which must not inherit the old one's defaults.
        if new == *item || identity(wish).is_some() && identity(wish) == identity(item) { new } else { wish.clone() }
    });
    let mut list = Vec::new();
    for (at, item) in items.iter().enumerate() {
        if places.contains(&Some(at)) {
            list.extend(ours.next());
        } else if !earlier_places.contains(&Some(at)) {
            list.push(item.clone());
        }
    }
    list.into_iter().chain(ours).collect()
}

/// Where in `items` each of `wanted` is: the first free one with its identity, or lack of one; or else with its name.
fn places(items: &[Value], wanted: &[Value]) -> Vec<Option<usize>> {
    let same_identity = |a: &Value, b: &Value| identity(a) == identity(b);
    let same_name = |a: &Value, b: &Value| a["name"].is_string() && a["name"] == b["name"];
    let (mut free, mut places) = (Vec::from_iter(items.iter().enumerate()), vec![None; wanted.len()]);
    for same in [same_identity, same_name] {
        for (wish, place) in wanted.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            *place = free.iter().position(|(_, item)| same(item, wish)).map(|at| free.remove(at).0);
        }
    }
    places
}

fn identity(item: &Value) -> Option<(&'static str, &Value)> {
    KEYS.into_iter().find_map(|key| Some((key, item.get(key).filter(|value| value.is_string() || value.is_number())?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_sent_only_when_our_part_of_it_differs_and_keeps_the_rest() {
        let (a, b, injected) = (json!({"name": "a"}), json!({"name": "b"}), json!({"name": "injected"}));
        let (with_args, rule) = (json!({"name": "a", "args": ["x"]}), json!({"verb": "get", "default": 1}));
        let http = json!({"name": "http", "port": 80});
        for (earlier, actual, desired, sent) in [
            (json!([a]), json!([injected, with_args]), json!([a]), None),
            (json!([with_args]), json!([with_args]), json!([a]), Some(json!([a]))),
            (json!([a, b]), json!([injected, a, b]), json!([a]), Some(json!([injected, a]))),
            (json!([a]), json!([a]), json!([{"name": "a", "dir": {}}]), Some(json!([{"name": "a", "dir": {}}]))),
            (json!([a, b]), json!([a, injected, b]), json!([b, a]), Some(json!([b, injected, a]))),
            (json!([a]), json!([with_args]), json!([b, a]), Some(json!([b, with_args]))),
            (json!([{"verb": "get"}]), json!([rule]), json!([{"verb": "get"}]), None),
            (json!([{"verb": "get"}]), json!([rule]), json!([{"verb": "put"}]), Some(json!([{"verb": "put"}]))),
            (json!([http]), json!([{"name": "http", "port": 9, "to": 9}]), json!([http]), Some(json!([http]))),
            (json!(["x"]), json!(["x", "y"]), json!(["x"]), Some(json!(["x"]))),
        ] {
            let fields = shape(&json!({"list": earlier})).to_string();
            let actual = json!({"metadata": {"annotations": {FIELDS_ANNOTATION: fields}}, "list": actual});
            assert_eq!(patch(&actual, &json!({"list": desired})), sent.map(|list| json!({"list": list})), "{actual}");
        }
    }
}
