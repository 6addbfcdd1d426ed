//! Which objects a list or a watch is about: label selectors, and field selectors on name, namespace and an event's subject.

use oarsman_core::object::{Labels, Selector};
use oarsman_core::{ApiError, ObjectKey};
use serde_json::Value;

pub struct Filter {
    labels: Selector,
    fields: Vec<FieldTerm>,
}

struct FieldTerm {
    field: Field,
    value: String,
    must_equal: bool,
}

enum Field {
    Name,
    Namespace,
    SubjectUid,
}

impl Filter {
    pub fn parse(labels: Option<&str>, fields: Option<&str>) -> Result<Self, ApiError> {
        let bad_request = |message| ApiError::new(400, "BadRequest", message);
        let terms = fields.unwrap_or_default().split(',').filter(|term| !term.is_empty());
        Ok(Self {
            labels: Selector::parse(labels.unwrap_or_default()).map_err(bad_request)?,
            fields: terms
                .map(FieldTerm::parse)
                .collect::<Result<_, _>>()
                .map_err(bad_request)?,
        })
    }

    pub fn matches(&self, key: &ObjectKey, labels: &Labels, json: &[u8]) -> bool {
        let holds = |term: &FieldTerm| {
            let is_equal = match term.field {
                Field::Name => key.name() == term.value,
                Field::Namespace => key.namespace() == term.value,
                Field::SubjectUid => serde_json::from_slice::<Value>(json)
                    .is_ok_and(|event| event["involvedObject"]["uid"] == term.value),
            };
            is_equal == term.must_equal
        };
        self.labels.matches(labels) && self.fields.iter().all(holds)
    }
}

impl FieldTerm {
    fn parse(term: &str) -> Result<Self, String> {
        let (name, value) = term
            .split_once('=')
            .ok_or_else(|| format!("invalid field selector {term:?}"))?;
        let field = match name.trim_end_matches('!') {
            "metadata.name" => Field::Name,
            "metadata.namespace" => Field::Namespace,
            "involvedObject.uid" => Field::SubjectUid,
            other => return Err(format!("field label not supported: {other}")),
        };
        Ok(Self {
            field,
            value: value.strip_prefix('=').unwrap_or(value).into(),
            must_equal: !name.ends_with('!'),
        })
    }
}
