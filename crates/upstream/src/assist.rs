//! Helping workloads that upstream stays in charge of, with a manager that is [assisting](oarsman_core::Manager::assisting).

use oarsman_core::controller::Permission;

/// What a controller needs to assist, given what it needs to be in charge: to read, and the few writes that it has declared.
pub fn permissions_to_assist(of_controller: &[Permission]) -> Vec<Permission> {
    let mut permissions = Vec::new();
    for permission in of_controller {
        let has = |verb| permission.verbs.contains(&verb);
        let reads: &'static [&'static str] = match (has("get"), has("list"), has("watch")) {
            (true, _, true) => &["get", "list", "watch"],
            (false, _, true) => &["list", "watch"],
            (_, true, false) => &["list"],
            (true, false, false) => &["get"],
            (false, false, false) => &[],
        };
        for verbs in [reads, permission.assisting] {
            if !verbs.is_empty() {
                let mut narrowed = permission.clone();
                narrowed.verbs = verbs;
                narrowed.reason = None;
                permissions.push(narrowed);
            }
        }
    }
    permissions
}
