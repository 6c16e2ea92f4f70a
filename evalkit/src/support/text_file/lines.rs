//! Numbered lines of bounded length.

use std::io::{self, BufRead, Read};

use super::Decoder;

/// Why a line could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LineError {
    /// The next read goes on with the line after it.
    #[error("the line is over the limit of {} MiB", limit >> 20)]
    TooLong { limit: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads lines into one buffer, which never grows past a limit.
pub(crate) struct Lines<R> {
    text: Decoder<R>,
    limit: usize,
    line: Vec<u8>,
    number: u64,
    /// The rest of a line that was too long is still to be skipped.
    overflowed: bool,
}

impl<R: Read> Lines<R> {
    /// `limit` is the longest line, in bytes of UTF-8.
    pub(crate) fn new(text: Decoder<R>, limit: usize) -> Self {
        Self { text, limit, line: Vec::new(), number: 0, overflowed: false }
    }

    /// The number, from 1, of the line that was last read or refused.
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// The next line's number and its text, without the line end. `None` at the end of the file.
    pub(crate) fn next_line(&mut self) -> Result<Option<(u64, &str)>, LineError> {
        if std::mem::take(&mut self.overflowed) {
            self.text.skip_until(b'\n')?;
        }
        self.line.clear();
        self.number += 1;
        if self.text.by_ref().take(self.limit as u64 + 1).read_until(b'\n', &mut self.line)? == 0 {
            self.number -= 1;
            return Ok(None);
        }
        self.line.pop_if(|last| *last == b'\n');
        if self.line.len() > self.limit {
            self.overflowed = true;
            return Err(LineError::TooLong { limit: self.limit });
        }
        let line = str::from_utf8(&self.line).map_err(io::Error::other)?;
        // Files that were joined end to end each bring their byte-order mark.
        Ok(Some((self.number, line.trim_start_matches('\u{feff}'))))
    }
}
