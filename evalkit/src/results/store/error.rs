//! Why a run could not be stored or read.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use crate::support::Problem;

/// Why a run could not be stored or read, by what its callers tell apart.
#[derive(Debug)]
pub(crate) enum StoreError {
    /// The run was stopped before it stored a record.
    Empty(Problem),
    Damaged(Problem),
    /// A later evalkit wrote it.
    Newer(Problem),
    Other(Problem),
}

impl StoreError {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Problem::new(format!("cannot read: {error}")).in_file(path).into()
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| {
            let problem = Problem::new(format!("cannot write: {error}")).in_file(path);
            problem.hint("make room, or set EVALKIT_DIR to a writable folder").into()
        }
    }

    pub(super) fn damaged(place: impl Display, what: impl Display) -> Self {
        let problem = Problem::new(format!("damaged: {what}")).place(place);
        Self::Damaged(problem.hint("restore the file from a copy, or move it away"))
    }
}

impl Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Empty(it) | Self::Damaged(it) | Self::Newer(it) | Self::Other(it)) = self;
        it.fmt(f)
    }
}

impl std::error::Error for StoreError {}

impl From<Problem> for StoreError {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let (StoreError::Empty(problem)
        | StoreError::Damaged(problem)
        | StoreError::Newer(problem)
        | StoreError::Other(problem)) = error;
        problem
    }
}
