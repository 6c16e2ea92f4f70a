//! Finds a trial's calls in a recording without holding the recording in memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::error::{damaged, unreadable};
use super::format::{Head, Header, Kind, Part, RecordedTrial, TrialKey, VERSION};
use super::history::unpack;
use crate::support::secrets::{first_marker, restore_line};
use crate::support::text_file::without_mark;
use crate::support::{Problem, stable_hash};
use crate::trace::Purpose;

/// Reads lines in order or by offset, whatever git or an editor did to their ends.
pub(super) struct LineReader {
    reader: BufReader<File>,
    offset: u64,
    line: Vec<u8>,
}

impl LineReader {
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
    ) -> Result<(), Problem> {
        self.header(path)?;
        for number in 2.. {
            let Some((offset, line)) = self.next().map_err(unreadable(path))? else { break };
            if !line.is_empty() {
                visit(offset, &parse(path, number, line)?);
            }
        }
        Ok(())
    }

    fn header(&mut self, path: &Path) -> Result<Header, Problem> {
        let first = self.next().map_err(unreadable(path))?;
        let (_, line) = first.ok_or_else(|| damaged("it is empty").at(1).in_file(path))?;
        if let Some(version) = newer_version(line) {
            let what = format!(
                "the recording has format version {version}, and this evalkit reads up to {VERSION}"
            );
            return Err(Problem::new(what).hint("update evalkit").in_file(path));
        }
        parse(path, 1, line)
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(
    path: &Path,
    number: u64,
    line: &'a [u8],
) -> Result<T, Problem> {
    serde_json::from_slice(line).map_err(|error| {
        let problem = match line.starts_with(b"<<<<<<<") {
            true => damaged("it holds a merge conflict"),
            false => damaged(format_args!("it cannot be read at column {}", error.column())),
        };
        problem.at(number).in_file(path)
    })
}

fn newer_version(first_line: &[u8]) -> Option<u64> {
    let header: serde_json::Value = serde_json::from_slice(first_line).ok()?;
    header["version"].as_u64().filter(|version| *version > u64::from(VERSION))
}

/// Whether a later evalkit wrote this file, so that it must not be replaced as a damaged one.
pub(super) fn is_newer(path: &Path) -> bool {
    let lines = File::open(path).and_then(LineReader::new);
    lines.is_ok_and(|mut lines| lines.at(0).ok().and_then(newer_version).is_some())
}

pub(super) fn read_header(path: &Path) -> Result<Header, Problem> {
    let lines = File::open(path).and_then(LineReader::new);
    lines.map_err(unreadable(path))?.header(path)
}

/// Every part of the recording at `path`.
pub(super) fn parts(path: &Path) -> Result<Vec<Part>, Problem> {
    let mut lines = File::open(path).and_then(LineReader::new).map_err(unreadable(path))?;
    let mut offsets = Vec::new();
    lines.scan(path, |offset, head| offsets.extend((head.kind == Kind::Part).then_some(offset)))?;
    let read = |offset| {
        serde_json::from_slice(lines.at(offset).map_err(unreadable(path))?).map_err(damaged)
    };
    offsets.into_iter().map(read).collect()
}

/// The offset of each line, by a hash of its trial or of its part's id.
pub(super) struct Index {
    path: PathBuf,
    offsets: Vec<(u64, u64)>,
    purposes: Vec<Purpose>,
    /// The hashes of the ids of the parts that have a marker in place of a secret.
    redacted_parts: HashSet<u64>,
    /// What the file looked like when it was indexed.
    stamp: Option<Stamp>,
    /// Opened on first use, so that a thousand tests do not hold a thousand files.
    lines: Option<LineReader>,
}

type Stamp = (u64, Option<SystemTime>);

impl Index {
    pub(super) fn empty(path: &Path) -> Self {
        let path = path.to_owned();
        let (offsets, purposes, redacted_parts) = Default::default();
        Self { path, offsets, purposes, redacted_parts, stamp: None, lines: None }
    }

    pub(super) fn build(path: &Path) -> Result<Self, Problem> {
        let mut index = Self::empty(path);
        if path.exists() {
            index.open()?;
        }
        Ok(Self { lines: None, ..index })
    }

    /// Opens the file, and indexes it unless it is the one that was indexed before.
    fn open(&mut self) -> Result<&mut LineReader, Problem> {
        let failed = &unreadable(&self.path);
        let file = File::open(&self.path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let mut lines = LineReader::new(file).map_err(failed)?;
        let stamp = Some((metadata.len(), metadata.modified().ok()));
        if stamp != self.stamp {
            self.offsets.clear();
            let mut parts = Vec::new();
            lines.scan(&self.path, |offset, head| match head.kind {
                Kind::Call => {
                    self.offsets.push((trial_hash(head.row.as_deref(), head.repeat), offset));
                    if !self.purposes.contains(&head.purpose) {
                        self.purposes.push(head.purpose);
                    }
                }
                Kind::Time | Kind::Tool | Kind::Crash => {
                    self.offsets.push((trial_hash(head.row.as_deref(), head.repeat), offset));
                }
                Kind::Part => parts.push((stable_hash(&[&head.id]), offset)),
                Kind::Recording | Kind::Replace | Kind::Forget => {}
            })?;
            for (hash, offset) in parts {
                self.offsets.push((hash, offset));
                let line = String::from_utf8_lossy(lines.at(offset).map_err(failed)?);
                self.redacted_parts.extend(first_marker(&line).map(|_| hash));
            }
            self.offsets.sort_unstable();
            self.stamp = stamp;
        }
        Ok(self.lines.insert(lines))
    }

    pub(super) fn holds(&self, purpose: Purpose) -> bool {
        self.purposes.contains(&purpose)
    }

    pub(super) fn has_secrets(&self, part: &str) -> bool {
        !self.redacted_parts.is_empty() && self.redacted_parts.contains(&stable_hash(&[part]))
    }

    pub(super) fn trial(&mut self, trial: &TrialKey) -> Result<RecordedTrial, Problem> {
        let (mut found, mut numbered) = (RecordedTrial::default(), Vec::new());
        self.read(trial_hash(trial.row.as_deref(), trial.repeat), |line| {
            // Two trials may share a hash.
            let head: Head<'_> = serde_json::from_slice(line)?;
            match head.kind {
                _ if head.row.as_deref() != trial.row.as_deref() || head.repeat != trial.repeat => {
                }
                Kind::Call => numbered.push(unpack(line, &numbered)?),
                Kind::Tool => found.tools.push(serde_json::from_slice(line)?),
                Kind::Crash => found.crashes.extend(head.crash),
                _ => found.now_ms = found.now_ms.or(head.now_ms),
            }
            Ok(())
        })?;
        numbered.into_iter().for_each(|call| found.add_call(call));
        Ok(found)
    }

    pub(super) fn part(&mut self, id: &str) -> Option<Part> {
        let mut parts = Vec::new();
        let read = |line: &[u8]| serde_json::from_slice(line).map(|part| parts.push(part));
        self.read(stable_hash(&[id]), read).ok()?;
        parts.into_iter().find(|part: &Part| part.id == id)
    }

    fn read(
        &mut self,
        key: u64,
        mut visit: impl FnMut(&[u8]) -> serde_json::Result<()>,
    ) -> Result<(), Problem> {
        if self.lines.is_none() && self.stamp.is_some() {
            self.open()?;
        }
        let Some(lines) = &mut self.lines else { return Ok(()) };
        let first = self.offsets.partition_point(|(other, _)| *other < key);
        for (_, offset) in self.offsets[first..].iter().take_while(|(other, _)| *other == key) {
            let line = lines.at(*offset).map_err(unreadable(&self.path))?;
            visit(&restore_line(line)).map_err(|error| damaged(error).in_file(&self.path))?;
        }
        Ok(())
    }
}

fn trial_hash(row: Option<&str>, repeat: u32) -> u64 {
    stable_hash(&["call", row.unwrap_or_default()]).wrapping_add(repeat.into())
}
