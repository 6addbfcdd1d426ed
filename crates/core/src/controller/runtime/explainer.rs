//! Explains the workloads of several controllers from shared caches, which are listed once and can then be watched.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use prometheus_client::registry::Registry;

use super::environment::{Common, Environment, Purpose};
use super::explanation::Explanation;
use crate::api::{ApiError, Client, Clock, Random};
use crate::cache::{Annotated, Cache, Reflector, Watch};
use crate::object::{Labels, Meta, ObjectKey, ResourceType, Time};

/// An explanation for each object.
pub type Explanations = BTreeMap<ObjectKey, Explanation>;

/// Says by an object's metadata and annotations whether it is to be explained.
pub type Choice<'a> = &'a dyn Fn(&Meta, &Labels) -> bool;

/// Explains objects from caches that an [`Explainer`](crate::controller::Explainer) fills.
pub trait Explains: Send + Sync {
    /// What would be done at `now` about those that are `chosen`.
    fn explain(&self, chosen: Choice, now: Time) -> Explanations;
}

/// Which objects are to be explained.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToExplain {
    /// Those of every namespace.
    All,
    /// Those of this namespace.
    Namespace(String),
}

impl ToExplain {
    /// The namespace to list, where the empty one stands for all.
    pub(crate) fn namespace(&self) -> &str {
        match self {
            Self::All => "",
            Self::Namespace(namespace) => namespace,
        }
    }
}

/// Caches that were listed for some controllers. It only reads.
pub struct Explainer {
    /// One for each controller. It is an error if a list that it needs has failed.
    parts: Vec<Result<Option<Box<dyn Explains>>, ApiError>>,
    watches: Vec<Arc<Watch>>,
}

/// Keeps an [`Explainer`] current.
pub struct ExplainerWatches(Vec<Reflector>);

/// The controllers that an [`Explainer`] is to serve.
pub struct ExplainerBuilder {
    client: Client,
    namespace: String,
    common: Common,
    /// Nothing runs, so nothing reads the metrics.
    registry: Registry,
    wanted: Vec<Wanted>,
    namespaces: Option<Cache<Annotated>>,
}

struct Wanted {
    explains: Option<Box<dyn Explains>>,
    indispensable: Vec<ResourceType>,
}

impl ExplainerBuilder {
    /// Adds a controller, by its [`explainer`](crate::Controller::explainer).
    pub fn add(&mut self, explainer: impl FnOnce(&mut Environment) -> Option<Box<dyn Explains>>) {
        let client = &self.client;
        let mut env = self
            .common
            .environment(String::new(), client.clone(), client.clone(), &mut self.registry);
        let explains = explainer(&mut env);
        if env
            .caches
            .required
            .iter()
            .any(|cache| *cache.resource() == ResourceType::NAMESPACE)
        {
            self.namespaces = Some(env.common.cache_for(Purpose::Syncing, &ResourceType::NAMESPACE));
        }
        self.wanted.push(Wanted {
            explains,
            indispensable: env.indispensable,
        });
    }

    /// Lists all that the controllers need, and what else the credential may.
    pub async fn list(self) -> (Explainer, ExplainerWatches) {
        let Self {
            client,
            namespace,
            common,
            wanted,
            namespaces,
            ..
        } = self;
        let mut reflectors = common.into_reflectors();
        let results = join_all(reflectors.iter_mut().map(Reflector::list_once)).await;
        let mut listed = Vec::new();
        let mut failed = Vec::new();
        for (reflector, result) in reflectors.into_iter().zip(results) {
            match result {
                Ok(()) => listed.push(reflector),
                Err(error) => failed.push((reflector.watch().resource().clone(), error)),
            }
        }
        // A role in one namespace can let someone get that namespace, but never list it.
        if let Some(cache) = namespaces.filter(|cache| !cache.has_been_listed() && !namespace.is_empty()) {
            let _ = cache.read_one(&client, &ObjectKey::new("", namespace)).await;
        }
        let mut parts = Vec::new();
        for Wanted {
            explains,
            indispensable,
        } in wanted
        {
            let lack = failed.iter().find(|(kind, _)| indispensable.contains(kind));
            parts.push(lack.map_or(Ok(explains), |(_, error)| Err(error.clone())));
        }
        let watches = listed.iter().map(|reflector| reflector.watch().clone()).collect();
        (Explainer { parts, watches }, ExplainerWatches(listed))
    }
}

impl Explainer {
    /// Begins one for these objects.
    pub fn of(client: &Client, objects: &ToExplain) -> ExplainerBuilder {
        let mut registry = Registry::default();
        let namespace = objects.namespace().to_owned();
        ExplainerBuilder {
            common: Common::new(
                client.clone(),
                namespace.clone(),
                Clock::system(),
                Random::seeded(0),
                &mut registry,
            ),
            client: client.clone(),
            namespace,
            registry,
            wanted: Vec::new(),
            namespaces: None,
        }
    }

    /// The `chosen` workloads of the controller that was added at this `position`. One that was seen to finish stays
    /// among them after it has gone.
    pub fn explain(&self, position: usize, chosen: Choice, now: Time) -> Result<Explanations, ApiError> {
        match self.parts.get(position) {
            Some(Ok(Some(explains))) => Ok(explains.explain(chosen, now)),
            Some(Err(error)) => Err(error.clone()),
            Some(Ok(None)) | None => Ok(Explanations::new()),
        }
    }

    /// Whether every watch is running and has caught up.
    pub fn is_current(&self) -> bool {
        self.watches.iter().all(|watch| watch.is_current())
    }
}

impl ExplainerWatches {
    /// It never ends, and outlasts any outage.
    pub async fn run(self) {
        for reflector in &self.0 {
            reflector.watch().request_refresh();
        }
        join_all(self.0.into_iter().map(Reflector::run)).await;
    }
}
