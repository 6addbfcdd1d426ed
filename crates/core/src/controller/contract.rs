//! What a manager, and the command line, ask of a controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::environment::Environment;
use super::explanation::Explanation;
use super::permission::Permission;
use super::term::Service;
use crate::api::{ApiError, Client};
use crate::object::{ObjectKey, Time};

/// An explanation for each object.
pub type Explanations = BTreeMap<ObjectKey, Explanation>;

/// Something that a [`Manager`](crate::Manager) can run. Most are a
/// [`WorkloadController`](super::WorkloadController), or wrap one.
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

    /// Asks for caches and queues, and returns what is to run while it leads. Nothing may be sent yet.
    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service>;

    /// What it would do at `now` about each of its objects in `namespace`, or in all if that is empty. It only lists.
    fn explain<'a>(
        &'a self,
        _client: &'a Client,
        _namespace: &'a str,
        _now: Time,
    ) -> BoxFuture<'a, Result<Explanations, ApiError>> {
        Box::pin(async { Ok(Explanations::new()) })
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

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        (*self).install(env)
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        namespace: &'a str,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanations, ApiError>> {
        (**self).explain(client, namespace, now)
    }
}
