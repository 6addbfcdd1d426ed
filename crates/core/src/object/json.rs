//! The two operations on JSON that writing an object takes.

use serde_json::{Map, Value};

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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
