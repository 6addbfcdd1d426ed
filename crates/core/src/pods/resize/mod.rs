//! Taking a pod to a revision that differs only in CPU and memory, without replacing it.
//!
//! A pod's size and its labels cannot change in one write. So a label first [marks](Names::is_marked) the pod with the revision
//! that it is going to, then it is resized, and once the kubelet has applied that, one write gives it the revision and takes
//! the mark away. A pod without the mark has the size of its revision, and whoever finds one with it can go on from there.
//! Each write is locked by the pod's version, so none lands late.

mod changes;
mod decode;
mod step;
pub(crate) mod unapplied;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use changes::Changes;
use step::Kind;
pub use step::{RevisionLabels, Step};
use unapplied::Unapplied;

use super::Pod;
use crate::api::{ApiError, Subresource};
use crate::controller::{Action, Difference, Event, Owner, Permission, Sent, SyncError};
use crate::object::{ResourceType, Str, Time};

const REVISION_LABEL: &str = "controller-revision-hash";
const LONGEST_DEFERRAL: Duration = Duration::from_secs(300);

/// What a controller calls the parts of a resize.
#[derive(Debug)]
pub struct Names {
    /// The annotation by which a workload opts in.
    pub option: &'static str,
    /// The label of the mark. Its value is what the pod's revision label is to become.
    pub mark: &'static str,
}

/// What a shadow calls it.
pub const DIFFERENCE: Difference = Difference::new(
    "resize-in-place",
    "a pod gets new CPU and memory without being replaced, as an annotation asks",
);

/// Why only a workload that never replaces a pod by itself is resized by an assistant.
pub const NEEDS_ON_DELETE: &str = "its controller would delete each pod first; oarsman only assists here, and for that the update strategy must be OnDelete";

/// Judges the pods of one owner in one sync. It knows a revision by the label that its pods have.
pub struct Resizer<'a> {
    names: &'static Names,
    /// The revision of the owner's template.
    update: &'a str,
    /// The `data` of each revision.
    revisions: BTreeMap<&'a str, &'a str>,
    permitted: Permitted,
    refusals: &'a Refusals,
    now: Time,
    /// By the two revisions.
    compared: RefCell<BTreeMap<[String; 2], Option<Arc<Changes>>>>,
}

/// Which resizes an owner wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permitted {
    /// None. Those under way are still brought to an end.
    Nothing,
    /// Those that restart no container.
    WithoutRestart,
    /// Any.
    Everything,
}

/// What a workload remembers of the resizes that it has sent.
#[derive(Default)]
pub struct Refusals {
    /// The revision that they were to.
    update: String,
    /// By a pod's UID, why it lacks the new size, if it does.
    reasons: BTreeMap<Str, String>,
}

/// How a pod gets to the update revision.
pub enum Way {
    /// In place, and this comes next.
    InPlace(Step),
    /// Only by being replaced. If a resize would have done, with what is in the way of that.
    Replacement(Option<String>),
}

impl Names {
    /// Whether a pod is between two revisions. It is not updated, whatever its revision's label says.
    pub fn is_marked(&self, pod: &Pod) -> bool {
        self.marked_revision(pod).is_some()
    }

    /// The revision that a marked pod is going to. It must be kept.
    pub fn marked_revision<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.meta.labels.get(self.mark)
    }

    /// Reads an owner's option. A value that is not understood adds a Warning.
    pub fn permitted_by<Spec, Status>(&self, owner: &Owner<Spec, Status>, warnings: &mut Vec<Event>) -> Permitted {
        let parse = |text: &str| text.parse().map_err(|_| format!("{text:?} is neither true nor false"));
        match owner.option(self.option, parse, warnings) {
            Some(true) => Permitted::Everything,
            _ => Permitted::Nothing,
        }
    }
}

/// What it takes to resize pods.
pub fn permission() -> Permission {
    Permission::on(ResourceType::POD, &["patch"])
        .part("resize")
        .assists_with(&["patch"])
}

impl<'a> Resizer<'a> {
    /// `revisions` has the label and the `data` of each, `update` among them.
    pub fn new(
        names: &'static Names,
        update: &'a str,
        revisions: impl IntoIterator<Item = (&'a str, &'a str)>,
        permitted: Permitted,
        refusals: &'a Refusals,
        now: Time,
    ) -> Self {
        Self {
            names,
            update,
            revisions: revisions.into_iter().collect(),
            permitted,
            refusals,
            now,
            compared: RefCell::default(),
        }
    }

    /// For an active pod that is not updated, and that the rollout may reach.
    pub fn way_of(&self, pod: &Arc<Pod>) -> Way {
        self.judge(pod, self.permitted)
    }

    /// For a pod that is to stay as it is, as below a partition: what it takes to end a resize that has begun.
    pub fn end_of(&self, pod: &Arc<Pod>) -> Option<Step> {
        match self.judge(pod, Permitted::Nothing) {
            Way::InPlace(step) => Some(step),
            Way::Replacement(_) => None,
        }
    }

    fn judge(&self, pod: &Arc<Pod>, permitted: Permitted) -> Way {
        let own = pod.meta.labels.get(REVISION_LABEL).unwrap_or_default();
        let step = |kind| {
            Way::InPlace(Step {
                names: self.names,
                pod: pod.clone(),
                kind,
            })
        };
        let relabel = |revision: &str, mark: Option<&str>| {
            step(Kind::Relabel {
                revision: (revision != own).then(|| revision.into()),
                mark: mark.map(Into::into),
            })
        };
        let Some(marked) = self.names.marked_revision(pod) else {
            return match self.changes_to_send(pod, own, permitted) {
                Ok(changes) => step(Kind::Mark(self.update.into(), changes)),
                Err(obstacle) => Way::Replacement(obstacle),
            };
        };
        let Some(changes) = self.compare(own, marked) else {
            return Way::Replacement(None);
        };
        let has_new_size = changes.are_in(pod);
        let of_its_size = if has_new_size { marked } else { own };
        if !has_new_size && changes.some_are_in(pod) {
            return Way::Replacement(Some("admission has changed the new size".into()));
        }
        if marked != self.update {
            // Until the kubelet has caught up, the pod keeps a mark, and with that its turn.
            let goes_on = pod.unapplied.is_some() && self.compare(of_its_size, self.update).is_some();
            return relabel(of_its_size, goes_on.then_some(self.update));
        }
        match (has_new_size, pod.unapplied.as_deref()) {
            (true, None) => relabel(marked, None),
            (true, Some(unapplied)) => match self.patience_with(unapplied) {
                Some(until) if until <= self.now => Way::Replacement(Some(unapplied.to_string())),
                until => step(Kind::Wait(unapplied.clone(), until)),
            },
            (false, unapplied) => match self.changes_to_send(pod, own, permitted) {
                Ok(changes) => step(Kind::Resize(changes)),
                Err(_) if unapplied.is_none() => relabel(own, None),
                Err(obstacle) => Way::Replacement(obstacle),
            },
        }
    }

    fn changes_to_send(&self, pod: &Pod, own: &str, permitted: Permitted) -> Result<Arc<Changes>, Option<String>> {
        if permitted == Permitted::Nothing {
            return Err(None);
        }
        let changes = self.compare(own, self.update).ok_or(None)?;
        if permitted == Permitted::WithoutRestart && changes.restart_a_container() {
            return Err(Some("a container's resizePolicy would restart it".into()));
        }
        match self.refusals.reasons.get(&pod.meta.uid) {
            Some(reason) if self.refusals.update == self.update => Err(Some(reason.clone())),
            _ => Ok(changes),
        }
    }

    /// When waiting for the kubelet ends, if ever.
    fn patience_with(&self, unapplied: &Unapplied) -> Option<Time> {
        match unapplied {
            Unapplied::InProgress(_) => None,
            Unapplied::Deferred { since, .. } => Some(*since + LONGEST_DEFERRAL),
            Unapplied::Infeasible(_) => Some(self.now),
        }
    }

    fn compare(&self, from: &str, to: &str) -> Option<Arc<Changes>> {
        let compare = || Changes::between(self.revisions.get(from)?, self.revisions.get(to)?).map(Arc::new);
        let mut compared = self.compared.borrow_mut();
        compared.entry([from.into(), to.into()]).or_insert_with(compare).clone()
    }
}

impl Refusals {
    /// Learns from the writes of a stage, and says whether the next plan would differ although no pod has changed.
    ///
    /// Only an answer that a new pod would not get too is a refusal. For any other, such as a quota's, the resize is retried.
    pub fn fold(&mut self, update: &str, sent: &mut [Sent]) -> bool {
        if self.update != update {
            *self = Self {
                update: update.into(),
                ..Self::default()
            };
        }
        let mut has_learned = false;
        for one in sent {
            let Some(pod) = one.write.object() else { continue };
            if one.write.subresource() != Some(Subresource::Resize) {
                if one.did(Action::Delete) {
                    self.reasons.remove(&pod.uid);
                }
                continue;
            }
            let reason = match &one.error {
                None => "admission has changed the new size".into(),
                Some(SyncError::Api(error)) if is_about_the_pod(error) => {
                    format!("the server refuses the new size ({error})")
                }
                Some(_) => continue,
            };
            one.error = None;
            self.reasons.insert(pod.uid.clone(), reason);
            has_learned = true;
        }
        has_learned
    }
}

/// Newer servers refuse at admission what an older kubelet would find infeasible.
fn is_about_the_pod(error: &ApiError) -> bool {
    match error {
        ApiError::Invalid(_) | ApiError::NotFound(_) => true,
        ApiError::Forbidden(status) => ["enough allocatable resources", "only supported on linux"]
            .iter()
            .any(|words| status.message.contains(words)),
        _ => false,
    }
}
