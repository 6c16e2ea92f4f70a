//! Why a run could not be stored or read.

use std::io;
use std::path::{Path, PathBuf};

use crate::results::record::FORMAT_VERSION;

/// Why a run could not be stored or read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("{}: cannot read: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error(
        "{}: cannot write: {error}\n  hint: make room, or set EVALKIT_DIR to a writable folder",
        path.display()
    )]
    Write { path: PathBuf, error: io::Error },
    #[error("{}: cannot remove: {error}", path.display())]
    Remove { path: PathBuf, error: io::Error },
    #[error(
        "{}: no run is stored here\n  hint: run the evaluations first, or set EVALKIT_DIR to \
         where their runs are",
        root.display()
    )]
    NoRuns { root: PathBuf },
    #[error("no run is named `{name}`\n  hint: {}", match similar {
        Some(similar) => format!("did you mean `{similar}`?"),
        None => "`evalkit history` lists the runs".to_owned(),
    })]
    Unknown { name: String, similar: Option<String> },
    #[error(
        "`{name}` is the start of {} runs' ids\n  hint: give more of one, such as {}",
        ids.len(),
        ids.last().map_or("", String::as_str)
    )]
    Ambiguous { name: String, ids: Vec<String> },
    #[error(
        "{}: the run holds no records\n  hint: it was stopped as it began; run it again",
        folder.display()
    )]
    Empty { folder: PathBuf },
    #[error("{place}: damaged: {what}\n  hint: restore the file from a copy, or move it away")]
    Damaged { place: String, what: String },
    #[error(
        "{}: has format version {version}, and this evalkit reads up to version {FORMAT_VERSION}\n  \
         hint: upgrade evalkit",
        path.display()
    )]
    Newer { path: PathBuf, version: u64 },
}

impl StoreError {
    pub(super) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Read { path: path.to_owned(), error }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Write { path: path.to_owned(), error }
    }
}
