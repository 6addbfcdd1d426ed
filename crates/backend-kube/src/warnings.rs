//! The server's `Warning` headers, such as those of Pod Security admission. Each is logged once.

use http::HeaderMap;
use http::header::{HeaderValue, WARNING};
use lru::LruCache;
use parking_lot::Mutex;
use tracing::warn;

const REMEMBERED: usize = 4096;

pub(crate) struct Warnings(Mutex<LruCache<Box<[u8]>, ()>>);

impl Warnings {
    pub fn new() -> Self {
        // Unbounded at first, so that no memory is reserved for warnings that never come.
        Self(Mutex::new(LruCache::unbounded()))
    }

    pub fn log_new(&self, headers: &HeaderMap) {
        for header in headers.get_all(WARNING) {
            let mut seen = self.0.lock();
            if seen.put(header.as_bytes().into(), ()).is_none() {
                warn!(warning = text_of(header), "the API server warns");
            }
            if seen.len() > REMEMBERED {
                seen.pop_lru();
            }
        }
    }
}

/// The header is `299 - "text"`.
fn text_of(header: &HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header
        .strip_prefix("299 - ")
        .and_then(|quoted| serde_json::from_str(quoted).ok());
    quoted.unwrap_or_else(|| header.into_owned())
}
