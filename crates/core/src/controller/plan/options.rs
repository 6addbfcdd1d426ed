//! Opt-in annotations on an owner: reading them, and noticing those that will have no effect.

use super::event::Event;
use super::owner::{Overrides, Owner};
use crate::controller::runtime::explanation::Setting;
use crate::controller::runtime::forecast::Difference;
use crate::object::Template;

pub(crate) const OPT_IN: Difference =
    Difference::new("opt-in", "an annotation of the workload asks for what upstream lacks");

const OFF: &str = "off";
/// An annotation this few edits away from an option was meant to be that.
const LIKELY_TYPO: usize = 3;

impl<Spec, Status> Owner<Spec, Status> {
    /// Reads an opt-in annotation, which may be inherited. One that is `off` reads as absent. So does one that `parse`
    /// refuses, which adds a Warning to `events`.
    pub fn option<T>(&self, name: &str, parse: fn(&str) -> Result<T, String>, events: &mut Vec<Event>) -> Option<T> {
        let option = self.setting(name)?;
        match parse(&option.value) {
            Ok(value) => Some(value),
            Err(why) => {
                let message = format!("Ignoring the annotation {}: {why}", option.title());
                events.push(Event::warning_once("InvalidAnnotation", message).assists());
                None
            }
        }
    }

    /// Whether [`option`](Self::option) would have a value to parse.
    pub fn has_option(&self, name: &str) -> bool {
        self.setting(name).is_some()
    }

    /// Those of the `known` options that it has.
    pub(crate) fn settings_among(&self, known: &[&str]) -> Vec<Setting> {
        let own = self.annotations.iter().map(|(name, _)| name);
        let own = own.filter(|name| known.iter().any(|option| is_option(name, option)));
        let others = known
            .iter()
            .copied()
            .filter(|name| self.annotations.get(name).is_none());
        own.chain(others).filter_map(|name| self.setting(name)).collect()
    }

    pub(crate) fn set_overrides(&self, overrides: Overrides) {
        let is_empty = overrides.inherited.is_empty() && overrides.withheld.is_empty();
        *self.overrides.lock() = (!is_empty).then(|| overrides.into());
    }

    fn setting(&self, name: &str) -> Option<Setting> {
        let overrides = self.overrides.lock().clone();
        let overrides = overrides.as_deref();
        if overrides.is_some_and(|overrides| overrides.withheld.iter().any(|other| other == name)) {
            return None;
        }
        let inherited = overrides.and_then(|overrides| overrides.inherited.iter().find(|one| one.name == name));
        let from = inherited.map(|one| one.from.clone());
        let value = inherited.map(|one| &*one.value).or(self.annotations.get(name))?;
        let value = value.trim();
        (!value.eq_ignore_ascii_case(OFF)).then(|| Setting {
            name: name.into(),
            value: value.into(),
            from,
            is_assisted: false,
        })
    }

    /// A sentence for each annotation that resembles one of the `known` options and is none, or is on the template.
    pub(crate) fn misplaced_options(&self, known: &[&str], template: &Template) -> Vec<String> {
        let mut complaints = Vec::new();
        for (name, _) in self.annotations.iter() {
            if known.iter().any(|option| is_option(name, option)) {
                continue;
            }
            if let Some(option) = meant_by(name, known) {
                complaints.push(format!("The annotation {name} has no effect; did you mean {option}"));
            } else if shares_a_prefix(name, known) {
                let options = known.join(", ");
                complaints.push(format!(
                    "The annotation {name} has no effect; this kind takes {options}"
                ));
            }
        }
        for name in template.annotations().keys() {
            if let Some(option) = meant_by(name, known) {
                complaints.push(format!(
                    "The annotation {name} has no effect on the template; put {option} in the workload's own metadata"
                ));
            } else if shares_a_prefix(name, known) {
                complaints.push(format!("The annotation {name} has no effect on the template"));
            }
        }
        complaints
    }
}

/// Whether an annotation of this name is this option. One that ends in a word such as `<template>` takes any text there.
pub fn is_option(name: &str, option: &str) -> bool {
    option
        .split_once('<')
        .map_or(name == option, |(stem, _)| name.starts_with(stem))
}

/// The option that `name` is, or is closest to.
fn meant_by<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |option: &str| {
        let (option, name) = match option.split_once(".<") {
            Some((stem, _)) => (stem, name.rsplit_once('.').map_or(&*name, |(stem, _)| stem)),
            None => (option, &*name),
        };
        let (prefix, word) = option.split_once('/').unwrap_or(("", option));
        // Such as the bare word, or a prefix with a domain added.
        let has_other_prefix = name == word || name.starts_with(prefix) && name.ends_with(&format!("/{word}"));
        if has_other_prefix {
            0
        } else {
            strsim::osa_distance(name, option)
        }
    };
    let closest = known.iter().copied().min_by_key(|option| distance(option))?;
    (distance(closest) <= LIKELY_TYPO).then_some(closest)
}

fn shares_a_prefix(name: &str, known: &[&str]) -> bool {
    let Some((prefix, _)) = name.split_once('/') else {
        return false;
    };
    let stem = prefix.split('.').next().unwrap_or_default();
    let mut prefixes = known.iter().filter_map(|option| option.split_once('/'));
    prefixes.any(|(own, _)| own == prefix || own == stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: &[&str] = &["acme/grace-period", "acme/grace-max"];

    #[test]
    fn typos_lead_to_the_option_and_other_tools_annotations_do_not() {
        for name in [
            "acme/grace-peroid",
            "acne/grace_period",
            "acme.io/grace-period",
            "acme/gracePeriod",
            "grace-period",
        ] {
            assert_eq!(meant_by(name, KNOWN), Some("acme/grace-period"), "{name}");
        }
        for name in ["example.com/grace-period", "acme/colour", ""] {
            assert_eq!(meant_by(name, KNOWN), None, "{name}");
        }
        assert!(shares_a_prefix("acme/colour", KNOWN) && !shares_a_prefix("example.com/colour", KNOWN));
    }
}
