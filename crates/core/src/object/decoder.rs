//! Turns metadata into its slim form. A cache has one decoder, so that its objects share what they have in common.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use super::meta::{Finalizers, Labels, Meta, OwnerRef, Str, Version};
use super::raw_meta::RawMeta;
use super::resource::ObjectKey;
use super::size::ContainerSize;

/// Decodes metadata, and hands out one shared copy of equal values.
#[derive(Default)]
pub struct Decoder {
    kept_annotations: Vec<&'static str>,
    strings: Pool<str>,
    lists: Pool<[Str]>,
    maps: Pool<[(Str, Str)]>,
    owners: Pool<OwnerRef>,
    sizes: Pool<[ContainerSize]>,
}

impl Decoder {
    /// A decoder under which a type that drops annotations to save memory, as a pod does, keeps these.
    pub fn keeping_annotations(names: &[&'static str]) -> Self {
        Self {
            kept_annotations: names.to_vec(),
            ..Self::default()
        }
    }

    /// The metadata of a whole object in JSON.
    pub fn meta(&mut self, json: &[u8]) -> Result<Meta, serde_json::Error> {
        Ok(self.slim(&RawMeta::of(json)?))
    }

    /// A shared copy of a map.
    pub fn labels<'a>(&mut self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
        let pairs: Vec<_> = pairs
            .into_iter()
            .map(|(key, value)| (self.str(key), self.str(value)))
            .collect();
        Labels(self.maps.share(&pairs, || pairs.as_slice().into()))
    }

    /// A shared copy of a list of finalizers.
    pub fn finalizers<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Finalizers {
        let names: Vec<_> = names.into_iter().map(|name| self.str(name)).collect();
        Finalizers(self.lists.share(&names, || names.as_slice().into()))
    }

    pub(crate) fn str(&mut self, text: &str) -> Str {
        self.strings.share(text, || text.into())
    }

    pub(crate) fn sizes(&mut self, sizes: &[ContainerSize]) -> Arc<[ContainerSize]> {
        self.sizes.share(sizes, || sizes.into())
    }

    pub(crate) fn slim(&mut self, raw: &RawMeta) -> Meta {
        let controller = raw.owner_references.iter().find(|owner| owner.is_controller());
        Meta {
            key: ObjectKey::new(self.str(&raw.namespace), &*raw.name),
            uid: Str::from(&*raw.uid),
            version: Version::parse(&raw.resource_version),
            generation: raw.generation,
            created: raw.creation_timestamp.unwrap_or_default(),
            deleted: raw.deletion_timestamp,
            labels: self.labels(raw.labels.iter()),
            controller: controller.map(|owner| self.owners.share(owner, || owner.clone().into())),
            finalizers: self.finalizers(raw.finalizers.iter().map(|name| &**name)),
        }
    }

    pub(crate) fn kept_annotations(&mut self, raw: &RawMeta) -> Labels {
        let kept: Vec<_> = raw
            .annotations
            .iter()
            .filter(|(name, _)| self.kept_annotations.contains(name))
            .collect();
        self.labels(kept)
    }
}

struct Pool<T: ?Sized>(HashSet<Arc<T>>);

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    fn share(&mut self, value: &T, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        if let Some(shared) = self.0.get(value) {
            return shared.clone();
        }
        // Unused values go whenever the table would otherwise grow; the headroom keeps that amortised.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|shared| Arc::strong_count(shared) > 1);
            self.0.reserve(self.0.len() / 4);
        }
        let shared = make();
        self.0.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_are_shared_and_unused_ones_are_let_go() {
        let mut decoder = Decoder::default();
        let kept = decoder.str("kept");
        for number in 0..10_000 {
            decoder.str(&number.to_string());
        }
        assert!(Arc::ptr_eq(&kept, &decoder.str("kept")));
        assert!(decoder.strings.0.len() < 10);
    }
}
