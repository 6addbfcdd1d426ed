//! A controller crate's settings as a [`Controller`], so that the crate's workload can stay private.

use std::sync::Arc;

use crate::controller::runtime::contract::Controller;
use crate::controller::runtime::environment::Environment;
use crate::controller::runtime::explainer::Explains;
use crate::controller::runtime::permission::Permission;
use crate::controller::runtime::term::Service;
use crate::object::ResourceType;

/// Settings from which a controller is made. They can be given to a manager in its place.
pub trait WorkloadSettings: Send + Sync + 'static {
    /// Most often a [`WorkloadController`](crate::controller::WorkloadController).
    fn controller(&self) -> impl Controller;
}

impl<T: WorkloadSettings> Controller for T {
    fn name(&self) -> String {
        self.controller().name()
    }

    fn lease_suffix(&self) -> String {
        self.controller().lease_suffix()
    }

    fn permissions(&self) -> Vec<Permission> {
        self.controller().permissions()
    }

    fn options(&self) -> Vec<(ResourceType, &'static str)> {
        self.controller().options()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        Box::new(self.controller()).install(env)
    }

    fn explainer(&self, env: &mut Environment) -> Option<Box<dyn Explains>> {
        self.controller().explainer(env)
    }
}
