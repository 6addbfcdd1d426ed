//! A revision's bytes and name, exactly as upstream makes them. One differing byte would restart every pod.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::object::{drop_nulls, fnv1, spell_hash};

const LONGEST_LABEL: usize = 63;
const LONGEST_HASH: usize = 10;

/// The `data` of a revision of `template`, given as the API server serves it.
pub fn data_of(template: &str) -> String {
    // The text has been parsed once already. If it is nested too deeply to parse again, no pod can be made of it.
    let mut template: Value = serde_json::from_str(template).unwrap_or_default();
    if let Some(fields) = template.as_object_mut() {
        fields.insert("$patch".into(), "replace".into());
    }
    encode(&json!({"spec": {"template": template}}))
}

/// `data` without the nulls that older servers write for unset fields.
pub fn normalised(data: &str) -> Option<String> {
    let mut data: Value = serde_json::from_str(data).ok()?;
    drop_nulls(&mut data);
    Some(encode(&data))
}

/// The suffix of a revision's name.
pub fn hash(data: &str, collisions: i32) -> String {
    spell_hash(fnv1(data.bytes().chain(collisions.to_string().into_bytes())))
}

/// A pod has its revision's name as a label. Where upstream's name would be too long for that, the owner's is cut short.
pub fn name(owner: &str, hash: &str) -> String {
    let whole = format!("{owner}-{hash}");
    if fits_a_label(&whole) {
        return whole;
    }
    format!("{}-{hash}", short_name(owner))
}

/// Whether a pod can have this revision's name as a label.
pub fn fits_a_label(name: &str) -> bool {
    name.len() <= LONGEST_LABEL
}

/// What the names of all the owner's revisions begin with.
pub fn name_prefix(owner: &str) -> String {
    match short_name(owner) {
        whole if whole == owner => format!("{whole}-"),
        short => short.into(),
    }
}

/// As much of an owner's name as fits beside any hash.
fn short_name(owner: &str) -> &str {
    let end = owner.floor_char_boundary(LONGEST_LABEL - 1 - LONGEST_HASH);
    owner[..end].trim_end_matches(['.', '-'])
}

/// What Go's encoder makes of a decoded map: sorted keys, HTML escapes, and every number a 64-bit float.
pub(super) fn encode(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value);
    out
}

fn write_value(out: &mut String, value: &Value) {
    match value {
        Value::Object(fields) => {
            // serde_json keeps insertion order if any crate in the build asks for that.
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|field| field.0);
            write_list(out, ['{', '}'], fields, |out, (key, value)| {
                write_string(out, key);
                out.push(':');
                write_value(out, value);
            });
        }
        Value::Array(items) => write_list(out, ['[', ']'], items, write_value),
        Value::String(text) => write_string(out, text),
        Value::Number(number) => out.push_str(&number.as_f64().unwrap_or_default().to_string()),
        Value::Bool(_) | Value::Null => out.push_str(&value.to_string()),
    }
}

fn write_list<T>(
    out: &mut String,
    brackets: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    out.push(brackets[0]);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        write(out, item);
    }
    out.push(brackets[1]);
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => drop(write!(out, "\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(metadata: Value, own: Value) -> String {
        let mut container = json!({
            "imagePullPolicy": "Always", "resources": {},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        });
        json_patch::merge(&mut container, &own);
        let spec = json!({
            "containers": [container], "dnsPolicy": "ClusterFirst", "restartPolicy": "Always",
            "schedulerName": "default-scheduler", "securityContext": {}, "terminationGracePeriodSeconds": 30,
        });
        data_of(&json!({"metadata": metadata, "spec": spec}).to_string())
    }

    #[test]
    fn hashes_are_upstreams() {
        let container = json!({"name": "test", "image": "test"});
        let mut metadata = json!({"labels": {"app": "foo"}, "annotations": {"test": "value"}});
        let new = data(metadata.clone(), container.clone());
        metadata["creationTimestamp"] = Value::Null;
        let old = data(metadata, container);
        let escaped = data(
            json!({"labels": {"app": "v"}}),
            json!({"name": "c", "image": "i:1", "imagePullPolicy": "IfNotPresent", "args": ["a&&b>é"]}),
        );
        assert_eq!(
            [&old, &new, &escaped].map(|data| hash(data, 0)),
            ["c77f6d978", "776999688b", "797b5bc797"]
        );
        assert_eq!((old.len(), normalised(&old)), (457, Some(new)));
    }

    #[test]
    fn strings_and_numbers_are_written_as_go_writes_them() {
        let value = json!({"b": 1_234_567_890_123_456_789_i64, "B": "<\u{2028}\u{1}\u{8}\u{7f}/\"", "$": [30, true]});
        assert_eq!(
            encode(&value),
            "{\"$\":[30,true],\"B\":\"\\u003c\\u2028\\u0001\\b\u{7f}/\\\"\",\"b\":1234567890123456800}"
        );
    }
}
