//! Where recordings live: `tests/recordings/MODEL/TEST.jsonl`, or `TEST@VARIANT.jsonl`.
//!
//! A variant has a file of its own, so that a run without it cannot replace what it paid for.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use super::extent::Extent;
use super::index;
use crate::support::owner::Owner;
use crate::support::{Problem, stable_hash};

/// Far enough below the usual 255 bytes to leave room for a journal's or a draft's affixes.
const LONGEST_NAME: usize = 180;

/// The folder of the recordings of the package at `root`.
pub(crate) fn folder(root: &Path) -> PathBuf {
    root.join("tests/recordings")
}

pub(super) fn path(folder: &Path, model: &str, test: (&str, Option<&str>)) -> PathBuf {
    folder.join(folder_name(model)).join(file_name(test))
}

/// No model's folder is called `mcp`, since each has a `+` in its name.
#[cfg(feature = "mcp")]
pub(crate) fn tool_list_file(folder: &Path, server: &str) -> PathBuf {
    folder.join("mcp").join(format!("{}.json", folder_name(server)))
}

/// One model's recording of a test.
pub(crate) struct Listed {
    pub(crate) path: PathBuf,
    pub(crate) model: String,
    /// `None` if the file does not say, or someone has given it to this test by renaming it.
    pub(crate) owner: Option<Owner>,
    pub(crate) extent: Extent,
}

/// Each model's recording of `test` in `folder`. If the run has `named` its models, an unreadable
/// file is skipped: either it belongs to another model, or the run reports it on opening it.
pub(crate) fn listed(
    folder: &Path,
    test: (&str, Option<&str>),
    named: &[String],
) -> Result<Vec<Listed>, Problem> {
    let folders = fs::read_dir(folder).into_iter().flatten().flatten();
    let name = file_name(test);
    let read = |found: PathBuf| {
        let header = index::read_header(&found)?;
        let expected = path(folder, &header.model, test);
        if !expected.exists() {
            let model = header.model;
            let what = format!("this is a recording of `{model}`, in another model's folder");
            let hint = format!("move it to {}", expected.display());
            return Err(Problem::new(what).hint(hint).in_file(&found));
        }
        // Ignore case, because a case-insensitive file system finds the file of `cases` for the test
        // `Cases`.
        let is_in_place = file_name((&header.test, test.1)).eq_ignore_ascii_case(&name);
        let owner = header.owner.filter(|_| is_in_place);
        Ok(Listed { path: found, model: header.model, owner, extent: header.extent })
    };
    let mut listed = Vec::new();
    for folder in folders {
        let path = folder.path().join(&name);
        if !path.exists() {
            continue;
        }
        match read(path) {
            Ok(recording) => listed.push(recording),
            Err(problem) if named.is_empty() => return Err(problem),
            Err(_) => {}
        }
    }
    Ok(listed)
}

/// A recording, as its place and its first line describe it.
pub(crate) struct RecordingFile {
    pub(crate) path: PathBuf,
    /// The test that replays it.
    pub(crate) test: String,
    pub(super) variant: Option<String>,
    pub(crate) owner: Option<Owner>,
    /// Its first line names another test than its place does.
    pub(super) was_renamed: bool,
}

/// The recordings in `folder`, sorted. A file that cannot be read as one is left out.
pub(crate) fn recordings(folder: &Path) -> Vec<RecordingFile> {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let describe = |path: PathBuf| {
        let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?;
        let stem = name.strip_suffix(".jsonl")?;
        let header = index::read_header(&path).ok()?;
        // A file that was renamed with its test still has the old name inside.
        let is_in_place = file_name((&header.test, header.variant.as_deref())) == name;
        let test = if is_in_place { header.test } else { unescape(stem.split('@').next()?)? };
        let (variant, owner) = (header.variant, header.owner);
        Some(RecordingFile { test, variant, owner, was_renamed: !is_in_place, path })
    };
    let mut paths = Vec::new();
    for model in inside(folder) {
        for file in inside(&model.path()) {
            paths.push(file.path());
        }
    }
    paths.sort();
    paths.into_iter().filter_map(describe).collect()
}

/// The test of a file's stem; `None` if it was cut short, or evalkit names no file so.
fn unescape(stem: &str) -> Option<String> {
    let mut parts = stem.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    let test = String::from_utf8(bytes).ok()?.replace('.', "::");
    (file_name((&test, None)) == format!("{stem}.jsonl")).then_some(test)
}

fn folder_name(model: &str) -> String {
    escape(model, |character| match character {
        ':' => Some('+'),
        '/' => Some('~'),
        '-' | '_' | '.' => Some(character),
        _ => None,
    })
}

fn file_name((test, variant): (&str, Option<&str>)) -> String {
    // No identifier holds a dot, so two tests never share a name.
    let name = escape(&test.replace("::", "."), |c| matches!(c, '_' | '.').then_some(c));
    let Some(variant) = variant else { return format!("{name}.jsonl") };
    let variant = escape(variant, |c| matches!(c, '_' | '.' | '-' | '=' | ',').then_some(c));
    let both = format!("{name}@{variant}");
    format!("{}.jsonl", cut(both.clone(), &both))
}

/// A name that every file system takes, and that no other text gets.
fn escape(text: &str, plain: impl Fn(char) -> Option<char>) -> String {
    let mut name = String::new();
    for character in text.chars() {
        match character.is_ascii_alphanumeric().then_some(character).or_else(|| plain(character)) {
            Some(kept) => name.push(kept),
            None => character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| {
                let _ = write!(name, "%{byte:02X}");
            }),
        }
    }
    cut(name, text)
}

/// `name`, or its start and a hash of `whole`.
fn cut(mut name: String, whole: &str) -> String {
    if name.len() > LONGEST_NAME {
        name.truncate(LONGEST_NAME - 17);
        let _ = write!(name, "={:016x}", stable_hash(&[whole]));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_safe_on_every_file_system() {
        assert_eq!(folder_name("ollama:granite-350m"), "ollama+granite-350m");
        assert_eq!(folder_name("gw:../a b\\c+:7"), "gw+..~a%20b%5Cc%2B+7");
        assert_eq!(file_name(("tools::größe", None)), "tools.gr%C3%B6%C3%9Fe.jsonl");
        assert_eq!(file_name(("t", Some("system=../a b"))), "t@system=..%2Fa%20b.jsonl");
        assert_eq!(unescape("tools.gr%C3%B6%C3%9Fe").unwrap(), "tools::größe");
        assert_eq!(["a=0123", "a%4", "a copy"].map(unescape), [None, None, None]);
    }

    #[test]
    fn long_names_are_cut_and_stay_distinct() {
        let [one, two] = ["1", "2"].map(|end| folder_name(&format!("p:{}{end}", "x".repeat(300))));
        assert_eq!(one.len(), LONGEST_NAME);
        assert_ne!(one, two);
    }
}
