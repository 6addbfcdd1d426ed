//! What a controller tells the damper about its pods.

use std::ops::Range;

use crate::pods::pod::Pod;

/// What an owner wants its pods for.
pub trait Goal: Sync {
    /// A fingerprint of what new pods are made from. When it changes, the damper starts afresh.
    fn recipe(&self) -> u64;

    /// What a pod that was made for the owner does for it.
    fn worth(&self, pod: &Pod) -> Worth;

    /// How one pod takes the place of another.
    fn places(&self) -> Places {
        Places::Interchangeable
    }

    /// The pod's place, if places are [numbered](Places::Numbered).
    fn place_of(&self, _pod: &Pod) -> Option<u32> {
        None
    }
}

/// What a pod does for its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Worth {
    /// It counts, for now.
    Counts,
    /// It has ended in a way that the owner accounts for, such as a success, or a failure that has its own back-off.
    Done,
    /// It has ended or is being deleted, and another must take its place.
    Lost,
    /// It will never count. The words follow its name in a sentence, such as `lacks a valid index`.
    Nothing(&'static str),
}

/// How an owner's pods take each other's place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Places {
    /// Any pod replaces any other. Rejected pods are weighed against accepted ones.
    Interchangeable,
    /// The same, but the owner has a back-off of its own for failed pods.
    WithOwnBackOff,
    /// Each of these places has one pod, and waits by itself.
    Numbered(Range<u32>),
}

impl Worth {
    /// Of a pod that the owner's selector does not match.
    pub const UNSELECTED: Self = Self::Nothing("lacks labels that the selector needs");
}
