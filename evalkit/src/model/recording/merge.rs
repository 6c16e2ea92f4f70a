//! Sorts journals into a recording, so that its order never depends on which trial ended first.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::path::Path;

use super::error::{damaged, unwritable};
use super::extent::{Extent, Reach};
use super::format::{Head, Header, Kind, RecordedTrial, RecordingLine, TrialKey};
use super::history::{pack, unpack};
use super::index::{LineReader, read_header};
use super::journal::{Journal, folder};
use crate::context::START_UP;
use crate::support::Problem;
use crate::support::files::{lock_folder, write_atomically};

/// Which of the recorded trials to keep, among those that no journal mentions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// All of them.
    Others,
    /// Only the other repeats of rows that a journal mentions. Any other row has left the dataset.
    LiveRows,
}

/// How the run that wrote the journal ended.
pub(super) struct Ending<'a> {
    pub(super) keep: Keep,
    pub(super) reach: &'a Reach,
    /// The test's cases, and the repeats that it has when no flag says otherwise.
    pub(super) cases: u64,
    pub(super) repeats: u32,
}

impl Ending<'_> {
    pub(super) const KILLED: Self =
        Self { keep: Keep::Others, reach: &Reach::Gaps, cases: u64::MAX, repeats: 1 };

    /// Whether the header may need rewriting even if no call was added, because the test has a new
    /// owner or the extent has changed. An old header that names no owner is not rewritten just to
    /// add one.
    fn may_outdate(&self, old: &Header, new: &Header) -> bool {
        let has_moved = old.owner.is_some() && old.owner != new.owner;
        *self.reach != Reach::Gaps
            && (has_moved || old.extent != old.extent.after(self.reach, u64::MAX, self.cases))
    }
}

/// Rewrites the recording with the calls of `own` and of any abandoned journal, and removes those.
pub(super) fn absorb(
    path: &Path,
    header: &Header,
    own: Option<Journal>,
    ending: &Ending<'_>,
) -> Result<(), Problem> {
    let _one_merge_at_a_time = lock_folder(folder(path));
    let mut journals = Journal::abandoned(path);
    journals.extend(own);
    let old = read_header(path).ok();
    let is_outdated = old.as_ref().is_some_and(|old| ending.may_outdate(old, header));
    if journals.is_empty() && !is_outdated {
        return Ok(());
    }
    let failed = &unwritable(path);
    let mut merge = Merge::default();
    if path.exists() {
        let mut lines = File::open(path).and_then(LineReader::new).map_err(failed)?;
        match lines.scan(path, |offset, head| merge.note(offset, head)) {
            // The file is damaged, but this run has replaced every trial, so its old calls are
            // dropped. Its parts stay, since a call that a trial kept may use one.
            Err(_) if ending.keep == Keep::LiveRows => merge.entries.clear(),
            // If it is damaged the journals stay, so nothing is lost while the user mends it.
            scanned => scanned?,
        }
        merge.sources.push(lines);
    }
    let in_file = merge.entries.len();
    for journal in &journals {
        merge.add_journal(&journal.file).map_err(failed)?;
    }
    if merge.entries.len() > in_file || is_outdated {
        if ending.keep == Keep::LiveRows {
            merge.keep_the_rows_from(in_file);
        }
        let (owner, extent) =
            old.map_or((None, Extent::OF_A_NEW_FILE), |old| (old.owner, old.extent));
        let header = Header { owner: header.owner.clone().or(owner), extent, ..header.clone() };
        merge.write(path, header, ending)?;
    }
    for journal in &journals {
        // A journal that stayed on disk would be merged again, which would duplicate its calls.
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

/// A line about a trial. There may be millions, so it is small.
struct Entry {
    row: Range<u32>,
    repeat: u32,
    kind: Kind,
    place: Place,
}

#[derive(Default)]
struct Merge {
    sources: Vec<LineReader>,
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
            Kind::Call | Kind::Tool | Kind::Crash | Kind::Time | Kind::Replace | Kind::Forget => {
                let start = self.rows.len() as u32;
                self.rows.push_str(head.row.as_deref().unwrap_or_default());
                let (row, repeat) = (start..self.rows.len() as u32, head.repeat);
                self.entries.push(Entry { row, repeat, kind: head.kind, place });
            }
            Kind::Recording => {}
        }
    }

    fn add_journal(&mut self, file: &File) -> io::Result<()> {
        let mut lines = LineReader::new(file.try_clone()?)?;
        while let Some((offset, line)) = lines.next()? {
            // A crash or a full disk may have torn a line, whose answer was then never used.
            if let Ok(head) = serde_json::from_slice(line) {
                self.note(offset, &head);
            }
        }
        self.sources.push(lines);
        Ok(())
    }

    /// Drops the rows that have no entry from `first` on.
    fn keep_the_rows_from(&mut self, first: usize) {
        let row = |entry: &Entry| &self.rows[entry.row.start as usize..entry.row.end as usize];
        let live: HashSet<_> = self.entries[first..].iter().map(row).collect();
        self.entries.retain(|entry| live.contains(row(entry)));
    }

    fn write(self, path: &Path, mut header: Header, ending: &Ending<'_>) -> Result<(), Problem> {
        let Self { mut sources, rows, mut entries, parts } = self;
        let failed = &unwritable(path);
        let trial =
            |entry: &Entry| (&rows[entry.row.start as usize..entry.row.end as usize], entry.repeat);
        entries.sort_unstable_by(|a, b| (trial(a), a.place).cmp(&(trial(b), b.place)));
        // The parts come first in the file, but only the calls show which parts are still used. So
        // the calls are written to a temporary file, and copied in after the parts.
        let mut body = BufWriter::new(tempfile::tempfile_in(folder(path)).map_err(failed)?);
        let mut used = HashSet::new();
        let mut whole_cases = 0;
        for entries in entries.chunk_by(|a, b| trial(a) == trial(b)) {
            let read = read_trial(entries, &mut sources);
            let (trial, recorded) = read.map_err(|error| damaged(error).in_file(path))?;
            let RecordedTrial { now_ms, ref calls, ref crashes, .. } = recorded;
            let is_a_case = !calls.is_empty() && trial.row.as_deref() != Some(START_UP);
            whole_cases += u64::from(is_a_case && trial.repeat == ending.repeats - 1);
            if let Some(now_ms) = now_ms.filter(|_| !calls.is_empty()) {
                let line = RecordingLine::Time { trial: &trial, now_ms };
                body.write_all(&line.to_bytes()).map_err(failed)?;
            }
            for (at, call) in calls.iter().enumerate() {
                used.extend(call.request.parts().map(str::to_owned));
                let call = &pack(call, &calls[..at]);
                let line = RecordingLine::Call { trial: &trial, call };
                body.write_all(&line.to_bytes()).map_err(failed)?;
            }
            for tool in recorded.tools_to_write() {
                let line = RecordingLine::Tool { trial: &trial, tool };
                body.write_all(&line.to_bytes()).map_err(failed)?;
            }
            for crash in crashes {
                let line = RecordingLine::Crash { trial: &trial, crash };
                body.write_all(&line.to_bytes()).map_err(failed)?;
            }
        }
        if body.stream_position().map_err(failed)? == 0 {
            return fs::remove_file(path).or_else(gone_already).map_err(failed);
        }
        header.extent = header.extent.after(ending.reach, whole_cases, ending.cases);
        let written = write_atomically(path, |file| {
            file.write_all(&RecordingLine::Recording(&header).to_bytes())?;
            for (_, (source, offset)) in parts.iter().filter(|(id, _)| used.contains(*id)) {
                file.write_all(sources[*source as usize].at(*offset)?)?;
                file.write_all(b"\n")?;
            }
            body.rewind()?;
            io::copy(body.get_mut(), file).map(drop)
        });
        written.map_err(failed)
    }
}

/// Applies all the lines about one trial in order. A `Replace` line discards everything before it.
fn read_trial(
    entries: &[Entry],
    sources: &mut [LineReader],
) -> io::Result<(TrialKey, RecordedTrial)> {
    let start = entries.iter().rposition(|entry| entry.kind == Kind::Replace).unwrap_or(0);
    let (mut trial, mut recorded) = (TrialKey { row: None, repeat: 0 }, RecordedTrial::default());
    // Each file numbers a trial's calls for itself.
    for entries in entries[start..].chunk_by(|a, b| a.place.0 == b.place.0) {
        let (mut numbered, mut forgotten) = (Vec::new(), Vec::new());
        for Entry { place: (source, offset), .. } in entries {
            let line = sources[*source as usize].at(*offset)?;
            let head: Head<'_> = serde_json::from_slice(line)?;
            match head.kind {
                Kind::Call => numbered.push(unpack(line, &numbered)?),
                Kind::Tool => recorded.tools.push(serde_json::from_slice(line)?),
                Kind::Crash => recorded.crashes.extend(head.crash.clone()),
                Kind::Forget => forgotten.push(head.call),
                _ => {
                    for call in &head.calls {
                        numbered.push(unpack(call.get().as_bytes(), &numbered)?);
                    }
                }
            }
            recorded.now_ms = recorded.now_ms.or(head.now_ms);
            trial = TrialKey { row: head.row.map(Into::into), repeat: head.repeat };
        }
        let kept = (1..).zip(numbered).filter(|(number, _)| !forgotten.contains(number));
        kept.for_each(|(_, call)| recorded.add_call(call));
    }
    Ok((trial, recorded))
}
