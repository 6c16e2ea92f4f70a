//! Finds a table's delimiter and header among its first lines.

use std::cmp::Reverse;

use super::records::{NO_DELIMITER, Record, Splitter};
use crate::support::Problem;

/// The header is looked for in this many lines.
pub(crate) const HEAD_LINES: usize = 50;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// The fields that say what the reply's text must be.
pub(super) const REPLY_FIELDS: [&str; 4] = [
    "expected_reply_contains",
    "expected_reply_lacks",
    "expected_reply_regex",
    "expected_reply_asks",
];

/// The fields that `Row` gives a meaning to.
pub(super) const STANDARD: [&str; 14] = [
    "id",
    "prompt",
    "prompt_images",
    "messages",
    "system",
    "tools",
    "results",
    "expected",
    "expected_tool",
    "expected_args",
    REPLY_FIELDS[0],
    REPLY_FIELDS[1],
    REPLY_FIELDS[2],
    REPLY_FIELDS[3],
];

/// Whether two names differ only in case, spaces and punctuation.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

fn standard(heading: &str) -> Option<&'static str> {
    STANDARD.into_iter().find(|name| same_name(name, heading))
}

/// The field that a column fills: `User Tier` is `user_tier`.
pub(crate) fn field_name(heading: &str) -> String {
    if let Some(name) = standard(heading) {
        return name.to_owned();
    }
    let words = heading.split(|c: char| c.is_whitespace() || c == '-');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

/// The first records of a file, if it had this delimiter.
struct Reading {
    delimiter: char,
    records: Vec<Record>,
}

/// The delimiter and the header's line. Whatever is above the header is a title.
pub(super) fn find(lines: &[(u64, String)]) -> Result<Option<(char, u64)>, Problem> {
    let readings = DELIMITERS.map(|delimiter| Reading::new(delimiter, lines));
    choose(&readings, &Reading::new(NO_DELIMITER, lines))
}

/// The header's number among a sheet's first rows, which all have one number of cells.
#[cfg(feature = "cli")]
pub(crate) fn header_of_sheet(rows: Vec<(u64, Vec<String>)>) -> Result<Option<u64>, Problem> {
    let records = Vec::from_iter(rows.into_iter().map(|(line, cells)| Record { line, cells }));
    let joined = |row: &Record| Record {
        line: row.line,
        cells: vec![Vec::from_iter(row.filled()).join(",")],
    };
    let whole_lines =
        Reading { delimiter: NO_DELIMITER, records: records.iter().map(joined).collect() };
    let header = choose(&[Reading { delimiter: ',', records }], &whole_lines)?;
    Ok(header.map(|(_, line)| line))
}

fn choose(readings: &[Reading], whole_lines: &Reading) -> Result<Option<(char, u64)>, Problem> {
    let by_standard_names = || {
        let all =
            readings.iter().flat_map(|reading| reading.records.iter().map(move |r| (reading, r)));
        let best = all.min_by_key(|(_, record)| (Reverse(standard_names(record)), record.line));
        best.filter(|(_, record)| standard_names(record) >= 2)
    };
    let by_shape = || {
        let lone = whole_lines.records.iter().find(|record| standard_names(record) == 1);
        let lone = lone.filter(|record| record.cells[0].chars().all(char::is_alphabetic));
        let shaped = readings.iter().filter_map(|reading| Some((reading, reading.by_shape()?)));
        // A decimal comma splits the rows of a wider table, whose header is then no title.
        let shaped = shaped.filter(|(_, header)| {
            let all = readings.iter().flat_map(|reading| &reading.records);
            let mut above = all.filter(|record| record.line < header.line);
            above.all(|title| title.filled().count() <= header.cells.len())
        });
        let shaped = shaped
            .min_by_key(|(reading, header)| (reading.misfits(header), Reverse(header.cells.len())));
        earliest(shaped.into_iter().chain(lone.map(|record| (whole_lines, record))))
    };
    let first_line = || {
        let all = [whole_lines].into_iter().chain(readings);
        earliest(all.filter_map(|reading| Some((reading, reading.records.first()?))))
    };
    let Some((reading, header)) = by_standard_names().or_else(by_shape).or_else(first_line) else {
        return Ok(None);
    };
    let above = &reading.records[..reading.records.partition_point(|r| r.line < header.line)];
    // In a single column, only a gap tells several lines of title from rows.
    let adjoining = above.last().filter(|last| last.line + 1 == header.line);
    let in_column = adjoining.filter(|_| header.cells.len() == 1 && above.len() > 1);
    let in_column = in_column.filter(|last| !is_comment(last));
    if let Some(row) = in_column.or_else(|| above.iter().find(|record| is_row_of(header, record))) {
        let message = format!("this looks like a row, but the header is on line {}", header.line);
        let hint = "move the header above every row, or start a title with `# `";
        return Err(Problem::new(message).hint(hint).at(row.line));
    }
    Ok(Some((reading.delimiter, header.line)))
}

fn earliest<'a>(
    candidates: impl Iterator<Item = (&'a Reading, &'a Record)>,
) -> Option<(&'a Reading, &'a Record)> {
    candidates.min_by_key(|(_, record)| (record.line, Reverse(record.cells.len())))
}

fn standard_names(record: &Record) -> usize {
    record.filled().filter_map(standard).count()
}

/// Sorting a sheet can move its header down, and the rows above must not pass for a title.
fn is_row_of(header: &Record, record: &Record) -> bool {
    let filled = record.filled().count();
    let under = |name| {
        let mut columns = header.cells.iter().zip(&record.cells);
        columns.find(|(heading, cell)| standard(heading) == Some(name) && !cell.is_empty())
    };
    let is_row = match under("expected_tool") {
        // The commas of a title put a date or a phrase here, and no tool's name.
        Some((_, cell)) => cell.contains(char::is_alphabetic) && !cell.contains(' '),
        None => under("expected").is_some() || filled * 2 > header.filled().count(),
    };
    let is_as_wide = record.cells.len() == header.cells.len();
    is_row && filled >= 2 && is_as_wide && !is_comment(record)
}

fn is_comment(record: &Record) -> bool {
    record.cells[0].starts_with("# ")
}

impl Reading {
    fn new(delimiter: char, lines: &[(u64, String)]) -> Self {
        let mut splitter = Splitter::new(delimiter);
        // A mistake is reported when the rows are read, with the delimiter known.
        let records = lines.iter().filter_map(|(line, text)| splitter.push(*line, text).ok()?);
        Self { delimiter, records: records.collect() }
    }

    /// How many records beneath `header` have another number of cells.
    fn misfits(&self, header: &Record) -> usize {
        let rows = self.records.iter().filter(|record| record.line > header.line);
        rows.filter(|row| row.cells.len() != header.cells.len()).count()
    }

    /// The first record that is as wide as the usual one, if it reads like a list of names.
    fn by_shape(&self) -> Option<&Record> {
        let mut widths: Vec<_> = self.records.iter().map(|r| r.filled().count()).collect();
        widths.sort();
        let usual = *widths.get(widths.len() / 2).filter(|width| **width >= 2)?;
        let is_name = |cell: &str| {
            cell.len() <= 80 && cell.contains(char::is_alphabetic) && !cell.ends_with(['.', '!'])
        };
        let first = self.records.iter().find(|record| record.filled().count() >= usual)?;
        first.filled().all(is_name).then_some(first)
    }
}
