//! The chosen workloads of a cluster, explained. `explain` looks once, and `wait` again and again.

mod choice;
mod request;

use std::collections::BTreeMap;

use anyhow::Result;
use oarsman_core::controller::{Explainer, ExplainerWatches, Explanation};
use oarsman_core::object::Time;
use oarsman_core::{ApiError, Client, Controller, ResourceType};
use serde::de::IgnoredAny;

pub use self::choice::{Choice, Id};
use crate::LinkedController;
use crate::cli::WorkloadArgs;
use crate::cluster::Cluster;
use crate::kind::Kind;

pub struct Workloads {
    pub cluster: Cluster,
    pub choice: Choice,
    /// Each with its position in the explainers.
    pub controllers: Vec<(usize, Kind, Box<dyn Controller>)>,
    /// One for each scope.
    explainers: Vec<Explainer>,
}

impl Workloads {
    pub async fn list(args: &WorkloadArgs, linked: &[LinkedController]) -> Result<(Self, Vec<ExplainerWatches>)> {
        // A mistake in the words is told before any in the cluster.
        request::Request::parse(&args.workloads, &[])?;
        let cluster = Cluster::reach(&args.connection).await?;
        let choice = Choice::new(args, linked, cluster.backend.default_namespace())?;
        let mut controllers = Vec::new();
        for (position, kind) in choice.kinds.iter().enumerate() {
            controllers.push((position, *kind, kind.find(linked)?.with_defaults(&args.cron)));
        }
        let mut explainers = Vec::new();
        let mut watches = Vec::new();
        for scope in choice.scopes() {
            let mut builder = Explainer::of(&cluster.client(), &scope);
            for (_, _, controller) in &controllers {
                builder.add(|env| controller.explainer(env));
            }
            let (explainer, its_watches) = builder.list().await;
            explainers.push(explainer);
            watches.push(its_watches);
        }
        let workloads = Self {
            cluster,
            choice,
            controllers,
            explainers,
        };
        Ok((workloads, watches))
    }

    /// A credential with the roles of the three default controllers may not read the other kinds.
    pub fn skip_forbidden_kinds(&mut self) {
        let may_skip = self.choice.is_of_any_kind && self.controllers.len() > 1;
        self.controllers.retain(|(position, kind, _)| {
            let is_forbidden = |explainer: &Explainer| {
                matches!(
                    explainer.explain(*position, &|_, _| false, Time::default()),
                    Err(ApiError::Forbidden(_))
                )
            };
            let is_skipped = may_skip && kind.is_opt_in() && self.explainers.iter().any(is_forbidden);
            if is_skipped {
                eprintln!(
                    "Skipped {}, which this credential may not read.",
                    kind.resource().plural()
                );
            }
            !is_skipped
        });
    }

    /// Where Deployments are among the kinds, they speak for their sets.
    pub fn explain(&self, now: Time) -> Result<BTreeMap<Id, Explanation>> {
        let has_deployments = self.controllers.iter().any(|(_, kind, _)| *kind == Kind::Deployment);
        let hides_sets = has_deployments && self.choice.names.is_none();
        let mut all = BTreeMap::new();
        for explainer in &self.explainers {
            for (position, kind, _) in &self.controllers {
                let found = explainer.explain(
                    *position,
                    &|meta, annotations| {
                        let owner = meta.controller.as_ref();
                        let is_hidden = hides_sets && owner.is_some_and(|owner| owner.is_a(&ResourceType::DEPLOYMENT));
                        !is_hidden && self.choice.includes(*kind, meta, annotations)
                    },
                    now,
                );
                let found = found.map_err(|error| self.cluster.advise(error))?;
                all.extend(found.into_iter().map(|(key, explanation)| ((*kind, key), explanation)));
            }
        }
        Ok(all)
    }

    pub fn is_current(&self) -> bool {
        self.explainers.iter().all(Explainer::is_current)
    }

    /// A sentence for each workload that was named, and is not among those `found`.
    pub async fn missing(&self, found: &BTreeMap<Id, Explanation>) -> Vec<String> {
        let mut sentences = Vec::new();
        for id in self.choice.names.iter().flatten().filter(|id| !found.contains_key(id)) {
            sentences.push(why_missing(&self.cluster.client(), id).await);
        }
        sentences
    }
}

async fn why_missing(client: &Client, (kind, key): &Id) -> String {
    let resource = kind.resource();
    let kind = resource.kind();
    if let Ok(Some(IgnoredAny)) = client.get(&resource, key).await {
        return format!("{kind} {key} cannot be decoded, so the controller leaves it alone");
    }
    format!(
        "there is no {kind} {} in namespace {}; choose another with -n",
        key.name(),
        key.namespace()
    )
}
