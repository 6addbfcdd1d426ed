//! From the bytes of a watch to its events.

use bytes::{Bytes, BytesMut};
use oarsman_core::{ApiError, Status, WatchEvent, WatchEventKind};
use serde::Deserialize;
use serde_json::value::RawValue;

/// Far above what etcd stores, so only a broken peer gets here.
const LONGEST_LINE: usize = 64 << 20;

/// Collects chunks and hands out one event for each line.
#[derive(Default)]
pub(crate) struct Lines {
    /// The start of a line whose end has not come yet.
    partial: BytesMut,
    chunk: Bytes,
}

impl Lines {
    /// Call only after `next` has returned `None`.
    pub fn feed(&mut self, chunk: Bytes) {
        self.chunk = chunk;
    }

    pub fn next(&mut self) -> Option<Result<WatchEvent, ApiError>> {
        loop {
            let Some(end) = memchr::memchr(b'\n', &self.chunk) else {
                self.partial.extend_from_slice(&std::mem::take(&mut self.chunk));
                return (self.partial.len() > LONGEST_LINE)
                    .then(|| Err(ApiError::Undecodable("an endless watch event".into())));
            };
            let mut line = self.chunk.split_to(end + 1);
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(&line);
                line = self.partial.split().freeze();
            }
            if !line.trim_ascii().is_empty() {
                return Some(event(&line));
            }
        }
    }
}

fn event(line: &Bytes) -> Result<WatchEvent, ApiError> {
    // The server always frames changes this way, which saves scanning each object twice.
    for (prefix, kind) in [
        (&br#"{"type":"MODIFIED","object":"#[..], WatchEventKind::Modified),
        (br#"{"type":"ADDED","object":"#, WatchEventKind::Added),
    ] {
        if let Some(object) = line.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(b"}\n")) {
            return Ok(WatchEvent { kind, object: line.slice_ref(object) });
        }
    }
    #[derive(Deserialize)]
    struct Frame<'a> {
        r#type: &'a RawValue,
        #[serde(borrow)]
        object: &'a RawValue,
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

    #[test]
    fn events_are_found_however_the_bytes_are_cut() {
        let text = concat!(
            "{\"type\":\"ADDED\",\"object\":{\"a\":1}}\n\n",
            "{\"object\": {\"b\":2}, \"type\": \"DELETED\"}\r\n",
            "{\"type\":\"ERROR\",\"object\":{\"code\":410,\"reason\":\"Expired\",\"message\":\"old\"}}\n",
        );
        for size in 1..text.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                lines.feed(Bytes::from_static(chunk));
                seen.extend(
                    std::iter::from_fn(|| lines.next()).map(|event| event.map(|event| (event.kind, event.object))),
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
}
