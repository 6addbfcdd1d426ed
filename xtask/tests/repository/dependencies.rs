//! The workspace's dependency rules, which are what lets each crate be embedded alone.

use std::collections::BTreeSet;
use std::process::Command;

fn tree(package: &str, depth: &str) -> BTreeSet<String> {
    let arguments = [
        "tree",
        "--offline",
        "--edges=normal,build",
        "--prefix=none",
        "--depth",
        depth,
        "--package",
        package,
    ];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .skip(1)
        .filter_map(|line| Some(line.split(' ').next()?.to_owned()))
        .collect()
}

#[test]
fn libraries_depend_on_core_and_only_the_kube_backend_on_http() {
    let on_core = [
        "job",
        "statefulset",
        "replicaset",
        "deployment",
        "cronjob",
        "daemonset",
        "reconciler",
        "upstream",
        "backend-fake",
        "backend-kube",
    ];
    let others: [(_, &[_]); 4] = [
        ("queue", &[]),
        ("cron", &[]),
        ("core", &["oarsman-cron", "oarsman-queue"]),
        ("simulate", &["oarsman-backend-fake", "oarsman-core"]),
    ];
    for (name, allowed) in others
        .into_iter()
        .chain(on_core.map(|name| (name, &["oarsman-core"][..])))
    {
        let package = format!("oarsman-{name}");
        let ours: Vec<_> = tree(&package, "1")
            .into_iter()
            .filter(|other| other.starts_with("oarsman"))
            .collect();
        assert_eq!(ours, allowed, "{package}");
        let all = tree(&package, "99");
        for heavy in ["kube-client", "hyper", "rustls", "backoff"] {
            assert_eq!(all.contains(heavy), name == "backend-kube", "{package} and {heavy}");
        }
        assert_eq!(
            all.contains("k8s-openapi"),
            !["queue", "cron"].contains(&name),
            "{package}"
        );
    }
}
