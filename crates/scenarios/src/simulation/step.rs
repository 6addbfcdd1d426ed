//! One write, with the objects around it, as the invariants see it.

use std::collections::BTreeMap;

use oarsman_backend_fake::Write;

use crate::prelude::*;

/// The fake's objects, by UID.
#[derive(Clone, Default)]
pub struct Store(pub BTreeMap<String, Value>);

/// A write, with `null` for the side that does not exist.
pub struct Step<'a> {
    pub write: &'a Write,
    pub before: &'a Value,
    pub after: &'a Value,
    /// Before the write.
    pub store: &'a Store,
}

impl Store {
    pub fn owner_of(&self, object: &Value) -> &Value {
        object
            .controller()
            .and_then(|owner| self.0.get(owner.text("/uid")))
            .unwrap_or(&Value::Null)
    }

    pub fn pods_of<'a>(&'a self, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.0
            .values()
            .filter(|pod| pod["kind"] == "Pod" && pod.controller().is_some_and(|to| to["uid"] == owner.uid()))
    }
}

impl Step<'_> {
    pub fn is_ours(&self, verb: &Verb, resource: &ResourceType) -> bool {
        &*self.write.user == "oarsman" && self.write.verb == *verb && self.write.resource == *resource
    }
}
