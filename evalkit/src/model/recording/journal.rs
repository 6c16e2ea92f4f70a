//! New calls wait in a hidden file beside their recording, so that a killed run loses none and
//! the recording itself is only ever replaced whole.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use evalkit_providers::{Message, Request};

use super::error::unwritable;
use super::format::{Part, RecordingLine, image_id, system_id};
use crate::support::files::{self, lock_folder};
use crate::support::{Problem, stable_hash};

pub(super) const EXTENSION: &str = ".journal";

/// A journal that this process holds the lock of.
pub(super) struct Journal {
    pub(super) path: PathBuf,
    pub(super) file: File,
    /// The fingerprints of the tools that it holds, and hashes of the ids of its other parts.
    parts: HashSet<u64>,
    /// Why a write failed. Nothing more is written then, since it would be appended to a half-written
    /// line.
    failure: Option<Problem>,
}

impl Journal {
    pub(super) fn create(recording: &Path) -> Result<Self, Problem> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let name = format!("{}{now}-{}{EXTENSION}", prefix(recording), std::process::id());
        let path = recording.with_file_name(name);
        let create = || {
            fs::create_dir_all(folder(recording))?;
            let _no_merge_takes_it_for_abandoned = lock_folder(folder(recording));
            let file = OpenOptions::new().read(true).append(true).create_new(true).open(&path)?;
            // A file system without locks still records; it only cannot share a folder between runs.
            let _ = file.try_lock();
            Ok(file)
        };
        // The folder is removed when it is empty, so a test that ends may take it away meanwhile.
        let again = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => create(),
            _ => Err(error),
        };
        let file = create().or_else(again).or_else(again).map_err(unwritable(recording))?;
        Ok(Self { path, file, parts: HashSet::new(), failure: None })
    }

    /// The journals that earlier runs left without merging them, oldest first. A journal that is
    /// still locked belongs to a running process, and is skipped.
    pub(super) fn abandoned(recording: &Path) -> Vec<Self> {
        let prefix = prefix(recording);
        let entries = fs::read_dir(folder(recording)).into_iter().flatten().flatten();
        let mut paths = Vec::new();
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(&prefix) && name.ends_with(EXTENSION) {
                paths.push(entry.path());
            }
        }
        paths.sort();
        let mut journals = Vec::new();
        for path in paths {
            if let Ok(file) = File::open(&path)
                && file.try_lock().is_ok()
            {
                journals.push(Self { path, file, parts: HashSet::new(), failure: None });
            }
        }
        journals
    }

    /// Adds the system prompt, the tools and the images that it does not hold yet.
    pub(super) fn add_parts(&mut self, request: &Request) -> Result<(), Problem> {
        if let Some(text) = &request.system {
            self.add_part(system_id(text), |part| part.text = Some(text.clone()))?;
        }
        for tool in &request.tools {
            // Every request repeats its tools, so a known one is skipped without writing out its id.
            if self.parts.insert(tool.fingerprint()) {
                let part =
                    Part { id: tool.id().to_string(), tool: Some(tool.clone()), ..Part::default() };
                self.append(&RecordingLine::Part(&part).to_bytes())?;
            }
        }
        for message in &request.messages {
            if let Message::Image { image, .. } = message
                && let Some(id) = image_id(image)
            {
                self.add_part(id, |part| part.image = Some(image.clone()))?;
            }
        }
        Ok(())
    }

    fn add_part(&mut self, id: String, fill: impl FnOnce(&mut Part)) -> Result<(), Problem> {
        if !self.parts.insert(stable_hash(&[&id])) {
            return Ok(());
        }
        let mut part = Part { id, ..Part::default() };
        fill(&mut part);
        self.append(&RecordingLine::Part(&part).to_bytes())
    }

    /// Adds a line in one write.
    pub(super) fn append(&mut self, line: &[u8]) -> Result<(), Problem> {
        if self.failure.is_none() {
            self.failure = self.file.write_all(line).map_err(unwritable(&self.path)).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

/// Refuses, before anything is paid for, a recording that could not be saved.
pub(super) fn check_writable(recording: &Path) -> Result<(), Problem> {
    files::check_writable(folder(recording)).map_err(unwritable(recording))
}

pub(super) fn folder(recording: &Path) -> &Path {
    recording.parent().unwrap_or(Path::new("."))
}

/// No escaped name holds a `#`, so no test's prefix is the start of another's.
fn prefix(recording: &Path) -> String {
    format!(".{}#", recording.file_stem().unwrap_or_default().to_string_lossy())
}
