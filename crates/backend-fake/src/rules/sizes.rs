//! What the server allows of a change to a pod's CPU and memory, and to a claim's size.

use oarsman_core::object::parse_quantity;
use serde_json::Value;

use super::Findings;
use crate::json::{each, items, set, text};

const LISTS: [&str; 2] = ["containers", "initContainers"];
const RESOURCES: [&str; 2] = ["cpu", "memory"];
const STORAGE: &str = "/spec/resources/requests/storage";

/// What the `resize` subresource keeps of a write.
pub fn resized(old: &Value, wanted: &Value) -> Value {
    let mut pod = old.clone();
    for list in LISTS {
        for (container, wanted) in each(&mut pod["spec"], list).zip(items(&wanted["spec"], &format!("/{list}"))) {
            for field in ["resources", "resizePolicy"] {
                set(container, &[field], wanted[field].clone());
            }
        }
    }
    pod
}

pub fn is_grown(old: &Value, claim: &Value) -> bool {
    amount(claim, STORAGE) > amount(old, STORAGE)
}

pub(super) fn check_resize(findings: &mut Findings, old: &Value, new: &Value) {
    let changes_class = class_of(old) != class_of(new);
    findings.refuse_if(
        changes_class,
        "spec",
        "Pod QOS Class may not change as a result of resizing",
    );
    for (old, new) in containers(old).zip(containers(new)) {
        for resource in RESOURCES {
            let [request, limit] = ["requests", "limits"].map(|list| {
                let pointer = format!("/resources/{list}/{resource}");
                let is_removed = amount(old, &pointer).is_some() && amount(new, &pointer).is_none();
                findings.refuse_if(
                    is_removed,
                    "spec.containers",
                    &format!("resource {list} cannot be removed"),
                );
                amount(new, &pointer)
            });
            let exceeds = limit.is_some() && request > limit;
            findings.refuse_if(exceeds, "spec.containers", "a request must not be above its limit");
        }
    }
    let plain_init = |pod| {
        let init = items(pod, "/spec/initContainers").iter();
        init.filter(|container| container["restartPolicy"] != "Always")
    };
    let is_same = plain_init(old).eq(plain_init(new));
    findings.refuse_if(
        !is_same,
        "spec",
        "resources for non-sidecar init containers are immutable",
    );
}

/// For a write to the pod itself.
pub(super) fn check_unresized(findings: &mut Findings, old: &Value, new: &Value) {
    let resources = |pod| containers(pod).map(|container| &container["resources"]);
    let is_same = resources(old).eq(resources(new));
    findings.refuse_if(!is_same, "spec", "pod updates may not change a container's resources");
}

pub(super) fn check_claim(findings: &mut Findings, old: &Value, new: &Value) {
    let (had, has) = (amount(old, STORAGE), amount(new, STORAGE));
    findings.refuse_if(
        had != has && text(old, "/status/phase") != "Bound",
        "spec",
        "spec is immutable after creation except resources.requests for bound claims",
    );
    findings.refuse_if(
        has < had && has <= amount(old, "/status/capacity/storage"),
        "spec.resources.requests.storage",
        "field can not be less than status.capacity",
    );
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(pod, "/spec/containers")
        .iter()
        .chain(items(pod, "/spec/initContainers"))
}

#[derive(PartialEq)]
enum QosClass {
    BestEffort,
    Burstable,
    Guaranteed,
}

fn class_of(pod: &Value) -> QosClass {
    let pair = |container, resource| {
        ["requests", "limits"].map(|list| amount(container, &format!("/resources/{list}/{resource}")))
    };
    let pairs: Vec<_> = containers(pod)
        .flat_map(|container| RESOURCES.map(|resource| pair(container, resource)))
        .collect();
    if pairs.iter().all(|pair| *pair == [None, None]) {
        QosClass::BestEffort
    } else if pairs.iter().all(|[request, limit]| limit.is_some() && request == limit) {
        QosClass::Guaranteed
    } else {
        QosClass::Burstable
    }
}

fn amount(object: &Value, pointer: &str) -> Option<f64> {
    parse_quantity(text(object, pointer))
}
