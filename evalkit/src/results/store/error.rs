//! Why a run could not be stored or read.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::support::Problem;

/// Why a run could not be stored or read, by what its callers tell apart.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// The run was stopped before it stored a record.
    #[error(transparent)]
    Empty(Problem),
    #[error(transparent)]
    Damaged(Problem),
    /// A later evalkit wrote it.
    #[error(transparent)]
    Newer(Problem),
    #[error(transparent)]
    Other(#[from] Problem),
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

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let (StoreError::Empty(problem)
        | StoreError::Damaged(problem)
        | StoreError::Newer(problem)
        | StoreError::Other(problem)) = error;
        problem
    }
}
