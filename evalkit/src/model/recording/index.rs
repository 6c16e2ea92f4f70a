//! Finds a trial's calls in a recording without holding the recording in memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;

use super::RecordingError;
use super::format::{Call, Head, Header, Kind, Part, VERSION};
use crate::support::stable_hash;
use crate::support::text_file::without_mark;
use crate::trace::Purpose;

/// Reads lines in order or by offset, whatever git or an editor did to their ends.
pub(super) struct Lines {
    reader: BufReader<File>,
    offset: u64,
    line: Vec<u8>,
}

impl Lines {
    pub(super) fn new(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        Ok(Self { reader: BufReader::new(file), offset: 0, line: Vec::new() })
    }

    /// The next line and its offset.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        let start = self.offset;
        self.line.clear();
        self.offset += self.reader.read_until(b'\n', &mut self.line)? as u64;
        let line = without_mark(&self.line);
        Ok((self.offset > start).then_some((start, line.trim_ascii())))
    }

    pub(super) fn at(&mut self, offset: u64) -> io::Result<&[u8]> {
        self.reader.seek_relative(offset as i64 - self.offset as i64)?;
        self.offset = offset;
        Ok(self.next()?.ok_or(io::ErrorKind::UnexpectedEof)?.1)
    }

    /// Checks that this is a whole recording, and shows each line after the header to `visit`.
    pub(super) fn scan(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(u64, &Head<'_>),
    ) -> Result<(), RecordingError> {
        self.header(path)?;
        let failed = |error| RecordingError::io(path, "read", &error);
        for number in 2.. {
            let Some((offset, line)) = self.next().map_err(failed)? else { break };
            if !line.is_empty() {
                visit(offset, &parse(path, number, line)?);
            }
        }
        Ok(())
    }

    fn header(&mut self, path: &Path) -> Result<Header, RecordingError> {
        let first = self.next().map_err(|error| RecordingError::io(path, "read", &error))?;
        let (_, line) = first.ok_or_else(|| RecordingError::damaged(path, 1, "it is empty"))?;
        if let Some(version) = newer_version(line) {
            return Err(RecordingError(format!(
                "{}: the recording has format version {version}, and this evalkit reads up to \
                 {VERSION}\n  hint: update evalkit",
                path.display()
            )));
        }
        parse(path, 1, line)
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(
    path: &Path,
    number: u64,
    line: &'a [u8],
) -> Result<T, RecordingError> {
    serde_json::from_slice(line).map_err(|error| {
        if line.starts_with(b"<<<<<<<") {
            return RecordingError::damaged(path, number, "it holds a merge conflict");
        }
        let error = error.to_string();
        RecordingError::damaged(path, number, error.replace(" at line 1 column", " at column"))
    })
}

fn newer_version(first_line: &[u8]) -> Option<u64> {
    let header: serde_json::Value = serde_json::from_slice(first_line).ok()?;
    header["version"].as_u64().filter(|version| *version > u64::from(VERSION))
}

/// Whether a later evalkit wrote this file, so that it must not be replaced as a damaged one.
pub(super) fn is_newer(path: &Path) -> bool {
    let lines = File::open(path).and_then(Lines::new);
    lines.is_ok_and(|mut lines| lines.at(0).ok().and_then(newer_version).is_some())
}

pub(super) fn read_header(path: &Path) -> Result<Header, RecordingError> {
    let lines = File::open(path).and_then(Lines::new);
    lines.map_err(|error| RecordingError::io(path, "read", &error))?.header(path)
}

/// The offset of each line, by a hash of its trial or of its part's id.
pub(super) struct Index {
    path: PathBuf,
    offsets: Vec<(u64, u64)>,
    purposes: Vec<Purpose>,
    /// What the file looked like when it was indexed.
    stamp: Option<Stamp>,
    /// Opened on first use, so that a thousand tests do not hold a thousand files.
    lines: Option<Lines>,
}

type Stamp = (u64, Option<SystemTime>);

impl Index {
    pub(super) fn empty(path: &Path) -> Self {
        let path = path.to_owned();
        Self { path, offsets: Vec::new(), purposes: Vec::new(), stamp: None, lines: None }
    }

    pub(super) fn build(path: &Path) -> Result<Self, RecordingError> {
        let mut index = Self::empty(path);
        if path.exists() {
            index.open()?;
        }
        Ok(Self { lines: None, ..index })
    }

    /// Opens the file, and indexes it unless it is the one that was indexed before.
    fn open(&mut self) -> Result<&mut Lines, RecordingError> {
        let failed = |error| RecordingError::io(&self.path, "read", &error);
        let file = File::open(&self.path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let mut lines = Lines::new(file).map_err(failed)?;
        let stamp = Some((metadata.len(), metadata.modified().ok()));
        if stamp != self.stamp {
            self.offsets.clear();
            lines.scan(&self.path, |offset, head| match head.kind {
                Kind::Call => {
                    self.offsets.push((trial_key(head.row.as_deref(), head.repeat), offset));
                    if !self.purposes.contains(&head.purpose) {
                        self.purposes.push(head.purpose);
                    }
                }
                Kind::Part => self.offsets.push((stable_hash(&[&head.id]), offset)),
                Kind::Recording | Kind::Replace => {}
            })?;
            self.offsets.sort_unstable();
            self.stamp = stamp;
        }
        Ok(self.lines.insert(lines))
    }

    pub(super) fn holds(&self, purpose: Purpose) -> bool {
        self.purposes.contains(&purpose)
    }

    pub(super) fn calls(
        &mut self,
        row: Option<&str>,
        repeat: u32,
    ) -> Result<Vec<Call>, RecordingError> {
        let mut calls: Vec<Call> = self.read(trial_key(row, repeat))?;
        calls.retain(|call| call.row.as_deref() == row && call.repeat == repeat);
        Ok(calls)
    }

    pub(super) fn part(&mut self, id: &str) -> Option<Part> {
        self.read(stable_hash(&[id])).ok()?.into_iter().find(|part: &Part| part.id == id)
    }

    fn read<T: DeserializeOwned>(&mut self, key: u64) -> Result<Vec<T>, RecordingError> {
        if self.lines.is_none() && self.stamp.is_some() {
            self.open()?;
        }
        let Some(lines) = &mut self.lines else { return Ok(Vec::new()) };
        let first = self.offsets.partition_point(|(other, _)| *other < key);
        let offsets = self.offsets[first..].iter().take_while(|(other, _)| *other == key);
        offsets
            .map(|(_, offset)| Ok(serde_json::from_slice(lines.at(*offset)?)?))
            .collect::<io::Result<_>>()
            .map_err(|error| RecordingError::io(&self.path, "read", &error))
    }
}

fn trial_key(row: Option<&str>, repeat: u32) -> u64 {
    stable_hash(&["call", row.unwrap_or_default()]).wrapping_add(repeat.into())
}
