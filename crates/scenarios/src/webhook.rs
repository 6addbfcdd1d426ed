//! Mutating webhooks that spoil new pods or alter ReplicaSets.

use crate::prelude::*;

/// What a webhook does to each new pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mangling {
    ReplaceLabels,
    /// The pod then shows in nothing that its owner watches.
    ReplaceLabelsAndOwner,
    DropAnnotations,
    DropFinalizers,
    DropRevisionLabel,
    /// Each pod of an Indexed Job then looks like a second one for index 0.
    PinIndex,
}

impl Mangling {
    /// The fault that does this to `request`, if that creates a pod.
    pub fn of(self, request: &Request) -> Option<Fault> {
        if request.verb != Verb::Create || request.resource != *POD {
            return None;
        }
        let mut pod: Value = serde_json::from_slice(&request.body).ok()?;
        let metadata = pod["metadata"].as_object_mut()?;
        match self {
            Self::ReplaceLabels => metadata.insert("labels".into(), json!({"mangled": "yes"})),
            Self::ReplaceLabelsAndOwner => {
                metadata.insert("labels".into(), json!({"mangled": "yes"}));
                metadata.remove("finalizers");
                metadata.remove("ownerReferences")
            }
            Self::DropAnnotations => metadata.remove("annotations"),
            Self::PinIndex => metadata.insert("annotations".into(), json!({INDEX: "0"})),
            Self::DropFinalizers => metadata.remove("finalizers"),
            Self::DropRevisionLabel => metadata
                .get_mut("labels")?
                .as_object_mut()?
                .remove("controller-revision-hash"),
        };
        Some(Fault::Rewrite(pod.to_string().into()))
    }
}

/// Gives a ReplicaSet's template a hostname, on every create and update.
pub fn set_hostname(request: &Request) -> Option<Fault> {
    if request.resource != ResourceType::REPLICA_SET || request.subresource.is_some() || request.verb == Verb::Delete {
        return None;
    }
    let mut body: Value = serde_json::from_slice(&request.body).ok()?;
    match body.as_array_mut() {
        Some(patch) => patch.push(json!({"op": "add", "path": "/spec/template/spec/hostname", "value": "injected"})),
        None => body = merged(body, json!({"spec": {"template": {"spec": {"hostname": "injected"}}}})),
    }
    Some(Fault::Rewrite(body.to_string().into()))
}
