//! Fetches the lines that the index points at.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use serde::de::DeserializeOwned;

use super::index::Place;
use super::scan::{Part, open_at};
use super::{StoreError, line};

/// Reads lines at ascending places, jumping over those of other tests.
pub(super) struct Cursor<'a> {
    parts: &'a [Part],
    /// The open file, its reader and the reader's offset.
    open: Option<(usize, BufReader<File>, u64)>,
    line: Vec<u8>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(parts: &'a [Part]) -> Self {
        Self { parts, open: None, line: Vec::new() }
    }

    pub(super) fn line(&mut self, place: Place) -> Result<&[u8], StoreError> {
        self.fill(place).map_err(StoreError::reading(&self.parts[place.file()].path))?;
        Ok(self.line.trim_ascii())
    }

    fn fill(&mut self, place: Place) -> io::Result<()> {
        let (file, offset) = (place.file(), place.offset());
        let mut reader = match self.open.take() {
            Some((open, mut reader, at)) if open == file => {
                reader.seek_relative(offset as i64 - at as i64)?;
                reader
            }
            _ => open_at(&self.parts[file].path, offset)?,
        };
        self.line.clear();
        let length = reader.read_until(b'\n', &mut self.line)?;
        self.open = Some((file, reader, offset + length as u64));
        Ok(())
    }

    pub(super) fn record<T: DeserializeOwned>(&mut self, place: Place) -> Result<T, StoreError> {
        let path = &self.parts[place.file()].path;
        serde_json::from_slice(self.line(place)?).map_err(|error| {
            let place = format!("{}, at byte {}", path.display(), place.offset());
            StoreError::damaged(place, line::complaint(&error))
        })
    }
}
