//! What the server does to a manifest as it decodes it: it refuses unknown fields and wrong types, drops zero values, and
//! gives quantities their canonical form. `cargo xtask schema` writes the table that this goes by.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::quantity::{self, Precision};

/// By type and field, a shape such as `string`, `[]Container` or `map[]Quantity`. A `*` before it keeps its zero value.
static TYPES: LazyLock<HashMap<&str, HashMap<&str, &str>>> = LazyLock::new(|| {
    let lines = include_str!("schema.txt")
        .lines()
        .filter_map(|line| line.split_once(": "));
    let fields = |text: &'static str| text.split(' ').filter_map(|field| field.split_once('=')).collect();
    lines.map(|(name, text)| (name, fields(text))).collect()
});

pub struct Fault {
    pub field: String,
    pub cause: String,
}

/// `object` must have no nulls.
pub fn decode(kind: &str, object: &mut Value) -> Result<(), Fault> {
    decode_as(kind, object, "")
}

fn decode_as(shape: &str, value: &mut Value, path: &str) -> Result<(), Fault> {
    let fault = |cause: String| Fault {
        field: path.trim_start_matches('.').into(),
        cause,
    };
    match (shape, &mut *value) {
        ("any", _) | ("string" | "IntOrString", Value::String(_)) | ("bool", Value::Bool(_)) => {}
        ("int64", Value::Number(number)) if number.is_i64() => {}
        ("int32" | "IntOrString", Value::Number(number))
            if number.as_i64().is_some_and(|number| i32::try_from(number).is_ok()) => {}
        ("Quantity", Value::String(_) | Value::Number(_)) => {
            *value = quantity::canonical(value, Precision::Nano).map_err(fault)?;
        }
        ("map[]Quantity", Value::Object(amounts)) => {
            for (name, amount) in amounts {
                *amount = quantity::canonical(amount, Precision::Milli).map_err(|cause| Fault {
                    field: format!("{}.{name}", path.trim_start_matches('.')),
                    cause,
                })?;
            }
        }
        (_, Value::Array(items)) if shape.starts_with("[]") => {
            for (position, item) in items.iter_mut().enumerate() {
                decode_as(&shape["[]".len()..], item, &format!("{path}[{position}]"))?;
            }
        }
        (_, Value::Object(entries)) if shape.starts_with("map[]") => {
            for (name, entry) in entries {
                decode_as(&shape["map[]".len()..], entry, &format!("{path}.{name}"))?;
            }
        }
        (_, Value::Object(fields)) if TYPES.contains_key(shape) => {
            let known = &TYPES[shape];
            for (name, field) in fields.iter_mut() {
                let path = format!("{path}.{name}");
                let shape = known.get(&**name).ok_or_else(|| unknown(name, known, &path))?;
                decode_as(shape.trim_start_matches('*'), field, &path)?;
            }
            fields.retain(|name, field| known[&**name].starts_with('*') || !is_zero(known[&**name], field));
        }
        (_, other) => {
            return Err(fault(format!(
                "invalid type: {}, expected {}",
                describe(other),
                expected(shape)
            )));
        }
    }
    Ok(())
}

fn is_zero(shape: &str, value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::String(text) if shape == "Quantity" => text == "0",
        Value::String(text) => shape == "string" && text.is_empty(),
        other => *other == 0 || *other == false,
    }
}

fn unknown(name: &str, known: &HashMap<&str, &str>, path: &str) -> Fault {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let similar = known.keys().filter(|other| other.len().abs_diff(name.len()) <= 2);
    let closest = similar.map(|other| (distance(other), other)).min();
    Fault {
        field: path.trim_start_matches('.').into(),
        cause: match closest {
            Some((..=2, meant)) => format!("unknown field; did you mean {meant}?"),
            _ => "unknown field; if it is newer than Kubernetes 1.34, use --live".into(),
        },
    }
}

/// It leaves text out, since that may be a secret.
fn describe(value: &Value) -> String {
    match value {
        Value::String(_) => "text".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        other => other.to_string(),
    }
}

fn expected(shape: &str) -> &str {
    match shape {
        "string" => "text, which may need quotes",
        "bool" => "true or false",
        "int32" | "int64" => "a whole number in range",
        "IntOrString" => "a whole number or text",
        "Quantity" => "a quantity",
        _ if shape.starts_with("[]") => "a list",
        _ => "a map",
    }
}
