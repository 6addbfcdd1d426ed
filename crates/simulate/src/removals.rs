//! What an apply removes: the fields that the last manifest had, and this one lacks.

use serde_json::{Map, Value, json};

/// Adds a null to the merge `patch` for each field of `earlier` that it lacks. Of a map only the entries go, since others
/// may have added some.
pub fn null_dropped_fields(patch: &mut Value, earlier: &Value) {
    let (Value::Object(fields), Value::Object(earlier)) = (patch, earlier) else {
        return;
    };
    for (name, old) in earlier {
        let holds_others_entries = name == "annotations" || name == "labels";
        if holds_others_entries && old.as_object().is_none_or(Map::is_empty) {
            continue;
        }
        let absent = if holds_others_entries { json!({}) } else { Value::Null };
        null_dropped_fields(fields.entry(name).or_insert(absent), old);
    }
}

/// The same for a strategic merge `patch`, by the `fieldsV1` of whoever applied the last manifest. What one of the `others`
/// owns too stays.
pub fn drop_owned_fields(patch: &mut Value, owned: &Value, others: &[&Value]) {
    for (step, inner) in owned.as_object().into_iter().flatten() {
        let others: Vec<_> = others.iter().filter_map(|other| other.get(step)).collect();
        match (step.split_once(':'), &mut *patch) {
            (Some(("f", name)), Value::Object(fields)) => drop_field(fields, name, inner, &others),
            (Some(("k", key)), Value::Array(items)) => {
                drop_item(items, &serde_json::from_str(key).unwrap_or_default(), inner, &others);
            }
            _ => {}
        }
    }
}

fn drop_field(fields: &mut Map<String, Value>, name: &str, owned: &Value, others: &[&Value]) {
    let has_steps = |prefix| {
        owned
            .as_object()
            .is_some_and(|steps| steps.keys().any(|step| step.starts_with(prefix)))
    };
    if !fields.contains_key(name) {
        let absent = match others {
            [] => Value::Null,
            _ if has_steps("f:") => json!({}),
            _ if has_steps("k:") => json!([]),
            _ => return,
        };
        fields.insert(name.into(), absent);
    }
    drop_owned_fields(&mut fields[name], owned, others);
}

fn drop_item(items: &mut Vec<Value>, key: &Map<String, Value>, owned: &Value, others: &[&Value]) {
    // Such a patch merges by one field, and would take a port's TCP and UDP entries for the same.
    if key.len() > 1 {
        let whole = json!({"$patch": "replace"});
        if !items.contains(&whole) {
            items.push(whole);
        }
        return;
    }
    let has_key = |item: &&mut Value| key.iter().all(|(field, value)| item[field] == *value);
    match items.iter_mut().find(has_key) {
        Some(item) => drop_owned_fields(item, owned, others),
        None if others.is_empty() => {
            let mut deletion = key.clone();
            deletion.insert("$patch".into(), "delete".into());
            items.push(deletion.into());
        }
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_the_last_manifest_had_is_removed() {
        let env = json!({r#"k:{"name":"A"}"#: {"f:value": {}}, r#"k:{"name":"B"}"#: {}});
        let owned = json!({"f:replicas": {}, "f:paused": {}, "f:env": env, "f:annotations": {"f:ours": {}}});
        let others = json!({"f:replicas": {}, "f:annotations": {"f:theirs": {}}});
        let mut patch = json!({"env": [{"name": "A", "valueFrom": {}}]});
        drop_owned_fields(&mut patch, &owned, &[&others]);
        let env = json!([{"name": "A", "value": null, "valueFrom": {}}, {"name": "B", "$patch": "delete"}]);
        assert_eq!(
            patch,
            json!({"paused": null, "env": env, "annotations": {"ours": null}})
        );
    }
}
