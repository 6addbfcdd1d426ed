//! From paths to the manifests of each file.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::manifest::{Manifest, Reading};
use super::yaml;
use crate::Linked;

const LARGEST_FILE: u64 = 16 << 20;
const DEEPEST_FOLDER: usize = 16;

pub struct Input {
    pub files: Vec<File>,
    pub warnings: Vec<String>,
}

pub struct File {
    pub name: String,
    pub manifests: Vec<Manifest>,
}

pub fn read(paths: &[PathBuf], linked: &[Linked]) -> Result<Input> {
    let (mut input, mut skipped) = (Input { files: Vec::new(), warnings: Vec::new() }, BTreeSet::new());
    let mut found = Vec::new();
    paths.iter().try_for_each(|path| expand(path, DEEPEST_FOLDER, &mut found))?;
    for path in found {
        let name = if path == Path::new("-") { "(standard input)".into() } else { path.display().to_string() };
        let text = text_of(&path).with_context(|| format!("cannot read {name}"))?;
        let documents = yaml::documents(&text).map_err(|(line, cause)| anyhow!("{name}:{line}: {cause}"))?;
        let mut manifests = Vec::new();
        for node in documents.into_iter().flat_map(yaml::Node::objects) {
            match Manifest::read(&name, node, linked, &mut input.warnings)? {
                Reading::Simulated(manifest) => manifests.push(*manifest),
                Reading::Skipped(kind) => drop(skipped.insert(kind)),
            }
        }
        if !manifests.is_empty() {
            input.files.push(File { name, manifests });
        }
    }
    let skipped = Vec::from_iter(skipped).join(", ");
    if input.files.is_empty() {
        let kinds: Vec<_> = linked.iter().map(|one| one.kind.resource().kind().to_owned()).collect();
        bail!(
            "the input has no {} to simulate{}{skipped}",
            kinds.join(" or "),
            if skipped.is_empty() { "" } else { "; skipped: " }
        );
    }
    input.warnings.extend((!skipped.is_empty()).then(|| format!("Skipped, since they are not simulated: {skipped}")));
    Ok(input)
}

/// A folder stands for the YAML and JSON files below it, in the order of their names.
fn expand(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    let depth = depth
        .checked_sub(1)
        .with_context(|| format!("{}: folders are nested more than {DEEPEST_FOLDER} deep", path.display()))?;
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
    entries.sort_by_cached_key(|entry| natural(entry));
    let wanted = |entry: &&PathBuf| {
        let hidden = entry
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "kustomization.yaml");
        let manifest = entry
            .extension()
            .is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end.eq_ignore_ascii_case(known)));
        !hidden && (manifest || entry.is_dir() && !entry.is_symlink())
    };
    entries.iter().filter(wanted).try_for_each(|entry| expand(entry, depth, found))
}

/// Sorts `v2` before `v10`.
fn natural(path: &Path) -> Vec<u8> {
    let runs = path.as_os_str().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| vec![b'0'; if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 }];
    runs.flat_map(|run| [padding(run), run.to_vec()].concat()).collect()
}

fn text_of(path: &Path) -> Result<String> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} MiB", LARGEST_FILE >> 20);
    // Windows PowerShell's `>` writes UTF-16.
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        // What another encoding garbles is in comments or free text, on which no controller acts.
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    // Files joined with `cat` have a byte order mark in the middle too.
    Ok(text.replace('\u{feff}', ""))
}
