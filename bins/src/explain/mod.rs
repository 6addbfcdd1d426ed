//! `oarsman explain`: runs the controllers' own plans on live workloads, and writes nothing.

mod answer;
mod in_charge;
mod request;

use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use oarsman_core::controller::{Explanations, ToExplain};
use oarsman_core::{ApiError, Client, Clock, Controller, LeaderElection, ObjectKey};
use oarsman_upstream::Survey;
use serde::de::IgnoredAny;
use serde_json::json;

use self::answer::Answer;
use self::in_charge::InCharge;
use self::request::Request;
use crate::cli::{ExplainArgs, Format};
use crate::cluster::Cluster;
use crate::kind::Kind;
use crate::rival::{Holder, Signs};
use crate::{LinkedController, print, print_lines};

struct Explainer<'a> {
    client: Client,
    scope: ToExplain,
    request: &'a Request,
    /// `None` if it could not be taken. The answer is useful without.
    survey: Option<Survey>,
}

pub async fn explain(args: &ExplainArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let every_kind: Vec<_> = linked.iter().map(|one| one.kind).collect();
    let request = Request::parse(&args.workloads, &every_kind)?;
    let mut controllers = Vec::new();
    for kind in request.kinds() {
        controllers.push((kind, kind.find(linked)?.with_defaults(&args.cron)));
    }
    if args.all_namespaces && matches!(request, Request::Names(_)) {
        bail!("a name needs its namespace; use -n in place of -A, or give the kind alone");
    }
    let cluster = Cluster::reach(&args.connection).await?;
    let namespace = args.namespace.as_deref().unwrap_or(cluster.backend.default_namespace());
    let explainer = Explainer {
        client: cluster.client(),
        scope: if args.all_namespaces {
            ToExplain::All
        } else {
            ToExplain::Namespace(namespace.into())
        },
        request: &request,
        survey: Survey::take(&cluster.client(), Clock::system().now()).await.ok(),
    };
    let is_for_everything = args.workloads.is_empty() || args.workloads == ["all"];
    let looks = controllers.iter().map(async |(kind, controller)| {
        match explainer.look_at(*kind, &**controller).await {
            // A credential with the roles of the three default controllers may not read these.
            Err(ApiError::Forbidden(_)) if is_for_everything && kind.is_opt_in() && linked.len() > 1 => {
                eprintln!(
                    "Skipped {}, which this credential may not read.",
                    kind.resource().plural()
                );
                Ok((Explanations::new(), InCharge::Unknown))
            }
            found => found,
        }
    });
    let found = try_join_all(looks).await.map_err(|error| cluster.advise(error))?;

    let now = Clock::system().now();
    let mut answers = Vec::new();
    let mut missing = Vec::new();
    for ((kind, _), (workloads, in_charge)) in controllers.iter().zip(found) {
        for name in request.names(*kind).into_iter().flatten() {
            let key = ObjectKey::new(namespace, &**name);
            if !workloads.contains_key(&key) {
                missing.push(explainer.why_missing(*kind, &key).await);
            }
        }
        for (key, workload) in workloads {
            if explainer.is_asked_for(*kind, &key) {
                let in_charge = in_charge.for_workload(&workload, now);
                answers.push(Answer::new(*kind, &key, workload, &in_charge));
            }
        }
    }
    answers.sort_by_key(Answer::progress);
    match (args.output, &answers[..]) {
        (_, []) if !missing.is_empty() => {}
        (Format::Text, [one]) if request.is_for_one_name() => print_lines(one.text(now)),
        (Format::Json, [one]) if request.is_for_one_name() => print(&format!("{:#}\n", json!(one))),
        (Format::Text, []) if args.all_namespaces => print("There are none.\n"),
        (Format::Text, []) => print(&format!(
            "There are none in namespace {namespace}; choose another with -n, or all with -A.\n"
        )),
        (Format::Text, several) => print_lines(answer::list(several, now)),
        (Format::Json, several) => print(&format!("{:#}\n", json!(several))),
    }
    if !missing.is_empty() {
        bail!("{}", missing.join(". "));
    }
    Ok(ExitCode::SUCCESS)
}

impl Explainer<'_> {
    async fn look_at(&self, kind: Kind, controller: &dyn Controller) -> Result<(Explanations, InCharge), ApiError> {
        let now = Clock::system().now();
        let workloads = controller.explain(&self.client, &self.scope, now).await?;
        let lease = LeaderElection::new("").lease_for(&controller.lease_suffix());
        let holder = Holder::of(&self.client, &lease, now).await.ok();
        let signs = Signs::read(&self.client, kind, self.survey.as_ref(), &lease, holder).await;
        let in_charge = InCharge::of_kind(&signs, &workloads);
        Ok((workloads, in_charge))
    }

    fn is_asked_for(&self, kind: Kind, key: &ObjectKey) -> bool {
        self.request.names(kind).is_none_or(|names| names.contains(key.name()))
    }

    async fn why_missing(&self, kind: Kind, key: &ObjectKey) -> String {
        let resource = kind.resource();
        let kind = resource.kind();
        if let Ok(Some(IgnoredAny)) = self.client.get(&resource, key).await {
            return format!("{kind} {key} cannot be decoded, so the controller leaves it alone");
        }
        format!(
            "there is no {kind} {} in namespace {}; choose another with -n",
            key.name(),
            key.namespace()
        )
    }
}
