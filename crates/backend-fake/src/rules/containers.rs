//! What the server refuses in a pod's containers. These are the everyday mistakes, and far from all.

use std::collections::HashSet;

use oarsman_core::object::parse_quantity;
use serde_json::Value;

use super::{Findings, is_dns_word};
use crate::json::{items, number, text};

const LONGEST_PORT_NAME: usize = 15;

/// `field` is the path of the pod's `spec`.
pub(super) fn check(findings: &mut Findings, spec: &Value, field: &str) {
    findings.refuse_if(
        items(spec, "/containers").is_empty(),
        &format!("{field}.containers"),
        "at least one container is required",
    );
    let mut names = HashSet::new();
    for list in ["containers", "initContainers"] {
        for (position, container) in spec[list].as_array().into_iter().flatten().enumerate() {
            let mut refuse = |part: &str, message: &str| {
                findings.refuse_if(true, &format!("{field}.{list}[{position}].{part}"), message);
            };
            let name = text(container, "/name");
            if !is_dns_word(name) {
                refuse(
                    "name",
                    "must be lower-case letters, digits and '-', and cannot be empty",
                );
            } else if !names.insert(name) {
                refuse("name", &format!("another container is named {name:?} too"));
            }
            if text(container, "/image").is_empty() {
                refuse("image", "is required");
            }
            check_resources(&container["resources"], &mut refuse);
            check_ports(items(container, "/ports"), &mut refuse);
        }
    }
}

fn check_resources(resources: &Value, refuse: &mut impl FnMut(&str, &str)) {
    let amount = |quantity: &Value| quantity.as_f64().or_else(|| parse_quantity(quantity.as_str()?));
    for (name, request) in resources["requests"].as_object().into_iter().flatten() {
        let limit = &resources["limits"][name];
        if amount(limit).is_some_and(|limit| amount(request) > Some(limit)) {
            refuse(
                &format!("resources.requests.{name}"),
                &format!("{request} is above the limit of {limit}"),
            );
        }
    }
}

fn check_ports(ports: &[Value], refuse: &mut impl FnMut(&str, &str)) {
    let mut names = HashSet::new();
    for (position, port) in ports.iter().enumerate() {
        if !(1..=65535).contains(&number(port, "/containerPort")) {
            refuse(
                &format!("ports[{position}].containerPort"),
                "must be between 1 and 65535",
            );
        }
        let Some(name) = port["name"].as_str().filter(|name| !name.is_empty()) else {
            continue;
        };
        let has_a_letter = name.contains(|c: char| c.is_ascii_lowercase());
        let is_valid = is_dns_word(name) && name.len() <= LONGEST_PORT_NAME && has_a_letter && !name.contains("--");
        if !is_valid {
            let message = "must be at most 15 lower-case letters, digits and single '-', with at least one letter";
            refuse(&format!("ports[{position}].name"), message);
        } else if !names.insert(name) {
            refuse(
                &format!("ports[{position}].name"),
                &format!("another port is named {name:?} too"),
            );
        }
    }
}
