//! From the bytes of a watch to its events.

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use oarsman_core::{ApiError, Status, WatchEvent, WatchEventKind};
use serde::Deserialize;
use serde_json::value::RawValue;

/// Far above what etcd stores, so only a broken peer gets here.
const LONGEST_EVENT: usize = 64 << 20;
const LENGTH_BYTES: usize = 4;

/// Collects chunks and hands out the events in them.
pub(crate) struct Events {
    framing: Framing,
    /// The start of an event whose end has not come yet.
    partial: BytesMut,
    chunk: Bytes,
}

#[derive(Clone, Copy)]
enum Framing {
    /// JSON, an event on each line.
    Lines,
    /// Protobuf, each event after its length.
    Lengths,
}

impl Events {
    pub fn new(headers: &HeaderMap) -> Self {
        let framing = match headers.get(CONTENT_TYPE) {
            Some(kind) if kind.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf") => Framing::Lengths,
            _ => Framing::Lines,
        };
        Self {
            framing,
            partial: BytesMut::new(),
            chunk: Bytes::new(),
        }
    }

    /// Call only after `next` has returned `None`.
    pub fn feed(&mut self, chunk: Bytes) {
        self.chunk = chunk;
    }

    pub fn next(&mut self) -> Option<Result<WatchEvent, ApiError>> {
        loop {
            let Some(end) = self.end_in_chunk() else {
                self.partial.extend_from_slice(&std::mem::take(&mut self.chunk));
                return (self.partial.len() > LONGEST_EVENT)
                    .then(|| Err(ApiError::Undecodable("an endless watch event".into())));
            };
            let mut frame = self.chunk.split_to(end);
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(&frame);
                frame = self.partial.split().freeze();
            }
            match self.framing {
                Framing::Lengths => return Some(WatchEvent::from_protobuf(&frame.split_off(LENGTH_BYTES))),
                Framing::Lines if frame.trim_ascii().is_empty() => {}
                Framing::Lines => return Some(json_event(&frame)),
            }
        }
    }

    fn end_in_chunk(&self) -> Option<usize> {
        match self.framing {
            Framing::Lines => memchr::memchr(b'\n', &self.chunk).map(|at| at + 1),
            Framing::Lengths => {
                let mut bytes = self.partial.iter().chain(self.chunk.iter());
                let length = (0..LENGTH_BYTES)
                    .try_fold(0, |length: usize, _| Some(length << 8 | usize::from(*bytes.next()?)))?;
                length
                    .checked_add(LENGTH_BYTES)?
                    .checked_sub(self.partial.len())
                    .filter(|end| *end <= self.chunk.len())
            }
        }
    }
}

#[derive(Deserialize)]
struct Frame<'a> {
    r#type: &'a RawValue,
    #[serde(borrow)]
    object: &'a RawValue,
}

fn json_event(line: &Bytes) -> Result<WatchEvent, ApiError> {
    // The server always frames changes this way, which saves scanning each object twice.
    for (prefix, kind) in [
        (&br#"{"type":"MODIFIED","object":"#[..], WatchEventKind::Modified),
        (br#"{"type":"ADDED","object":"#, WatchEventKind::Added),
    ] {
        if let Some(object) = line.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(b"}\n")) {
            return Ok(WatchEvent {
                kind,
                object: line.slice_ref(object),
            });
        }
    }
    let frame: Frame = serde_json::from_slice(line)?;
    let object = line.slice_ref(frame.object.get().as_bytes());
    match serde_json::from_str(frame.r#type.get()) {
        Ok(kind) => Ok(WatchEvent { kind, object }),
        Err(_) => Err(Status::from_json(500, &object).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(content_type: &'static str, bytes: &'static [u8]) {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, http::HeaderValue::from_static(content_type))]);
        for size in 1..bytes.len() {
            let mut events = Events::new(&headers);
            let mut seen = Vec::new();
            for chunk in bytes.chunks(size) {
                events.feed(Bytes::from_static(chunk));
                seen.extend(
                    std::iter::from_fn(|| events.next()).map(|event| event.map(|event| (event.kind, event.object))),
                );
            }
            let expected = [
                Ok((WatchEventKind::Added, "{\"a\":1}".into())),
                Ok((WatchEventKind::Deleted, "{\"b\":2}".into())),
                Err(ApiError::new(410, "Expired", "old")),
            ];
            assert_eq!(seen, expected);
        }
    }

    #[test]
    fn json_events_are_found_however_the_bytes_are_cut() {
        let text = concat!(
            "{\"type\":\"ADDED\",\"object\":{\"a\":1}}\n\n",
            "{\"object\": {\"b\":2}, \"type\": \"DELETED\"}\r\n",
            "{\"type\":\"ERROR\",\"object\":{\"code\":410,\"reason\":\"Expired\",\"message\":\"old\"}}\n",
        );
        check("application/json", text.as_bytes());
    }

    #[test]
    fn protobuf_events_are_found_however_the_bytes_are_cut() {
        let bytes = b"\0\0\0\x12\x0a\x05ADDED\x12\x09\x0a\x07{\"a\":1}\
            \0\0\0\x14\x0a\x07DELETED\x12\x09\x0a\x07{\"b\":2}\
            \0\0\0\x22\x0a\x05ERROR\x12\x19\x0a\x17k8s\0\x12\x11\x1a\x03old\x22\x07Expired\x30\x9a\x03";
        check("application/vnd.kubernetes.protobuf;stream=watch", bytes);
    }
}
