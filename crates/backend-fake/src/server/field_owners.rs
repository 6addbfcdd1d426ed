//! Server-side apply, and the `managedFields` behind it.
//!
//! An object has those only once a request has named a field manager for it. The fake has no schemas, so the lists that
//! merge item by item are known by their names. In a custom resource only those of the metadata are.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_core::object::Time;
use oarsman_core::{ApiError, PatchKind, Request, Verb};
use serde_json::{Map, Value, json};

use super::SERVER_SET;
use crate::json::{items, set, text};
use crate::rules::is_custom;

/// The steps to a field, as `fieldsV1` writes them: `f:name`, `k:{…}` for a list's item, and `v:…` for a set's.
type Path = Vec<String>;
/// The last step of the path to a list's item or an empty object, as opposed to what is in it.
const ITSELF: &str = ".";
/// Metadata that nobody owns, beyond what the server sets.
const UNOWNED: [&str; 3] = ["name", "namespace", "managedFields"];

struct Manager {
    name: String,
    /// `Apply` or `Update`.
    operation: String,
    subresource: String,
    paths: BTreeSet<Path>,
    /// When it last changed a field.
    time: Value,
}

/// Which lists of an object merge item by item.
#[derive(Clone, Copy)]
enum Schema {
    BuiltIn,
    Custom,
}

/// What becomes of `old` when `request` applies `applied` to it.
pub fn apply(request: &Request, old: &Value, applied: &Value) -> Result<Value, ApiError> {
    let schema = Schema::of(request);
    let live = schema.leaves(old);
    let wanted = schema.leaves(applied);
    let own = Manager::of(request, "Apply");
    let (earlier, others): (Vec<_>, Vec<_>) = managers(old, schema).into_iter().partition(|one| one.is(&own));
    if request.verb != Verb::Patch(PatchKind::ForcedApply) {
        for other in &others {
            let changes = |path: &&Path| wanted.get(*path).is_some_and(|value| live.get(*path) != Some(value));
            if let Some(path) = other.paths.iter().find(changes) {
                let field = path.join(".").replace("f:", "");
                let message = format!("Apply failed with a conflict with {:?}: .{field}", other.name);
                return Err(ApiError::new(409, "Conflict", message));
            }
        }
    }

    let mut new = old.clone();
    for path in earlier.iter().flat_map(|manager| &manager.paths) {
        let subject = path.strip_suffix(&[ITSELF.to_owned()]).unwrap_or(path);
        let mut still_owned = others.iter().flat_map(|other| &other.paths).chain(wanted.keys());
        let is_kept = if subject.last().is_some_and(|step| step.starts_with("k:")) {
            still_owned.any(|owned| owned == path)
        } else {
            still_owned.any(|owned| owned.starts_with(subject))
        };
        if !is_kept {
            remove(&mut new, subject);
        }
    }
    schema.merge(&mut new, applied, "");
    Ok(new)
}

/// Brings the `managedFields` of `new` up to date. `applied` is what the request applied, if it is an apply.
pub fn record(request: &Request, old: &Value, new: &mut Value, applied: Option<&Value>, now: Time) {
    let has_applier = items(old, "/metadata/managedFields")
        .iter()
        .any(|entry| entry["operation"] == "Apply");
    if request.field_manager.is_none() && !has_applier {
        return;
    }
    let schema = Schema::of(request);
    let before = schema.leaves(old);
    let after = schema.leaves(new);
    let changed: BTreeSet<_> = after
        .iter()
        .filter(|(path, value)| before.get(*path) != Some(*value))
        .map(|(path, _)| path.clone())
        .collect();
    let mut own = Manager::of(request, if applied.is_some() { "Apply" } else { "Update" });
    let mut managers = managers(old, schema);
    for manager in &mut managers {
        manager
            .paths
            .retain(|path| after.contains_key(path) && !changed.contains(path));
    }
    let position = managers.iter().position(|manager| manager.is(&own));
    own.time = match position {
        Some(position) if changed.is_empty() => managers[position].time.clone(),
        _ => json!(now),
    };
    own.paths = match (applied, position) {
        (Some(applied), _) => schema.leaves(applied).into_keys().collect(),
        (None, Some(position)) => &managers[position].paths | &changed,
        (None, None) => changed,
    };
    match position {
        Some(position) => managers[position] = own,
        None => managers.push(own),
    }
    managers.retain(|manager| !manager.paths.is_empty());
    let entries: Vec<_> = managers.iter().map(|manager| manager.entry(request)).collect();
    set(new, &["metadata", "managedFields"], entries.into());
}

/// As on a real server, what an object had before anyone was recorded belongs to `before-first-apply`.
fn managers(object: &Value, schema: Schema) -> Vec<Manager> {
    let entries = items(object, "/metadata/managedFields");
    if entries.is_empty() {
        return vec![Manager {
            name: "before-first-apply".into(),
            operation: "Update".into(),
            subresource: String::new(),
            paths: schema.leaves(object).into_keys().collect(),
            time: Value::Null,
        }];
    }
    entries.iter().map(Manager::from_entry).collect()
}

impl Manager {
    fn of(request: &Request, operation: &str) -> Self {
        Self {
            name: request.field_manager.clone().unwrap_or("unknown".into()),
            operation: operation.into(),
            subresource: request.subresource.map_or("", |part| part.as_str()).into(),
            paths: BTreeSet::new(),
            time: Value::Null,
        }
    }

    fn from_entry(entry: &Value) -> Self {
        let mut paths = BTreeSet::new();
        let mut pending = vec![(Path::new(), &entry["fieldsV1"])];
        while let Some((path, node)) = pending.pop() {
            match node.as_object().filter(|steps| !steps.is_empty()) {
                Some(steps) => pending.extend(steps.iter().map(|(step, next)| (then(&path, step.clone()), next))),
                None => _ = paths.insert(path),
            }
        }
        Self {
            name: text(entry, "/manager").into(),
            operation: text(entry, "/operation").into(),
            subresource: text(entry, "/subresource").into(),
            paths,
            time: entry["time"].clone(),
        }
    }

    fn entry(&self, request: &Request) -> Value {
        let mut fields = json!({});
        for path in &self.paths {
            set(
                &mut fields,
                &path.iter().map(String::as_str).collect::<Vec<_>>(),
                json!({}),
            );
        }
        let mut entry = json!({
            "manager": self.name, "operation": self.operation, "apiVersion": request.resource.api_version(),
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        });
        if !self.time.is_null() {
            entry["time"] = self.time.clone();
        }
        if !self.subresource.is_empty() {
            entry["subresource"] = self.subresource.as_str().into();
        }
        entry
    }

    fn is(&self, other: &Self) -> bool {
        (&self.name, &self.operation, &self.subresource) == (&other.name, &other.operation, &other.subresource)
    }
}

impl Schema {
    fn of(request: &Request) -> Self {
        if is_custom(&request.resource) {
            Self::Custom
        } else {
            Self::BuiltIn
        }
    }

    /// The step to each item of the list `field`, unless the list is owned whole.
    fn item_steps(self, field: &str, list: &[Value]) -> Option<Vec<String>> {
        let keys: &[&str] = match (field, self) {
            ("finalizers", _) => return Some(list.iter().map(|item| format!("v:{item}")).collect()),
            ("ownerReferences", _) => &["uid"],
            (_, Self::Custom) => return None,
            ("containers" | "initContainers" | "volumes" | "env" | "imagePullSecrets", _) => &["name"],
            ("volumeMounts", _) => &["mountPath"],
            ("ports", _) => &["containerPort", "port"],
            ("conditions", _) => &["type"],
            _ => return None,
        };
        let step = |item: &Value| {
            let key = keys.iter().find(|key| !item[**key].is_null())?;
            let mut identity = json!({*key: item[*key]});
            if field == "ports" {
                identity["protocol"] = item.get("protocol").cloned().unwrap_or("TCP".into());
            }
            Some(format!("k:{identity}"))
        };
        list.iter().map(step).collect()
    }

    /// Every field that can be owned, with its value.
    fn leaves(self, object: &Value) -> BTreeMap<Path, Value> {
        let mut leaves = BTreeMap::new();
        for (field, value) in object.as_object().into_iter().flatten() {
            if field != "apiVersion" && field != "kind" {
                self.add_leaves(&vec![format!("f:{field}")], field, value, &mut leaves);
            }
        }
        leaves.retain(|path, _| match &path[..] {
            [first, second, ..] if first == "f:metadata" => {
                let field = second.trim_start_matches("f:");
                second != ITSELF && !UNOWNED.contains(&field) && !SERVER_SET.contains(&field)
            }
            _ => true,
        });
        leaves
    }

    fn add_leaves(self, path: &Path, field: &str, value: &Value, leaves: &mut BTreeMap<Path, Value>) {
        if let Some(fields) = value.as_object() {
            if fields.is_empty() {
                leaves.insert(then(path, ITSELF.into()), Value::Null);
            }
            for (name, inner) in fields {
                self.add_leaves(&then(path, format!("f:{name}")), name, inner, leaves);
            }
        } else if let Some(list) = value.as_array()
            && let Some(steps) = self.item_steps(field, list)
        {
            for (step, item) in steps.into_iter().zip(list) {
                let path = then(path, step);
                if item.is_object() {
                    leaves.insert(then(&path, ITSELF.into()), Value::Null);
                }
                self.add_leaves(&path, "", item, leaves);
            }
        } else if !value.is_null() {
            leaves.insert(path.clone(), value.clone());
        }
    }

    fn merge(self, target: &mut Value, applied: &Value, field: &str) {
        match (&mut *target, applied) {
            (Value::Object(fields), Value::Object(wishes)) => {
                for (name, wish) in wishes {
                    self.merge(fields.entry(name).or_insert(Value::Null), wish, name);
                }
            }
            (Value::Array(list), Value::Array(wishes)) => {
                let Some((present, wanted)) = self.item_steps(field, list).zip(self.item_steps(field, wishes)) else {
                    return list.clone_from(wishes);
                };
                for (step, wish) in wanted.iter().zip(wishes) {
                    match present.iter().position(|other| other == step) {
                        Some(position) => self.merge(&mut list[position], wish, ""),
                        None => list.push(wish.clone()),
                    }
                }
            }
            _ => *target = applied.clone(),
        }
    }
}

fn then(path: &Path, step: String) -> Path {
    path.iter().cloned().chain([step]).collect()
}

/// Also removes what is left empty on the way there.
fn remove(value: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else {
        return *value = Value::Null;
    };
    let is_gone = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
    match (value, step.split_once(':')) {
        (Value::Object(fields), Some(("f", name))) => {
            if let Some(field) = fields.get_mut(name) {
                remove(field, rest);
                if is_gone(field) {
                    fields.remove(name);
                }
            }
        }
        (Value::Array(list), Some((_, identity))) => {
            let identity: Value = serde_json::from_str(identity).unwrap_or_default();
            if let Some(position) = list.iter().position(|item| has_identity(item, &identity)) {
                // A field that identifies the item goes only with the item.
                if rest
                    .first()
                    .is_none_or(|next| identity.get(next.trim_start_matches("f:")).is_none())
                {
                    remove(&mut list[position], rest);
                }
                list.retain(|item| !item.is_null());
            }
        }
        _ => {}
    }
}

fn has_identity(item: &Value, identity: &Value) -> bool {
    let has = |keys: &Map<String, Value>| {
        keys.iter()
            .all(|(key, value)| item[key] == *value || key == "protocol" && item[key].is_null() && value == "TCP")
    };
    identity.as_object().map_or(item == identity, has)
}
