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

/// `actual` without the fields and list items that `desired` does not mention, such as a sidecar that was injected.
pub fn ours(actual: &Value, desired: &Value) -> Value {
    match (actual, desired) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().map(|(name, field)| (name.clone(), ours(&actual[name], field))).collect()
        }
        (Value::Array(items), Value::Array(wishes)) => {
            let namesake = |wish: &Value| {
                let mut same = items.iter().filter(|item| wish["name"].is_string() && item["name"] == wish["name"]);
                same.next().filter(|_| same.next().is_none())
            };
            wishes
                .iter()
                .enumerate()
                .filter_map(|(at, wish)| Some(ours(namesake(wish).or(items.get(at))?, wish)))
                .collect()
        }
        _ => actual.clone(),
    }
}

/// `desired`, with the fields and list items that only `earlier` has.
fn widened(desired: &Value, earlier: &Value) -> Value {
    match (desired, earlier) {
        (Value::Object(now), Value::Object(then)) => {
            now.keys().chain(then.keys()).map(|name| (name.clone(), widened(&desired[name], &earlier[name]))).collect()
        }
        (Value::Array(now), Value::Array(then)) => {
            (0..now.len().max(then.len())).map(|at| widened(&desired[at], &earlier[at])).collect()
        }
        (Value::Null, _) => earlier.clone(),
        _ => desired.clone(),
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
    merge_diff(&ours(actual, &widened(desired, &earlier.unwrap_or_default())), desired)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_sent_only_when_our_part_of_it_differs() {
        let (a, b, injected) = (json!({"name": "a"}), json!({"name": "b"}), json!({"name": "injected"}));
        let with_args = json!({"name": "a", "args": ["x"]});
        for (earlier, actual, desired, sent) in [
            (json!([a]), json!([injected, with_args]), json!([a]), false),
            (json!([with_args]), json!([with_args]), json!([a]), true),
            (json!([a, b]), json!([a, b]), json!([a]), true),
            (json!([a]), json!([a]), json!([{"name": "a", "emptyDir": {}}]), true),
        ] {
            let fields = shape(&json!({"list": earlier})).to_string();
            let actual = json!({"metadata": {"annotations": {FIELDS_ANNOTATION: fields}}, "list": actual});
            assert_eq!(
                patch(&actual, &json!({"list": desired})),
                if sent { json!({"list": desired}) } else { json!({}) }
            );
        }
    }
}
