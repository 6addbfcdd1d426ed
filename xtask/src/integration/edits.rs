//! Random edits of a full pod template must get the same verdict from `simulate` as from the real server.

use anyhow::{Result, ensure};
use fastrand::Rng;
use oarsman_backend_fake::Fate;
use oarsman_core::object::merge_diff;
use oarsman_core::{Client, ObjectKey, Request};
use oarsman_scenarios::objects::{daemon_set, deployment, job, merged, named, resource_of, stateful_set};
use oarsman_scenarios::{Object, Program, World};
use serde_json::{Value, json};

use super::commands::oarsman;
use super::stage::RealStage;
use crate::cluster::Cluster;
use crate::schema::{self, Types, element, zero};

pub const CHECK: &str = "simulate::edits_get_the_servers_verdict";
const NAMESPACE: &str = "edits";
const QUANTITIES: [&str; 10] = [
    "0.25Gi",
    "256Mi",
    "1024Mi",
    "1073741824",
    "0.5",
    "1000m",
    "5e-1",
    "1G",
    "1GB",
    "0",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Refused,
    Restarts,
    Rests,
}

struct Case {
    before: Value,
    after: Value,
    edit: String,
    verdict: Verdict,
    /// The server has dropped the field, since its gate is off. With no cluster, every gate is on.
    is_gated: bool,
}

pub async fn run(cluster: &Cluster, stage: &RealStage, count: u64) -> Result<()> {
    let types = schema::types(cluster).await?;
    let w = &World::new(stage, NAMESPACE).await?;
    w.alongside(async {
        w.kubelet(|_| Fate::Ready);
        w.add_nodes(1).await?;
        w.launch(Program::Subject).await?;
        let mut cases = Vec::new();
        for seed in 0..count {
            cases.push(Case::on_server(cluster, stage, &types, seed).await?);
        }
        w.within(300, "each has its pod", |v| {
            v.pods().filter(|pod| pod.has("Ready")).count() == cases.len()
        })
        .await?;
        let (refused, accepted): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.verdict == Verdict::Refused);
        let restarts = accepted.iter().filter(|case| case.verdict == Verdict::Restarts).count();
        println!(
            "      {} refused, {restarts} restart, {} rest",
            refused.len(),
            accepted.len() - restarts
        );
        ensure!(
            !refused.is_empty() && (1..accepted.len()).contains(&restarts),
            "some verdict never occurs"
        );

        let mut wrong = disagreements(cluster, stage, &accepted, "--live").await?;
        for case in refused {
            wrong.extend(disagreements(cluster, stage, &[case], "--live").await?);
        }
        let ungated: Vec<_> = accepted.into_iter().filter(|case| !case.is_gated).collect();
        let before = write(stage, ungated.iter().map(|case| &case.before))?;
        wrong.extend(disagreements(cluster, stage, &ungated, &before).await?);
        ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
        Ok(())
    })
    .await
}

fn write<'a>(stage: &RealStage, objects: impl Iterator<Item = &'a Value>) -> Result<String> {
    let path = stage.file("edits", "json");
    let node = oarsman_scenarios::objects::node("edits-0", "edits");
    std::fs::write(
        &path,
        objects.fold(node.to_string(), |text, object| format!("{text}\n{object}")),
    )?;
    Ok(path.to_string_lossy().into())
}

async fn disagreements(cluster: &Cluster, stage: &RealStage, cases: &[&Case], flags: &str) -> Result<Vec<String>> {
    let after = write(stage, cases.iter().map(|case| &case.after))?;
    let (status, text) = oarsman(
        stage,
        &cluster.kubeconfig,
        &format!("simulate -n edits -o json {flags} {after}"),
    )
    .await?;
    let report: Value = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    ensure!(
        cases.len() == 1 || status.code() != Some(2),
        "simulate {flags} refuses what the server accepts: {text}"
    );
    let mut wrong = Vec::new();
    for case in cases {
        let workload = report
            .items("/workloads")
            .iter()
            .find(|one| one["name"] == case.after.name());
        let verdict = match workload {
            None => Verdict::Refused,
            Some(one) if one["answer"]["change"] == "Restarted" => Verdict::Restarts,
            Some(_) => Verdict::Rests,
        };
        if verdict != case.verdict {
            let (kind, name) = (case.after.text("/kind"), case.after.name());
            wrong.push(format!(
                "{kind} {name}, {}: the server {:?}, simulate {flags} {verdict:?}",
                case.edit, case.verdict
            ));
        }
    }
    Ok(wrong)
}

impl Case {
    /// Applies the workload on the client's or on the server's side, and asks kubectl what the edited one would do.
    async fn on_server(cluster: &Cluster, stage: &RealStage, types: &Types, seed: u64) -> Result<Self> {
        let before = workload(NAMESPACE, seed)?;
        let mut after = before.clone();
        let (pointer, value) = edit(&mut after["spec"]["template"], types, &mut Rng::with_seed(seed));
        let apply = async |object: &Value, dry_run: &str| {
            let file = stage.file("edit", "json");
            std::fs::write(&file, object.to_string())?;
            let (file, side) = (file.display(), seed % 8 >= 4);
            let line = format!("apply -n {NAMESPACE} -o json -f {file} --server-side={side} --dry-run={dry_run}");
            anyhow::Ok(serde_json::from_str::<Value>(&cluster.kubectl_line(&line).await?)?)
        };
        let old = apply(&before, "none").await?;
        let mut is_gated = false;
        let verdict = match apply(&after, "server").await {
            Err(_) => Verdict::Refused,
            Ok(new) => {
                is_gated = GATED.iter().any(|field| pointer.ends_with(field))
                    && new["spec"]["template"].pointer(&pointer).is_none();
                // kubectl's record would raise a Deployment's generation too.
                let patch = json!({"spec": merge_diff(&old["spec"], &new["spec"])});
                let key = ObjectKey::new(NAMESPACE, old.name());
                let request = Request::merge_patch(&resource_of(&old), &key, &patch).as_dry_run();
                verdict_on(&old, &Client::new(cluster.admin.clone()).call(request).await?)
            }
        };
        let edit = format!("{pointer} = {value}");
        Ok(Self {
            before,
            after,
            edit,
            verdict,
            is_gated,
        })
    }
}

/// The fields of a pod that 1.34 drops by default.
const GATED: [&str; 6] = [
    "hostnameOverride",
    "restartPolicy",
    "restartPolicyRules",
    "fileKeyRef",
    "podCertificate",
    "stopSignal",
];

/// A StatefulSet goes by the bytes of its template, and the others by its meaning.
fn verdict_on(old: &Value, new: &Value) -> Verdict {
    let template_generation =
        |set: &Value| set["metadata"]["annotations"]["deprecated.daemonset.template.generation"].clone();
    let restarts = match old.text("/kind") {
        "StatefulSet" => old["spec"]["template"] != new["spec"]["template"],
        "DaemonSet" => template_generation(old) != template_generation(new),
        "Deployment" => old["metadata"]["generation"] != new["metadata"]["generation"],
        _ => false,
    };
    if restarts { Verdict::Restarts } else { Verdict::Rests }
}

fn workload(node_group: &str, seed: u64) -> Result<Value> {
    let name = format!("e{seed}");
    let template: Value = serde_json::from_str(include_str!("full_template.json"))?;
    let spec = json!({"template": merged(template, json!({"metadata": {"labels": {"app": name}}}))});
    let selected = merged(spec.clone(), json!({"selector": {"matchLabels": {"app": name}}}));
    let workload = match seed % 4 {
        0 => deployment(1, selected),
        1 => stateful_set(1, selected),
        2 => daemon_set(node_group, selected),
        _ => job(spec),
    };
    Ok(named(workload, &name))
}

/// Changes one field. Returns its pointer, and its new value.
fn edit(template: &mut Value, types: &Types, rng: &mut Rng) -> (String, Value) {
    let mut fields = Vec::new();
    find_fields(&template["spec"], "PodSpec", "/spec", types, &mut fields);
    // Quantities are few among the fields, and each has many spellings.
    if rng.u32(..4) == 0 {
        fields.retain(|(_, _, shape)| shape == "Quantity");
    }
    let (parent, mut field, shape) = fields.swap_remove(rng.usize(..fields.len()));
    let value = match (rng.u32(..10), &*shape) {
        (0, _) => {
            field.push('x');
            json!(1)
        }
        (1, _) => Value::Null,
        (_, "Quantity") => json!(QUANTITIES[rng.usize(..QUANTITIES.len())]),
        (2..=6, _) => zero(&shape),
        (_, "bool") => json!(true),
        (_, "int32" | "int64" | "IntOrString") => json!(rng.u32(1..4)),
        (_, "string") => json!("x"),
        (_, "[]string") => json!(["x"]),
        (_, "map[]string") => json!({"x": ""}),
        _ => zero(&shape),
    };
    if let Some(Value::Object(object)) = template.pointer_mut(&parent) {
        object.insert(field.clone(), value.clone());
        object.retain(|_, value| !value.is_null());
    }
    (format!("{parent}/{field}"), value)
}

/// Each field that an object of the template could have, with that object's pointer and the field's shape.
fn find_fields(value: &Value, shape: &str, pointer: &str, types: &Types, found: &mut Vec<(String, String, String)>) {
    match value {
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                find_fields(item, element(shape), &format!("{pointer}/{position}"), types, found);
            }
        }
        Value::Object(amounts) if shape == "map[]Quantity" => {
            found.extend(
                amounts
                    .keys()
                    .map(|name| (pointer.into(), name.clone(), "Quantity".into())),
            );
        }
        Value::Object(_) => {
            // Without its selector, a DaemonSet would take the nodes of other checks.
            for (field, shape) in types
                .get(shape)
                .into_iter()
                .flatten()
                .filter(|(field, _)| *field != "nodeSelector")
            {
                found.push((pointer.into(), field.clone(), shape.clone()));
                find_fields(&value[field], shape, &format!("{pointer}/{field}"), types, found);
            }
        }
        _ => {}
    }
}
