//! Gives a plan's new children their [derived names](Names), and keeps the floor that stops a name from coming back.
//!
//! A child takes the lowest number, at or above the floor, whose name is free. Filling the holes is what makes a late
//! create collide. The floor rises only over names that were seen stored, and goes with a status write that is made anyway.
//! Places have a series each and share the floor, which therefore rises only while no place is being filled.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::owner_state::TermState;
use super::stages::Plan;
use super::write::Change;
use crate::cache::Watched;
use crate::object::{Meta, Names, ObjectKey, ResourceType, Str, Version};

/// Of the owner's interchangeable pods. Its label has the two numbers with a hyphen between them.
pub(crate) struct NameFloor {
    pub label: &'static str,
    number: u32,
    /// What it may rise to for the sake of places.
    for_places: u32,
    /// A cache of pods that has come this far has shown each name below the floor.
    pub version: Version,
    prefix: ObjectKey,
    names: Names,
    pub pods: Arc<dyn Watched>,
    /// By this sync.
    created: HashSet<Str>,
}

impl NameFloor {
    /// A label that cannot be read counts as none.
    pub fn of(owner: &Meta, label: &'static str, caches: &[Arc<dyn Watched>]) -> Option<Self> {
        let (number, version) = owner
            .labels
            .get(label)
            .and_then(|value| value.split_once('-'))
            .unwrap_or_default();
        let prefix = owner.key.sibling(format!("{}-", owner.name()));
        Some(Self {
            label,
            number: number.parse().unwrap_or(0),
            for_places: 0,
            version: Version::parse(version),
            names: Names::new(&owner.uid, prefix.name(), ""),
            prefix,
            pods: caches
                .iter()
                .find(|cache| *cache.resource() == ResourceType::POD)?
                .clone(),
            created: HashSet::new(),
        })
    }

    pub fn note_create(&mut self, asked: &ObjectKey, pod: &Meta) {
        self.created.insert(asked.name.clone());
        self.version = self.version.max(pod.version);
    }

    /// The label's new value, if the floor can rise.
    pub fn raised(&self) -> Option<String> {
        let is_stored = |name: String| self.created.contains(&*name) || self.pods.contains(&self.prefix.sibling(name));
        let number = (self.number..u32::MAX).find(|number| !is_stored(self.names.nth(*number)))?;
        let number = number.max(self.for_places);
        let version = if self.created.is_empty() {
            self.pods.last_change()
        } else {
            self.version.max(self.pods.last_change())
        };
        (number > self.number).then(|| format!("{number}-{version}"))
    }
}

/// Call it before the caches can change: a child that the plan has not seen must be collided with, never passed over.
pub(crate) fn name_children<S, D>(
    plan: &mut Plan<S, D>,
    owner: &Meta,
    floor: Option<&mut NameFloor>,
    term: &mut TermState,
    caches: &[Arc<dyn Watched>],
) {
    term.renamed
        .retain(|(_, stored)| caches.iter().any(|cache| cache.contains(stored)));
    let mut taken: HashSet<_> = term.renamed.iter().map(|(asked, _)| asked.clone()).collect();
    let mut next_numbers = HashMap::new();
    let mut fills_a_place = false;
    plan.for_each_write(|write| {
        let Change::CreateGenerated {
            kind,
            prefix,
            place,
            lowest,
            name,
            ..
        } = &mut write.change
        else {
            return;
        };
        let Some(cache) = caches.iter().find(|cache| cache.resource() == kind) else {
            return;
        };
        let own_floor = floor.as_ref().filter(|floor| floor.prefix == *prefix);
        let first = own_floor.map_or(0, |floor| floor.number).max(*lowest);
        let names = Names::new(&owner.uid, prefix.name(), place.as_deref().unwrap_or_default());
        let next: &mut u32 = next_numbers.entry((prefix.clone(), place.clone())).or_insert(first);
        while name.is_none() {
            let key = prefix.sibling(names.nth(*next));
            *next = next.wrapping_add(1);
            if !cache.contains(&key) && taken.insert(key.clone()) {
                *name = Some(key);
            }
        }
        if place.is_some() {
            fills_a_place = true;
            term.next_floor = term.next_floor.max(*next);
        }
    });
    if let Some(floor) = floor.filter(|_| !fills_a_place) {
        floor.for_places = term.next_floor;
    }
}
