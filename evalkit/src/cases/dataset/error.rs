//! What is wrong with a file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::support::{Cause, Problem, public_error};

/// A dataset or a file of tools was refused. It shows as `file:line: cause`, often with a hint.
#[derive(Debug)]
pub struct DatasetError {
    path: PathBuf,
    line: Option<u64>,
    problem: Problem,
}

impl DatasetError {
    pub(crate) fn new(path: &Path, problem: Problem) -> Self {
        Self { path: path.to_owned(), line: problem.line(), problem: problem.in_file(path) }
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
        self.problem.cause() == Some(Cause::Empty)
    }

    /// The line, from 1, unless the cause is the file as a whole.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}

public_error!(DatasetError, problem);

impl From<DatasetError> for Problem {
    fn from(error: DatasetError) -> Self {
        error.problem
    }
}
