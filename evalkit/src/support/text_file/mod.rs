//! Text files as people save them, read as UTF-8 with `\n` line ends.

mod decoder;
mod lines;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use decoder::Decoder;
pub(crate) use lines::{LineError, Lines};

/// The most text that is held in memory at once.
pub(crate) const MAX_WHOLE_FILE: usize = 256 << 20;

/// `bytes` without the byte-order mark that some editors add.
pub(crate) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Opens a file for streaming.
pub(crate) fn open(path: &Path) -> io::Result<Decoder<File>> {
    File::open(path).map(Decoder::new)
}

/// The whole text of a file.
pub(crate) fn read_to_string(path: &Path) -> io::Result<String> {
    open(path)?.read_rest()
}

impl<R: Read> Decoder<R> {
    /// All the text that has not been consumed.
    pub(crate) fn read_rest(self) -> io::Result<String> {
        let mut text = String::new();
        if self.take(MAX_WHOLE_FILE as u64 + 1).read_to_string(&mut text)? > MAX_WHOLE_FILE {
            let message = format!("the file is over the limit of {} MiB", MAX_WHOLE_FILE >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(text)
    }
}
