//! Whether upstream's copy of a controller appears to be on. Nothing in the API says so directly.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use oarsman_core::controller::UPSTREAM_MANAGER;
use oarsman_core::object::Time;
use oarsman_core::{ApiError, Client, Clock, ResourceType};
use serde::Deserialize;

use crate::kind::Kind;

pub enum Rival {
    /// With the evidence.
    On(String),
    Off(String),
    Unknown,
}

/// What the Lease says of oarsman's own controller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ours {
    Running,
    Absent,
}

/// The `--controllers` flag of each of upstream's pods, by pod name. There are none unless it runs as pods.
pub struct Flags(Vec<(String, Vec<String>)>);

impl Flags {
    pub async fn read(client: &Client) -> Self {
        let pods = client
            .list(
                &ResourceType::POD,
                "kube-system",
                Some("component=kube-controller-manager"),
            )
            .await;
        let flag = |pod: Pod| {
            let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            let words = containers.flat_map(|container| container.command.iter().chain(&container.args).flatten());
            let entries = entries(&words.flat_map(|word| word.split_whitespace()).collect::<Vec<_>>());
            (pod.metadata.name.unwrap_or_default(), entries)
        };
        Self(pods.unwrap_or_default().into_iter().map(flag).collect())
    }

    pub fn rival(&self, kind: Kind) -> Rival {
        match self.0.iter().find(|(_, entries)| enables(entries, kind)) {
            Some((pod, _)) => Rival::On(format!("the flags of pod {pod} leave it on")),
            None if self.0.is_empty() => Rival::Unknown,
            None => Rival::Off("its flags turn it off".into()),
        }
    }

    /// How to turn all of `kinds` off.
    pub fn advice(&self, kinds: &[Kind]) -> String {
        let on = self
            .0
            .iter()
            .map(|pod| &pod.1)
            .find(|entries| kinds.iter().any(|kind| enables(entries, *kind)));
        let mut entries = on.cloned().unwrap_or(vec!["*".into()]);
        entries.retain(|entry| !kinds.iter().any(|kind| mentions(entry, *kind)));
        entries.extend(kinds.iter().map(|kind| format!("-{}-controller", kind.name())));
        let keep = if on.is_some() {
            ""
        } else {
            ", keeping any other entries that it has"
        };
        format!(
            "give every kube-controller-manager --controllers={}{keep}",
            entries.join(",")
        )
    }
}

fn entries(words: &[&str]) -> Vec<String> {
    let spaced = words
        .windows(2)
        .filter(|pair| pair[0] == "--controllers")
        .map(|pair| pair[1]);
    let values = words
        .iter()
        .filter_map(|word| word.strip_prefix("--controllers="))
        .chain(spaced);
    let entries: Vec<_> = values
        .flat_map(|value| value.trim_matches(['"', '\'']).split(','))
        .map(Into::into)
        .collect();
    if entries.is_empty() { vec!["*".into()] } else { entries }
}

fn mentions(entry: &str, kind: Kind) -> bool {
    entry.trim_start_matches('-').trim_end_matches("-controller") == kind.name()
}

/// As upstream reads its flag: the first mention of a name decides, and otherwise `*` does.
fn enables(entries: &[String], kind: Kind) -> bool {
    let mention = entries.iter().find(|entry| mentions(entry, kind));
    mention.map_or(entries.iter().any(|entry| entry == "*"), |entry| {
        !entry.starts_with('-')
    })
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

pub async fn by_last_writer(client: &Client, kind: Kind, namespace: &str, ours: Ours) -> Result<Rival, ApiError> {
    let mut objects: Vec<Object> = client.list(&kind.resource(), namespace, None).await?;
    objects.retain(|object| {
        object
            .spec
            .managed_by
            .as_ref()
            .is_none_or(|name| name == "kubernetes.io/job-controller")
    });
    let last = |manager: &str| {
        let writes = objects.iter().flat_map(|object| {
            object
                .metadata
                .managed_fields
                .iter()
                .map(move |writer| (writer, &object.metadata))
        });
        let writes = writes.filter(|(writer, _)| writer.manager == manager && writer.subresource == "status");
        writes
            .map(|(writer, meta)| (writer.time, format!("{}/{}", meta.namespace, meta.name)))
            .max()
    };
    // An object that is new, or older than upstream's last write, may merely be waiting in its queue.
    let theirs = last(UPSTREAM_MANAGER);
    let overdue = Clock::system().time() - Duration::from_secs(30);
    let unanswered = objects.iter().map(|object| &object.metadata).find(|meta| {
        let silent =
            !meta.managed_fields.is_empty() && meta.managed_fields.iter().all(|writer| writer.subresource != "status");
        silent
            && meta.creation_timestamp < overdue
            && theirs.as_ref().is_none_or(|theirs| theirs.0 < meta.creation_timestamp)
    });
    Ok(match (theirs, last("oarsman"), unanswered) {
        (_, _, Some(meta)) => Rival::Off(format!(
            "nothing has written the status of {}/{}",
            meta.namespace, meta.name
        )),
        (theirs, Some((time, object)), _) if theirs.as_ref().is_none_or(|theirs| theirs.0 < time) => {
            match ours {
                Ours::Running => Rival::Off(format!("oarsman wrote the latest status, of {object}")),
                // Upstream may have taken over since: it writes nothing to what is settled.
                Ours::Absent => Rival::Unknown,
            }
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
    use super::*;

    fn flags(text: &str) -> Flags {
        Flags(vec![("kcm".into(), entries(&text.split(' ').collect::<Vec<_>>()))])
    }

    #[test]
    fn the_advice_keeps_the_entries_that_are_there() {
        let advice = flags("--controllers=*,job,tokencleaner").advice(&[Kind::Job, Kind::Replicaset]);
        assert!(
            advice.ends_with("--controllers=*,tokencleaner,-job-controller,-replicaset-controller"),
            "{advice}"
        );
    }

    #[test]
    fn the_controllers_flag_is_read_as_upstream_reads_it() {
        for (text, on) in [
            ("--leader-elect=true", true),
            ("--controllers=*,tokencleaner,-cronjob", true),
            ("--controllers=*,-job-controller", false),
            ("--controllers *,-job", false),
            ("--controllers=deployment", false),
            ("--controllers=job,-job", true),
        ] {
            assert_eq!(matches!(flags(text).rival(Kind::Job), Rival::On(_)), on, "{text}");
        }
    }
}
