//! What a controller tells the damper about its pods.

use crate::pods::pod::Pod;

/// What an owner wants its pods for. `P` names a place, such as an ordinal or a node, if its pods have [fixed](Places::Fixed) ones.
pub trait Goal<P = ()>: Sync {
    /// A fingerprint of what new pods are made from. When it changes, the damper starts afresh.
    fn template_hash(&self) -> u64;

    /// What a pod that was made for the owner does for it.
    fn contribution(&self, pod: &Pod) -> Contribution;

    /// How one pod takes the place of another.
    fn places(&self) -> Places {
        Places::Interchangeable
    }

    /// The pod's place, if places are fixed.
    fn place_of(&self, _pod: &Pod) -> Option<P> {
        None
    }

    /// Whether this fixed place should have a pod.
    fn wants(&self, _place: &P) -> bool {
        false
    }
}

/// What a pod does for its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contribution {
    /// It counts, for now.
    Counts,
    /// It has ended in a way that the owner accounts for, such as a success, or a failure that has its own back-off.
    Done,
    /// It has ended or is being deleted, and another must take its place.
    Lost,
    /// It will never count. The words follow its name in a sentence, such as `lacks a valid index`.
    Never(&'static str),
}

/// How an owner's pods take each other's place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Places {
    /// Any pod replaces any other. Rejected pods are weighed against accepted ones.
    Interchangeable,
    /// The same, but the owner has a back-off of its own for failed pods.
    WithOwnBackOff,
    /// Each place has one pod, and waits by itself.
    Fixed,
}

impl Contribution {
    /// Of a pod that the owner's selector does not match.
    pub const UNSELECTED: Self = Self::Never("lacks labels that the selector needs");
}
