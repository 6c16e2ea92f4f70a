//! Cases from files: JSONL, JSON, YAML, CSV and TSV.
//!
//! `#[evaluation(dataset = PATH)]` gives each row to the function, as a [`Row`] or as any type that
//! implements `Deserialize`. [`load`] reads the same files anywhere else.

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
mod row;
mod table;
#[cfg(test)]
mod tests;
mod tools;
mod yaml;

use std::path::Path;

use serde::de::DeserializeOwned;

pub(crate) use decode::decode;
pub(crate) use deserializer::Tracked;
pub(crate) use entries::{Entry, open};
pub use error::DatasetError;
pub(crate) use foreign::Foreign;
pub(crate) use header::{field_name, same_name};
pub(crate) use ids::written as written_id;
#[cfg(feature = "cli")]
pub(crate) use layout::layout;
pub(crate) use reads::{Reads, declared_fields};
pub use row::Row;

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
