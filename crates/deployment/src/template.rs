//! When two templates are the same, and what a template's set is called.
//!
//! A false "changed" restarts every pod. So templates are compared by meaning, as upstream does, and as untyped JSON,
//! so that a newer cluster's fields count too. A name only has to be the same each time: nobody finds a set by it.

use std::collections::HashMap;
use std::hash::Hasher;

use fnv::FnvHasher;
use oarsman_core::object::{Template, fnv1, parse_quantity, spell_hash};
use serde_json::{Map, Value};

pub const HASH_LABEL: &str = "pod-template-hash";
const LONGEST_NAME: usize = 253;

/// Fields for which `{}` means the same as nothing. For others, such as `emptyDir`, it does not.
const EMPTY_IS_ABSENT: [&str; 11] = [
    "annotations",
    "labels",
    "limits",
    "matchLabels",
    "metadata",
    "nodeSelector",
    "options",
    "overhead",
    "requests",
    "resources",
    "volumeAttributes",
];
const MAPS_OF_QUANTITIES: [&str; 3] = ["limits", "requests", "overhead"];
const QUANTITIES: [&str; 2] = ["sizeLimit", "divisor"];
/// Maps whose keys are the user's, and so say nothing about their values.
const MAPS_OF_TEXT: [&str; 6] = [
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "options",
    "volumeAttributes",
];

/// Equal for templates that mean the same. It is stored in a label, so its derivation never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity(pub u64);

/// The identities of the templates of one Deployment and its sets, which are costly to work out and seldom change.
#[derive(Default)]
pub struct Identities {
    /// By the fingerprint of the template's text.
    recent: HashMap<u64, Identity>,
    earlier: HashMap<u64, Identity>,
}

impl Identities {
    pub fn of(&mut self, template: &Template) -> Identity {
        let fingerprint = template.fingerprint();
        let known = self.earlier.remove(&fingerprint);
        *self.recent.entry(fingerprint).or_insert_with(|| {
            known.unwrap_or_else(|| {
                let mut hasher = FnvHasher::default();
                hasher.write(normalised(template).to_string().as_bytes());
                Identity(hasher.finish())
            })
        })
    }

    /// Forgets those that were not asked for since the last call.
    pub fn begin_sync(&mut self) {
        self.earlier = std::mem::take(&mut self.recent);
    }
}

/// The value of `pod-template-hash` for a new set.
pub fn hash(template: &Template, collisions: Option<i32>) -> String {
    let text = normalised(template).to_string();
    let count = collisions.map(|count| count.to_string()).unwrap_or_default();
    spell_hash(fnv1(text.bytes().chain(count.bytes())))
}

pub fn set_name(deployment: &str, hash: &str) -> String {
    let end = deployment.floor_char_boundary(LONGEST_NAME - 1 - hash.len());
    format!("{}-{hash}", deployment[..end].trim_end_matches('.'))
}

/// The template as it is, less the label that tells one set's pods from another's.
pub fn without_hash(template: &Template) -> Value {
    // The text has been parsed once already. If it is nested too deeply to parse again, no set can be made of it.
    let mut template: Value = serde_json::from_str(template.json()).unwrap_or_default();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove(HASH_LABEL);
    }
    template
}

/// The path of the first field in which two templates differ. It has no values, since those may be secret.
pub fn first_difference(wanted: &Template, stored: &Template) -> String {
    let wanted = normalised(wanted);
    let stored = normalised(stored);
    let mut path = String::from("spec.template");
    let mut pair = [&wanted, &stored];
    loop {
        match pair {
            [Value::Object(left), Value::Object(right)] => {
                let mut fields = left.keys().chain(right.keys());
                let Some(field) = fields.find(|field| left.get(*field) != right.get(*field)) else {
                    return path;
                };
                path = format!("{path}.{field}");
                pair = pair.map(|side| &side[field]);
            }
            [Value::Array(left), Value::Array(right)] => {
                let position = left.iter().zip(right).take_while(|(a, b)| a == b).count();
                path = format!("{path}[{position}]");
                pair = pair.map(|side| &side[position]);
            }
            _ => return path,
        }
    }
}

fn normalised(template: &Template) -> Value {
    let mut template = without_hash(template);
    // A container always has `resources`. A pod has it only if it was given, and so there `{}` is a change.
    let has_pod_resources = template["spec"]["resources"].is_object();
    normalise(&mut template);
    if has_pod_resources && let Some(spec) = template["spec"].as_object_mut() {
        spec.entry("resources").or_insert_with(|| Map::new().into());
    }
    // serde_json keeps insertion order if any crate in the build asks for that.
    template.sort_all_objects();
    template
}

fn normalise(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                normalise(item);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            normalise_field(name, field);
            match field {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(inner) => !inner.is_empty() || !EMPTY_IS_ABSENT.contains(&name.as_str()),
                _ => true,
            }
        }),
        _ => {}
    }
}

fn normalise_field(name: &str, field: &mut Value) {
    if QUANTITIES.contains(&name) {
        return normalise_quantity(field);
    }
    if MAPS_OF_QUANTITIES.contains(&name)
        && let Value::Object(quantities) = field
    {
        for quantity in quantities.values_mut() {
            normalise_quantity(quantity);
        }
    } else if !MAPS_OF_TEXT.contains(&name) {
        normalise(field);
    }
}

/// `1Gi` and `1073741824` come out the same. Fifteen digits leave out the noise of floating point.
fn normalise_quantity(quantity: &mut Value) {
    if let Some(amount) = quantity.as_str().and_then(parse_quantity).or(quantity.as_f64()) {
        *quantity = format!("{amount:.14e}").into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(json: &Value) -> Template {
        serde_json::from_str(&json.to_string()).unwrap()
    }

    fn with_container(container: &Value) -> Value {
        json!({"spec": {"containers": [container]}})
    }

    #[test]
    fn templates_are_compared_by_meaning() {
        let limit = |memory: &str| with_container(&json!({"resources": {"limits": {"memory": memory}}}));
        let label = |value: &str| json!({"metadata": {"labels": {"divisor": value}}});
        let hashed = json!({"metadata": {"creationTimestamp": null, "labels": {HASH_LABEL: "a"}}});
        let arguments = |args: &[&str]| with_container(&json!({"args": args}));
        let volume = |volume: Value| json!({"spec": {"volumes": [volume]}});
        for (a, b, is_same) in [
            (limit("1Gi"), limit("1073741824"), true),
            (limit("1100m"), limit("1.1"), true),
            (limit("1Gi"), limit("1073741825"), false),
            (label("1k"), label("1000"), false),
            (hashed, json!({}), true),
            (arguments(&[]), with_container(&json!({})), true),
            (arguments(&["a", "b"]), arguments(&["b", "a"]), false),
            (volume(json!({"emptyDir": {}})), volume(json!({})), false),
            (
                with_container(&json!({"resources": {}})),
                with_container(&json!({})),
                true,
            ),
            (json!({"spec": {"resources": {}}}), json!({"spec": {}}), false),
            (
                json!({"spec": {"resources": {"limits": {}}}}),
                json!({"spec": {"resources": {}}}),
                true,
            ),
            (json!({"spec": {"priority": 0}}), json!({"spec": {}}), false),
        ] {
            let mut identities = Identities::default();
            let found_same = identities.of(&template(&a)) == identities.of(&template(&b));
            assert_eq!(found_same, is_same, "{a} {b}");
        }
    }

    #[test]
    fn a_difference_is_named_by_its_path() {
        let wanted = template(&with_container(&json!({"env": [{"name": "A"}]})));
        let stored = template(&with_container(&json!({"env": [{"name": "A"}, {"name": "B"}]})));
        assert_eq!(
            first_difference(&wanted, &stored),
            "spec.template.spec.containers[0].env[1]"
        );
    }

    #[test]
    fn a_collision_gives_another_name_and_a_long_name_is_cut() {
        let template = template(&json!({}));
        assert_ne!(hash(&template, None), hash(&template, Some(1)));
        assert_eq!(set_name(&"a".repeat(253), "bcd").len(), 253);
        assert!(set_name(&format!("{}.bbbb", "a".repeat(248)), "bcd").ends_with("a-bcd"));
    }
}
