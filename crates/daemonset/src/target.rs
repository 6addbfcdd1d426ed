//! Which pods are new. Their specs are never compared, and whatever upstream holds to be new is so here too.

use oarsman_core::pods::Pod;
use oarsman_core::pods::revisions::{History, Revision, normalised};

use crate::set::{DaemonSet, GENERATION_LABEL, HASH_LABEL, RESIZE, template_generation};

/// The labels by which a pod is new. Pods that have outlived an undo have only the hash, and those that have outlived an
/// upgrade of the server only the generation.
#[derive(Default, PartialEq)]
pub struct Target {
    /// For the pods that are yet to be made.
    pub hash: String,
    pub generation: Option<String>,
    /// Those of the revisions that have the template's very bytes.
    exact_hashes: Vec<String>,
    /// Those of the revisions that hold it in another form, which upstream does not recognise.
    other_hashes: Vec<String>,
}

impl Target {
    pub fn of(set: &DaemonSet, history: &History) -> Self {
        let update = &history.update;
        let mut target = Self {
            hash: update.name.rsplit('-').next().unwrap_or_default().into(),
            generation: template_generation(set).map(Into::into),
            ..Self::default()
        };
        let wanted = normalised(&update.data);
        for revision in &history.usable {
            let hash = hash_of(revision).to_owned();
            let is_chosen = revision.meta.name() == update.name;
            if is_chosen {
                target.hash.clone_from(&hash);
            }
            if revision.data == update.data {
                target.exact_hashes.push(hash);
            } else if is_chosen || normalised(&revision.data) == wanted {
                target.other_hashes.push(hash);
            }
        }
        target
    }

    pub fn is_new(&self, pod: &Pod) -> bool {
        let has_hash = pod.meta.labels.get(HASH_LABEL).is_some_and(|hash| self.has_hash(hash));
        (has_hash || self.has_generation(pod)) && !RESIZE.is_marked(pod)
    }

    /// Whether a revision with this hash holds the template.
    pub fn has_hash(&self, hash: &str) -> bool {
        self.hash == hash
            || self
                .exact_hashes
                .iter()
                .chain(&self.other_hashes)
                .any(|own| own == hash)
    }

    /// Whether it is new, and upstream would replace it unless it gets the generation.
    pub fn needs_generation(&self, pod: &Pod) -> bool {
        let hash = pod.meta.labels.get(HASH_LABEL);
        let lacks_it = self.generation.is_some() && !self.has_generation(pod) && !RESIZE.is_marked(pod);
        lacks_it && self.other_hashes.iter().any(|own| hash == Some(own))
    }

    fn has_generation(&self, pod: &Pod) -> bool {
        self.generation.is_some() && pod.meta.labels.get(GENERATION_LABEL) == self.generation.as_deref()
    }
}

/// Never computed anew, since upstream's is over a dump of Go's types.
pub fn hash_of(revision: &Revision) -> &str {
    revision.meta.labels.get(HASH_LABEL).unwrap_or(revision.meta.name())
}
