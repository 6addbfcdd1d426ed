//! The `--controllers` flag in the ConfigMap from which kubeadm writes upstream's manifest at each upgrade.

use std::collections::BTreeMap;

use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};
use oarsman_upstream::ControllersFlag;
use serde::Deserialize;

pub enum KubeadmConfig {
    /// The cluster is not kubeadm's.
    Absent,
    Forbidden,
    Unreadable(String),
    Flag(ControllersFlag),
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterConfiguration {
    controller_manager: Option<Component>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Component {
    extra_args: Option<Arguments>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Arguments {
    /// From `v1beta4` on.
    List(Vec<Argument>),
    Map {
        controllers: Option<String>,
    },
}

#[derive(Deserialize)]
struct Argument {
    name: String,
    /// Other flags may have been written as numbers or booleans.
    #[serde(default)]
    value: serde_json::Value,
}

impl KubeadmConfig {
    pub async fn read(client: &Client) -> Self {
        let config_maps = ResourceType::namespaced("v1", "ConfigMap", "configmaps");
        let key = ObjectKey::new("kube-system", "kubeadm-config");
        match client.get::<ConfigMap>(&config_maps, &key).await {
            Ok(found) => {
                let text = found.and_then(|mut config_map| config_map.data.remove("ClusterConfiguration"));
                text.map_or(Self::Absent, |text| Self::parse(&text))
            }
            Err(ApiError::Forbidden(_)) => Self::Forbidden,
            Err(error) => Self::Unreadable(error.to_string()),
        }
    }

    fn parse(text: &str) -> Self {
        let configuration: ClusterConfiguration = match serde_saphyr::from_str(text) {
            Ok(configuration) => configuration,
            Err(error) => return Self::Unreadable(error.to_string().lines().next().unwrap_or_default().into()),
        };
        let values: Vec<String> = match configuration.controller_manager.and_then(|manager| manager.extra_args) {
            Some(Arguments::List(list)) => {
                let named = list.iter().filter(|argument| argument.name == "controllers");
                named
                    .filter_map(|argument| argument.value.as_str().map(Into::into))
                    .collect()
            }
            Some(Arguments::Map { controllers }) => controllers.into_iter().collect(),
            None => Vec::new(),
        };
        if values.is_empty() {
            return Self::Flag(ControllersFlag::of("*,bootstrapsigner,tokencleaner"));
        }
        Self::Flag(ControllersFlag::of(&values.join(",")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_is_found_in_both_formats() {
        for (text, is_on) in [
            ("controllerManager: {}", true),
            ("controllerManager:\n", true),
            (
                "controllerManager:\n  extraArgs:\n  - {name: v, value: 2}\n  - name: controllers\n    value: '*,-job'",
                false,
            ),
            (
                "controllerManager:\n  extraArgs:\n    v: 2\n    controllers: '*,-job-controller'",
                false,
            ),
            ("apiServer:\n  extraArgs:\n    controllers: '*,-job'", true),
        ] {
            let KubeadmConfig::Flag(flag) = KubeadmConfig::parse(text) else {
                panic!("{text}")
            };
            assert_eq!(flag.enables("job"), is_on, "{text}");
        }
    }

    #[test]
    fn an_unquoted_star_is_reported() {
        let text = "controllerManager:\n  extraArgs:\n  - name: controllers\n    value: *,-job";
        assert!(matches!(KubeadmConfig::parse(text), KubeadmConfig::Unreadable(_)));
    }
}
