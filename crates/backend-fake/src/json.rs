//! Reading, editing and patching objects whose shape cannot be trusted.

use oarsman_core::object::parse_quantity;
use serde_json::{Map, Value, json};

pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn number(value: &Value, pointer: &str) -> i64 {
    value.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// As the server compares: `1Gi` is the same as `1073741824`.
pub fn mean_the_same(a: &Value, b: &Value) -> bool {
    a == b || are_alike(a, b, "")
}

/// `field` is the name under which the two stand, or that of their map of quantities.
fn are_alike(a: &Value, b: &Value, field: &str) -> bool {
    let is_list_of_resources = ["limits", "requests", "overhead"].contains(&field);
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            let has_its_like = |(name, value): (&String, &Value)| {
                b.get(name)
                    .is_some_and(|other| are_alike(value, other, if is_list_of_resources { field } else { name }))
            };
            a.len() == b.len() && a.iter().all(has_its_like)
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_alike(a, b, "")),
        (Value::String(a), Value::String(b)) if is_list_of_resources || ["sizeLimit", "divisor"].contains(&field) => {
            a == b || parse_quantity(a).is_some_and(|amount| Some(amount) == parse_quantity(b))
        }
        _ => a == b,
    }
}

/// Sets a field, making the objects on the way; `null` removes it.
pub fn set(value: &mut Value, path: &[&str], new: Value) {
    let Some((field, rest)) = path.split_first() else {
        return *value = new;
    };
    if !value.is_object() {
        if new.is_null() {
            return;
        }
        *value = json!({});
    }
    let Some(fields) = value.as_object_mut() else { return };
    match fields.get_mut(*field) {
        Some(_) if rest.is_empty() && new.is_null() => drop(fields.remove(*field)),
        Some(inner) => set(inner, rest, new),
        None if new.is_null() => {}
        None => set(fields.entry(*field).or_insert(Value::Null), rest, new),
    }
}

/// Removes fields that are `0`, `""`, `[]` or `{}`, as Go's `omitempty` does.
pub fn omit_empty(object: Option<&mut Value>, fields: &[&str]) {
    let empty = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => *other == 0 || *other == "",
    };
    if let Some(object) = object.and_then(Value::as_object_mut) {
        object.retain(|field, value| !(fields.contains(&field.as_str()) && empty(value)));
    }
}

/// Applies a strategic merge patch, as far as workloads and pods need one.
pub fn strategic_merge(target: &mut Value, patch: &Value) {
    let (Some(fields), Some(changes)) = (target.as_object_mut(), patch.as_object()) else {
        return *target = bare(patch);
    };
    if patch["$patch"] == "replace" {
        return *target = bare(patch);
    }
    for (field, change) in changes {
        match (field.strip_prefix("$deleteFromPrimitiveList/"), change) {
            (Some(list), Value::Array(gone)) => {
                if let Some(list) = fields.get_mut(list).and_then(Value::as_array_mut) {
                    list.retain(|item| !gone.contains(item));
                }
            }
            _ if field.starts_with('$') => {}
            (_, Value::Null) => drop(fields.remove(field)),
            (_, Value::Array(changes)) => merge_list(fields, field, changes),
            _ => strategic_merge(fields.entry(field).or_insert(Value::Null), change),
        }
    }
}

fn merge_list(fields: &mut Map<String, Value>, field: &str, changes: &[Value]) {
    let key = match field {
        "ownerReferences" => Some("uid"),
        "conditions" => Some("type"),
        "containers" | "initContainers" | "volumes" | "env" => Some("name"),
        "finalizers" => None,
        _ => return drop(fields.insert(field.into(), changes.into())),
    };
    let mut list = fields.get(field).and_then(Value::as_array).cloned().unwrap_or_default();
    for change in changes {
        let same = |item: &Value| key.map_or(item == change, |key| item[key] == change[key]);
        match list.iter().position(same) {
            found if change["$patch"] == "delete" => drop(found.map(|at| list.remove(at))),
            Some(at) => strategic_merge(&mut list[at], change),
            None => list.push(bare(change)),
        }
    }
    fields.insert(field.into(), list.into());
}

/// A piece of a patch without its directives.
fn bare(patch: &Value) -> Value {
    let mut value = patch.clone();
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|field, _| !field.starts_with('$'));
    }
    value
}

/// Sets each field of `defaults` that `object` lacks.
pub fn fill(object: &mut Value, defaults: Value) {
    let (Some(object), Value::Object(defaults)) = (object.as_object_mut(), defaults) else {
        return;
    };
    for (key, value) in defaults {
        let field = object.entry(key).or_insert(Value::Null);
        if field.is_null() {
            *field = value;
        }
    }
}

/// The items of the list `field`, if there is one.
pub fn each<'a>(object: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object
        .get_mut(field)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}
