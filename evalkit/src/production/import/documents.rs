//! Cuts a file into JSON documents: one to a line, printed over many lines, or items of a list.

use std::collections::VecDeque;
use std::ops::Range;
use std::{fmt, io};

use evalkit_providers::json::{outside_strings, without_lone_surrogates};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json;
use super::limits::{
    EXPORT_BYTES, EXPORT_VALUES, UNREADABLE_BYTES, UNREADABLE_LINES, VALUES, check_size,
};
use super::values::is_message;
use crate::support::text_file::{LineError, Lines, Text};

/// Why no document came.
#[derive(Debug)]
pub(super) enum Obstacle {
    /// Reading can go on after it.
    LongLine,
    LongDocument,
    NothingReadable,
    Io(io::Error),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (export, unreadable) = (EXPORT_BYTES >> 20, UNREADABLE_BYTES >> 20);
        match self {
            Self::LongLine => write!(f, "the line is over the limit of {export} MiB"),
            Self::LongDocument => write!(f, "the JSON document is over the limit of {export} MiB"),
            Self::NothingReadable => write!(
                f,
                "nothing readable within the limit of {UNREADABLE_LINES} lines or {unreadable} MiB"
            ),
            Self::Io(error) => error.fmt(f),
        }
    }
}

pub(super) struct Documents {
    lines: Lines,
    /// The text that `ready` points into.
    text: String,
    /// Documents, each with the number of its first line.
    ready: VecDeque<(u64, Range<usize>)>,
    /// A line, or the end of one, that was read too early.
    put_back: Option<(u64, String)>,
    /// What ended the last document, to be reported after it.
    obstacle: Option<Obstacle>,
    /// An earlier line held a whole export, so the file is JSON Lines. A line with unclosed
    /// brackets is then taken to be truncated, and not the start of a pretty-printed document.
    one_to_a_line: bool,
    unreadable_lines: u64,
    unreadable_bytes: u64,
}

impl Documents {
    pub(super) fn new(text: Text) -> Self {
        Self {
            lines: Lines::new(text, EXPORT_BYTES),
            text: String::new(),
            ready: VecDeque::new(),
            put_back: None,
            obstacle: None,
            one_to_a_line: false,
            unreadable_lines: 0,
            unreadable_bytes: 0,
        }
    }

    /// The number of the last line read.
    pub(super) fn line(&self) -> u64 {
        self.lines.number()
    }

    /// Whether the last document, which began on `line`, is one that its writer has yet to finish.
    pub(super) fn is_torn(&self, line: u64) -> bool {
        let last = self.text.rsplit('\n').next().unwrap_or_default();
        self.lines.unended() == Some(line)
            && self.ready.is_empty()
            && serde_json::from_str::<IgnoredAny>(last).is_err_and(|error| error.is_eof())
    }

    /// Says that the last document was an export.
    pub(super) fn was_readable(&mut self) {
        // The text is searched for a line break only after the last item of a list. Searching after
        // every item would take quadratic time.
        self.one_to_a_line |= self.ready.is_empty() && !self.text.contains('\n');
        (self.unreadable_lines, self.unreadable_bytes) = (0, 0);
    }

    /// The next document, which may not be JSON, and the number of its first line.
    pub(super) fn next(&mut self) -> Result<Option<(u64, &str)>, Obstacle> {
        loop {
            self.unreadable_lines += 1;
            if self.unreadable_lines > UNREADABLE_LINES || self.unreadable_bytes > UNREADABLE_BYTES
            {
                return Err(Obstacle::NothingReadable);
            }
            if let Some((line, range)) = self.ready.pop_front() {
                return Ok(Some((line, &self.text[range])));
            }
            if let Some(obstacle) = self.obstacle.take() {
                return Err(obstacle);
            }
            self.text.clear();
            let Some(first) = self.append_line()? else { return Ok(None) };
            let line = self.text.trim();
            let may_go_on =
                line.starts_with(['{', '[']) && (!self.one_to_a_line || line.len() == 1);
            if may_go_on && let Err(depth) = close(0, &self.text) {
                self.read_rest(first, depth)?;
            } else if !line.is_empty() {
                self.queue(first, 0..self.text.len());
            }
        }
    }

    fn append_line(&mut self) -> Result<Option<u64>, Obstacle> {
        if let Some((number, line)) = self.put_back.take() {
            self.text.push_str(&line);
            return Ok(Some(number));
        }
        match self.lines.next_line() {
            Ok(None) => Ok(None),
            Ok(Some((number, line))) => {
                self.unreadable_bytes += line.len() as u64;
                self.text.push_str(line);
                Ok(Some(number))
            }
            Err(LineError::TooLong) => Err(Obstacle::LongLine),
            Err(LineError::Io(error)) => Err(Obstacle::Io(error)),
        }
    }

    /// Reads on from a line that leaves `depth` brackets open. That line either starts a
    /// pretty-printed document, or is a truncated line of JSON Lines.
    ///
    /// The text is one document if its second line is indented, or if it parses as JSON. Otherwise
    /// each line is queued by itself, so that one truncated line does not take the good lines after
    /// it along.
    fn read_rest(&mut self, first: u64, mut depth: usize) -> Result<(), Obstacle> {
        let mut indented = None;
        loop {
            self.text.push('\n');
            let start = self.text.len();
            let number = match self.append_line() {
                Ok(Some(number)) => number,
                Ok(None) => break,
                Err(obstacle) => {
                    self.obstacle = Some(obstacle);
                    break;
                }
            };
            let line = &self.text[start..];
            if !line.trim().is_empty() {
                indented.get_or_insert(line.starts_with([' ', '\t']));
            }
            let end = match close(depth, line) {
                // In an indented document, a bracket at the margin opens the next one.
                _ if indented == Some(true) && line.starts_with(['{', '[']) => Some(0),
                Ok(end) => Some(end),
                Err(open) => {
                    depth = open;
                    None
                }
            };
            if let Some(end) = end {
                self.put_back = Some((number, self.text.split_off(start + end)));
                break;
            }
            if indented == Some(true) && self.text.len() > EXPORT_BYTES {
                return Err(Obstacle::LongDocument);
            }
            if indented != Some(true)
                && (self.text.len() > EXPORT_BYTES || number - first > UNREADABLE_LINES)
            {
                break;
            }
        }
        if indented == Some(true) || serde_json::from_str::<IgnoredAny>(&self.text).is_ok() {
            self.queue(first, 0..self.text.trim_end().len());
        } else {
            self.queue_each_line(first);
        }
        Ok(())
    }

    fn queue_each_line(&mut self, first: u64) {
        // What followed a bracket that closed by chance belongs to the last line.
        if let Some((_, rest)) = self.put_back.take() {
            self.text.push_str(&rest);
        }
        let lines = self.text.split('\n').zip(first..).filter(|(line, _)| !line.trim().is_empty());
        let lines: Vec<_> = lines.map(|(line, number)| (number, self.range_of(line))).collect();
        lines.into_iter().for_each(|(number, range)| self.queue(number, range));
    }

    /// Queues a document, or its items if it is a list of exports.
    fn queue(&mut self, mut line: u64, range: Range<usize>) {
        let text = self.text[range.clone()].trim_end().trim_end_matches(',');
        let may_be_many = text.trim_start().starts_with('[') || text.contains("}{");
        let is_split = may_be_many && check_size(text, EXPORT_VALUES).is_ok();
        let items = is_split.then(|| exports_in(text).or_else(|| joined_exports(text)));
        let Some(items) = items.flatten() else {
            return self.ready.push_back((line, self.range_of(text)));
        };
        let mut counted = range.start;
        for item in items {
            let item = self.range_of(item.get());
            line += self.text[counted..item.start].matches('\n').count() as u64;
            counted = item.start;
            self.ready.push_back((line, item));
        }
    }

    fn range_of(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }
}

/// The items of a list that holds whole conversations, and not the messages of one.
fn exports_in(text: &str) -> Option<Vec<&RawValue>> {
    let inside = text.trim_start().strip_prefix('[')?;
    let first: &RawValue = serde_json::Deserializer::from_str(inside).into_iter().next()?.ok()?;
    let first: Value = json::parse(&without_lone_surrogates(first.get()), VALUES).ok()?;
    let holds_more = |fields: &serde_json::Map<String, Value>| {
        fields.values().any(|field| field.is_array() || field.is_object())
    };
    let is_export =
        first.is_array() || !is_message(&first) && first.as_object().is_some_and(holds_more);
    is_export.then(|| serde_json::from_str(text).ok())?
}

/// The exports that a writer put on one line with nothing between them.
fn joined_exports(text: &str) -> Option<Vec<&RawValue>> {
    let exports = || serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>();
    text.starts_with('{').then(|| exports().ok())?
}

/// Where in `line` the last of `depth` open brackets closes, or else how many are still open.
fn close(mut depth: usize, line: &str) -> Result<usize, usize> {
    for (at, byte) in outside_strings(line) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return Ok(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Err(depth)
}
