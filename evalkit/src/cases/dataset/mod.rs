//! Cases from files: JSONL, JSON, YAML, CSV and TSV.
//!
//! `#[evaluation(dataset = PATH)]` gives each row to the function, as a [`Row`] or as any type that
//! implements `Deserialize`. [`load`] reads the same files anywhere else.
//!
//! # Cells
//!
//! A table's cell becomes what its field asks for. Fields under `#[serde(flatten)]` get their cells
//! as text.
//!
//! | Type | Cell |
//! |---|---|
//! | `String` | Any text, so `02134` keeps its zero. Spaces around an unquoted cell are dropped. |
//! | numbers | `3`, `1.5` or `1,5`. `1,234` is refused as ambiguous. |
//! | `bool` | `true`, `yes`, `y` or `1`; `false`, `no`, `n` or `0`; in any case. |
//! | an enum | A variant's name, in any case. |
//! | lists, maps, structs | JSON. |
//! | `Option`, `#[serde(default)]` | A blank cell is `None`, or the default. |
//!
//! # Files
//!
//! | Subject | What is read |
//! |---|---|
//! | Encoding | UTF-8, and UTF-16 with its byte-order mark. For any other file the code page is guessed, such as Windows-1252 or Shift JIS, and a warning names it. If the guess is wrong, save the file as UTF-8. |
//! | Lines | LF, CRLF and CR; blank rows. |
//! | Name | `.jsonl`, `.ndjson`, `.json`, `.yaml`, `.yml`, `.csv`, `.tsv`, `.tab` and `.txt`, in any case. |
//! | JSON | One row on each line, one list, or indented objects in turn, whichever the extension. |
//! | YAML | One list, or one row in each document; anchors and `<<`. `no`, `02134` and `12:30` stay text. |
//! | Delimiter | Comma, semicolon, tab or `\|`, told from the header. Quote a cell that holds one. |
//! | Header | In the first 50 lines, beneath any title. A title that looks like a row must start with `# `. `User Tier` is the field `user_tier`. |
//!
//! # What is refused
//!
//! - Bad syntax, a quote that is never closed, a line with more cells than the header, or a cell in a
//!   column without a heading.
//! - A duplicate id, key or column; a file without rows; a row above the header.
//! - A missing or blank prompt or expectation. A blank never means "call nothing".
//! - An expected tool or argument that the tools lack, or an unknown matcher.
//! - A misnamed field that would be ignored, such as `expected_arguments` or `system_prompt`.
//! - A history with an image, or with a call that has no result.
//! - A line that is not UTF-8, in a file that began as UTF-8.
//! - A workbook (save the sheet as CSV) or a compressed file.
//!
//! | What | Limit |
//! |---|---|
//! | A row, with YAML aliases expanded | 16 MiB, 100,000 values (JSON inside text counts too), 100 levels of nesting, 16,384 cells, 10,000 tools |
//! | An id | 500 characters |
//! | A JSON list or a YAML file, which is read whole | 256 MiB. In YAML, 3 million keys and values, and 512 MiB with aliases expanded |
//! | JSONL, CSV and TSV, which are streamed | None. Only a hash of each id is kept. |

mod cell;
mod decode;
mod deserializer;
mod entries;
mod error;
mod foreign;
mod format;
mod header;
mod history;
mod ids;
mod images;
mod json;
mod json_rows;
#[cfg(feature = "cli")]
mod layout;
mod limits;
mod reads;
mod records;
mod reply;
pub(crate) mod row;
mod table;
#[cfg(test)]
mod tests;
mod tools;
mod turns;
mod yaml;

use std::path::Path;

use serde::de::DeserializeOwned;

pub(crate) use decode::decode;
pub(crate) use deserializer::Tracked;
pub(crate) use entries::{Entry, open};
pub use error::DatasetError;
#[cfg(feature = "cli")]
pub(crate) use foreign::Foreign;
#[cfg(feature = "cli")]
pub(crate) use header::field_name;
pub(crate) use header::same_name;
#[cfg(feature = "cli")]
pub(crate) use header::{HEAD_LINES, OUTPUT, header_of_sheet};
pub(crate) use ids::written as written_id;
#[cfg(feature = "cli")]
pub(crate) use layout::layout;
pub(crate) use reads::Reads;
pub(crate) use row::{Dialogue, Row, case_tools};

/// Reads every row of a dataset.
///
/// A cell of a CSV or TSV file becomes whatever its field's type asks for: text, a number, a
/// `bool`, a variant of an enum, or JSON. A blank cell is `None`.
///
/// # Errors
///
/// The first thing that is wrong with the file, with its line. A file without rows is refused.
pub fn load<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<Vec<T>, DatasetError> {
    let path = path.as_ref();
    let read = |entry: Entry| {
        decode(&entry.fields, entry.from_table)
            .map_err(|why| DatasetError::new(path, why.at(entry.line)))
    };
    open(path).map(|entry| read(entry?)).collect()
}

/// Shows each of a file's rows to `visit` as it was written, with its line.
#[cfg(feature = "cli")]
pub(crate) fn for_each_value(
    path: &Path,
    mut visit: impl FnMut(u64, serde_json::Value) -> Result<(), crate::support::Problem>,
) -> Result<(), crate::support::Problem> {
    let mut source = format::open(path)?;
    while let Some((line, value)) = source.next_row()? {
        visit(line, value)?;
    }
    Ok(())
}
