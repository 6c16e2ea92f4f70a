//! Text files as people save them, read as UTF-8 with `\n` line ends.

mod lines;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::path::Path;

pub(crate) use lines::{LineError, Lines};
pub(crate) use text::{Text, without_mark};

use super::Problem;

/// The whole text of a file.
pub(crate) fn read_to_string(path: &Path) -> Result<String, Problem> {
    Text::new(File::open(path)?, path).read_rest()
}
