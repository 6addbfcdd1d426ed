//! Whether a child differs from what is desired, in the fields that are ours. What the server adds is not.

use std::hash::{DefaultHasher, Hash, Hasher};

use oarsman_core::internal::merge_diff;
use serde_json::{Value, json};

/// Lists the fields that were last desired, without their values, so that one no longer desired can be removed.
pub const FIELDS_ANNOTATION: &str = "oarsman/applied-fields";

pub fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), shape(field))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        _ => json!(0),
    }
}

/// `actual` without the fields that `desired` does not mention.
pub fn ours(actual: &Value, desired: &Value) -> Value {
    match (actual, desired) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) => {
            fields.iter().map(|(name, field)| (name.clone(), ours(&actual[name], field))).collect()
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(at, item)| ours(item, &desired[at])).collect()
        }
        _ => actual.clone(),
    }
}

/// Stands for "the server turned this wish into that result".
pub fn fingerprint(actual: &Value, desired: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    (desired, ours(actual, desired)).hash(&mut hasher);
    hasher.finish()
}

/// The merge patch that gives `actual` the desired fields, and removes those that were desired before.
pub fn patch(actual: &Value, desired: &Value) -> Value {
    let earlier =
        actual["metadata"]["annotations"][FIELDS_ANNOTATION].as_str().and_then(|text| serde_json::from_str(text).ok());
    let mut fields = earlier.filter(Value::is_object).unwrap_or(json!({}));
    json_patch::merge(&mut fields, desired);
    merge_diff(&ours(actual, &fields), desired)
}
