//! `oarsman explain`: runs the controllers' own plans on live workloads, and writes nothing.

pub mod answer;
mod in_charge;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::future::join_all;
use oarsman_core::controller::Explanation;
use oarsman_core::object::Time;
use oarsman_core::{Clock, Controller, LeaderElection, Manager};
use oarsman_upstream::Survey;
use serde_json::json;

use self::answer::Answer;
use self::in_charge::InCharge;
use crate::cli::{ExplainArgs, Format};
use crate::kind::Kind;
use crate::rival::{Holder, Signs};
use crate::workloads::{Id, Workloads};
use crate::{LinkedController, print, print_lines};

pub async fn explain(args: &ExplainArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let (mut workloads, _) = Workloads::list(&args.workloads, linked).await?;
    workloads.skip_forbidden_kinds();
    let now = Clock::system().now();
    let found = workloads.explain(now)?;
    let missing = workloads.missing(&found).await;
    let has_any = !found.is_empty();
    let mut answers = answers(&workloads, found, now).await;
    answers.retain(|answer| !args.stuck || answer.explanation.stuck);

    let is_for_one_name = workloads.choice.names.as_ref().is_some_and(|names| names.len() == 1);
    let is_single = is_for_one_name && args.workloads.filename.is_empty() && !args.stuck;
    match (args.workloads.output, &answers[..]) {
        (_, []) if !missing.is_empty() => {}
        (Format::Text, [one]) if is_single => print_lines(one.text(now)),
        (Format::Json, [one]) if is_single => print(&format!("{:#}\n", json!(one))),
        (Format::Text, []) if has_any => print("None is stuck.\n"),
        (Format::Text, []) => print(&format!("There {}.\n", workloads.choice.nothing_matches())),
        (Format::Text, several) => print_lines(answer::list(several, now)),
        (Format::Json, several) => print(&format!("{:#}\n", json!(several))),
    }
    if !missing.is_empty() {
        bail!("{}", missing.join(". "));
    }
    Ok(ExitCode::SUCCESS)
}

/// Adds who is in charge of each, and puts what is stuck first.
pub async fn answers(workloads: &Workloads, found: BTreeMap<Id, Explanation>, now: Time) -> Vec<Answer> {
    let client = workloads.cluster.client();
    // The answer is useful without.
    let survey = Survey::take(&client, now).await.ok();
    let look = async |kind: Kind, controller: &dyn Controller| {
        let election = LeaderElection::new("");
        let lease = election.lease_for(&controller.lease_suffix());
        let holder = Holder::of(&client, &lease, now).await.ok();
        let signs = Signs::read(&client, kind, survey.as_ref(), &lease, holder).await;
        let of_kind = found
            .iter()
            .filter(|(id, _)| id.0 == kind)
            .map(|(_, explanation)| explanation);
        let assistant = Holder::of(
            &client,
            &election.lease_for(&Manager::assisting_suffix(controller)),
            now,
        )
        .await;
        (
            kind,
            (
                InCharge::of_kind(&signs, of_kind),
                matches!(assistant, Ok(Holder::Live(_))),
            ),
        )
    };
    let looks = workloads
        .controllers
        .iter()
        .map(|(_, kind, controller)| look(*kind, &**controller));
    let by_kind: BTreeMap<_, _> = join_all(looks).await.into_iter().collect();

    let mut answers = Vec::new();
    for ((kind, key), mut explanation) in found {
        let Some((in_charge, has_assistant)) = by_kind.get(&kind) else {
            continue;
        };
        let in_charge = in_charge.for_workload(&explanation, now);
        let ignored = explanation
            .options
            .iter()
            .filter(|option| !(*has_assistant && option.is_assisted));
        let ignored: Vec<_> = ignored.map(|option| option.name.clone()).collect();
        let shared_warning = in_charge.remark_on(kind, &ignored, &mut explanation);
        answers.push(Answer::new(kind, &key, explanation, in_charge.name(), shared_warning));
    }
    answers.sort_by_key(Answer::progress);
    answers
}
