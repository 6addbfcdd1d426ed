//! From paths to the text of each file.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::Error;

const LARGEST_FILE: u64 = 16 << 20;
const DEEPEST_FOLDER: usize = 16;
const STANDARD_INPUT: &str = "-";

/// A folder stands for the YAML and JSON files below it, in the order of their names.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut found = Vec::new();
    expand_into(path, 0, &mut found)?;
    Ok(found)
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "(standard input)".into()
    } else {
        path.display().to_string()
    }
}

pub fn read(path: &Path) -> Result<String, Error> {
    let bytes = bytes_of(path).map_err(|error| unreadable(path, error.to_string()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(unreadable(
            path,
            format!("it is larger than {} MiB", LARGEST_FILE >> 20),
        ));
    }
    // This follows a byte order mark, such as that of the UTF-16 which Windows PowerShell writes. What another
    // encoding garbles is in comments or free text, on which no controller acts.
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    // Files joined with `cat` have a byte order mark in the middle too.
    Ok(text.replace('\u{feff}', ""))
}

fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == Path::new(STANDARD_INPUT) {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn expand_into(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<(), Error> {
    if !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    if depth == DEEPEST_FOLDER {
        return Err(unreadable(
            path,
            format!("folders are nested more than {DEEPEST_FOLDER} deep"),
        ));
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| unreadable(path, error.to_string()))?;
    entries.sort_by_cached_key(|entry| natural(entry));
    for entry in entries.iter().filter(|entry| may_hold_manifests(entry)) {
        expand_into(entry, depth + 1, found)?;
    }
    Ok(())
}

fn may_hold_manifests(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default();
    if name.as_encoded_bytes().starts_with(b".") || name == "kustomization.yaml" {
        return false;
    }
    let extension = entry.extension().unwrap_or_default();
    ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
        || entry.is_dir() && !entry.is_symlink()
}

fn unreadable(path: &Path, cause: String) -> Error {
    Error::Unreadable {
        name: name_of(path),
        cause,
    }
}

/// Sorts `v2` before `v10`.
fn natural(path: &Path) -> Vec<u8> {
    let runs = path
        .as_os_str()
        .as_encoded_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| {
        vec![
            b'0';
            if run[0].is_ascii_digit() {
                20_usize.saturating_sub(run.len())
            } else {
                0
            }
        ]
    };
    runs.flat_map(|run| [padding(run), run.to_vec()].concat()).collect()
}
