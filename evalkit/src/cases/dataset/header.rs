//! Finds a table's delimiter and header among its first lines.

use std::cmp::Reverse;

use super::records::{NO_DELIMITER, Record, Splitter};
use crate::support::Problem;
use crate::support::row_fields::TURNS;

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

pub(crate) const OUTPUT: &str = "expected_output";
pub(super) const RUBRIC: &str = "expected_reply_rubric";

/// The fields that `Row` gives a meaning to.
pub(super) const STANDARD: [&str; 17] = [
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
    RUBRIC,
    OUTPUT,
    TURNS,
];

/// Whether two names differ only in case, spaces and punctuation.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    a == b || letters(a).eq(letters(b))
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

/// A record that may be the header, with the reading that it belongs to.
type Candidate<'a> = (&'a Reading, &'a Record);

/// Chooses the delimiter and the header's line, from the strongest evidence that there is.
/// `whole_lines` is the reading in which the table has a single column.
fn choose(readings: &[Reading], whole_lines: &Reading) -> Result<Option<(char, u64)>, Problem> {
    let chosen = header_by_names(readings)
        .or_else(|| header_by_shape(readings, whole_lines))
        .or_else(|| first_record(readings, whole_lines));
    let Some((reading, header)) = chosen else { return Ok(None) };
    if let Some(row) = row_above(reading, header) {
        let message = format!("this looks like a row, but the header is on line {}", header.line);
        let hint = "move the header above every row, or start a title with `# `";
        return Err(Problem::new(message).hint(hint).at(row.line));
    }
    Ok(Some((reading.delimiter, header.line)))
}

/// The earliest record with the most standard names, such as `prompt`, if it has at least two.
fn header_by_names(readings: &[Reading]) -> Option<Candidate<'_>> {
    let all = readings
        .iter()
        .flat_map(|reading| reading.records.iter().map(move |record| (reading, record)));
    let best = all.min_by_key(|(_, record)| (Reverse(standard_names(record)), record.line));
    best.filter(|(_, record)| standard_names(record) >= 2)
}

/// The earlier of two candidates: the list of names whose width fits the rows beneath it best, and a
/// line that is just one standard name, which heads a table of one column.
fn header_by_shape<'a>(readings: &'a [Reading], whole_lines: &'a Reading) -> Option<Candidate<'a>> {
    let lone = whole_lines.records.iter().find(|record| standard_names(record) == 1);
    let lone = lone.filter(|record| record.cells[0].chars().all(char::is_alphabetic));
    let shaped = readings.iter().filter_map(|reading| Some((reading, reading.by_shape()?)));
    // In a table with `;` and decimal commas, splitting at `,` can make a row look like a header.
    // The real header is then above it and wider, so a candidate under a wider line is rejected.
    let shaped = shaped.filter(|(_, header)| {
        let all = readings.iter().flat_map(|reading| &reading.records);
        let mut above = all.filter(|record| record.line < header.line);
        above.all(|title| title.filled().count() <= header.cells.len())
    });
    let shaped = shaped
        .min_by_key(|(reading, header)| (reading.misfits(header), Reverse(header.cells.len())));
    earliest(shaped.into_iter().chain(lone.map(|record| (whole_lines, record))))
}

/// The first record, under the delimiter that gives it the most cells.
fn first_record<'a>(readings: &'a [Reading], whole_lines: &'a Reading) -> Option<Candidate<'a>> {
    let all = [whole_lines].into_iter().chain(readings);
    earliest(all.filter_map(|reading| Some((reading, reading.records.first()?))))
}

/// A record above `header` that looks like data, and would be lost if it were taken for a title.
fn row_above<'a>(reading: &'a Reading, header: &Record) -> Option<&'a Record> {
    let count = reading.records.partition_point(|record| record.line < header.line);
    let above = &reading.records[..count];
    // With one column, titles and rows look alike. Several lines that run straight into the header,
    // with no blank line before it, are taken for rows.
    if let [_, .., last] = above
        && header.cells.len() == 1
        && last.line + 1 == header.line
        && !is_comment(last)
    {
        return Some(last);
    }
    above.iter().find(|record| is_row_of(header, record))
}

fn earliest<'a>(candidates: impl Iterator<Item = Candidate<'a>>) -> Option<Candidate<'a>> {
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
        // A title with commas also has cells, but the one in this column is then a date or a
        // phrase, and does not look like a tool's name.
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
