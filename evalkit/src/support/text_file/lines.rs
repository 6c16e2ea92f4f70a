//! Numbered lines of bounded length.

use std::io::{self, BufRead, Read};
use std::mem;

use super::text::{Text, stray_byte};
use crate::support::Problem;

/// Why a line could not be read.
#[derive(Debug)]
pub(crate) enum LineError {
    /// The next read goes on with the line after it.
    TooLong,
    Io(io::Error),
}

/// Reads lines into one buffer, which never grows past a limit.
pub(crate) struct Lines {
    text: Text,
    limit: usize,
    line: String,
    number: u64,
    /// The line had a byte that is not UTF-8, and holds U+FFFD in its place.
    has_stray_byte: bool,
    /// The rest of a line that was too long is still to be skipped.
    overflowed: bool,
    /// The file ended within the latest line.
    is_unended: bool,
}

impl Lines {
    /// `limit` is the longest line, in bytes of UTF-8.
    pub(crate) fn new(text: Text, limit: usize) -> Self {
        Self {
            text,
            limit,
            line: String::new(),
            number: 0,
            has_stray_byte: false,
            overflowed: false,
            is_unended: false,
        }
    }

    /// The number, from 1, of the line that was last read or refused.
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// The number of the file's last line, once that is read, if it has no line end.
    pub(crate) fn unended(&self) -> Option<u64> {
        self.is_unended.then_some(self.number)
    }

    /// The next line's number and its text, without the line end. `None` at the end of the file.
    /// A stray byte is only warned of, as befits a log, which nobody can mend.
    pub(crate) fn next_line(&mut self) -> Result<Option<(u64, &str)>, LineError> {
        let found = self.advance()?;
        if found && self.has_stray_byte {
            let what = "a byte that is not UTF-8 was read as \u{fffd}, and so is any later one";
            self.text.warn(Problem::new(what).at(self.number));
        }
        Ok(found.then(|| self.current()))
    }

    /// [`Self::next_line`] for a file that must be read exactly or not at all.
    pub(crate) fn next_exact_line(
        &mut self,
        too_long: fn() -> Problem,
    ) -> Result<Option<(u64, &str)>, Problem> {
        let problem = match self.advance() {
            Ok(true) if self.has_stray_byte => stray_byte(),
            Ok(found) => return Ok(found.then(|| self.current())),
            Err(LineError::TooLong) => too_long(),
            Err(LineError::Io(error)) => error.into(),
        };
        Err(problem.at(self.number))
    }

    fn current(&self) -> (u64, &str) {
        // Files that were joined end to end each bring their byte-order mark.
        (self.number, self.line.trim_start_matches('\u{feff}'))
    }

    fn advance(&mut self) -> Result<bool, LineError> {
        if mem::take(&mut self.overflowed) {
            self.text.skip_until(b'\n').map_err(LineError::Io)?;
        }
        let mut bytes = mem::take(&mut self.line).into_bytes();
        bytes.clear();
        self.number += 1;
        let mut bounded = self.text.by_ref().take(self.limit as u64 + 1);
        if bounded.read_until(b'\n', &mut bytes).map_err(LineError::Io)? == 0 {
            self.number -= 1;
            return Ok(false);
        }
        self.is_unended =
            bytes.pop_if(|last| *last == b'\n').is_none() && bytes.len() <= self.limit;
        self.overflowed = bytes.len() > self.limit;
        if self.overflowed {
            return Err(LineError::TooLong);
        }
        let line = String::from_utf8(bytes);
        self.has_stray_byte = line.is_err();
        self.line = line.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        Ok(true)
    }
}
