//! `oarsman explain`: runs the controller's own plan on a live workload, and writes nothing.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use oarsman_core::internal::{Explanation, Time, format_duration};
use oarsman_core::{ApiError, Client, Clock, ObjectKey};
use serde_json::json;

use crate::cli::{ExplainArgs, Format};
use crate::cluster::Cluster;
use crate::{Linked, print};

pub async fn explain(args: &ExplainArgs, linked: &[Linked]) -> Result<ExitCode> {
    let (kind, name) = args.workload()?;
    let controller = kind.find(linked)?.with_defaults();
    let cluster = Cluster::reach(&args.connection).await?;
    let key = ObjectKey::new(args.namespace.as_deref().unwrap_or(cluster.backend.default_namespace()), name.as_str());
    let (client, now, resource) = (Client::new(cluster.backend.clone()), Clock::system().time(), kind.resource());
    let explanation = controller.explain(&client, &key, now).await.map_err(|error| match error {
        ApiError::NotFound(_) => {
            anyhow!("there is no {} {name} in namespace {}; choose another with -n", resource.kind(), key.namespace())
        }
        error => cluster.advise(error),
    })?;
    print(&match args.output {
        Format::Text => format!("{} {key}: {}\n{}", resource.kind(), explanation.state, details(&explanation, now)),
        Format::Json => {
            let mut answer = json!({"kind": resource.kind(), "namespace": key.namespace(), "name": name});
            oarsman_core::internal::defaults::fill(&mut answer, serde_json::to_value(&explanation)?);
            format!("{answer:#}\n")
        }
    });
    Ok(ExitCode::SUCCESS)
}

fn details(explanation: &Explanation, now: Time) -> String {
    let mut lines: Vec<_> = explanation.next.iter().map(|step| format!("Next: {step}.")).collect();
    lines.extend(explanation.waiting.iter().map(|why| format!("It is {why}.")));
    lines.extend(explanation.until.map(|at| format!("It looks again in {}, at {at}.", format_duration(at.since(now)))));
    if lines.is_empty() {
        lines.push("Nothing is left to do.".into());
    }
    lines.extend(explanation.caveat.iter().map(|note| format!("Note: {note}.")));
    lines.extend(explanation.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    lines.iter().map(|line| format!("  {line}\n")).collect()
}
