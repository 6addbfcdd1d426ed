//! `oarsman assist`: the plans of `run`, of which only the writes that are safe beside upstream are sent.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::LinkedController;
use crate::access::needs_to_assist;
use crate::cli::AssistArgs;
use crate::process::Work;
use crate::upstream_flags::ControllerChoice;

pub async fn assist(args: &AssistArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let every_kind: Vec<_> = linked.iter().map(|one| one.kind).collect();
    let mut controllers = Vec::new();
    for kind in ControllerChoice::resolve(&args.controllers, &every_kind) {
        controllers.push(kind.find(linked)?.with_defaults(&args.cron));
    }
    ensure!(!controllers.is_empty(), "--controllers leaves nothing to assist");
    let election = args.election.settings()?;
    let namespace = args.namespace.as_deref().unwrap_or_default();
    let work = Work {
        verb: "assist",
        connection: &args.connection,
        namespace,
        needs: needs_to_assist(&controllers, namespace, election.as_ref()),
        election,
        controllers,
        remedy: "Bind it to the roles in deploy/assist, or use another.",
    };
    args.process.run(work, |manager, _| manager.assisting()).await
}
