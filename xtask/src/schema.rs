//! `cargo xtask schema`: writes the table by which `simulate` decodes manifests. An integration check keeps it true.
//!
//! Fields and their types come from a server's OpenAPI documents. Those do not say which zero values survive, so kubectl
//! is asked, which decodes and encodes with the server's own Go types.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Extras, Options, new_folder};

pub const PATH: &str = "crates/simulate/src/schema.txt";
/// `kubectl set` takes these.
const WORKLOADS: [&str; 6] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"];
const OTHERS: [&str; 6] = [
    "Pod",
    "PersistentVolumeClaim",
    "ResourceQuota",
    "LimitRange",
    "Node",
    "Namespace",
];

/// By type and field, a shape such as `string`, `[]Container` or `map[]Quantity`.
pub type Types = BTreeMap<String, BTreeMap<String, String>>;

/// Where a value of some type can stand.
#[derive(Clone)]
struct Place {
    root: &'static str,
    /// Each field with its shape.
    steps: Vec<(String, String)>,
}

pub async fn write() -> Result<()> {
    let cluster = Cluster::start(&Options::local(), &new_folder("schema")?, Extras::Audit).await?;
    Ok(std::fs::write(PATH, table(&cluster).await?)?)
}

pub async fn check(cluster: &Cluster) -> Result<()> {
    ensure!(
        std::fs::read_to_string(PATH)? == table(cluster).await?,
        "{PATH} is out of date; run `cargo xtask schema`"
    );
    Ok(())
}

pub async fn types(cluster: &Cluster) -> Result<Types> {
    let mut schemas = BTreeMap::new();
    for group in ["api/v1", "apis/apps/v1", "apis/batch/v1"] {
        let document: Value = serde_json::from_slice(&cluster.admin.get_path(&format!("/openapi/v3/{group}")).await?)?;
        for (name, schema) in document["components"]["schemas"].as_object().context("no schemas")? {
            schemas.insert(short(name).to_owned(), schema.clone());
        }
    }
    let mut types = Types::new();
    let mut wanted: Vec<String> = WORKLOADS.iter().chain(&OTHERS).map(|name| (*name).into()).collect();
    while let Some(name) = wanted.pop() {
        let Some(properties) = schemas.get(&name).and_then(|schema| schema["properties"].as_object()) else {
            continue;
        };
        if types.contains_key(&name) {
            continue;
        }
        let shape_of = |field: &str, schema| {
            if field == "status" && !name.contains("Pattern") {
                "any".into()
            } else {
                shape(schema)
            }
        };
        let fields: BTreeMap<_, _> = properties
            .iter()
            .map(|(field, schema)| (field.clone(), shape_of(field, schema)))
            .collect();
        wanted.extend(fields.values().map(|shape| element(shape).into()));
        types.insert(name, fields);
    }
    Ok(types)
}

/// What a list or a map holds.
pub fn element(shape: &str) -> &str {
    shape.rsplit(']').next().unwrap_or(shape)
}

pub fn zero(shape: &str) -> Value {
    match shape {
        "string" => json!(""),
        "bool" => json!(false),
        "int32" | "int64" | "IntOrString" | "Quantity" => json!(0),
        _ if shape.starts_with("[]") => json!([]),
        _ => json!({}),
    }
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn shape(schema: &Value) -> String {
    if let Some(name) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
        return match short(name) {
            "Time" | "FieldsV1" => "any".into(),
            name => name.into(),
        };
    }
    match schema["type"].as_str().unwrap_or_default() {
        "array" => format!("[]{}", shape(&schema["items"])),
        "object" => format!("map[]{}", shape(&schema["additionalProperties"])),
        "integer" => schema["format"].as_str().unwrap_or("int64").into(),
        "boolean" => "bool".into(),
        other => other.into(),
    }
}

async fn table(cluster: &Cluster) -> Result<String> {
    let types = types(cluster).await?;
    let places = places(&types);
    let mut probes = String::new();
    for (name, place) in &places {
        let known = types[name].iter().filter(|(_, shape)| *shape != "any");
        let zeroes: Value = known.map(|(field, shape)| (field.clone(), zero(shape))).collect();
        probes += &format!("{}\n{}\n", place.holding(json!({})), place.holding(zeroes));
    }
    let file = cluster.folder.join("probes.json");
    std::fs::write(&file, probes)?;
    let arguments = [
        "set",
        "serviceaccount",
        "--local",
        "--output=json",
        "--filename",
        &file.to_string_lossy(),
        "any",
    ];
    let output = cluster.kubectl(&arguments).await?;
    let decoded: Vec<Value> = serde_json::Deserializer::from_str(&output)
        .into_iter()
        .collect::<Result<_, _>>()?;
    ensure!(decoded.len() == 2 * places.len(), "kubectl has left some out");
    let pairs: BTreeMap<_, _> = places.keys().zip(decoded.chunks(2)).collect();

    let mut text = String::from("# Written by `cargo xtask schema`. A field with a * keeps its zero value.\n");
    for (name, fields) in &types {
        text += &format!("{name}:");
        for (field, shape) in fields {
            let differs =
                |pair: &&[Value]| places[name].value_in(&pair[0])[field] != places[name].value_in(&pair[1])[field];
            let keeps_zero = !shape.contains('[') && (shape == "any" || pairs.get(name).is_none_or(differs));
            text += &format!(" {field}={}{shape}", if keeps_zero { "*" } else { "" });
        }
        text.push('\n');
    }
    Ok(text)
}

/// One for each type below a workload's spec.
fn places(types: &Types) -> BTreeMap<String, Place> {
    let mut places = BTreeMap::new();
    let spec_of = |root| Place {
        root,
        steps: vec![("spec".into(), format!("{root}Spec"))],
    };
    let mut open: VecDeque<_> = WORKLOADS.map(spec_of).into();
    while let Some(place) = open.pop_front() {
        let name = place.steps.last().map_or("", |(_, shape)| element(shape)).to_owned();
        let Some(fields) = types.get(&name).filter(|_| !places.contains_key(&name)) else {
            continue;
        };
        // kubectl cannot merge a list whose item lacks its name, and this type has other places.
        for step in fields
            .clone()
            .into_iter()
            .filter(|(_, shape)| shape != "[]LocalObjectReference")
        {
            let mut inner = place.clone();
            inner.steps.push(step);
            open.push_back(inner);
        }
        places.insert(name, place);
    }
    places
}

impl Place {
    fn holding(&self, mut value: Value) -> Value {
        for (field, shape) in self.steps.iter().rev() {
            value = if shape.starts_with("[]") {
                json!({field: [value]})
            } else {
                json!({field: value})
            };
        }
        value["apiVersion"] = json!(if self.root.ends_with("Job") {
            "batch/v1"
        } else {
            "apps/v1"
        });
        value["kind"] = json!(self.root);
        value["metadata"] = json!({"name": "probe"});
        value
    }

    fn value_in<'a>(&self, object: &'a Value) -> &'a Value {
        self.steps
            .iter()
            .fold(object, |value, (field, _)| value[field].get(0).unwrap_or(&value[field]))
    }
}
