//! A run in formats that other programs read. In each, what a model wrote stays text.

mod csv;
mod junit;
mod markdown;

use std::io::{self, Write};

pub(crate) use self::csv::csv;
pub(crate) use junit::junit;
pub(crate) use markdown::markdown;

use serde_json::json;

use super::text::escape;
use crate::results::store::{Record, StoredRun};

/// The record that counts for each trial, as it is stored, and then any audits.
pub(crate) fn jsonl(run: &StoredRun, out: &mut dyn Write) -> io::Result<()> {
    for line in run.tests().flat_map(|test| run.trial_lines(&test.name)) {
        let line = line.map_err(io::Error::other)?;
        json_line(&String::from_utf8_lossy(&line), out)?;
    }
    for audit in run.tests().flat_map(|test| run.audits(&test.name)) {
        json_line(&json!(Record::Audit(audit)).to_string(), out)?;
    }
    Ok(())
}

/// Writes one line of JSON so that it is safe in a terminal.
pub(crate) fn json_line(line: &str, out: &mut dyn Write) -> io::Result<()> {
    // JSON lets some characters stand that a terminal obeys, or that end a line for a reader.
    let mut from = 0;
    for (at, found) in line.match_indices(|character| character >= '\x7f') {
        if let Some(character) = found.chars().next().filter(|_| escape(found) != found) {
            write!(out, "{}\\u{:04x}", &line[from..at], u32::from(character))?;
            from = at + found.len();
        }
    }
    writeln!(out, "{}", &line[from..])
}

/// `text` with its line breaks, and every other control character spelt out.
pub(super) fn printable(text: &str) -> String {
    text.lines().map(escape).collect::<Vec<_>>().join("\n")
}
