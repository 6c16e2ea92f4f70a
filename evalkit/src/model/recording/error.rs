//! Why a recording cannot be read or written.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::support::Problem;

pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::new(format!("cannot read the recording: {error}")).in_file(path)
}

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::new(format!("cannot write the recording: {error}")).in_file(path)
}

/// The caller adds the place.
pub(super) fn damaged(cause: impl Display) -> Problem {
    Problem::new(format!("the recording is damaged: {cause}"))
        .hint("restore the file from git, or replace it with `--rerecord`")
}
