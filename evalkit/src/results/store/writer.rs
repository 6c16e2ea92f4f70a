//! Appends one process's records to its own file.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::line::Record;
use super::{StoreError, StoredRun, file_number, list};
use crate::results::record::{FORMAT_VERSION, RunRecord};
use crate::support::{lock, secrets};

/// This process's file of a run. Any thread may write to it.
#[derive(Debug)]
pub(crate) struct RunWriter {
    path: PathBuf,
    /// Becomes `Err` once a write has failed, because a further line would be appended to a
    /// half-written one.
    file: Mutex<io::Result<File>>,
    /// The ids of the offers in it.
    offers: Mutex<HashSet<String>>,
}

impl RunWriter {
    pub(crate) fn create(folder: &Path, header: &RunRecord) -> Result<Self, StoreError> {
        let (path, file) = next_file(folder).map_err(StoreError::writing(folder))?;
        // The lock tells `clean` and a resume that the run is alive. It is taken only on Unix, since
        // elsewhere it would block our own writes.
        if cfg!(unix) {
            let _ = file.lock_shared();
        }
        let writer = Self::new(path, file);
        let evalkit = env!("CARGO_PKG_VERSION").to_owned();
        let header = RunRecord { version: FORMAT_VERSION, evalkit, ..header.clone() };
        writer.write(Record::Run(&header)).map_err(StoreError::writing(&writer.path))?;
        Ok(writer)
    }

    pub(super) fn new(path: PathBuf, file: File) -> Self {
        Self { path, file: Mutex::new(Ok(file)), offers: Mutex::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Appends `record` in one write, unless it is an offer that the file has. Once a write has
    /// failed, all do.
    pub(crate) fn write(&self, record: Record<'_>) -> io::Result<()> {
        let Record::Offer { id, .. } = record else { return self.append(&record) };
        // Held while it is written, so that no trial comes before the offer that it names.
        let mut known = lock(&self.offers);
        if known.insert(id.to_owned()) { self.append(&record) } else { Ok(()) }
    }

    fn append(&self, record: &Record<'_>) -> io::Result<()> {
        let mut line = Vec::with_capacity(1024);
        serde_json::to_writer(&mut line, record)?;
        self.write_line(line)
    }

    /// Appends a record that is JSON already.
    pub(crate) fn write_line(&self, line: Vec<u8>) -> io::Result<()> {
        let mut line = secrets::redact_line(line);
        let copy = |error: &io::Error| io::Error::new(error.kind(), error.to_string());
        line.push(b'\n');
        let mut file = lock(&self.file);
        let written = file.as_mut().map_err(|error| copy(error))?.write_all(&line);
        written.inspect_err(|error| *file = Err(copy(error)))
    }

    /// Follows this file alone, which is all that a process needs unless it resumes a run. Under
    /// nextest, [`super::Store::open`] would read the file of every other test too.
    pub(crate) fn reader(&self) -> Result<StoredRun, StoreError> {
        StoredRun::of_file(&self.path)
    }
}

/// Takes the next free number, so that the order of a run's files owes nothing to the clock.
fn next_file(folder: &Path) -> io::Result<(PathBuf, File)> {
    fs::create_dir_all(folder)?;
    let last = list(folder)?.iter().filter_map(|name| file_number(name)).max().unwrap_or(0);
    for number in (last..u32::MAX).map(|number| number + 1) {
        let path = folder.join(format!("{number:06}.jsonl"));
        match File::options().append(true).create_new(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            opened => return Ok((path, opened?)),
        }
    }
    Err(io::Error::other("the run has too many files"))
}
