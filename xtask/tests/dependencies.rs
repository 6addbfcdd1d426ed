//! The workspace's dependency rules, which are what lets each crate be embedded alone.

use std::collections::BTreeSet;
use std::process::Command;

fn tree(package: &str, depth: &str) -> BTreeSet<String> {
    let arguments =
        ["tree", "--offline", "--edges=normal,build", "--prefix=none", "--depth", depth, "--package", package];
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
fn each_library_depends_on_one_other_and_only_the_kube_backend_on_http() {
    let libraries = ["job", "statefulset", "replicaset", "reconciler", "backend-fake", "backend-kube"]
        .map(|name| (name, Some("oarsman-core")));
    for (name, allowed) in [("queue", None), ("core", Some("oarsman-queue"))].into_iter().chain(libraries) {
        let package = format!("oarsman-{name}");
        let direct = tree(&package, "1");
        assert_eq!(
            Vec::from_iter(direct.iter().filter(|other| other.starts_with("oarsman"))),
            Vec::from_iter(allowed),
            "{package}"
        );
        let all = tree(&package, "99");
        for heavy in ["kube-client", "hyper", "rustls", "backoff"] {
            assert_eq!(all.contains(heavy), name == "backend-kube", "{package} and {heavy}");
        }
        assert_eq!(all.contains("k8s-openapi"), name != "queue", "{package}");
    }
}
