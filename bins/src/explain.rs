//! `oarsman explain`: runs the controller's own plan on a live workload, and writes nothing.

use std::process::ExitCode;

use anyhow::{Result, bail};
use oarsman_core::controller::{Explanation, ToExplain};
use oarsman_core::object::{Time, format_duration};
use oarsman_core::{Client, Clock, ObjectKey};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::cli::{ExplainArgs, Format};
use crate::cluster::Cluster;
use crate::{LinkedController, print};

/// The form of `-o json`.
#[derive(Serialize)]
struct Answer<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    explanation: Explanation,
}

pub async fn explain(args: &ExplainArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let (kind, name) = args.workload()?;
    let controller = kind.find(linked)?.with_defaults();
    let cluster = Cluster::reach(&args.connection).await?;
    let key = ObjectKey::new(
        args.namespace.as_deref().unwrap_or(cluster.backend.default_namespace()),
        name.as_str(),
    );
    let client = Client::new(cluster.backend.clone());
    let now = Clock::system().time();
    let resource = kind.resource();
    let mut explanations = controller
        .explain(&client, &ToExplain::One(key.clone()), now)
        .await
        .map_err(|error| cluster.advise(error))?;
    let Some(explanation) = explanations.remove(&key) else {
        if client
            .get::<IgnoredAny>(&resource, &key)
            .await
            .map_err(|error| cluster.advise(error))?
            .is_some()
        {
            bail!(
                "{} {key} cannot be decoded, so the controller leaves it alone",
                resource.kind()
            );
        }
        bail!(
            "there is no {} {name} in namespace {}; choose another with -n",
            resource.kind(),
            key.namespace()
        );
    };
    print(&match args.output {
        Format::Text => format!(
            "{} {key}: {}\n{}",
            resource.kind(),
            explanation.state,
            details(&explanation, now)
        ),
        Format::Json => {
            let answer = Answer {
                kind: resource.kind(),
                namespace: key.namespace(),
                name: &name,
                explanation,
            };
            format!("{:#}\n", json!(answer))
        }
    });
    Ok(ExitCode::SUCCESS)
}

fn details(explanation: &Explanation, now: Time) -> String {
    let mut lines: Vec<_> = explanation.next.iter().map(|step| format!("Next: {step}.")).collect();
    lines.extend(explanation.waiting.iter().map(|why| format!("It is {why}.")));
    lines.extend(
        explanation
            .until
            .map(|at| format!("It looks again in {}, at {at}.", format_duration(at.since(now)))),
    );
    if lines.is_empty() {
        lines.push("Nothing is left to do.".into());
    }
    lines.extend(explanation.caveat.iter().map(|note| format!("Note: {note}.")));
    lines.extend(
        explanation
            .warnings
            .iter()
            .map(|warning| format!("Warning: {warning}.")),
    );
    lines.iter().map(|line| format!("  {line}\n")).collect()
}
