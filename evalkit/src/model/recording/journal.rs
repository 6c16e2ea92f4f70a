//! New calls wait in a hidden file beside their recording, so that a killed run loses none and
//! the recording itself is only ever replaced whole.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::format::{Line, Part, system_id, tool_id};
use super::{RecordingError, Take};
use crate::support::{files, stable_hash};

const EXTENSION: &str = ".journal";

/// A journal that this process holds the lock of.
pub(super) struct Journal {
    pub(super) path: PathBuf,
    pub(super) file: File,
    /// Hashes of the ids of the parts that it holds.
    parts: HashSet<u64>,
}

impl Journal {
    pub(super) fn create(recording: &Path) -> Result<Self, RecordingError> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let name = format!("{}{now}-{}{EXTENSION}", prefix(recording), std::process::id());
        let path = recording.with_file_name(name);
        let create = || {
            fs::create_dir_all(folder(recording))?;
            let _no_merge_takes_it_for_abandoned = lock_folder(recording);
            let file = OpenOptions::new().read(true).append(true).create_new(true).open(&path)?;
            // A file system without locks still records; it only cannot share a folder between runs.
            let _ = file.try_lock();
            Ok(file)
        };
        let file = create().map_err(|error| RecordingError::io(recording, "write", &error))?;
        Ok(Self { path, file, parts: HashSet::new() })
    }

    /// The journals of runs that ended without sorting them in, oldest first.
    pub(super) fn abandoned(recording: &Path) -> Vec<Self> {
        let prefix = prefix(recording);
        let entries = fs::read_dir(folder(recording)).into_iter().flatten().flatten();
        let mut journals: Vec<_> = entries
            .filter(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                name.starts_with(&prefix) && name.ends_with(EXTENSION)
            })
            .filter_map(|entry| {
                let file = File::open(entry.path()).ok()?;
                file.try_lock().ok()?;
                Some(Self { path: entry.path(), file, parts: HashSet::new() })
            })
            .collect();
        journals.sort_by(|a, b| a.path.cmp(&b.path));
        journals
    }

    /// Adds a trial's calls in one write.
    pub(super) fn append(&mut self, take: &Take<'_>, replace: bool) -> Result<(), RecordingError> {
        let mut lines = Vec::new();
        if replace {
            Line::Replace { row: take.row, repeat: take.repeat }.write_to(&mut lines);
        }
        for (call, request) in take.calls {
            let mut is_new = |id: &str| self.parts.insert(stable_hash(&[id]));
            if let Some(text) = &request.system
                && let id = system_id(text)
                && is_new(&id)
            {
                Line::Part(&Part { id, tool: None, text: Some(text.clone()) }).write_to(&mut lines);
            }
            for tool in &request.tools {
                let id = tool_id(tool);
                if is_new(&id) {
                    Line::Part(&Part { id, tool: Some(tool.clone()), text: None })
                        .write_to(&mut lines);
                }
            }
            Line::Call(call).write_to(&mut lines);
        }
        self.file.write_all(&lines).map_err(|error| RecordingError::io(&self.path, "write", &error))
    }
}

/// Refuses, before anything is paid for, a recording that could not be saved.
pub(super) fn check_writable(recording: &Path) -> Result<(), RecordingError> {
    let written = files::check_writable(folder(recording));
    written.map_err(|error| RecordingError::io(recording, "write", &error))
}

/// Keeps other processes from merging into this recording's folder, where the system can.
pub(super) fn lock_folder(recording: &Path) -> Option<File> {
    File::open(folder(recording)).ok().filter(|folder| folder.lock().is_ok())
}

fn folder(recording: &Path) -> &Path {
    recording.parent().unwrap_or(Path::new("."))
}

/// No escaped name holds a `#`, so no test's prefix is the start of another's.
fn prefix(recording: &Path) -> String {
    format!(".{}#", recording.file_stem().unwrap_or_default().to_string_lossy())
}
