//! Whether upstream's copy of a controller appears to be on. Nothing in the API says so directly.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use oarsman_core::internal::{Time, UPSTREAM_MANAGER};
use oarsman_core::{ApiError, Client, Clock, ResourceType};
use serde::Deserialize;

use crate::cli::Kind;

pub enum Rival {
    /// With the evidence.
    On(String),
    Off(String),
    Unknown,
}

pub async fn look_for(client: &Client, kind: Kind, namespace: &str) -> Result<Rival, ApiError> {
    // Where the control plane runs as pods, its flags settle the matter.
    let pods = client
        .list::<Pod>(&ResourceType::POD, "kube-system", Some("component=kube-controller-manager"))
        .await
        .unwrap_or_default();
    let is_on = |pod: &&Pod| {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let words = containers.flat_map(|container| container.command.iter().chain(&container.args).flatten());
        enables(&words.flat_map(|word| word.split_whitespace()).collect::<Vec<_>>(), &kind.name())
    };
    match pods.iter().find(is_on) {
        Some(pod) => {
            Ok(Rival::On(format!("the flags of pod {} leave it on", pod.metadata.name.as_deref().unwrap_or_default())))
        }
        None if !pods.is_empty() => Ok(Rival::Off("its flags turn it off".into())),
        None => by_last_writer(client, kind, namespace).await,
    }
}

/// As upstream reads `--controllers`: the first mention of a name decides, and otherwise `*` does.
fn enables(words: &[&str], name: &str) -> bool {
    let spaced = words.windows(2).filter(|pair| pair[0] == "--controllers").map(|pair| pair[1]);
    let values = words.iter().filter_map(|word| word.strip_prefix("--controllers=")).chain(spaced);
    let entries: Vec<_> = values.flat_map(|value| value.trim_matches(['"', '\'']).split(',')).collect();
    let mention = entries.iter().find(|entry| entry.trim_start_matches('-').trim_end_matches("-controller") == name);
    mention.map_or(entries.is_empty() || entries.contains(&"*"), |entry| !entry.starts_with('-'))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    creation_timestamp: Time,
    managed_fields: Vec<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    managed_by: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
    subresource: String,
    time: Time,
}

async fn by_last_writer(client: &Client, kind: Kind, namespace: &str) -> Result<Rival, ApiError> {
    let mut objects: Vec<Object> = client.list(&kind.resource(), namespace, None).await?;
    objects.retain(|object| object.spec.managed_by.as_ref().is_none_or(|name| name == "kubernetes.io/job-controller"));
    let last = |manager: &str| {
        let writes = objects
            .iter()
            .flat_map(|object| object.metadata.managed_fields.iter().map(move |writer| (writer, &object.metadata)));
        let writes = writes.filter(|(writer, _)| writer.manager == manager && writer.subresource == "status");
        writes.map(|(writer, meta)| (writer.time, format!("{}/{}", meta.namespace, meta.name))).max()
    };
    // An object that is new, or older than upstream's last write, may merely be waiting in its queue.
    let (theirs, overdue) = (last(UPSTREAM_MANAGER), Clock::system().time() - Duration::from_secs(30));
    let unanswered = objects.iter().map(|object| &object.metadata).find(|meta| {
        let silent =
            !meta.managed_fields.is_empty() && meta.managed_fields.iter().all(|writer| writer.subresource != "status");
        silent
            && meta.creation_timestamp < overdue
            && theirs.as_ref().is_none_or(|theirs| theirs.0 < meta.creation_timestamp)
    });
    Ok(match (theirs, last("oarsman"), unanswered) {
        (_, _, Some(meta)) => Rival::Off(format!("nothing has written the status of {}/{}", meta.namespace, meta.name)),
        (theirs, Some((time, object)), _) if theirs.as_ref().is_none_or(|theirs| theirs.0 < time) => {
            Rival::Off(format!("oarsman wrote the latest status, of {object}"))
        }
        (Some((time, object)), ..) => Rival::On(format!(
            "it wrote the latest status, of {object} at {time} (if you have turned it off since, create a {} and check again in 30 s)",
            kind.resource().kind()
        )),
        _ => Rival::Unknown,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_controllers_flag_is_read_as_upstream_reads_it() {
        for (flags, on) in [
            ("--leader-elect=true", true),
            ("--controllers=*,tokencleaner,-cronjob", true),
            ("--controllers=*,-job-controller", false),
            ("--controllers *,-job", false),
            ("--controllers=deployment", false),
            ("--controllers=job,-job", true),
        ] {
            assert_eq!(super::enables(&flags.split(' ').collect::<Vec<_>>(), "job"), on, "{flags}");
        }
    }
}
