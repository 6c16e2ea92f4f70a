//! Rows in CSV and TSV.

use std::collections::{HashSet, VecDeque};

use serde_json::{Map, Value};

use super::header::{self, HEAD_LINES};
use super::limits::{MAX_ROW, row_too_large};
use super::records::{NO_DELIMITER, Record, Splitter};
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::support::text_file::{Lines, Text};

/// The search for the header ends sooner if its lines hold this many bytes.
const HEAD_BYTES: usize = 1 << 20;

pub(super) struct Table {
    /// Lines that were read in search of the header.
    head: VecDeque<(u64, String)>,
    lines: Lines,
    splitter: Splitter,
    headings: Vec<String>,
    /// The field of each column; empty where the column has no heading.
    fields: Vec<String>,
}

impl Table {
    pub(super) fn new(text: Text) -> Result<Self, Problem> {
        let mut lines = Lines::new(text, MAX_ROW);
        let mut head = read_head(&mut lines)?;
        let (delimiter, start) = header::find(&head)?.unwrap_or((NO_DELIMITER, 0));
        head.retain(|(line, _)| *line >= start);
        let (head, splitter) = (head.into(), Splitter::new(delimiter));
        let mut table = Self { head, lines, splitter, headings: Vec::new(), fields: Vec::new() };
        if let Some(Record { line, cells }) = table.next_record()? {
            table.fields = cells.iter().map(|heading| header::field_name(heading)).collect();
            table.headings = cells;
            let mut seen = HashSet::new();
            let mut named = table.fields.iter().filter(|field| !field.is_empty());
            if let Some(twice) = named.find(|field| !seen.insert(*field)) {
                let message = format!("two columns are named `{}`", excerpt(twice, 60));
                return Err(Problem::new(message).at(line));
            }
        }
        Ok(table)
    }

    pub(super) fn next_row(&mut self) -> Result<Option<(u64, Value)>, Problem> {
        while let Some(Record { line, cells }) = self.next_record()? {
            // Files that were joined end to end each bring their header.
            if cells.len() == 1 || cells != self.headings {
                return Ok(Some((line, self.name_cells(cells).map_err(|why| why.at(line))?)));
            }
        }
        Ok(None)
    }

    fn name_cells(&self, mut cells: Vec<String>) -> Result<Value, Problem> {
        // A stray delimiter moves every later cell to the right, and the one that falls off the
        // end may well be blank.
        if cells.len() > self.fields.len() {
            let (count, columns) = (cells.len(), self.fields.len());
            let message = format!("the line has {count} cells, and the header has {columns}");
            return Err(Problem::new(message).hint(
                "put a cell that holds the delimiter in quotes, or remove the delimiter at the end",
            ));
        }
        cells.resize(self.fields.len(), String::new());
        let mut row = Map::with_capacity(self.fields.len());
        for (column, cell) in cells.into_iter().enumerate() {
            match self.fields.get(column).filter(|field| !field.is_empty()) {
                Some(field) => drop(row.insert(field.clone(), cell.into())),
                // A data frame writes its index as a first column without a heading.
                None if cell.trim().is_empty() || (column == 0 && cell.parse::<u64>().is_ok()) => {}
                None => {
                    let (number, cell) = (column + 1, excerpt(&cell, 40));
                    let message =
                        format!("cell {number}, {cell:?}, is in a column with no heading");
                    return Err(Problem::new(message).hint(
                        "put a cell that holds the delimiter in quotes, or name the column",
                    ));
                }
            }
        }
        Ok(row.into())
    }

    fn next_record(&mut self) -> Result<Option<Record>, Problem> {
        loop {
            let record = match self.head.pop_front() {
                Some((line, text)) => self.splitter.push(line, &text)?,
                None => match self.lines.next_exact_line(row_too_large)? {
                    Some((line, text)) => self.splitter.push(line, text)?,
                    None => return self.splitter.finish().map(|()| None),
                },
            };
            if record.is_some() {
                return Ok(record);
            }
        }
    }
}

pub(super) fn read_head(lines: &mut Lines) -> Result<Vec<(u64, String)>, Problem> {
    let (mut head, mut bytes) = (Vec::new(), 0);
    while head.len() < HEAD_LINES && bytes < HEAD_BYTES {
        match lines.next_exact_line(row_too_large)? {
            Some((_, text)) if head.is_empty() && is_preamble(text) => {}
            Some((line, text)) => {
                bytes += text.len();
                head.push((line, text.to_owned()));
            }
            None => break,
        }
    }
    Ok(head)
}

/// A blank row, or the `sep=;` that tells Excel the delimiter.
fn is_preamble(line: &str) -> bool {
    let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '|' | '"'));
    line.is_empty() || line.eq_ignore_ascii_case("sep=")
}
