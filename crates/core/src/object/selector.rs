//! Label selectors.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::meta::Labels;

/// A `selector` field of a spec. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    /// The labels that must have exactly these values.
    pub match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key))
    }

    /// The same, for labels that are looked up by a function.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = label(&requirement.key);
                let listed = value.is_some_and(|value| requirement.values.iter().any(|other| other == value));
                match requirement.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }

    /// Reads the form that `kubectl -l` takes: `a=b,c!=d,e,!f,g in (h,i)`. The error is a sentence for the user.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut depth = 0;
        let terms = text.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let terms = terms.map(str::trim).filter(|term| !term.is_empty());
        let requirements: Option<_> = terms.map(Requirement::parse).collect();
        Ok(Self {
            match_labels: BTreeMap::new(),
            match_expressions: requirements.ok_or_else(|| format!("unable to parse the label selector {text:?}"))?,
        })
    }

    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}

/// In the form that [`parse`](Self::parse) reads.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self
            .match_expressions
            .iter()
            .map(|Requirement { key, operator, values }| match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            });
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let signs = [
            (" notin ", Operator::NotIn),
            (" in ", Operator::In),
            ("!=", Operator::NotIn),
            ("==", Operator::In),
            ("=", Operator::In),
        ];
        let comparison = signs
            .iter()
            .find_map(|(sign, operator)| Some((term.split_once(sign)?, *operator)));
        let (key, operator, values) = match (comparison, term.strip_prefix('!')) {
            (Some(((key, values), operator)), _) => {
                let values = values.trim().trim_matches(['(', ')']).split(',');
                (key, operator, values.map(|value| value.trim().to_owned()).collect())
            }
            (None, Some(key)) => (key, Operator::DoesNotExist, Vec::new()),
            (None, None) => (term, Operator::Exists, Vec::new()),
        };
        let key = key.trim().to_owned();
        let is_word = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        (!key.is_empty() && is_word(&key) && values.iter().all(is_word)).then_some(Self { key, operator, values })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_negative_operators_hold_for_a_missing_label() {
        for (operator, missing, present) in [
            ("In", false, true),
            ("NotIn", true, false),
            ("Exists", false, true),
            ("DoesNotExist", true, false),
        ] {
            let selector = json!({"matchExpressions": [{"key": "k", "operator": operator, "values": ["v"]}]});
            let selector = Selector::deserialize(selector).unwrap();
            assert_eq!(
                (selector.matches_with(|_| None), selector.matches_with(|_| Some("v"))),
                (missing, present)
            );
        }
    }
}
