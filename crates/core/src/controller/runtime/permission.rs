//! The permissions that a controller declares, so that a program can check them before it starts.

use crate::object::ResourceType;

/// Verbs on a resource, as RBAC names them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permission {
    /// The kind of object.
    pub resource: ResourceType,
    /// Such as `status`.
    pub subresource: Option<&'static str>,
    /// Such as `list`.
    pub verbs: &'static [&'static str],
    /// What is lost without it, if the controller can do without.
    pub optional: Option<&'static str>,
    /// Why it is needed, where a reader of the role would wonder.
    pub reason: Option<&'static str>,
    /// Those of its verbs that write, and that are needed to [assist](crate::Manager::assisting) too.
    pub assisting: &'static [&'static str],
}

impl Permission {
    /// A permission that the controller cannot do without.
    pub fn on(resource: ResourceType, verbs: &'static [&'static str]) -> Self {
        Self {
            resource,
            subresource: None,
            verbs,
            optional: None,
            reason: None,
            assisting: &[],
        }
    }

    /// All that it takes to create, adopt and delete children of this kind.
    pub fn to_manage(resource: ResourceType) -> Self {
        Self::on(resource, &["get", "list", "watch", "create", "patch", "delete"])
    }

    /// Narrows it to a subresource.
    #[must_use]
    pub fn part(self, subresource: &'static str) -> Self {
        Self {
            subresource: Some(subresource),
            ..self
        }
    }

    /// Makes it optional. `loss` completes the sentence "It is missing, so …".
    #[must_use]
    pub fn or_else(self, loss: &'static str) -> Self {
        Self {
            optional: Some(loss),
            ..self
        }
    }

    /// Says which of its verbs the writes that [assist](crate::controller::Write::assists) need.
    #[must_use]
    pub fn assists_with(self, assisting: &'static [&'static str]) -> Self {
        Self { assisting, ..self }
    }

    /// Says why it is needed, in a sentence.
    #[must_use]
    pub fn because(self, reason: &'static str) -> Self {
        Self {
            reason: Some(reason),
            ..self
        }
    }

    /// What the loop itself needs for owners of this kind.
    pub(crate) fn for_loop(owner: &ResourceType) -> [Self; 5] {
        [
            Self::on(owner.clone(), &["get", "list", "watch"]),
            Self::on(owner.clone(), &["patch"]).part("status"),
            Self::on(owner.clone(), &["update"])
                .part("finalizers")
                .because("Admission asks for this before a child may block its owner's deletion."),
            Self::on(ResourceType::EVENT, &["create", "patch"]).assists_with(&["create", "patch"]),
            Self::to_watch_quotas(),
        ]
    }

    pub(crate) fn to_watch_quotas() -> Self {
        Self::on(ResourceType::RESOURCE_QUOTA, &["list", "watch"])
            .or_else("a workload refused by quota waits for its retry delay")
    }
}
