//! Rows in JSON: one on each line, or a list, or indented objects one after another.

use std::io::BufRead;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::json;
use super::limits::{self, MAX_ROW};
use crate::support::Problem;
use crate::support::text_file::{Lines, Text};

pub(super) enum JsonRows {
    Lines(Lines),
    /// Well-formed JSON, and the byte and the line at which the last row ended.
    Document {
        text: String,
        end: usize,
        line: u64,
    },
}

impl JsonRows {
    /// The layout is told from the text, as JSON Lines are often named `.json`.
    pub(super) fn new(mut text: Text) -> Result<Self, Problem> {
        if !is_document(&String::from_utf8_lossy(text.fill_buf()?)) {
            return Ok(Self::Lines(Lines::new(text, MAX_ROW)));
        }
        let text = text.read_rest()?;
        let (checked, end) = match text.trim_start().strip_prefix('[') {
            Some(items) => {
                (serde_json::from_str(&text).map(|IgnoredAny| ()), text.len() - items.len())
            }
            None => (
                Deserializer::from_str(&text)
                    .into_iter()
                    .try_for_each(|item| item.map(|IgnoredAny| ())),
                0,
            ),
        };
        checked.map_err(|error| json::syntax_error(&error, text.trim_end(), 1))?;
        let line = 1 + text[..end].matches('\n').count() as u64;
        Ok(Self::Document { text, end, line })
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
            Self::Document { text, end, line } => {
                let rest = text[*end..].trim_start_matches([' ', '\t', '\n', ',']);
                // The text was validated in `new`, so a failure here is the closing `]` or the end.
                let Some(Ok(row)) = Deserializer::from_str(rest).into_iter::<&RawValue>().next()
                else {
                    return Ok(None);
                };
                let (start, row) = (text.len() - rest.len(), row.get());
                let first = *line + text[*end..start].matches('\n').count() as u64;
                (*end, *line) = (start + row.len(), first + row.matches('\n').count() as u64);
                if row.len() > MAX_ROW {
                    Err(limits::row_too_large().at(first))
                } else {
                    parse(row, first)
                }
            }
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
