//! Strings and maps of strings that borrow from the bytes being decoded, in JSON or protobuf.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::protobuf::{Field, Malformed, Merge, message};

/// A string borrowed from the reply unless it has escapes.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> Merge<'a> for Text<'a> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
        self.0.merge(field)
    }
}

/// A map of strings, borrowed.
#[derive(Default)]
pub(crate) struct Pairs<'a>(Vec<(Text<'a>, Text<'a>)>);

impl Pairs<'_> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl<'a> Merge<'a> for Pairs<'a> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
        #[derive(Default)]
        struct Entry<'a> {
            key: Text<'a>,
            value: Text<'a>,
        }
        message!(Entry<'a> { 1 key, 2 value });
        let Entry { key, value } = field.message()?.read()?;
        self.0.push((key, value));
        Ok(())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Pairs<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of strings")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Pairs)
            }
        }
        deserializer.deserialize_map(Collect)
    }
}
