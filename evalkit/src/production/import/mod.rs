//! Reads logged conversations, in whichever format, as [`Trace`]s.
//!
//! ```no_run
//! use evalkit::import::{self, Entry};
//!
//! for entry in import::read("logs") {
//!     match entry? {
//!         Entry::Trace(trace) => println!("{} calls", trace.tool_calls().len()),
//!         Entry::Skipped(line) => eprintln!("skipped {line}"),
//!     }
//! }
//! # Ok::<(), import::ImportError>(())
//! ```

mod documents;
mod export;
mod files;
mod foreign;
mod ids;
mod json;
mod limits;
mod otlp;
mod reader;
mod sample;
mod spill;
#[cfg(test)]
mod tests;
mod time;
mod values;
mod vapi;

use std::fmt;
use std::path::{Path, PathBuf};

pub use reader::Conversations;
pub(crate) use sample::Sample;
pub(crate) use time::{UNDATED, day, hour};
#[cfg(feature = "cli")]
pub(crate) use {
    crate::trace::logged::number,
    evalkit_providers::conversation::scalar_text,
    export::TEST_ATTRIBUTE,
    otlp::requests,
    sample::Pick,
    time::timestamp,
    values::{attribute, is_set},
};

use crate::support::Problem;
use crate::support::public_error;
use crate::trace::Trace;

/// Streams the conversations in a file, or in all the logs beneath a folder.
///
/// A file holds one export, or one to a line, and may be gzipped. Each conversation gets an id
/// that no other has, and that is the same on every reading.
pub fn read(path: impl AsRef<Path>) -> Conversations {
    read_all(vec![path.as_ref().to_owned()])
}

/// Reads several paths as one log, so that a trace whose spans are spread over them is whole.
pub(crate) fn read_all(paths: Vec<PathBuf>) -> Conversations {
    Conversations::new(paths)
}

/// One thing found in a log.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A conversation.
    Trace(Trace),
    /// Something that could not be read. Reading goes on after it.
    Skipped(Skipped),
}

/// A line that could not be read. It displays as `file:line: reason`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The file that holds it.
    pub path: PathBuf,
    /// Its number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
    /// It is not the loss of a conversation: a torn last line, or an empty file.
    pub(crate) is_unwritten: bool,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.line, self.reason)
    }
}

/// Why a log was refused. Nothing follows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImportError(Problem);
public_error!(ImportError);

impl ImportError {
    fn new(path: &Path, line: Option<u64>, what: impl fmt::Display, hint: &str) -> Self {
        Self(line.into_iter().fold(Problem::new(what), Problem::at).hint(hint).in_file(path))
    }
}
