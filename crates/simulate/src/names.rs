//! The objects that files name, for commands that take `-f`.

use std::path::Path;

use oarsman_core::ObjectKey;

use crate::error::Error;
use crate::run::Named;
use crate::{files, helm, yaml};

/// The objects of Kubernetes' own groups in a file, a folder or standard input. `namespace` is for those that name none.
/// Helm's hooks are left out, since they are no part of a release.
pub fn objects_in(path: &Path, namespace: &str) -> Result<Vec<Named>, Error> {
    let mut found = Vec::new();
    for file in files::expand(path)? {
        let name = files::name_of(&file);
        let invalid = |(line, cause)| Error::Invalid {
            file: name.clone(),
            line,
            cause,
        };
        let documents = yaml::documents(&files::read(&file)?).map_err(invalid)?;
        for node in documents.into_iter().flat_map(yaml::Node::objects) {
            if let Some(line) = node.second_kind() {
                return Err(invalid((line, yaml::SECOND_KIND.into())));
            }
            let object = node.value();
            let text = |pointer| {
                object
                    .pointer(pointer)
                    .and_then(|value| value.as_str())
                    .filter(|text| !text.is_empty())
            };
            let is_custom = text("/apiVersion").is_some_and(|version| version.contains('.'));
            if is_custom || !object["metadata"]["annotations"][helm::HOOK].is_null() {
                continue;
            }
            let Some(kind) = text("/kind") else {
                return Err(invalid((node.line, yaml::NO_KIND.into())));
            };
            found.push(Named {
                kind: kind.into(),
                key: ObjectKey::new(
                    text("/metadata/namespace").unwrap_or(namespace),
                    text("/metadata/name").unwrap_or_default(),
                ),
            });
        }
    }
    Ok(found)
}
