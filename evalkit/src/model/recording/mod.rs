//! Models' answers kept in files, so that a run can be replayed or resumed without a provider.
//!
//! A recording is only ever replaced whole. Each new answer is appended to a journal beside it the
//! moment it arrives, and the journal is merged in when the test ends, or by the next run.
//!
//! A provider's failures are not recorded, and never replace an answer. Under `--rerecord`, a trial
//! that is interrupted keeps its old answers, and a test that ran whole loses the calls of rows
//! that it no longer has. A run waits for another that is recording the same tests with the
//! same model.

mod claim;
mod comparable;
mod difference;
mod early_stop;
mod error;
mod extent;
mod folder;
mod format;
mod history;
mod index;
mod journal;
mod layout;
mod lookup;
mod mask;
mod merge;
mod redacted;
mod relocated;
mod renaming;
mod row_words;
mod strays;
mod suggestion;
mod survey;
#[cfg(test)]
mod tests;
#[cfg(feature = "mcp")]
pub(crate) mod tool_list;
mod tools;
mod trial;
mod unchanged;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub(crate) use claim::{Claim, Intent};
pub(crate) use extent::Reach;
pub(crate) use format::{Crash, RecordedCall, RecordedTrial, StoredRequest};
pub(crate) use layout::{Listed, folder, listed};
#[cfg(feature = "cli")]
pub(crate) use layout::{RecordingFile, recordings, tool_list_file};
pub(crate) use mask::Masks;
pub(crate) use row_words::{RowWords, TrialRow};
pub(crate) use survey::{RecordedRows, Subject};
pub(crate) use trial::TrialCalls;

use crate::support::{Problem, lock};
use crate::trace::Purpose;
use format::Header;
use index::Index;
use journal::Journal;

/// What a run does with a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Adds calls, and removes none.
    Extend,
    /// Replaces the calls of each trial that ends.
    Replace,
}

/// The calls of one test against one model, under one variant. Only an index is kept in memory.
pub(crate) struct Recording {
    path: PathBuf,
    header: Header,
    access: Access,
    index: Mutex<Index>,
    journal: Mutex<Option<Journal>>,
    survey: survey::Survey,
}

impl Recording {
    /// Checks and indexes a recording in `folder`. One that does not exist is empty.
    pub(crate) fn open(
        folder: &Path,
        model: &str,
        (test, variant): (&str, Option<&str>),
        access: Access,
    ) -> Result<Self, Problem> {
        let path = layout::path(folder, model, (test, variant));
        let header = Header::new(model, test, variant);
        if access != Access::Read {
            journal::check_writable(&path)?;
        }
        let index = (|| {
            if access != Access::Read {
                // What a killed run paid for is not asked for again.
                merge::absorb(&path, &header, None, &merge::Ending::KILLED)?;
            }
            Index::build(&path)
        })();
        let index = match index {
            Err(_) if access == Access::Replace && !index::is_newer(&path) => Index::empty(&path),
            index => index?,
        };
        let (journal, survey) = Default::default();
        Ok(Self { path, header, access, index: Mutex::new(index), journal, survey })
    }

    /// Whether any call was recorded for this purpose.
    pub(crate) fn holds(&self, purpose: Purpose) -> bool {
        lock(&self.index).holds(purpose)
    }

    /// The tools of all its requests, as far as they can be read.
    pub(crate) fn tools(&self) -> Vec<evalkit_providers::ToolSpec> {
        let parts = index::parts(&self.path).unwrap_or_default();
        parts.into_iter().filter_map(|part| part.tool).collect()
    }

    /// Merges the journal into the file and lets go of it. If every trial was saved, one that is
    /// being replaced loses the calls of rows that no longer exist.
    pub(crate) fn finish(&self, reach: &Reach) -> Result<(), Problem> {
        let journal = self.close();
        if self.access == Access::Read {
            return Ok(());
        }
        let has_replaced_all =
            *reach == Reach::Everything && self.access == Access::Replace && journal.is_some();
        let keep = if has_replaced_all { merge::Keep::LiveRows } else { merge::Keep::Others };
        let subject = self.survey.subject.as_ref();
        let (cases, repeats) = subject.map_or((0, 1), |subject| (subject.cases, subject.repeats));
        let ending = merge::Ending { keep, reach, cases, repeats };
        merge::absorb(&self.path, &self.header, journal, &ending)
    }

    /// Lets go of the files, and leaves the journal for whoever opens the recording next.
    pub(crate) fn set_aside(&self) {
        self.close();
    }

    fn part(&self, id: &str) -> Option<format::Part> {
        lock(&self.index).part(id)
    }

    fn close(&self) -> Option<Journal> {
        *lock(&self.index) = Index::empty(&self.path);
        lock(&self.journal).take()
    }

    /// Does nothing for a recording that is only read.
    fn with_journal(
        &self,
        write: impl FnOnce(&mut Journal) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        match &mut *lock(&self.journal) {
            _ if self.access == Access::Read => Ok(()),
            Some(journal) => write(journal),
            none => write(none.insert(Journal::create(&self.path)?)),
        }
    }
}
