//! A plan's writes in a form that is common to all controllers, each with whether upstream would make it too.
//!
//! `shadow` compares these with what upstream does, a controller that stands down looks in them for work that upstream
//! leaves undone, and `check` counts them.

use std::collections::BTreeMap;
use std::fmt;

use crate::object::{ResourceType, Time, plural};

/// What one sync would write. Adding a write again counts it twice.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// When the plan would change without any event.
    pub wake_at: Option<Time>,
    /// The pods that other controllers will create because of these writes.
    pub later_creates: usize,
    /// Likewise the running pods that they will delete.
    pub later_deletes: usize,
    /// The plan's writes.
    pub wanted: BTreeMap<WriteKey, Wanted>,
    /// Writes that would do as well as one that is wanted, such as deleting the other of two equal pods.
    pub accepted: Vec<WriteKey>,
    /// Writes that upstream may make now, and that the plan leaves out on purpose.
    pub forgone: Vec<(Action, &'static Difference)>,
}

/// How a plan wants a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wanted {
    /// How many such writes it has.
    pub times: usize,
    /// Whether upstream would make them too.
    pub upstream: Upstream,
}

/// What tells a write from others. Two controllers that make the same choice must describe it in the same words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteKey {
    /// What it does.
    pub action: Action,
    /// The kind of child, in lower case, or the field of the status.
    noun: String,
    /// Which child, or the field's value.
    detail: String,
}

/// What a [`WriteKey`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Action {
    /// Creates a child.
    Create,
    /// Deletes a child.
    Delete,
    /// Becomes an orphan's controller.
    Adopt,
    /// Stops being a child's controller.
    Release,
    /// Removes a finalizer from a child.
    RemoveFinalizer,
    /// Changes a child in some other way.
    Update,
    /// Asks what the server would make of a write.
    DryRun,
    /// Changes the owner itself.
    UpdateOwner,
    /// Sets a field of the owner's status.
    SetStatus,
    /// Records a [milestone](crate::controller::Workload::milestones) in the owner's status.
    Mark,
}

/// Whether kube-controller-manager would make a write too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upstream {
    /// It does so at once, even while its other writes are refused.
    Always,
    /// It tries to.
    Tries,
    /// It may leave it undone for good, by this difference.
    MayNot(&'static Difference),
}

/// A documented way in which a controller departs from upstream on purpose.
#[derive(Debug, PartialEq, Eq)]
pub struct Difference {
    /// In kebab-case. It stays.
    pub name: &'static str,
    /// What users get, in a sentence with no capital or full stop.
    pub gain: &'static str,
}

impl Action {
    /// In the present, and in the past.
    pub(crate) fn verb(self) -> (&'static str, &'static str) {
        match self {
            Self::Create => ("create", "created"),
            Self::Delete => ("delete", "deleted"),
            Self::Adopt => ("adopt", "adopted"),
            Self::Release => ("release", "released"),
            Self::RemoveFinalizer => ("remove the finalizer of", "removed the finalizer of"),
            Self::DryRun => ("try out", "tried out"),
            Self::Update | Self::UpdateOwner | Self::SetStatus | Self::Mark => ("update", "updated"),
        }
    }
}

impl Difference {
    /// A difference of this name and gain.
    pub const fn new(name: &'static str, gain: &'static str) -> Self {
        Self { name, gain }
    }
}

impl Forecast {
    /// Adds a write.
    pub fn add(&mut self, write: WriteKey, upstream: Upstream) {
        self.wanted.entry(write).or_insert(Wanted { times: 0, upstream }).times += 1;
    }

    /// Adds a write of a status field, unless it has the planned value already.
    pub fn add_status<T: PartialEq + fmt::Debug>(&mut self, field: &str, stored: T, planned: T, upstream: Upstream) {
        if stored != planned {
            let write = WriteKey {
                action: Action::SetStatus,
                noun: field.into(),
                detail: format!("{planned:?}"),
            };
            self.add(write, upstream);
        }
    }

    /// Adds the [milestones](crate::controller::Workload::milestones) that are planned and not yet stored.
    pub fn add_milestones(&mut self, stored: &[String], planned: &[String], upstream: Upstream) {
        for write in WriteKey::for_milestones(stored, planned) {
            self.add(write, upstream);
        }
    }

    /// Says that upstream may make writes of this sort now, which the plan leaves out on purpose.
    pub fn forgo(&mut self, action: Action, reason: &'static Difference) {
        self.forgone.push((action, reason));
    }

    /// Says that upstream may do anything at all now, and leave out any of the writes added so far.
    pub fn depart(&mut self, reason: &'static Difference) {
        for wanted in self.wanted.values_mut() {
            wanted.upstream = Upstream::MayNot(reason);
        }
        for action in [Action::Create, Action::Delete, Action::Mark] {
            self.forgo(action, reason);
        }
    }

    /// The same, for whatever no other difference accounts for.
    pub(crate) fn excuse(&mut self, reason: &'static Difference) {
        for wanted in self
            .wanted
            .values_mut()
            .filter(|wanted| wanted.upstream == Upstream::Tries)
        {
            wanted.upstream = Upstream::MayNot(reason);
        }
        for action in [Action::Create, Action::Delete, Action::Mark] {
            self.forgo(action, reason);
        }
    }

    /// How many children of this kind would have `action` done to them.
    pub fn count(&self, action: Action, kind: &ResourceType) -> usize {
        let noun = kind.kind().to_lowercase();
        let matching = self
            .wanted
            .iter()
            .filter(|(write, _)| write.action == action && write.noun == noun);
        matching.map(|(_, wanted)| wanted.times).sum()
    }
}

impl WriteKey {
    /// `which` is the child's name or, for a create, what tells it from others. It is empty if nothing does.
    pub fn to_child(action: Action, kind: &ResourceType, which: impl Into<String>) -> Self {
        Self {
            action,
            noun: kind.kind().to_lowercase(),
            detail: which.into(),
        }
    }

    pub(crate) fn for_milestones(before: &[String], after: &[String]) -> Vec<Self> {
        let reached = after.iter().filter(|milestone| !before.contains(milestone));
        reached
            .map(|milestone| Self {
                action: Action::Mark,
                noun: String::new(),
                detail: milestone.clone(),
            })
            .collect()
    }

    /// Such as `create 3 pods`, or `delete pod a`.
    pub fn in_words(&self, times: usize) -> String {
        let Self { action, noun, detail } = self;
        match action {
            Action::SetStatus => return format!("set status.{noun} to {detail}"),
            Action::Mark => return format!("record {detail}"),
            _ => {}
        }
        let (verb, _) = action.verb();
        if detail.is_empty() {
            format!("{verb} {}", plural(times, noun))
        } else {
            format!("{verb} {noun} {detail}")
        }
    }
}
