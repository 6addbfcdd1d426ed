//! Label selectors in their query form: `a=b,c!=d,e,!f,g in (h,i)`.

use oarsman_core::ApiError;
use oarsman_core::object::Selector;
use serde_json::{Value, json};

pub fn parse(text: Option<&str>) -> Result<Selector, ApiError> {
    let mut depth = 0;
    let terms = text.unwrap_or_default().split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let terms: Option<Vec<_>> = terms
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .map(requirement)
        .collect();
    let selector = terms.and_then(|terms| serde_json::from_value(json!({"matchExpressions": terms})).ok());
    selector.ok_or_else(|| {
        ApiError::new(
            400,
            "BadRequest",
            format!("unable to parse the label selector {text:?}"),
        )
    })
}

fn requirement(term: &str) -> Option<Value> {
    let operators = [
        (" notin ", "NotIn"),
        (" in ", "In"),
        ("!=", "NotIn"),
        ("==", "In"),
        ("=", "In"),
    ];
    let split = operators
        .iter()
        .find_map(|(sign, operator)| Some((term.split_once(sign)?, *operator)));
    let ((key, values), operator) = split.unwrap_or(match term.strip_prefix('!') {
        Some(key) => ((key, ""), "DoesNotExist"),
        None => ((term, ""), "Exists"),
    });
    let values: Vec<_> = values
        .trim()
        .trim_matches(['(', ')'])
        .split(',')
        .map(str::trim)
        .collect();
    let valid = !key.trim().is_empty()
        && key
            .trim()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    valid.then(|| json!({"key": key.trim(), "operator": operator, "values": values}))
}
