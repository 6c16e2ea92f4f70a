//! The rows of a file of any format, one at a time, each with its id.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::format::{self, DatasetSource};
use super::ids::Ids;
use super::{DatasetError, json, limits};
use crate::support::{Cause, Problem};

/// One row, before it has a type.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) id: String,
    /// Where the row starts, from 1.
    pub(crate) line: u64,
    /// An object. It holds `id`, even where the file does not.
    pub(crate) fields: Value,
    /// Every field is the text of a cell.
    pub(crate) from_table: bool,
}

/// A file's rows. An error is the last item, and a file without rows gives one.
pub(crate) struct Entries {
    path: PathBuf,
    /// `None` until the first row is asked for.
    source: Option<DatasetSource>,
    ids: Ids,
    any_row: bool,
    ended: bool,
}

/// Streams the rows of a dataset.
pub(crate) fn open(path: impl AsRef<Path>) -> Entries {
    let path = path.as_ref().to_owned();
    Entries { path, source: None, ids: Ids::default(), any_row: false, ended: false }
}

impl Entries {
    /// Does not look for duplicate ids, which spares their memory on a second pass.
    pub(crate) fn already_checked(mut self) -> Self {
        self.ids.allow_duplicates();
        self
    }

    fn read(&mut self) -> Result<Option<Entry>, Problem> {
        let source = match &mut self.source {
            Some(source) => source,
            None => self.source.insert(format::open(&self.path)?),
        };
        let Some((line, mut fields)) = source.next_row()? else {
            let empty = || Problem::new("the file has no rows").because(Cause::Empty);
            return if self.any_row { Ok(None) } else { Err(empty()) };
        };
        if limits::count_values(&fields) > limits::MAX_VALUES {
            return Err(limits::too_many_values().hint("JSON inside text counts too").at(line));
        }
        let from_table = source.is_table();
        let Value::Object(object) = &mut fields else {
            let message = format!("a row must be an object, but this is {}", json::kind(&fields));
            return Err(Problem::new(message).hint(r#"write {"prompt": "...", ...}"#).at(line));
        };
        let (id, is_new) = self.ids.assign(object).map_err(|why| why.at(line))?;
        if !is_new {
            return Err(self.duplicate(&id).at(line));
        }
        self.any_row = true;
        Ok(Some(Entry { id, line, fields, from_table }))
    }

    /// Only hashes of ids are kept, so the first use is found by reading again.
    fn duplicate(&self, id: &str) -> Problem {
        let again = self.path.is_file().then(|| open(&self.path).already_checked());
        let first = again.into_iter().flatten().flatten().find(|entry| entry.id == id);
        let first = first.map(|entry| format!(", first used on line {}", entry.line));
        Problem::new(format!("duplicate id `{id}`{}", first.unwrap_or_default()))
            .hint("give each row its own id, or leave the id out to have one made")
    }
}

impl Iterator for Entries {
    type Item = Result<Entry, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let item = self.read().map_err(|why| DatasetError::new(&self.path, why)).transpose();
        self.ended = !matches!(item, Some(Ok(_)));
        item
    }
}
