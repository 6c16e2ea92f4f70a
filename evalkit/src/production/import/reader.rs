//! Walks the files, and then puts together the traces whose spans they held.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::documents::{Documents, Obstacle};
use super::export::{self, Export};
use super::files;
use super::ids::Ids;
use super::limits::{self, EXPORT_BYTES, VALUES};
use super::otlp::{self, Fragment};
use super::spill::{BATCH_BYTES, Grouped, Spill};
use super::{Entry, ImportError, Skipped};
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::support::text_file::Text;
use crate::trace::{CallRules, Trace};

const FORMATS_HINT: &str = "evalkit reads message lists, Vapi calls, its own traces, and \
                            OpenTelemetry spans as OTLP/JSON";

/// The iterator that [`read`](super::read) returns.
///
/// OTLP traces come last, since any line may hold another of their spans. Beyond 32 MiB, spans
/// wait in a temporary file.
pub struct Conversations {
    roots: Vec<PathBuf>,
    rules: Arc<CallRules>,
    files: Vec<PathBuf>,
    stage: Stage,
    spans: Spill,
    ids: Ids,
    found: u64,
    duplicates: u64,
    last_skipped: Option<Skipped>,
    /// The file and the line at which the latest conversation begins.
    last_place: Option<(usize, u64)>,
}

enum Stage {
    Unstarted,
    Before(usize),
    Reading(Box<OpenFile>),
    Assembling(Grouped),
    Ended,
}

struct OpenFile {
    index: usize,
    documents: Documents,
    gzipped: bool,
    readable: bool,
    cut_short: bool,
    first_skipped: Option<Skipped>,
}

impl Iterator for Conversations {
    type Item = Result<Entry, ImportError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // The stage is put back unless the step fails, so nothing follows an error.
            let step = match std::mem::replace(&mut self.stage, Stage::Ended) {
                Stage::Ended => return None,
                Stage::Unstarted => self.start(),
                Stage::Before(index) => self.open(index),
                Stage::Reading(file) => self.read_document(file),
                Stage::Assembling(spans) => self.assemble(spans),
            };
            if let Some(item) = step.transpose() {
                return Some(item);
            }
        }
    }
}

type Step = Result<Option<Entry>, ImportError>;

impl Conversations {
    pub(super) fn new(roots: Vec<PathBuf>) -> Self {
        Self {
            roots,
            rules: Arc::default(),
            files: Vec::new(),
            stage: Stage::Unstarted,
            spans: Spill::new(BATCH_BYTES),
            ids: Ids::default(),
            found: 0,
            duplicates: 0,
            last_skipped: None,
            last_place: None,
        }
    }

    /// Reads the conversations under the user's rules, and not the usual ones.
    pub(crate) fn under(self, rules: Arc<CallRules>) -> Self {
        Self { rules, ..self }
    }

    /// Spills after so many bytes, so that a small log can exercise the disk.
    #[cfg(test)]
    pub(super) fn spilling_after(self, bytes: usize) -> Self {
        Self { spans: Spill::new(bytes), ..self }
    }

    /// How many conversations were left out so far because they had been delivered before.
    pub fn duplicates(&self) -> u64 {
        self.duplicates
    }

    /// Where the latest conversation begins, as `file:line`.
    #[cfg(feature = "cli")]
    pub(crate) fn place(&self) -> Option<String> {
        let (file, line) = self.last_place?;
        Some(format!("{}:{line}", self.files[file].display()))
    }

    fn start(&mut self) -> Step {
        self.files = files::find(&self.roots)?;
        self.stage = Stage::Before(0);
        Ok(None)
    }

    fn open(&mut self, index: usize) -> Step {
        let Some(path) = self.files.get(index) else {
            let spans = std::mem::replace(&mut self.spans, Spill::new(BATCH_BYTES));
            self.stage = Stage::Assembling(spans.grouped().map_err(spill_failed)?);
            return Ok(None);
        };
        let (bytes, gzipped) =
            files::open(path).map_err(|error| files::cannot_read(path, error))?;
        self.stage = Stage::Reading(Box::new(OpenFile {
            index,
            documents: Documents::new(Text::new(bytes, path)),
            gzipped,
            readable: false,
            cut_short: false,
            first_skipped: None,
        }));
        Ok(None)
    }

    fn read_document(&mut self, mut file: Box<OpenFile>) -> Step {
        let next = if file.cut_short { Ok(None) } else { file.documents.next() };
        let outcome = match next {
            Ok(None) => return self.close(*file),
            Ok(Some((line, text))) => match export::read(text) {
                Ok(export) => self.take(export, file.index, line)?.map_err(|why| (line, why)),
                Err(why) => Err((line + why.line().unwrap_or(1).saturating_sub(1), why)),
            },
            Err(obstacle) => Err(self.pass(&mut file, obstacle)?),
        };
        let entry = match outcome {
            Ok(entry) => {
                file.readable = true;
                file.documents.was_readable();
                entry
            }
            Err((line, reason)) => {
                let is_unwritten = !file.cut_short && file.documents.is_torn(line);
                let skipped = Skipped { is_unwritten, ..self.skip(file.index, line, reason) };
                file.first_skipped.get_or_insert_with(|| skipped.clone());
                Some(Entry::Skipped(skipped))
            }
        };
        self.stage = Stage::Reading(file);
        Ok(entry)
    }

    /// The line to skip and the reason, if reading can go on after `obstacle`.
    fn pass(&self, file: &mut OpenFile, obstacle: Obstacle) -> Result<(u64, Problem), ImportError> {
        let line = file.documents.line();
        let hint = match &obstacle {
            // In a gzip file, there is no telling how far off the end of the line is.
            Obstacle::LongLine if !file.gzipped => return Ok((line, Problem::new(obstacle))),
            Obstacle::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                file.cut_short = true;
                return Ok((line, "the gzip file is cut short".into()));
            }
            Obstacle::LongLine | Obstacle::LongDocument => {
                "write one export to a line; `jq -c '.[]'` does that to a list"
            }
            Obstacle::NothingReadable => FORMATS_HINT,
            Obstacle::Io(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                "if you trust the file, unpack it first"
            }
            Obstacle::Io(_) => "the file may be damaged; copy or export it again",
        };
        Err(ImportError::new(&self.files[file.index], Some(line), obstacle, hint))
    }

    /// The inner error is the reason to skip the export.
    fn take(
        &mut self,
        export: Export,
        file: usize,
        line: u64,
    ) -> Result<Result<Option<Entry>, Problem>, ImportError> {
        self.last_place = Some((file, line));
        match export {
            Export::Conversation(trace, content) => return Ok(self.admit(trace, content)),
            Export::Nothing => {}
            Export::Spans(fragments) => {
                for fragment in fragments {
                    let record = serde_json::to_vec(&(file, line, &fragment));
                    let record = record.map_err(spill_failed)?;
                    let key = xxh3_128(fragment.trace_id.as_bytes());
                    self.spans.push(key, record).map_err(spill_failed)?;
                }
            }
        }
        Ok(Ok(None))
    }

    fn admit(&mut self, mut trace: Trace, content: u64) -> Result<Option<Entry>, Problem> {
        limits::check(&trace)?;
        trace.id = self.ids.assign(trace.id.take(), content);
        if trace.id.is_none() {
            self.duplicates += 1;
            return Ok(None);
        }
        self.found += 1;
        self.rules.mark_failures(&mut trace.steps);
        trace.call_rules = Arc::clone(&self.rules);
        trace.say_the_answer();
        Ok(Some(Entry::Trace(trace)))
    }

    fn close(&mut self, file: OpenFile) -> Step {
        match file.first_skipped {
            _ if file.readable => {}
            Some(skipped) => return Err(nothing_readable(&skipped)),
            // A log that was just rotated is empty for a while, and has lost nothing.
            None if self.files.len() > 1 => {}
            None => {
                let path = &self.files[file.index];
                return Err(ImportError::new(path, None, "the file is empty", FORMATS_HINT));
            }
        }
        self.stage = Stage::Before(file.index + 1);
        Ok(None)
    }

    fn assemble(&mut self, mut spans: Grouped) -> Step {
        let Some(key) = spans.next_key() else { return self.end() };
        let (mut records, mut size) = (String::new(), 0);
        while let Some(record) = spans.next_of(key).map_err(spill_failed)? {
            if size <= EXPORT_BYTES {
                records += str::from_utf8(&record).map_err(spill_failed)?;
            }
            size += record.len();
        }
        self.stage = Stage::Assembling(spans);
        let parsed = serde_json::Deserializer::from_str(&records).into_iter();
        let parsed: Vec<(usize, u64, Fragment)> =
            parsed.collect::<Result<_, _>>().map_err(spill_failed)?;
        let Some((file, line, first)) = parsed.first() else { return Ok(None) };
        let (file, line, id) = (*file, *line, excerpt(&first.trace_id, 40));
        self.last_place = Some((file, line));
        let fragments = parsed.into_iter().map(|(_, _, fragment)| fragment).collect();
        let trace = match size {
            0..=EXPORT_BYTES => {
                limits::check_size(&records, VALUES).and_then(|()| otlp::assemble(fragments))
            }
            _ => Err(format!("its spans are over the limit of {} MiB", EXPORT_BYTES >> 20).into()),
        };
        let entry =
            trace.and_then(|trace| trace.map_or(Ok(None), |trace| self.admit(trace, key as u64)));
        Ok(entry.unwrap_or_else(|why| {
            Some(Entry::Skipped(self.skip(file, line, why.place(format_args!("trace {id}")))))
        }))
    }

    fn end(&self) -> Step {
        match (&self.last_skipped, self.roots.first()) {
            _ if self.found > 0 => Ok(None),
            (Some(skipped), _) => Err(nothing_readable(skipped)),
            (None, root) => {
                let root = root.cloned().unwrap_or_default();
                Err(ImportError::new(&root, None, "no conversation was found", FORMATS_HINT))
            }
        }
    }

    fn skip(&mut self, file: usize, line: u64, why: Problem) -> Skipped {
        let reason = why.to_string();
        let skipped = Skipped { path: self.files[file].clone(), line, reason, is_unwritten: false };
        self.last_skipped = Some(skipped.clone());
        skipped
    }
}

fn nothing_readable(Skipped { path, line, reason, .. }: &Skipped) -> ImportError {
    let what = format!("{reason}; no conversation in the file could be read");
    ImportError::new(path, Some(*line), what, FORMATS_HINT)
}

fn spill_failed(error: impl std::error::Error) -> ImportError {
    let what = format!("cannot keep spans in a temporary file: {error}");
    ImportError::new(&std::env::temp_dir(), None, what, "set TMPDIR to a folder with more room")
}
