//! Objects and pages as the server sent them: JSON, or protobuf for the types that asked for it.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::cached::Cached;
use crate::api::{ApiError, Page, PageMeta};
use crate::object::protobuf::{Message, message};
use crate::object::{Decoder, Meta, RawMeta};

/// Reads one object as a cache would, from a reply or a watch event in either encoding.
pub fn decode<T: Cached>(bytes: &[u8], decoder: &mut Decoder) -> Result<T, ApiError> {
    Encoded::of(bytes)?.decode(decoder)
}

#[derive(Clone, Copy)]
pub(super) enum Encoded<'a> {
    Json(&'a [u8]),
    Protobuf(Message<'a>),
}

#[derive(Default)]
struct List<'a> {
    metadata: PageMeta,
    items: Vec<Message<'a>>,
}

message!(List<'a> { 1 metadata, 2 items });
message!(PageMeta { 2 resource_version, 3 r#continue });

impl<'a> Encoded<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self, ApiError> {
        Ok(Message::unwrap_object(bytes)
            .transpose()?
            .map_or(Self::Json(bytes), Self::Protobuf))
    }

    pub fn decode<T: Cached>(self, decoder: &mut Decoder) -> Result<T, ApiError> {
        Ok(match self {
            Self::Json(json) => T::decode(json, decoder)?,
            Self::Protobuf(message) => T::decode_protobuf(message.0, decoder)?,
        })
    }

    pub(super) fn meta(self, decoder: &mut Decoder) -> Result<Meta, ApiError> {
        let raw = match self {
            Self::Json(json) => RawMeta::of(json)?,
            Self::Protobuf(message) => RawMeta::of_message(message)?,
        };
        Ok(decoder.slim(&raw))
    }

    pub(super) fn page(self) -> Result<(PageMeta, Vec<Self>), ApiError> {
        match self {
            Self::Json(json) => {
                let Page::<&RawValue> { metadata, items } = serde_json::from_slice(json)?;
                Ok((
                    metadata,
                    items
                        .into_iter()
                        .flatten()
                        .map(|item| Self::Json(item.get().as_bytes()))
                        .collect(),
                ))
            }
            Self::Protobuf(message) => {
                let List { metadata, items } = message.read()?;
                Ok((metadata, items.into_iter().map(Self::Protobuf).collect()))
            }
        }
    }

    /// Reads a page's token without passing over the items, if the metadata comes before them, as it normally does.
    pub(super) fn continue_token(self) -> Option<String> {
        let json = match self {
            Self::Json(json) => json,
            Self::Protobuf(message) => return message.part(1).ok()?.read::<PageMeta>().ok()?.next_token(),
        };
        let find = |field: &[u8]| {
            json.windows(field.len())
                .take(1024)
                .position(|window| window == field)
                .map(|at| at + field.len())
        };
        let start = find(br#""metadata":"#).filter(|start| find(br#""items":"#).is_none_or(|items| *start < items))?;
        PageMeta::deserialize(&mut serde_json::Deserializer::from_slice(&json[start..]))
            .ok()?
            .next_token()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Version;
    use crate::pods::Pod;

    /// A length-delimited field of under 128 bytes.
    fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
        let body = parts.concat();
        [&[number << 3 | 2, body.len() as u8], &body[..]].concat()
    }

    fn object(parts: &[&[u8]]) -> Vec<u8> {
        [&b"k8s\0"[..], &field(2, parts)].concat()
    }

    #[test]
    fn a_protobuf_page_gives_its_pods_and_the_token_of_the_next() {
        let pod = |name: &[u8]| field(2, &[&field(1, &[&field(1, &[name]), &field(3, &[b"ns"])])]);
        // The server writes the last page's token as an empty string.
        for (token, expected) in [(&b"more"[..], Some("more".to_owned())), (b"", None)] {
            let metadata = field(1, &[&field(1, &[]), &field(2, &[b"42"]), &field(3, &[token])]);
            let bytes = object(&[&metadata, &pod(b"a"), &pod(b"b")]);
            let page = Encoded::of(&bytes).unwrap();
            let (metadata, items) = page.page().unwrap();
            let key = |item: &Encoded| {
                item.decode::<Pod>(&mut Decoder::default())
                    .unwrap()
                    .meta()
                    .key
                    .to_string()
            };
            assert_eq!(items.iter().map(key).collect::<Vec<_>>(), ["ns/a", "ns/b"]);
            assert_eq!(metadata.resource_version, "42");
            assert_eq!(
                (page.continue_token(), metadata.next_token()),
                (expected.clone(), expected)
            );
        }
    }

    #[test]
    fn a_protobuf_bookmark_gives_its_version() {
        let bytes = object(&[&field(1, &[&field(1, &[]), &field(6, &[b"77"]), &field(8, &[])])]);
        let meta = Encoded::of(&bytes).unwrap().meta(&mut Decoder::default()).unwrap();
        assert_eq!(meta.version, Version::parse("77"));
    }
}
