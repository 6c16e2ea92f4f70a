//! Writes the files of `evalkit init`, and keeps whatever is there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::results::store::DEFAULT_DIR;
use crate::support::Problem;

/// Writes a file that is not there yet, and says whether it did.
pub(super) fn create(path: &Path, content: &str) -> io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        created => {
            let written = created?.write_all(content.as_bytes());
            written.map(|()| true).inspect_err(|_| drop(fs::remove_file(path)))
        }
    }
}

/// Adds the store to the ignore file at `path`, and says whether it had to.
pub(super) fn ignore_runs(path: &Path) -> io::Result<bool> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let around = ['/', '*', ' ', '\u{feff}'];
    if text.lines().any(|line| line.trim_matches(around) == DEFAULT_DIR) {
        return Ok(false);
    }
    let newline = newline_of(&text);
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
    let mut file = File::options().append(true).create(true).open(path)?;
    file.write_all(format!("{gap}{DEFAULT_DIR}/{newline}").as_bytes()).map(|()| true)
}

pub(super) fn newline_of(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

pub(super) fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| {
        let what = format!("{}: cannot write: {error}", path.display());
        Problem::new(what).hint("mend that and run `evalkit init` again; it keeps what is there")
    }
}
