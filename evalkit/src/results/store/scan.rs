//! Follows one file of a run, which its process may still be writing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::{StoreError, line};
use crate::results::record::RunRecord;

pub(super) const BUFFER: usize = 64 << 10;

/// One file, and how far it has been read.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) path: PathBuf,
    /// `None` until its first line is whole.
    pub(super) header: Option<RunRecord>,
    offset: u64,
    /// The lines that have ended so far.
    pub(super) lines: u64,
    /// The start of a last line that was cut short.
    pub(super) torn: Option<Vec<u8>>,
}

/// A line after the header.
pub(super) struct Found<'a> {
    pub(super) header: &'a RunRecord,
    pub(super) bytes: &'a [u8],
    pub(super) offset: u64,
    pub(super) number: u64,
}

impl Part {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, header: None, offset: 0, lines: 0, torn: None }
    }

    /// Hands each line that is new to `visit`, for as long as that returns `true`.
    pub(super) fn read_on(
        &mut self,
        mut visit: impl FnMut(Found<'_>) -> bool,
    ) -> Result<(), StoreError> {
        let failed = StoreError::reading(&self.path);
        let mut reader = open_at(&self.path, self.offset).map_err(&failed)?;
        let mut buffer = Vec::new();
        self.torn = None;
        loop {
            buffer.clear();
            let length = reader.read_until(b'\n', &mut buffer).map_err(&failed)?;
            let (bytes, ended) = (buffer.trim_ascii(), buffer.ends_with(b"\n"));
            if !ended && bytes.is_empty() {
                return Ok(());
            }
            if !ended && serde_json::from_slice::<IgnoredAny>(bytes).is_err() {
                self.torn = Some(bytes.iter().copied().take(1024).collect());
                return Ok(());
            }
            let (offset, number) = (self.offset, self.lines + 1);
            let go_on = match &self.header {
                _ if bytes.is_empty() => true,
                Some(header) => visit(Found { header, bytes, offset, number }),
                None => {
                    self.header = Some(line::versioned(&self.path, bytes)?);
                    true
                }
            };
            self.offset += length as u64;
            self.lines += u64::from(ended);
            if !go_on {
                return Ok(());
            }
        }
    }
}

/// The record that opens the file at `path`; `None` if its process never got that far.
pub(super) fn read_header(path: &Path) -> Result<Option<RunRecord>, StoreError> {
    let mut part = Part::new(path.to_owned());
    part.read_on(|_| false)?;
    Ok(part.header)
}

pub(super) fn open_at(path: &Path, offset: u64) -> io::Result<BufReader<File>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(BufReader::with_capacity(BUFFER, file))
}
