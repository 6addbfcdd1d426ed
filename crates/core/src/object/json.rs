//! The operations on JSON that writing an object takes.

use serde::Deserialize;
use serde::de::Error;
use serde_json::{Map, Value};

/// As `serde_json::from_slice`, with the path of the field at fault before an error's message.
pub fn from_slice_naming_field<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, serde_json::Error> {
    // Keeping track of the path slows every field down, so that is left for a second pass.
    serde_json::from_slice(json).or_else(|_| {
        let tracked = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json));
        tracked.map_err(serde_json::Error::custom)
    })
}

/// Removes every `null` field, at any depth, as decoding into the server's types does.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_diff(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        return new.clone();
    };
    let mut patch = Map::new();
    for name in old_fields.keys() {
        if !new_fields.contains_key(name) {
            patch.insert(name.clone(), Value::Null);
        }
    }
    for (name, value) in new_fields {
        if old_fields.get(name) != Some(value) {
            patch.insert(name.clone(), merge_diff(&old[name], value));
        }
    }
    Value::Object(patch)
}

/// The same for a status, with its unchanged numbers and booleans too. What was read as 0 may never have been stored.
pub fn status_patch(old: &Value, new: &Value) -> Value {
    let mut patch = merge_diff(old, new);
    let (Value::Object(patch_fields), Value::Object(new_fields)) = (&mut patch, new) else {
        return patch;
    };
    for (name, value) in new_fields {
        if value.is_number() || value.is_boolean() {
            patch_fields.insert(name.clone(), value.clone());
        } else if value.is_object() {
            patch_fields.insert(name.clone(), status_patch(&old[name], value));
        }
    }
    patch
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_count_that_has_always_been_zero_is_written() {
        let old = json!({"ready": 0, "pods": 0, "list": [1], "nested": {"failed": 0}});
        let new = json!({"ready": 0, "pods": 2, "list": [1], "nested": {"failed": 0}});
        assert_eq!(
            status_patch(&old, &new),
            json!({"ready": 0, "pods": 2, "nested": {"failed": 0}})
        );
    }

    #[test]
    fn what_went_is_sent_as_null_at_any_depth() {
        let old = json!({"active": 1, "ready": 1, "uncounted": {"failed": ["a"]}, "list": [1, 2]});
        let new = json!({"ready": 1, "uncounted": {}, "list": [1], "fresh": {}});
        assert_eq!(
            merge_diff(&old, &new),
            json!({"active": null, "uncounted": {"failed": null}, "list": [1], "fresh": {}})
        );
    }
}
