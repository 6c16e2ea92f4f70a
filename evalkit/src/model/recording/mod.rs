//! Models' answers kept in `tests/recordings/`, so that a run can be replayed without a provider.

mod format;
mod index;
mod journal;
mod layout;
mod merge;
mod miss;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use evalkit_providers::Request;

pub(crate) use format::{Call, StoredRequest};
pub(crate) use layout::recorded_models;

use crate::support::lock;
use crate::trace::Purpose;
use format::Header;
use index::Index;
use journal::Journal;

/// A recording cannot be read or written.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct RecordingError(String);

impl RecordingError {
    fn io(path: &Path, action: &str, error: &io::Error) -> Self {
        Self(format!("{}: cannot {action} the recording: {error}", path.display()))
    }

    fn damaged(path: &Path, line: u64, cause: impl std::fmt::Display) -> Self {
        Self(format!(
            "{}:{line}: the recording is damaged: {cause}\n  \
             hint: restore the file from git, or replace it with `--rerecord`",
            path.display()
        ))
    }
}

/// What a run does with a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Adds calls, and removes none.
    Extend,
    /// Replaces the calls of each trial that is saved.
    Replace,
}

/// The calls of one test against one model. Only an index is kept in memory.
pub(crate) struct Recording {
    path: PathBuf,
    header: Header,
    access: Access,
    index: Mutex<Index>,
    journal: Mutex<Option<Journal>>,
}

/// One trial's calls, to be saved together.
pub(crate) struct Take<'a> {
    pub(crate) row: Option<&'a str>,
    pub(crate) repeat: u32,
    /// Each call with its request in full, where the recording may not hold its parts yet.
    pub(crate) calls: &'a [(Call, Request)],
}

impl Recording {
    /// Checks and indexes the recording. One that does not exist is empty.
    pub(crate) fn open(
        root: &Path,
        model: &str,
        test: &str,
        access: Access,
    ) -> Result<Self, RecordingError> {
        let path = layout::path(root, model, test);
        let header = Header::new(model, test);
        if access != Access::Read {
            journal::check_writable(&path)?;
        }
        let index = (|| {
            if access != Access::Read {
                // What a killed run paid for is not asked for again.
                merge::absorb(&path, &header, None, merge::Keep::Others)?;
            }
            Index::build(&path)
        })();
        let index = match index {
            Err(_) if access == Access::Replace && !index::is_newer(&path) => Index::empty(&path),
            index => index?,
        };
        Ok(Self { path, header, access, index: Mutex::new(index), journal: Mutex::new(None) })
    }

    pub(crate) fn access(&self) -> Access {
        self.access
    }

    /// Whether any call was recorded for this purpose.
    pub(crate) fn holds(&self, purpose: Purpose) -> bool {
        lock(&self.index).holds(purpose)
    }

    /// The recorded calls of one trial, in order.
    pub(crate) fn calls(
        &self,
        row: Option<&str>,
        repeat: u32,
    ) -> Result<Vec<Call>, RecordingError> {
        lock(&self.index).calls(row, repeat)
    }

    /// How `request` differs from the nearest of `recorded`, which must not be empty.
    pub(crate) fn what_changed(&self, recorded: &[&Call], request: &Request) -> String {
        let mut index = lock(&self.index);
        miss::explain(recorded, request, &mut |id| index.part(id))
    }

    /// Saves a trial's calls where a crash cannot lose them; [`Self::finish`] sorts them in.
    pub(crate) fn save(&self, take: &Take<'_>) -> Result<(), RecordingError> {
        let mut journal = lock(&self.journal);
        let journal = match &mut *journal {
            Some(journal) => journal,
            None => journal.insert(Journal::create(&self.path)?),
        };
        journal.append(take, self.access == Access::Replace)
    }

    /// Sorts what was saved into the file and lets go of it. If every trial was saved,
    /// one that is being replaced loses the calls of trials that no longer exist.
    pub(crate) fn finish(&self, saw_everything: bool) -> Result<(), RecordingError> {
        *lock(&self.index) = Index::empty(&self.path);
        let Some(journal) = lock(&self.journal).take() else { return Ok(()) };
        let drop_others = saw_everything && self.access == Access::Replace;
        let keep = if drop_others { merge::Keep::Nothing } else { merge::Keep::Others };
        merge::absorb(&self.path, &self.header, Some(journal), keep)
    }
}
