//! How a table is laid out, for adding rows to it.

use super::header;
use super::records::{NO_DELIMITER, Splitter};
use super::table::read_head;
use crate::support::text_file::{Lines, Text};

pub(crate) struct Layout {
    /// `None` when there is one column.
    pub(crate) delimiter: Option<char>,
    /// The header's line, from 1.
    pub(crate) line: u64,
    /// The field of each column.
    pub(crate) fields: Vec<String>,
}

/// `None` when `text` has no header.
pub(crate) fn layout(text: &str) -> Option<Layout> {
    let copy = Text::new(std::io::Cursor::new(text.to_owned()), "".as_ref());
    let head = read_head(&mut Lines::new(copy, text.len())).ok()?;
    let (delimiter, line) = header::find(&head).ok()??;
    let mut splitter = Splitter::new(delimiter);
    let mut from_header = head.iter().filter(|(number, _)| *number >= line);
    let record = from_header.find_map(|(number, text)| splitter.push(*number, text).ok()?)?;
    let fields = record.cells.iter().map(|heading| header::field_name(heading)).collect();
    Some(Layout { delimiter: Some(delimiter).filter(|byte| *byte != NO_DELIMITER), line, fields })
}
