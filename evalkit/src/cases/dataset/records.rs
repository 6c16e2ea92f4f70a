//! From the lines of a table to its cells.
//!
//! The `csv` crate reads an unclosed quote to the end of the file without complaint, which would
//! turn the remaining rows into one cell, and it puts no bound on a record.

use super::limits;
use super::limits::MAX_ROW;
use crate::support::Problem;

/// A row of a table.
pub(super) struct Record {
    /// Where it starts.
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
}

impl Record {
    /// The cells that are not blank.
    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }
}

/// The delimiter of a table with one column. A line never contains it, so each line is one cell.
pub(super) const NO_DELIMITER: char = '\n';

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// Splits lines into records. A record spans several lines if a quoted cell has a line break.
pub(super) struct Splitter {
    delimiter: char,
    record: Record,
    size: usize,
    /// The text so far of a quoted cell that goes on in the next line.
    open_cell: Option<String>,
}

impl Splitter {
    pub(super) fn new(delimiter: char) -> Self {
        Self { delimiter, record: Record { line: 0, cells: Vec::new() }, size: 0, open_cell: None }
    }

    /// The record that this line completes, unless it is blank.
    pub(super) fn push(&mut self, line: u64, text: &str) -> Result<Option<Record>, Problem> {
        if self.open_cell.is_none() {
            self.record.line = line;
            self.record.cells.clear();
            self.size = 0;
        }
        self.size += text.len() + 1;
        if self.size > MAX_ROW + 1 {
            let problem = limits::row_too_large().hint("is a closing quote missing?");
            return Err(problem.at(self.record.line));
        }
        let mut rest = Some(text);
        while let Some(text) = rest {
            rest = self.take_cell(text).map_err(|why| why.at(self.record.line))?;
        }
        if self.open_cell.is_some() || self.record.filled().next().is_none() {
            return Ok(None);
        }
        Ok(Some(Record { line: self.record.line, cells: std::mem::take(&mut self.record.cells) }))
    }

    /// Checks that the file did not end inside a cell.
    pub(super) fn finish(&self) -> Result<(), Problem> {
        match self.open_cell {
            Some(_) => Err(misquoted("a quote is never closed").at(self.record.line)),
            None => Ok(()),
        }
    }

    /// Reads one cell from the start of `text`, and gives what follows its delimiter.
    fn take_cell<'a>(&mut self, text: &'a str) -> Result<Option<&'a str>, Problem> {
        if self.record.cells.len() == MAX_COLUMNS {
            return Err(Problem::new(format!("the row is over the limit of {MAX_COLUMNS} cells")));
        }
        let delimiter = self.delimiter;
        let is_padding = |character: char| character.is_whitespace() && character != delimiter;
        let continues = self.open_cell.is_some();
        let opening = text.trim_start_matches(is_padding).strip_prefix('"');
        let Some(quoted) = (if continues { Some(text) } else { opening }) else {
            return Ok(self.take_bare_cell(text));
        };
        let mut cell = self.open_cell.take().unwrap_or_default();
        let Some(after) = unquote(quoted, &mut cell) else {
            cell.push('\n');
            self.open_cell = Some(cell);
            return Ok(None);
        };
        let after = after.trim_start_matches(is_padding);
        if after.is_empty() || after.starts_with(delimiter) {
            self.record.cells.push(cell);
            Ok(after.strip_prefix(delimiter))
        } else if !continues && matches!(delimiter, '\t' | NO_DELIMITER) {
            // Such files are often written with no quoting, so a cell may start with a quotation.
            Ok(self.take_bare_cell(text))
        } else if continues {
            Err(misquoted("a quote is not closed where its cell ends"))
        } else {
            Err(misquoted("a cell goes on after its closing quote"))
        }
    }

    fn take_bare_cell<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let split = text.split_once(self.delimiter);
        self.record.cells.push(split.map_or(text, |(cell, _)| cell).trim().to_owned());
        split.map(|(_, rest)| rest)
    }
}

/// Adds to `cell` all up to the closing quote, and gives what follows it, if `text` has one.
fn unquote<'a>(mut text: &'a str, cell: &mut String) -> Option<&'a str> {
    while let Some((part, rest)) = text.split_once('"') {
        cell.push_str(part);
        let Some(rest) = rest.strip_prefix('"') else { return Some(rest) };
        cell.push('"');
        text = rest;
    }
    cell.push_str(text);
    None
}

fn misquoted(message: &str) -> Problem {
    Problem::new(message)
        .hint(r#"put the whole cell in quotes and double those inside: "{""city"": ""Oslo""}""#)
}
