//! Rows in JSON: one on each line, or a list, or indented objects one after another.

use std::io::BufRead;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json;
use super::limits::{self, MAX_ROW};
use crate::support::Problem;
use crate::support::text_file::{Lines, Text};

pub(super) enum JsonRows {
    Lines(Lines),
    Document { text: String, rows: std::vec::IntoIter<(u64, Range<usize>)> },
}

impl JsonRows {
    /// The layout is told from the text, as JSON Lines are often named `.json`.
    pub(super) fn new(mut text: Text) -> Result<Self, Problem> {
        if !is_document(&String::from_utf8_lossy(text.fill_buf()?)) {
            return Ok(Self::Lines(Lines::new(text, MAX_ROW)));
        }
        let text = text.read_rest()?;
        let rows = locate_rows(&text)?.into_iter();
        Ok(Self::Document { text, rows })
    }

    pub(super) fn next_row(&mut self) -> Result<Option<(u64, Value)>, Problem> {
        let parse = |text: &str, line| Ok(Some((line, json::parse_at(text, line)?)));
        match self {
            Self::Lines(lines) => loop {
                match lines.next_exact_line(limits::row_too_large)? {
                    Some((_, text)) if text.trim().is_empty() => {}
                    Some((line, text)) => return parse(text.trim(), line),
                    None => return Ok(None),
                }
            },
            Self::Document { text, rows } => match rows.next() {
                Some((line, span)) if span.len() > MAX_ROW => Err(limits::row_too_large().at(line)),
                Some((line, span)) => parse(&text[span], line),
                None => Ok(None),
            },
        }
    }
}

/// Whether a file that starts with `head` spreads a value over several lines, or is one list.
fn is_document(head: &str) -> bool {
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let is_open = || serde_json::from_str::<IgnoredAny>(first).is_err_and(|error| error.is_eof());
    // An unfinished line that is followed by a new object is a broken row of JSON Lines.
    let goes_on = |next: &str| first.ends_with(['[', ':']) || next.starts_with(['"', '}', ',']);
    first.starts_with('[') || (lines.next().is_some_and(goes_on) && is_open())
}

/// The line and the bytes of each element of a list, or else of each value of `text`.
fn locate_rows(text: &str) -> Result<Vec<(u64, Range<usize>)>, Problem> {
    let rows: serde_json::Result<Vec<&RawValue>> = if text.trim_start().starts_with('[') {
        serde_json::from_str(text)
    } else {
        serde_json::Deserializer::from_str(text).into_iter().collect()
    };
    let rows = rows.map_err(|error| json::syntax_error(&error, text.trim_end(), 1))?;
    let (mut line, mut counted) = (1, 0);
    let locate = |row: &RawValue| {
        let start = row.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        (line, start..start + row.get().len())
    };
    Ok(rows.into_iter().map(locate).collect())
}
