//! Sorts journals into a recording, so that its order never depends on which trial ended first.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;

use super::RecordingError;
use super::format::{Head, Header, Kind, Line};
use super::index::Lines;
use super::journal::{Journal, lock_folder};
use crate::support::files::write_atomically;

/// What becomes of the recorded trials that no journal speaks of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    Others,
    Nothing,
}

/// Rewrites the recording with the calls of `own` and of any abandoned journal, and removes those.
pub(super) fn absorb(
    path: &Path,
    header: &Header,
    own: Option<Journal>,
    keep: Keep,
) -> Result<(), RecordingError> {
    let _one_merge_at_a_time = lock_folder(path);
    let mut journals = Journal::abandoned(path);
    journals.extend(own);
    if journals.is_empty() {
        return Ok(());
    }
    let failed = |error| RecordingError::io(path, "write", &error);
    let mut merge = Merge::default();
    if keep == Keep::Others && path.exists() {
        let mut lines = File::open(path).and_then(Lines::new).map_err(failed)?;
        // If it is damaged the journals stay, so nothing is lost while the user mends it.
        lines.scan(path, |offset, head| merge.note(offset, head))?;
        merge.sources.push(lines);
    }
    for journal in &journals {
        merge.add_journal(&journal.file).map_err(failed)?;
    }
    merge.write(path, header).map_err(failed)?;
    for journal in &journals {
        // One that was left would be taken up again, and its calls would stand twice.
        fs::remove_file(&journal.path).or_else(gone_already).map_err(failed)?;
    }
    // Succeeds only if the model has no recording left.
    let _ = path.parent().map(fs::remove_dir);
    Ok(())
}

fn gone_already(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

/// Where a line is: its source, and its offset there.
type Place = (u32, u64);

/// A call, or a mark that replaces the calls before it. There may be millions, so it is small.
struct Entry {
    row: Range<u32>,
    repeat: u32,
    replaces: bool,
    place: Place,
}

#[derive(Default)]
struct Merge {
    sources: Vec<Lines>,
    /// Every row id, end to end.
    rows: String,
    entries: Vec<Entry>,
    parts: BTreeMap<String, Place>,
}

impl Merge {
    /// Notes a line of the source that is pushed next.
    fn note(&mut self, offset: u64, head: &Head<'_>) {
        let place = (self.sources.len() as u32, offset);
        match head.kind {
            Kind::Part => drop(self.parts.insert(head.id.to_string(), place)),
            Kind::Call | Kind::Replace => {
                let start = self.rows.len() as u32;
                self.rows.push_str(head.row.as_deref().unwrap_or_default());
                let (row, replaces) = (start..self.rows.len() as u32, head.kind == Kind::Replace);
                self.entries.push(Entry { row, repeat: head.repeat, replaces, place });
            }
            Kind::Recording => {}
        }
    }

    fn add_journal(&mut self, file: &File) -> io::Result<()> {
        let mut lines = Lines::new(file.try_clone()?)?;
        while let Some((offset, line)) = lines.next()? {
            // A crash or a full disk may have torn a line; its trial was not stored either.
            if let Ok(head) = serde_json::from_slice(line) {
                self.note(offset, &head);
            }
        }
        self.sources.push(lines);
        Ok(())
    }

    fn write(self, path: &Path, header: &Header) -> io::Result<()> {
        let Self { mut sources, rows, mut entries, parts } = self;
        let trial =
            |entry: &Entry| (&rows[entry.row.start as usize..entry.row.end as usize], entry.repeat);
        entries.sort_unstable_by(|a, b| (trial(a), a.place).cmp(&(trial(b), b.place)));
        let calls = || {
            entries.chunk_by(|a, b| trial(a) == trial(b)).flat_map(|entries| {
                entries.rsplit(|entry| entry.replaces).next().unwrap_or_default()
            })
        };
        if calls().next().is_none() {
            return fs::remove_file(path).or_else(gone_already);
        }
        let mut used = HashSet::new();
        for Entry { place, .. } in calls() {
            let Uses { request } = serde_json::from_slice(sources[place.0 as usize].at(place.1)?)?;
            used.extend(request.system.into_iter().chain(request.tools));
        }
        write_atomically(path, |file| {
            let mut first = Vec::new();
            Line::Recording(header).write_to(&mut first);
            file.write_all(&first)?;
            let parts = parts.iter().filter(|(id, _)| used.contains(*id)).map(|(_, place)| place);
            for place in parts.chain(calls().map(|entry| &entry.place)) {
                file.write_all(sources[place.0 as usize].at(place.1)?)?;
                file.write_all(b"\n")?;
            }
            Ok(())
        })
    }
}

/// The parts that a call refers to.
#[derive(Deserialize)]
struct Uses {
    request: PartIds,
}

#[derive(Deserialize)]
struct PartIds {
    system: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
}
