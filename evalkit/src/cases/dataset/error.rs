//! What is wrong with a file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::support::Problem;
use crate::support::text_file::LineError;

const NO_ROWS: &str = "the file has no rows";

/// A dataset or a file of tools was refused. It shows as `file:line: cause`, often with a hint.
#[derive(Debug)]
pub struct DatasetError {
    path: PathBuf,
    problem: Problem,
}

impl DatasetError {
    pub(crate) fn new(path: &Path, problem: Problem) -> Self {
        Self { path: path.to_owned(), problem: problem.in_file(path) }
    }

    /// Blames `line` of `path` for `cause`.
    pub(crate) fn at(path: &Path, line: u64, cause: impl fmt::Display) -> Self {
        Self::new(path, Problem::new(cause).at(line))
    }

    /// The file that was refused.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether nothing is wrong with the file but that it has no rows.
    pub(crate) fn is_empty_file(&self) -> bool {
        self.problem.message() == NO_ROWS
    }

    /// The line, from 1, unless the cause is the file as a whole.
    pub fn line(&self) -> Option<u64> {
        self.problem.line()
    }
}

impl fmt::Display for DatasetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}

impl std::error::Error for DatasetError {}

impl From<DatasetError> for Problem {
    fn from(error: DatasetError) -> Self {
        error.problem
    }
}

pub(super) fn no_rows() -> Problem {
    Problem::new(NO_ROWS)
}

impl From<LineError> for Problem {
    fn from(error: LineError) -> Self {
        match error {
            LineError::TooLong { .. } => super::limits::row_too_large(),
            LineError::Io(error) => error.into(),
        }
    }
}
