//! What a manager, and the command line, ask of a controller.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::environment::Environment;
use super::explainer::{Explainer, Explains, Explanations, ToExplain};
use super::permission::Permission;
use super::term::Service;
use crate::api::{ApiError, Client};
use crate::object::{ResourceType, Time};

/// Something that a [`Manager`](crate::Manager) can run. Most are a [`WorkloadSettings`](crate::controller::WorkloadSettings).
pub trait Controller: Send + Sync + 'static {
    /// In lower case, such as `widget`. It names the controller in logs, metrics and events.
    fn name(&self) -> String;

    /// What follows the prefix in its Lease's name.
    fn lease_suffix(&self) -> String {
        self.name()
    }

    /// What it needs besides the rights on its Lease.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    /// The opt-in annotations that it reads, each with the kind of object that it reads it from.
    fn options(&self) -> Vec<(ResourceType, &'static str)> {
        Vec::new()
    }

    /// Asks for caches and queues, and returns what is to run while it leads. Nothing may be sent yet.
    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service>;

    /// Asks for the caches that explanations are made from, if it can give any.
    fn explainer(&self, _env: &mut Environment) -> Option<Box<dyn Explains>> {
        None
    }

    /// What it would do at `now` about the `objects` that exist and are of its kind. It only lists.
    fn explain<'a>(
        &'a self,
        client: &'a Client,
        objects: &'a ToExplain,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanations, ApiError>> {
        Box::pin(async move {
            let mut request = Explainer::of(client, objects);
            request.add(|env| self.explainer(env));
            let (explainer, _) = request.list().await;
            explainer.explain(0, &|_, _| true, now)
        })
    }
}

impl Controller for Box<dyn Controller> {
    fn name(&self) -> String {
        (**self).name()
    }

    fn lease_suffix(&self) -> String {
        (**self).lease_suffix()
    }

    fn permissions(&self) -> Vec<Permission> {
        (**self).permissions()
    }

    fn options(&self) -> Vec<(ResourceType, &'static str)> {
        (**self).options()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        (*self).install(env)
    }

    fn explainer(&self, env: &mut Environment) -> Option<Box<dyn Explains>> {
        (**self).explainer(env)
    }
}
